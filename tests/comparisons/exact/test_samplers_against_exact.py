"""With default settings, all three samplers match the posterior that enumeration or quadrature gives."""

import numpy as np
import pytest

from comparisons import compare, enumerate_posterior, grid_posterior
from handwritten import gibbs, metropolis
from ppl_mixture import Mixture, nuts
from tests.known_answers import ELEVEN_POINTS, TWO_LABELLINGS, Z_LIMIT, draws_of, worst_z, z_score

SAMPLERS = pytest.mark.parametrize("sampler", [gibbs, metropolis, nuts])
X = np.array([-2.9, -2.1, -1.7, -2.4, 0.2, 0.6, 2.3, 3.1, 2.6])
WEIGHTS, VARIANCES = {2: [0.35, 0.65], 3: [0.2, 0.3, 0.5]}, {2: [0.7, 1.5], 3: [0.5, 1.0, 1.6]}


@SAMPLERS
@pytest.mark.parametrize("known_variances", [True, False])
@pytest.mark.parametrize("known_weights", [True, False])
@pytest.mark.parametrize("components", [2, 3])
def test_every_combination_of_known_and_unknown(sampler, components, known_weights, known_variances):
    model = Mixture(
        components,
        weights=WEIGHTS[components] if known_weights else None,
        variances=VARIANCES[components] if known_variances else None,
    )
    assert worst_z(draws_of(sampler(model, X, seed=1)), enumerate_posterior(model, X)) < Z_LIMIT


@pytest.mark.parametrize("sampler", [gibbs, metropolis])
def test_a_shared_variance(sampler):
    model = Mixture(3, shared_variance=True)
    assert worst_z(draws_of(sampler(model, X, seed=1)), enumerate_posterior(model, X)) < Z_LIMIT


@pytest.mark.parametrize("sampler", [gibbs, metropolis])
def test_a_slightly_different_prior_fails_the_same_test(sampler):
    prior = {"prior_mean": 0, "prior_precision": 0.1, "variance_scale": 2}
    exact = enumerate_posterior(Mixture(2, variance_dof=3, **prior), X)
    assert worst_z(draws_of(sampler(Mixture(2, variance_dof=4, **prior), X, seed=1)), exact) > Z_LIMIT


@SAMPLERS
def test_each_labelling_gets_its_mass(sampler):
    mu = draws_of(sampler(TWO_LABELLINGS, ELEVEN_POINTS, seed=1))["mu"]
    assert abs(z_score(mu[..., 0] < 0, 0.7244)) < Z_LIMIT


def test_the_proposal_with_labels_keeps_the_mass_of_every_labelling():
    model = Mixture(3, weights=[0.1, 0.3, 0.6], variances=[0.3, 0.5, 0.8])
    x = np.array([-6.2, -5.9, -5.1, -0.4, 0.1, 0.5, 0.2, 5.3, 6.1, 6.4, 5.7])
    run = metropolis(model, x, draws=40_000, seed=1)
    assert worst_z(draws_of(run), enumerate_posterior(model, x)) < Z_LIMIT


@pytest.fixture(scope="module")
def spurious():
    model = Mixture(2, weights=[0.7, 0.3], variances=1, prior_mean=0, prior_precision=0.1)
    x = model.simulate(500, mu=[2.5, 0], seed=1).x
    return model, x, grid_posterior(model, x)


@SAMPLERS
def test_a_start_in_the_spurious_mode(sampler, spurious):
    model, x, grid = spurious
    run = sampler(model, x, start=[1, 3], seed=1)
    assert all(abs(z_score(draws_of(run)["mu"][..., k], grid.mean[k])) < Z_LIMIT for k in range(2))
    assert compare({"run": run, "exact": grid.sample(seed=1)}).verdict == "agree"


@pytest.mark.parametrize("sampler", [gibbs, metropolis])
@pytest.mark.parametrize("n", [500, 20_000])
def test_every_chain_leaves_the_spurious_mode_early_in_warm_up(sampler, n, spurious):
    model = spurious[0]
    x = model.simulate(n, mu=[2.5, 0], seed=2).x
    mu = draws_of(sampler(model, x, start=[1, 3], chains=8, warmup=100, draws=20, seed=1))["mu"]
    assert (mu[..., 0] > mu[..., 1]).all()


@pytest.mark.parametrize(("sampler", "options"), [(gibbs, {}), (metropolis, {"proposal_variance": 0.01})])
def test_the_plain_samplers_stay_there_and_are_found_out(sampler, options, spurious):
    model, x, grid = spurious
    run = sampler(model, x, start=[1, 3], label_move=False, draws=5000, seed=1, **options)
    assert compare({"run": run, "exact": grid.sample(seed=1)}).verdict == "disagree"
