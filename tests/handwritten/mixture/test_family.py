"""A family that the engine has never met, Poisson counts, against the sum over all allocations."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

from handwritten.mixture.family import COUNT, WEIGHTS
from handwritten.mixture.gibbs_engine import run_gibbs
from ppl_mixture.support.compiling import hot
from ppl_mixture.support.run_size import RunSize
from tests.known_answers import Z_LIMIT, z_score

RATE, EVENTS = 0, 1
X = np.array([0.0, 1, 1, 2, 4, 6, 7, 11])


class Poisson(NamedTuple):
    """x ~ Poisson(rate_k), and rate_k ~ Gamma(prior_shape, prior_rate)."""

    x: np.ndarray
    concentration: np.ndarray
    prior_shape: float = 2.0
    prior_rate: float = 0.5
    statistics: int = 2

    @hot()
    def log_terms(self, points, state, work):
        for k in range(state.shape[1]):
            rate = state[RATE, k]
            for i in range(len(points)):
                work[k, i] = (
                    state[WEIGHTS, k] + points[i] * math.log(rate) - rate - math.lgamma(points[i] + 1)
                )

    @hot()
    def add_statistics(self, points, held, state, k, sums):
        for i in range(len(points)):
            sums[EVENTS, k] += held[i] * points[i]

    @hot()
    def draw_components(self, state, sums, rng):
        for k in range(state.shape[1]):
            shape, rate = self.prior_shape + sums[EVENTS, k], self.prior_rate + sums[COUNT, k]
            state[RATE, k] = rng.standard_gamma(shape) / rate


def run(family, weights, draws=10_000):
    starts = np.tile([np.arange(1.0, len(weights) + 1), np.log(weights)], (4, 1, 1))
    return run_gibbs(family, starts, RunSize(draws, 100, 4), 2, np.random.default_rng(1))


def worst_z(states, family, weights):
    """Over each rate's distribution function and each unknown weight's mean, which enumeration gives."""
    size, gamma = len(weights), family.concentration
    held = np.eye(size)[list(itertools.product(range(size), repeat=len(X)))]
    counts = held.sum(axis=1)
    shapes, rates = family.prior_shape + X @ held, family.prior_rate + counts
    of_weights = special.gammaln(gamma + counts) if len(gamma) else counts * np.log(weights)
    mass = special.softmax((special.gammaln(shapes) - shapes * np.log(rates) + of_weights).sum(axis=1))
    scores = []
    for k in range(size):
        for cut in (1.5, 3.0, 6.0):
            expected = mass @ stats.gamma.cdf(cut * rates[:, k], shapes[:, k])
            scores.append(z_score(states[..., RATE, k] <= cut, expected))
        if len(gamma):
            expected = mass @ (gamma[k] + counts[:, k]) / (gamma.sum() + len(X))
            scores.append(z_score(np.exp(states[..., WEIGHTS, k]), expected))
    return np.abs(scores).max()


@pytest.mark.parametrize(
    ("concentration", "weights"),
    [([1.0, 2.0], [0.5, 0.5]), ([0.5, 1.0, 2.0], [0.2, 0.3, 0.5]), ([], [0.3, 0.7])],
)
def test_the_draws_follow_the_exact_posterior_and_no_other(concentration, weights):
    family = Poisson(X, np.array(concentration))
    states, _ = run(family, weights)
    assert worst_z(states, family, weights) < Z_LIMIT
    assert worst_z(states, family._replace(prior_shape=3.0), weights) > Z_LIMIT


def test_the_log_likelihoods_are_those_of_the_draws_over_several_blocks():
    x = np.random.default_rng(1).poisson(np.repeat([2, 9], 300)).astype(float)
    states, log_likelihoods = run(Poisson(x, np.ones(2)), [0.5, 0.5], draws=5)
    terms = states[..., WEIGHTS, :, None] + stats.poisson.logpmf(x, states[..., RATE, :, None])
    np.testing.assert_allclose(log_likelihoods, special.logsumexp(terms, axis=-2).sum(axis=-1), rtol=1e-12)
