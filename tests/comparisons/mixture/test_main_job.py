import numpy as np
import pytest

from comparisons import compare_samplers
from ppl_mixture import Mixture, example_data

TWO_CLUSTERS = Mixture(2).simulate(100, mu=[-3, 3], sigma2=1, weight=[0.4, 0.6], seed=1).x


def test_one_point_500_sd_from_the_rest():
    x = np.append(np.random.default_rng(1).normal(size=100), 500)
    result = compare_samplers(Mixture(2), x, seed=1)
    assert result.verdict == "agree", result


@pytest.mark.parametrize("prior", ["shared_variance", "independent_means"])
def test_the_other_priors(prior):
    result = compare_samplers(Mixture(2, **{prior: True}), TWO_CLUSTERS, seed=1)
    assert (result.verdict, list(result.diagnoses)) == ("agree", ["gibbs", "metropolis", "nuts"]), result


def test_gibbs_is_left_out_of_large_data_and_the_result_says_so():
    result = compare_samplers(Mixture(2), example_data(1_000_000), seed=1)
    assert (result.verdict, list(result.diagnoses)) == ("agree", ["metropolis", "nuts"]), result
    assert "Gibbs was left out" in str(result)
