"""A move for the last stage that changes every component at once, by way of the points' allocations.

Given allocations drawn from PyMC's density, it proposes parameters from conjugate formulas. Those are
a proposal only: PyMC's density of the parameters and the allocations decides, so a slip in them would
cost acceptances and leave the draws right.
"""

import numpy as np

from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, prior_of
from ppl_mixture.reference.mixture.particle_density import ParticleDensity
from ppl_mixture.reference.mixture.particle_moves import ComponentMoves, normalise_weights


def move_by_allocations(
    population: np.ndarray, x: np.ndarray, density: ParticleDensity, moves: ComponentMoves
) -> np.ndarray:
    """One Metropolis-Hastings step, in place. Returns whether each particle moved."""
    model, rng = moves.model, moves.rng
    count, mean, squares = density.allocate(population, x, rng)
    gamma, alpha, lam, nu, beta = (
        prior_of(model).components[name][:, None] for name in ("gamma", "alpha", "lam", "nu", "beta")
    )
    if model.conjugate:
        dof, scatter = count, squares + lam * count * (mean - alpha) ** 2 / (lam + count)
    else:
        dof, scatter = np.maximum(count - 1, 0), squares
    if model.shared_variance:
        nu, beta, dof, scatter = nu[:1], beta[:1], dof.sum(axis=0)[None], scatter.sum(axis=0)[None]
    shape, scale = (nu + dof) / 2, (beta + scatter) / 2

    def mean_and_precision(log_variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        of_point = np.exp(-log_variance)
        precision = count * of_point + (lam * of_point if model.conjugate else lam)
        return alpha + count * of_point * (mean - alpha) / precision, precision

    def log_target_over_proposal(particles: np.ndarray) -> np.ndarray:
        centre, precision = mean_and_precision(particles[LOG_VARIANCE])
        log_q = (np.log(precision) - precision * (particles[MEAN] - centre) ** 2).sum(axis=0) / 2
        if model.unknown_variances:
            log_variance = particles[LOG_VARIANCE, : len(shape)]
            log_q -= (shape * log_variance + scale * np.exp(-log_variance)).sum(axis=0)
        if model.unknown_weights:
            log_q += ((gamma + count) * particles[LOG_WEIGHT]).sum(axis=0)
        allocated = density.allocated_log_likelihood(particles, count, mean, squares)
        return np.asarray(density.log_prior(particles) + allocated - log_q)

    candidates = population.copy()
    if model.unknown_weights:
        candidates[LOG_WEIGHT] = moves.log_gamma(gamma + count)
        normalise_weights(candidates)
    if model.unknown_variances:
        candidates[LOG_VARIANCE] = np.log(scale) - moves.log_gamma(shape)
    centre, precision = mean_and_precision(candidates[LOG_VARIANCE])
    candidates[MEAN] = centre + rng.standard_normal(centre.shape) / np.sqrt(precision)

    log_ratio = log_target_over_proposal(candidates) - log_target_over_proposal(population)
    accepted = log_ratio > -rng.standard_exponential(len(log_ratio))
    np.copyto(population, candidates, where=accepted)
    return np.asarray(accepted)
