"""A move for the last stage that changes every component at once, by way of the points' allocations.

It makes several Metropolis-Hastings sweeps with conjugate proposals. Together they are reversible for the
hand-written posterior p, so as one proposal they have the Hastings ratio p(old) / p(new). The density
that SMC runs on still has the last word, and accepts them all if it is p.
"""

import math

import numpy as np

from handwritten.mixture.normal.smc.component_moves import (
    ComponentMoves,
    log_prior_of_logs,
    normalise_weights,
    states_of,
)
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.support.compiling import compiled


def sweeps(population: np.ndarray, problem: Problem, moves: ComponentMoves, times: int) -> np.ndarray:
    """Change the population in place, and return the log Hastings ratios."""
    sums, log_likelihood = _allocate(states_of(population), problem.x, moves.rng)
    before = log_prior_of_logs(population, problem) + log_likelihood
    for _ in range(times):
        _update(population, sums, problem, moves)
        sums, log_likelihood = _allocate(states_of(population), problem.x, moves.rng)
    return np.asarray(before - log_prior_of_logs(population, problem) - log_likelihood)


@compiled
def _allocate(states: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw each point's component. Returns each one's count, and summed deviations from its mean and squares.

    Also returns the states' log likelihoods, up to a constant.
    """
    sums, log_likelihoods = np.zeros((3, states.shape[2], len(states))), np.zeros(len(states))
    edges = np.empty(states.shape[2])
    for s, state in enumerate(states):
        mu, precision = state[MEAN], np.exp(-state[LOG_VARIANCE])
        log_height = state[LOG_WEIGHT] - state[LOG_VARIANCE] / 2
        for point in x:
            peak, total = -np.inf, 0.0
            for k in range(len(mu)):
                edges[k] = log_height[k] - precision[k] * (point - mu[k]) ** 2 / 2
                peak = max(peak, edges[k])
            for k in range(len(mu)):
                edges[k] = total = total + math.exp(edges[k] - peak)
            log_likelihoods[s] += peak + math.log(total)
            dart, z = total * rng.random(), 0
            for k in range(len(mu) - 1):
                z += edges[k] < dart
            sums[0, z, s] += 1
            sums[1, z, s] += point - mu[z]
            sums[2, z, s] += (point - mu[z]) ** 2
    return sums, log_likelihoods


def _update(population: np.ndarray, sums: np.ndarray, problem: Problem, moves: ComponentMoves) -> None:
    """One step given the allocations. A slip in its conjugate formulas would only cost acceptances."""
    model, rng, count = problem.model, moves.rng, sums[0]
    offset = sums[1] / np.maximum(count, 1)
    mean, squares = population[MEAN] + offset, np.maximum(sums[2] - sums[1] * offset, 0)
    gamma, alpha, lam, nu, beta = (
        problem.prior.components[name][:, None] for name in ("gamma", "alpha", "lam", "nu", "beta")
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
        mu, log_variance, log_weight = particles
        misfit = (squares + count * (mean - mu) ** 2) * np.exp(-log_variance) / 2
        allocated = (count * (log_weight - log_variance / 2) - misfit).sum(axis=0)
        return np.asarray(log_prior_of_logs(particles, problem) + allocated - log_q)

    candidates = population.copy()
    if model.unknown_weights:
        candidates[LOG_WEIGHT] = moves.log_gamma(gamma + count)
        normalise_weights(candidates)
    if model.unknown_variances:
        candidates[LOG_VARIANCE] = np.log(scale) - moves.log_gamma(shape)
    centre, precision = mean_and_precision(candidates[LOG_VARIANCE])
    candidates[MEAN] = centre + rng.standard_normal(centre.shape) / np.sqrt(precision)

    log_ratio = log_target_over_proposal(candidates) - log_target_over_proposal(population)
    np.copyto(population, candidates, where=log_ratio > -rng.standard_exponential(len(log_ratio)))
