from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit

from benchmarks.stress import draw_case
from handwritten import anneal, em, log_posterior
from ppl_mixture import Mixture
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.example import example_data


def unpacked(vector):
    return {"mu": vector[:2], "sigma2": np.exp(vector[2:4]), "weight": expit([vector[4], -vector[4]])}


def log_likelihood(x, mu, sigma2, weight):
    return np.log(stats.norm.pdf(x[:, None], mu, np.sqrt(sigma2)) @ weight).sum()


@pytest.mark.parametrize("objective", ["likelihood", "posterior"])
def test_em_reaches_the_maximum_that_a_general_optimiser_finds(objective):
    x, model = example_data(400), Mixture(2, prior_mean=0, prior_precision=0.1, variance_scale=1)

    def height(values):
        return log_likelihood(x, **values) if objective == "likelihood" else log_posterior(model, x, values)

    best = optimize.minimize(lambda vector: -height(unpacked(vector)), [-1.5, 1, 1, 0, 0])
    fit = em(model, x, objective=objective)
    assert height({"mu": fit.mu, "sigma2": fit.sigma2, "weight": fit.weight}) == pytest.approx(
        -best.fun, abs=1e-4
    )
    assert fit.trace[-1] == pytest.approx(-best.fun, abs=1e-4)
    assert fit.log_likelihood == pytest.approx(log_likelihood(x, fit.mu, fit.sigma2, fit.weight), abs=1e-8)


@given(
    seed=st.integers(0, 1000),
    components=st.integers(1, 4),
    objective=st.sampled_from(["likelihood", "posterior"]),
    options=st.sampled_from([{}, {"shared_variance": True}, {"independent_means": True}, {"variances": 1}]),
)
def test_the_objective_never_falls(seed, components, objective, options):
    fit = em(Mixture(components, **options), example_data(60, seed), objective=objective)
    assert (np.diff(fit.trace) > -1e-6).all()


@pytest.mark.parametrize("components", [2, 4, 6])
def test_no_variance_collapses_on_tied_data(components, shared_data):
    waiting = np.genfromtxt(shared_data / "mixtures" / "faithful.csv", delimiter=",", names=True)["waiting"]
    # The times are whole minutes: a component on one value would have a variance near zero.
    assert em(Mixture(components), waiting).sigma2.min() > 0.25


def test_one_start_finds_the_spurious_mode_and_many_starts_or_annealing_do_not():
    model = Mixture(2, weights=[0.7, 0.3], variances=1, prior_mean=0, prior_precision=0.1)
    x = model.simulate(500, mu=[2.5, 0], seed=1).x
    trapped, best = em(model, x, start=[1, 3], objective="posterior"), em(model, x, objective="posterior")
    assert trapped.mu[0] < trapped.mu[1]
    assert best.trace[-1] > trapped.trace[-1] + 10
    np.testing.assert_allclose(anneal(model, x, start=[1, 3], seed=1).mode["mu"], best.mu, atol=0.01)


def test_a_spike_on_tied_data_does_not_hide_the_real_mode():
    model, x = draw_case(55)
    assert Problem.of(model, x).modes[0][0].round().tolist() in map(list, permutations([5, 10, 20]))
