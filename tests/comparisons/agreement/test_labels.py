"""Mixtures' draws, whose labels must be dealt with before they are judged."""

import numpy as np
import pytest

from comparisons import compare, diagnose, enumerate_posterior
from handwritten import gibbs, metropolis
from ppl_mixture import Mixture
from tests.known_answers import draws_of


@pytest.fixture(scope="module")
def two_clusters():
    return Mixture(2).simulate(200, mu=[-5, 5], sigma2=[1, 2], weight=[0.3, 0.7], seed=1).x


def test_chains_in_both_labellings_are_relabelled_together(two_clusters):
    switched = gibbs(
        Mixture(2), two_clusters, start=[[-5, 5], [-5, 5], [5, -5], [5, -5]], label_move=False, seed=1
    )
    assert np.ptp(draws_of(switched)["mu"][..., 0].mean(axis=1)) > 9
    for run in (switched, draws_of(switched)):
        runs = {"switched": run, "ordered": draws_of(metropolis(Mixture(2), two_clusters, seed=1))}
        result = compare(runs, exchangeable=None if run is switched else ["mu", "sigma2", "weight"])
        assert result.verdict == "agree"
        assert "relabelled" in str(result)


def test_names_alone_make_no_mixture():
    rng = np.random.default_rng(1)
    a, b = (
        {"mu": rng.normal([0, 4], 0.3, (4, 1000, 2)), "w": rng.dirichlet([20, 60], (4, 1000))} for _ in "ab"
    )
    runs = {"a": a, "swapped": {name: values[..., ::-1] for name, values in b.items()}}
    result = compare(runs)
    assert result.verdict == "disagree"
    assert "exchangeable=['mu', 'w']" in result.advice
    assert compare(runs, exchangeable=["mu", "w"]).verdict == "agree"


def test_labels_that_count_from_one_are_no_fault():
    a, b = np.random.default_rng(1).integers(3, size=(2, 4, 1000, 5))
    result = compare({"jags": {"z": a + 1}, "mine": {"z": b}})
    assert result.verdict == "inconclusive"
    assert "Subtract 1 from z in jags" in result.advice


def test_empty_components_are_relabelled_alike_in_ordered_and_unordered_draws():
    model, x = Mixture(4, shared_variance=True, prior_precision=1e-6), [-6.7, 5.8, -2.6, -1.4, 4.9]
    exact = enumerate_posterior(model, x).sample(seed=1)
    assert compare({"ordered": metropolis(model, x, draws=8000, seed=1), "exact": exact}).verdict == "agree"


def test_sorting_each_parameter_alone_is_not_excused():
    x = Mixture(2).simulate(200, mu=[-5, 5], sigma2=[3, 1], weight=[0.7, 0.3], seed=1).x
    sorted_alone = {name: np.sort(values) for name, values in draws_of(gibbs(Mixture(2), x, seed=1)).items()}
    assert compare({"sorted": sorted_alone, "right": metropolis(Mixture(2), x, seed=1)}).verdict == "disagree"


def test_equal_means_are_told_apart_another_way():
    x = Mixture(2).simulate(400, mu=[0, 0], sigma2=[1, 16], weight=0.5, seed=1).x
    plain = gibbs(Mixture(2), x, label_move=False, draws=3000, thin=8, seed=1)
    result = compare({"plain": plain, "ordered": metropolis(Mixture(2), x, seed=1)})
    assert result.verdict == "agree"
    assert "Stephens" in str(result)
    assert "density[0]" in set(result.differences["quantity"])


def test_a_chain_in_the_swapped_mode_is_named():
    model = Mixture(2, weights=[0.7, 0.3], variances=1)
    x = model.simulate(300, mu=[4, 0], seed=1).x
    stuck = gibbs(model, x, start=[[4, 0], [4, 0], [0, 4], [4, 0]], label_move=False, seed=1)
    result = compare({"stuck": stuck, "right": metropolis(model, x, seed=1)})
    assert result.verdict == "inconclusive"
    assert "chain 2 is stuck in another mode, with a log posterior lower by" in result.reason
    assert not diagnose(stuck).passed


@pytest.mark.parametrize(("name", "factor"), [("sigma2", -1), ("weight", 1.2)])
def test_draws_outside_the_support_disagree(name, factor, two_clusters):
    draws = draws_of(gibbs(Mixture(2), two_clusters, draws=200, seed=1))
    draws[name][1, 5] *= factor
    result = compare({"mine": draws, "right": metropolis(Mixture(2), two_clusters, draws=200, seed=1)})
    assert result.verdict == "disagree"
    assert "support" in result.reason
