import numpy as np

from comparisons import twin_test
from comparisons.analyses.mixture.twin import OURS, THEIRS, compare_twins
from handwritten import metropolis
from ppl_mixture import Mixture


def test_the_twins_match_and_another_step_size_does_not():
    x = Mixture(2).simulate(200, mu=[-3, 3], sigma2=1, weight=[0.4, 0.6], seed=1).x
    model = Mixture(2, weights=[0.4, 0.6], variances=1)
    result = twin_test(model, x, proposal_variance=0.02, seed=1)
    assert result.verdict == "agree", result
    assert np.ptp(result.efficiency.loc["acceptance rate", [OURS, THEIRS]]) < 0.02

    theirs = result.diagnoses[THEIRS].run
    size = {"chains": theirs["posterior"].sizes["chain"], "draws": theirs["posterior"].sizes["draw"]}
    other = metropolis(model, x, proposal_variance=0.03, start=[-3, 3], label_move=False, seed=2, **size)
    unlike = compare_twins(other, theirs)
    assert unlike.verdict == "disagree"
    assert "acceptance rate" in unlike.reason
