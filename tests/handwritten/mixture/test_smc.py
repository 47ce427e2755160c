"""SMC is often the reference, so it is held to enumeration, and each of its moves must keep the posterior."""

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.rounded import draw_data
from comparisons import enumerate_posterior
from handwritten import smc
from handwritten.mixture.normal.smc.allocation_move import sweeps
from handwritten.mixture.normal.smc.component_moves import ComponentMoves
from handwritten.mixture.normal.smc.population_moves import PopulationMoves
from ppl_mixture import Mixture
from ppl_mixture.prepare.normal.state import to_states
from ppl_mixture.prepare.problem import Problem
from tests.known_answers import Z_LIMIT, draws_of, worst_z

X = np.array([-2.9, -2.1, -1.7, -2.4, 0.2, 0.6, 2.3, 3.1, 2.6])
FEW = X[[0, 4, 5, 7]]
# Priors that differ by component, so that no move is right by symmetry.
PRIOR = {"concentration": [0.7, 1.5, 1], "prior_mean": [-0.5, 0, 0.6], "prior_precision": [0.3, 0.2, 0.4]}
MODELS = {
    "own variances": Mixture(3, variance_dof=[4, 5, 6], variance_scale=3, **PRIOR),
    "shared variance": Mixture(3, variance_dof=4, variance_scale=3, shared_variance=True, **PRIOR),
}
WITH_HASTINGS_TERMS = ["nudge", "redraw", "revive", "reshape_pair", "merge_and_split", "jump"]
PARTICLES, STEPS = 20_000, 12


@pytest.mark.parametrize(
    "model",
    [
        Mixture(3),
        Mixture(3, concentration=0.3),
        Mixture(3, shared_variance=True),
        Mixture(3, weights=[0.2, 0.3, 0.5]),
        Mixture(3, variances=[0.5, 1.0, 1.6]),
    ],
    ids=["all unknown", "sparse", "shared variance", "known weights", "known variances"],
)
def test_the_draws_are_those_of_enumeration(model):
    assert worst_z(draws_of(smc(model, X, seed=1)), enumerate_posterior(model, X)) < Z_LIMIT


def test_a_slightly_different_prior_fails_the_same_test():
    prior = {"prior_mean": 0, "prior_precision": 0.1, "variance_scale": 2}
    exact = enumerate_posterior(Mixture(2, variance_dof=3, **prior), X)
    assert worst_z(draws_of(smc(Mixture(2, variance_dof=4, **prior), X, seed=1)), exact) > Z_LIMIT


def exact_population(model, count, seed):
    draws = enumerate_posterior(model, FEW).sample(count, chains=1, seed=seed)
    return to_states(model, draws)[0].transpose(1, 2, 0).copy()


def log_target(model, population):
    """Of the means, the log variances and the log weights."""
    mu, log_sigma2, log_weight = population
    gamma, alpha, lam, nu, beta = (
        model.array(name)[:, None] for name in (*PRIOR, "variance_dof", "variance_scale")
    )
    sd = np.exp(log_sigma2 / 2)
    of_variances = -(nu * log_sigma2 + beta / sd**2) / 2
    prior = (gamma * log_weight + stats.norm.logpdf(mu, alpha, sd / np.sqrt(lam))).sum(axis=0)
    prior += of_variances[0] if model.shared_variance else of_variances.sum(axis=0)
    terms = log_weight - log_sigma2 / 2 - ((FEW[:, None, None] - mu) / sd) ** 2 / 2
    return prior + special.logsumexp(terms, axis=1).sum(axis=0)


def drift(model, before, after):
    """The largest change, in standard errors, in the share of the particles below a quartile of anything."""

    def features(population):
        ordered = np.sort(population, axis=1)
        parts = population, ordered, np.diff(ordered, axis=1)
        return np.vstack([*(part.reshape(-1, PARTICLES) for part in parts), log_target(model, population)])

    cuts = np.quantile(features(exact_population(model, PARTICLES, 2)), [0.25, 0.5, 0.75], axis=1)[..., None]
    changes = (features(after) < cuts).astype(int) - (features(before) < cuts)
    return np.abs(changes.sum(axis=-1) / np.sqrt(np.abs(changes).sum(axis=-1).clip(1))).max()


def component_moves(model):
    moves = ComponentMoves(model, np.linspace(-3, 3.2, 9), np.random.default_rng(1))
    moves.points = float(len(FEW))
    return moves


@np.errstate(all="ignore")
def drift_under(name, model, with_terms=True):
    moves, start = component_moves(model), exact_population(model, PARTICLES, 1)
    others = exact_population(model, 500, 3)
    move = getattr(moves if hasattr(moves, name) else PopulationMoves(others, others[..., :2], moves), name)
    population, heights = start, log_target(model, start)
    for _ in range(STEPS):
        candidates = population.copy()
        terms = move(candidates)
        proposed = log_target(model, candidates)
        log_ratio = proposed - heights + (terms if with_terms else np.where(np.isfinite(terms), 0, -np.inf))
        accepted = np.log(moves.rng.random(PARTICLES)) < log_ratio
        population, heights = (
            np.where(accepted, candidates, population),
            np.where(accepted, proposed, heights),
        )
    assert (population != start).any(axis=(0, 1)).mean() > 0.5
    return drift(model, start, population)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", [*WITH_HASTINGS_TERMS, "exchange", "walk"])
def test_each_move_keeps_the_posterior(name, model):
    assert drift_under(name, MODELS[model]) < Z_LIMIT


@pytest.mark.parametrize("name", WITH_HASTINGS_TERMS)
def test_without_its_hastings_terms_it_does_not(name):
    assert drift_under(name, MODELS["own variances"], with_terms=False) > Z_LIMIT


@pytest.mark.parametrize("name", MODELS)
def test_the_move_by_allocations_keeps_the_posterior(name):
    model = MODELS[name]
    problem = Problem.of(model, FEW)
    start, moves = exact_population(model, PARTICLES, 1), component_moves(model)
    population = start.copy()
    log_hastings = sweeps(population, problem, moves, STEPS)
    assert (population != start).any(axis=(0, 1)).mean() > 0.5
    assert drift(model, start, population) < Z_LIMIT
    # So a density that equals the hand-written one accepts every such move, and any other corrects it.
    np.testing.assert_allclose(
        log_hastings, log_target(model, start) - log_target(model, population), atol=1e-8
    )


def test_particles_finish_moving_to_a_spike_that_gains_its_mass_at_the_last_power():
    # The spike has about e^13 times the mass of the broad mode.
    x, step = draw_data(35, 2)
    sigma2 = draws_of(smc(Mixture(2, rounding=0), x, seed=1))["sigma2"]
    assert (sigma2.min(axis=-1) > 0.03 * step**2).mean() < 0.003
