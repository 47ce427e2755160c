"""Every reference samples what `pymc_model` declares, whatever that is."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest

import handwritten
from comparisons import enumerate_posterior
from handwritten.mixture.normal.density import log_likelihoods
from ppl_mixture import Mixture, nuts, record_of, smc
from ppl_mixture.prepare.compression import uncompressed
from ppl_mixture.prepare.normal.state import to_states
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.densities import natural_log_density
from ppl_mixture.reference.mixture import declaration
from ppl_mixture.reference.mixture.posterior import posterior_of
from ppl_mixture.reference.mixture.random_walk_fit import pymc_metropolis
from ppl_mixture.support.run_size import RunSize
from tests.known_answers import Z_LIMIT, draws_of, worst_z

# Far from standard units, so that a prior which is stated in the data's own would show any rescaling.
X = 500 + 3 * np.array([-2.9, -2.1, -1.7, -2.4, 0.2, 0.6, 2.3, 3.1, 2.6])
DESCRIBED = Mixture(2, prior_mean=500, prior_precision=0.2, variance_dof=4, variance_scale=20, rounding=0)
EDITED = replace(DESCRIBED, variance_dof=7)


def our_smc(model, x, seed):
    problem = Problem.of(model, x)
    return handwritten.smc(problem.model, problem, seed=seed, density=posterior_of(problem))


def pymcs_smc(model, x, seed):
    return smc(model, x, draws=300, seed=seed)


def pymcs_walk(model, x, seed):
    problem = Problem.of(model, x)
    starts = problem.starts_by_name(4, np.random.default_rng(seed))
    return pymc_metropolis(problem, starts, 0.5, RunSize(10_000), seed)


def declare_instead(monkeypatch, model):
    original = declaration.pymc_model
    monkeypatch.setattr(declaration, "pymc_model", lambda _, x: original(model, x))


@pytest.mark.parametrize("sampler", [nuts, our_smc, pymcs_smc, pymcs_walk])
def test_each_reference_follows_an_edited_declaration_and_not_the_description(monkeypatch, sampler):
    declare_instead(monkeypatch, EDITED)
    run, exact = sampler(DESCRIBED, X, seed=1), enumerate_posterior(EDITED, X)
    assert worst_z(draws_of(run), exact) < Z_LIMIT
    assert worst_z(draws_of(run), enumerate_posterior(DESCRIBED, X)) > Z_LIMIT
    if "log_evidence" in (record := record_of(run)):
        assert abs(record["log_evidence"] - exact.log_evidence) < Z_LIMIT * record["log_evidence_se"] < 0.5


@pytest.mark.parametrize("sampler", [nuts, our_smc])
def test_labels_count_if_the_declaration_tells_the_components_apart(monkeypatch, sampler):
    declare_instead(monkeypatch, unlike := replace(DESCRIBED, prior_mean=[502, 498]))
    assert worst_z(draws_of(sampler(DESCRIBED, X, seed=1)), enumerate_posterior(unlike, X)) < Z_LIMIT


def other_families(model, x):
    with pm.Model() as declared:
        weight = pm.Dirichlet("weight", a=np.array([2.0, 3.0]))
        sigma2 = pm.Uniform("sigma2", 0.001, 90.0, shape=2)
        mu = pm.Laplace("mu", x.mean(), 4.0, shape=2)
        pm.Potential("repulsion", pm.math.log(abs(mu[0] - mu[1])))
        pm.Mixture("x", weight, pm.StudentT.dist(5, mu=mu, sigma=sigma2**0.5), observed=x)
    return declared


@pytest.mark.parametrize(
    "model",
    [
        DESCRIBED,
        Mixture(1),
        Mixture(3, shared_variance=True, independent_means=True),
        Mixture(2, weights=[0.3, 0.7], variances=[4, 9], rounding=0.3),
        None,
    ],
)
def test_the_derived_density_is_the_models_own(monkeypatch, model):
    if model is None:
        monkeypatch.setattr(declaration, "pymc_model", other_families)
    problem = Problem.of(model or DESCRIBED, X)
    posterior, draws = posterior_of(problem), problem.starts_by_name(5, np.random.default_rng(1))
    expected = natural_log_density(posterior.declared, mode="FAST_COMPILE")(draws)
    np.testing.assert_allclose(posterior.log_posteriors(draws), expected, rtol=1e-10)


def test_other_data_and_another_prior_share_the_compiled_code():
    def formula(model, x):
        return posterior_of(Problem.of(model, x)).formula

    assert formula(DESCRIBED, X) is formula(Mixture(2, concentration=3), np.linspace(0, 1, 50) ** 2)
    assert formula(Mixture(2, rounding=1), X.round()) is formula(Mixture(2, rounding=0.1), X[1:].round(1))
    assert formula(DESCRIBED, X) is not formula(replace(DESCRIBED, independent_means=True), X)


def test_a_weight_that_underflows_keeps_its_density():
    problem = Problem.of(replace(DESCRIBED, concentration=0.01), X)
    draws = {"mu": np.full((2, 2), 500.0), "sigma2": np.full((2, 2), 9.0)}
    draws["log_weight"] = np.array([[-1000.0, 0.0], [-2000.0, 0.0]])
    log_priors, _ = posterior_of(problem).log_densities(draws, uncompressed(problem.panels))
    assert np.diff(log_priors) == pytest.approx(-1000 * (0.01 - 1))


def test_a_component_too_narrow_for_the_nodes_is_given_finer_data():
    problem = Problem.of(Mixture(2), Mixture(2).simulate(3000, mu=[-3, 3], sigma2=1, weight=0.5, seed=1).x)
    posterior, data = posterior_of(problem), problem.compressed(problem.modes_by_name)
    draws = problem.starts_by_name(20, np.random.default_rng(1))
    draws["sigma2"][:, 0] = np.geomspace(1e-6, 0.1, 20)
    by_hand = log_likelihoods(to_states(problem.model, draws), data)  # which refines one state at a time
    refined = posterior.log_densities(draws, data, problem.finer_rows(data, draws))[1]
    np.testing.assert_allclose(refined, by_hand, rtol=1e-10)
    assert np.abs(posterior.log_densities(draws, data)[1] - by_hand).max() > 1
