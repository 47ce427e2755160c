import numpy as np
import pytest

from comparisons import compare, compare_samplers, enumerate_posterior
from handwritten import metropolis
from ppl_mixture import Mixture, example_data, with_defaults

TWO_CLUSTERS = Mixture(2).simulate(400, mu=[-3, 3], sigma2=1, weight=[0.4, 0.6], seed=1).x


def test_one_point_500_sd_from_the_rest():
    x = np.append(np.random.default_rng(1).normal(size=100), 500)
    result = compare_samplers(Mixture(2), x, seed=1)
    assert result.verdict == "agree", result


@pytest.mark.parametrize("prior", ["shared_variance", "independent_means"])
def test_the_other_priors(prior):
    result = compare_samplers(Mixture(2, **{prior: True}), TWO_CLUSTERS, seed=1)
    assert (result.verdict, list(result.diagnoses)) == ("agree", ["gibbs", "metropolis", "nuts"]), result


def test_a_vague_prior_under_which_a_component_is_often_empty():
    model, x = Mixture(2, variances=0.7, concentration=4, prior_precision=1e-6), [311.0, 316.0]
    result = compare_samplers(model, x, seed=1)
    assert result.verdict == "agree", result
    exact = enumerate_posterior(with_defaults(model, x), x).sample(seed=1)
    for seed in range(4):
        assert (
            compare({"ours": metropolis(model, x, draws=4000, seed=seed), "exact": exact}).verdict == "agree"
        )
    local = metropolis(model, x, label_move=False, draws=4000, seed=1)
    assert compare({"ours": local, "exact": exact}).verdict != "agree"


def test_gibbs_is_left_out_of_large_data_and_the_result_says_so():
    result = compare_samplers(Mixture(2), example_data(1_000_000), seed=1)
    assert (result.verdict, list(result.diagnoses)) == ("agree", ["metropolis", "nuts"]), result
    assert "Gibbs was left out" in str(result)
