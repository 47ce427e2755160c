"""One run of expectation-maximisation, from one start."""

import math

import numpy as np

from ppl_mixture.prepare.blocks import BLOCK, TOTAL
from ppl_mixture.prepare.normal.intervals import moments_within
from ppl_mixture.prepare.normal.likelihood import fill_block, log_prior
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, SMALLEST_WEIGHT, Prior
from ppl_mixture.support.compiling import REORDER_SUMS, compiled, hot, scratch

# Values, how often each occurs, and the step to which they were rounded.
type Points = tuple[np.ndarray, np.ndarray, float]

# Dropping the shares below this keeps slow subnormal numbers out of the sums.
_NEGLIGIBLE = 1e-150
# The rows of the sums kept per component. Deviations are from the current mean, so no digits cancel.
COUNT, DEVIATION, SQUARE = range(3)


@hot(fastmath=REORDER_SUMS)
def expect(x: np.ndarray, counts: np.ndarray, step: float, state: np.ndarray, sums: np.ndarray) -> float:
    """E step: share each point among the components, and gather their sums. Returns the log likelihood.

    A point that was rounded to a `step` adds what its exact value is expected to.
    """
    work = scratch(state.shape[1] + 2, min(len(x), BLOCK))
    sums.fill(0.0)
    log_likelihood = 0.0
    for start in range(0, len(x), BLOCK):
        block, block_counts = x[start : start + BLOCK], counts[start : start + BLOCK]
        log_likelihood += fill_block(block, block_counts, step, state, work)
        scale = work[TOTAL]
        for i in range(len(block)):
            scale[i] = block_counts[i] / scale[i]
        for k in range(state.shape[1]):
            mu, sd, density = state[MEAN, k], math.exp(0.5 * state[LOG_VARIANCE, k]) if step else 1.0, work[k]
            count = deviation = square = 0.0
            for i in range(len(block)):
                share = density[i] * scale[i] if density[i] > _NEGLIGIBLE else 0.0
                count += share
                if not step:
                    deviation += share * (block[i] - mu)
                    square += share * (block[i] - mu) ** 2
                elif share:
                    first, second = moments_within((block[i] - mu) / sd, 0.5 * step / sd)
                    deviation += share * sd * first
                    square += share * sd * sd * second
            sums[COUNT, k] += count
            sums[DEVIATION, k] += deviation
            sums[SQUARE, k] += square
    return log_likelihood


@hot()
def _maximise(state: np.ndarray, sums: np.ndarray, prior: Prior, floor: float) -> None:
    """M step: the best means, then the best variances (not below `floor`), then the best weights."""
    shared_squares, shared_dof = prior.components[0].beta, prior.components[0].nu + 2
    total = 0.0
    for k, part in enumerate(prior.components):
        count, deviation, square = sums[COUNT, k], sums[DEVIATION, k], sums[SQUARE, k]
        pull = part.lam if prior.conjugate else part.lam * math.exp(state[LOG_VARIANCE, k])
        shift = (deviation + pull * (part.alpha - state[MEAN, k])) / max(count + pull, SMALLEST_WEIGHT)
        state[MEAN, k] += shift

        squares, dof = square - 2 * shift * deviation + count * shift**2, count
        if prior.conjugate:
            squares, dof = squares + part.lam * (state[MEAN, k] - part.alpha) ** 2, dof + 1
        shared_squares, shared_dof = shared_squares + squares, shared_dof + dof
        if prior.free_variances:
            variance = (part.beta + squares) / max(part.nu + 2 + dof, SMALLEST_WEIGHT)
            state[LOG_VARIANCE, k] = math.log(max(variance, floor))
        total += count + part.gamma - 1
    for k, part in enumerate(prior.components):
        if prior.shared_variance:
            state[LOG_VARIANCE, k] = math.log(max(shared_squares / shared_dof, floor))
        if prior.unknown_weights:
            state[LOG_WEIGHT, k] = math.log(max((sums[COUNT, k] + (part.gamma - 1)) / total, SMALLEST_WEIGHT))


@compiled
def climb(
    points: Points, state: np.ndarray, prior: Prior, floor: float, tolerance: float, objective: np.ndarray
) -> int:
    """Move `state` uphill until a step gains less than `tolerance`, or `objective` is full.

    Returns the number of iterations. objective[i] is the value after i of them.
    """
    sums = np.empty(state.shape)
    iterations = 0
    while True:
        objective[iterations] = expect(*points, state, sums) + log_prior(state, prior)
        level = iterations > 0 and not objective[iterations] - objective[iterations - 1] >= tolerance
        if level or iterations == len(objective) - 1:
            return iterations
        _maximise(state, sums, prior, floor)
        iterations += 1
