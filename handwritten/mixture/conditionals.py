"""The Gibbs sweep: each unknown drawn from its distribution given all the others."""

import math

import numpy as np

from ppl_mixture.prepare.elementary import fill_uniform
from ppl_mixture.prepare.em_steps import COUNT, DEVIATION, SQUARE
from ppl_mixture.prepare.likelihood import BLOCK, PEAK, TOTAL, component_densities, unweighted_log_likelihood
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, Prior
from ppl_mixture.support.compiling import REORDER_SUMS, hot, inlined
from ppl_mixture.support.scratch import scratch


@hot()
def sweep(state: np.ndarray, x: np.ndarray, prior: Prior, rng: np.random.Generator) -> float:
    """Update `state` in place. Returns the log likelihood of the state that the sweep began in."""
    sums = scratch(3, state.shape[1])
    log_likelihood = draw_allocations(state, x, sums, rng)
    draw_parameters(state, sums, prior, rng)
    return log_likelihood


@inlined()
def draw_parameters(state: np.ndarray, sums: np.ndarray, prior: Prior, rng: np.random.Generator) -> None:
    """The weights, variances and means, given the `sums` of each component's points."""
    if prior.unknown_weights:
        draw_weights(state, sums, prior, rng)
    # The variances are drawn with the means integrated out, so the means must be drawn after them.
    if prior.free_variances:
        draw_variances(state, sums, prior, rng)
    draw_means(state, sums, prior, rng)


@hot(fastmath=REORDER_SUMS)
def draw_allocations(state: np.ndarray, x: np.ndarray, sums: np.ndarray, rng: np.random.Generator) -> float:
    """P(z_i = k) is proportional to w_k N(x_i; mu_k, sigma2_k).

    The allocations are never stored. All that the other steps need of them are, for each component,
    the COUNT of its points and their summed DEVIATION and SQUARE deviation from its current mean.
    """
    work = scratch(state.shape[1] + 2, min(len(x), BLOCK))
    log_likelihood = 0.0
    sums.fill(0.0)
    for start in range(0, len(x), BLOCK):
        points = x[start : start + BLOCK]
        component_densities(points, 0.0, state, work)
        log_likelihood += unweighted_log_likelihood(len(points), work)

        # Lay the components' densities end to end, and throw a dart for each point.
        dart, total = work[PEAK, : len(points)], work[TOTAL]
        fill_uniform(dart, rng)
        for i in range(len(points)):
            dart[i] *= total[i]
        for k in range(state.shape[1]):
            mu, density = state[MEAN, k], work[k]
            count = deviation = square = 0.0
            for i in range(len(points)):
                hit = (dart[i] >= 0) & (dart[i] < density[i])
                dart[i] -= density[i]  # measured from where the next component begins
                distance = points[i] - mu if hit else 0.0
                count += 1.0 if hit else 0.0
                deviation += distance
                square += distance * distance
            sums[COUNT, k] += count
            sums[DEVIATION, k] += deviation
            sums[SQUARE, k] += square
    return log_likelihood


@hot()
def draw_weights(state: np.ndarray, sums: np.ndarray, prior: Prior, rng: np.random.Generator) -> None:
    """w ~ Dirichlet(gamma + n): independent gamma variables, divided by their sum."""
    for k in range(state.shape[1]):
        state[LOG_WEIGHT, k] = log_gamma_variate(prior.components[k].gamma + sums[COUNT, k], rng)
    normalise_weights(state)


@hot()
def draw_variances(state: np.ndarray, sums: np.ndarray, prior: Prior, rng: np.random.Generator) -> None:
    """sigma2_k ~ InverseGamma((nu_k + n_k) / 2, (beta_k + squares_k) / 2); a shared one pools all points."""
    components = state.shape[1]
    sharing = components // prior.free_variances
    for first in range(0, components, sharing):
        dof, squares = prior.components[first].nu, prior.components[first].beta
        for k in range(first, first + sharing):
            dof += sums[COUNT, k]
            squares += _squares(state, sums, prior, k)
        log_sigma2 = math.log(squares / 2) - log_gamma_variate(dof / 2, rng)
        for k in range(first, first + sharing):
            state[LOG_VARIANCE, k] = log_sigma2


@inlined()
def _squares(state: np.ndarray, sums: np.ndarray, prior: Prior, k: int) -> float:
    n, part = sums[COUNT, k], prior.components[k]
    if n == 0 or not prior.conjugate:
        return float(sums[SQUARE, k])  # about mu_k, which is held fixed
    # With mu_k integrated out: the squares about the points' own mean, and that mean's distance from alpha.
    offset = sums[DEVIATION, k] / n
    centred = max(sums[SQUARE, k] - n * offset**2, 0.0)
    return float(centred + part.lam * n * (state[MEAN, k] - part.alpha + offset) ** 2 / (part.lam + n))


@hot()
def draw_means(state: np.ndarray, sums: np.ndarray, prior: Prior, rng: np.random.Generator) -> None:
    """mu_k is normal. Its precision is the prior's plus the points', and each pulls in proportion."""
    for k in range(state.shape[1]):
        part, n = prior.components[k], sums[COUNT, k]
        point_precision = math.exp(-state[LOG_VARIANCE, k])
        prior_precision = part.lam * point_precision if prior.conjugate else part.lam
        precision = prior_precision + n * point_precision
        points_from_alpha = n * (state[MEAN, k] - part.alpha) + sums[DEVIATION, k]
        centre = part.alpha + point_precision * points_from_alpha / precision
        state[MEAN, k] = centre + rng.standard_normal() / math.sqrt(precision)


@hot()
def log_gamma_variate(shape: float, rng: np.random.Generator) -> float:
    """The log of a Gamma(shape, 1) draw. With a small shape the draw itself is often exactly zero."""
    if shape >= 1:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1)) + math.log1p(-rng.random()) / shape


@inlined()
def normalise_weights(state: np.ndarray) -> float:
    """Make the weights sum to one. Returns the log of the sum that they had."""
    largest, total = -np.inf, 0.0
    for k in range(state.shape[1]):
        largest = max(largest, state[LOG_WEIGHT, k])
    for k in range(state.shape[1]):
        total += math.exp(state[LOG_WEIGHT, k] - largest)
    log_total = largest + math.log(total)
    for k in range(state.shape[1]):
        state[LOG_WEIGHT, k] -= log_total
    return log_total
