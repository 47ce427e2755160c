import json

import arviz as az
import numpy as np
import pandas as pd
import pytest

from comparisons import choose
from comparisons.analyses.choice.results import decide
from handwritten import with_predictions
from ppl_mixture import InputError, Mixture
from tests.comparisons.commands.draws_commands import refusal, run


def separated(components, n=400):
    truth = {"mu": 8.0 * np.arange(components), "sigma2": 1, "weight": 1 / components}
    return Mixture(components).simulate(n, **truth, seed=components).x


@pytest.mark.parametrize("components", [1, 2, 3])
def test_the_true_number_is_found(components):
    assert choose(separated(components), 4, seed=1).components == components


def test_loo_on_compressed_data_is_arvizs_on_all():
    result = choose(separated(2), 2, seed=1)
    exact = az.loo(with_predictions(result.runs[2], seed=1))
    assert result.table.loc[2, "elpd_loo"] == pytest.approx(exact.elpd, abs=0.05)


def test_smc_confirms_the_evidences():
    result = choose(separated(2, 60), 3, check=True, seed=1)
    assert result.verdict == "agree", result


@pytest.mark.parametrize(
    ("evidences", "error", "chosen", "doubt"),
    [
        ([-20, -10, -15], 0.01, 2, None),
        ([-20, -11.9, -10, -15], 0.01, 2, "cannot decide"),
        ([-20, -12.1, -10, -15], 0.01, 3, None),
        ([-20, -12.1, -10, -15], 0.2, 3, "Monte Carlo error"),
        ([-30, -20, -10], 0.01, 3, "a larger one"),
    ],
)
def test_the_rule(evidences, error, chosen, doubt):
    found, decided, reason = decide(
        pd.DataFrame({"log_evidence": evidences, "se": error}, range(1, len(evidences) + 1))
    )
    assert (found, decided) == (chosen, doubt is None)
    assert (doubt or "favour") in reason


def test_known_weights_leave_nothing_to_choose():
    with pytest.raises(InputError, match="Known weights"):
        choose(separated(2), model=Mixture(2, weights=[0.3, 0.7]))


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("x.csv", separated(2, 100))
    found = json.loads(run("choose x.csv --max-components 3 --seed 1 --json --out k.html").stdout)
    assert found["components"] == 2
    assert "<img" in (tmp_path / "k.html").read_text()
    assert "at least two" in refusal("choose x.csv --min-components 3 --max-components 3")
