from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from comparisons import enumerate_posterior, grid_posterior
from ppl_mixture import InputError, Mixture
from ppl_mixture.prepare.normal import compressing
from tests.known_answers import ELEVEN_POINTS, TWO_LABELLINGS, Z_LIMIT, worst_z


def test_enumeration_gives_the_reference_values():
    exact = enumerate_posterior(TWO_LABELLINGS, ELEVEN_POINTS)
    assert exact.log_evidence == pytest.approx(-24.869532, abs=1e-6)
    assert exact.cdf("mu", 0, 0.0) == pytest.approx(0.7244, abs=5e-5)


def test_the_grid_gives_them_too():
    grid = grid_posterior(TWO_LABELLINGS, ELEVEN_POINTS)
    assert grid.log_evidence == pytest.approx(-24.869532, abs=1e-3)
    assert grid.mass_in_order == pytest.approx(0.7244, abs=3e-4)


def test_the_grid_keeps_a_point_whose_density_underflows():
    model = Mixture(2, weights=[0.4, 0.6], variances=1, prior_mean=[-1, 1], prior_precision=1e4)
    x = [-1.2, 0.8, 1.1, 60.0]
    exact = enumerate_posterior(model, x).log_evidence
    assert exact < -1000
    assert grid_posterior(model, x, points=1500).log_evidence == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("rounding", [1e-12, 1e-4])
def test_a_fine_rounding_leaves_the_grid_as_it_was(rounding):
    grid = grid_posterior(replace(TWO_LABELLINGS, rounding=rounding), ELEVEN_POINTS)
    assert grid.log_evidence == pytest.approx(-24.869532, abs=1e-3)


def test_the_grid_does_not_trust_compressed_data(monkeypatch):
    x = TWO_LABELLINGS.simulate(300, mu=[-2, 2], seed=1).x
    right, gather = grid_posterior(TWO_LABELLINGS, x, points=60), compressing.gather

    def too_heavy(*arguments):
        data = gather(*arguments)
        return data._replace(weights=1.001 * data.weights)

    monkeypatch.setattr(compressing, "gather", too_heavy)
    assert grid_posterior(TWO_LABELLINGS, x, points=60).log_evidence == pytest.approx(
        right.log_evidence, abs=1e-3
    )


@pytest.mark.parametrize("shared", [False, True])
def test_the_evidence_is_the_likelihood_averaged_over_the_prior(shared):
    x, rng, count = np.array([-1.0, 0.3, 1.2, 2.0]), np.random.default_rng(1), 200_000
    model = Mixture(
        2,
        concentration=[1, 2],
        prior_mean=[0, 1],
        prior_precision=0.5,
        variance_dof=5,
        variance_scale=4,
        shared_variance=shared,
    )
    sigma2 = stats.invgamma(2.5, scale=2).rvs((count, 1 if shared else 2), random_state=rng)
    mu = rng.normal([0, 1], np.sqrt(sigma2 / 0.5), (count, 2))
    terms = np.log(rng.dirichlet([1, 2], count)) + stats.norm.logpdf(x[:, None, None], mu, np.sqrt(sigma2))
    likelihoods = np.exp(logsumexp(terms, axis=2).sum(axis=0))
    error = likelihoods.std() / np.sqrt(count)
    assert abs(np.exp(enumerate_posterior(model, x).log_evidence) - likelihoods.mean()) < Z_LIMIT * error
    assert (
        abs(np.exp(enumerate_posterior(model, x + 0.3).log_evidence) - likelihoods.mean()) > Z_LIMIT * error
    )


def test_exact_draws_follow_the_exact_distribution_function():
    exact = enumerate_posterior(Mixture(2, concentration=[1, 3]), ELEVEN_POINTS[2:8])
    assert worst_z(exact.sample(seed=1), exact) < Z_LIMIT


def test_problems_with_no_exact_answer_are_refused():
    with pytest.raises(InputError, match="allocations"):
        enumerate_posterior(Mixture(3), np.arange(40.0))
    with pytest.raises(InputError, match="not conjugate"):
        enumerate_posterior(Mixture(2, independent_means=True), ELEVEN_POINTS)
    with pytest.raises(InputError, match="known weights"):
        grid_posterior(Mixture(2), ELEVEN_POINTS)
