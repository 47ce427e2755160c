"""The mixture density at many points at once: the inner loop of EM, Gibbs and Metropolis.

The data pass in blocks that fit the processor's cache, and every loop over a block vectorises.
"""

import math

import numpy as np

from ppl_mixture.prepare.elementary import exp_of_negative, log_of_positive
from ppl_mixture.prepare.intervals import THIN, log_probability
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN
from ppl_mixture.support.compiling import REORDER_SUMS, compiled, hot
from ppl_mixture.support.scratch import scratch

BLOCK = 256
_SAFE_PRODUCT = 128
_LOG_2_PI = math.log(2 * math.pi)
# The rows of a workspace that follow the one row per component.
PEAK, TOTAL = -2, -1


@compiled
def workspace(state: np.ndarray, points: int) -> np.ndarray:
    return np.empty((state.shape[1] + 2, min(points, BLOCK)))


@hot(fastmath={"contract"})
def _interval_terms(
    x: np.ndarray, mu: float, inverse_sd: float, half: float, log_factor: float, out: np.ndarray
) -> None:
    for i in range(len(x)):
        out[i] = log_factor + log_probability((x[i] - mu) * inverse_sd, half)


@hot(fastmath={"contract"})
def component_densities(x: np.ndarray, step: float, state: np.ndarray, work: np.ndarray) -> None:
    """Set work[k, i] to w_k N(x_i; mu_k, sigma2_k) / exp(work[PEAK, i]), and work[TOTAL, i] to their sum.

    For data that are rounded to a `step` above 0, N stands for its average over x_i +- step / 2.
    Taking out the largest term means that no point underflows, however far away it lies.
    """
    peak, total = work[PEAK], work[TOTAL]
    for i in range(len(x)):
        peak[i], total[i] = -1e300, 0.0
    for k in range(state.shape[1]):
        mu, log_variance, density = state[MEAN, k], state[LOG_VARIANCE, k], work[k]
        inverse_sd = math.exp(-0.5 * log_variance)
        half = 0.5 * step * inverse_sd
        if half >= THIN:
            _interval_terms(x, mu, inverse_sd, half, state[LOG_WEIGHT, k] - math.log(step), density)
            for i in range(len(x)):
                peak[i] = density[i] if density[i] > peak[i] else peak[i]
            continue
        if step:
            log_variance += math.log1p(half * half / 3)
            inverse_sd = math.exp(-0.5 * log_variance)
        log_height = state[LOG_WEIGHT, k] - 0.5 * (log_variance + _LOG_2_PI)
        for i in range(len(x)):
            z = (x[i] - mu) * inverse_sd
            density[i] = log_height - 0.5 * z * z
            peak[i] = density[i] if density[i] > peak[i] else peak[i]
    for k in range(state.shape[1]):
        density = work[k]
        for i in range(len(x)):
            density[i] = exp_of_negative(density[i] - peak[i])
            total[i] += density[i]


@hot(fastmath=REORDER_SUMS)
def block_log_likelihood(counts: np.ndarray, work: np.ndarray) -> float:
    peak, total = work[PEAK], work[TOTAL]
    result = 0.0
    for i in range(len(counts)):
        result += counts[i] * (peak[i] + log_of_positive(total[i]))
    return result


@hot(fastmath=REORDER_SUMS)
def unweighted_log_likelihood(points: int, work: np.ndarray) -> float:
    """The same where every count is one. A total lies between 1 and K, so many can share one log."""
    result = 0.0
    for start in range(0, points, _SAFE_PRODUCT):
        peak, total = work[PEAK, start:points], work[TOTAL, start:points]
        product = 1.0
        for i in range(min(len(total), _SAFE_PRODUCT)):
            result += peak[i]
            product *= total[i]
        result += math.log(product)
    return result


@hot()
def log_likelihood(x: np.ndarray, counts: np.ndarray, step: float, state: np.ndarray) -> float:
    """sum_i counts_i log sum_k w_k N(x_i; mu_k, sigma2_k), with `step` as in `component_densities`."""
    work = scratch(state.shape[1] + 2, min(len(x), BLOCK))
    result = 0.0
    for start in range(0, len(x), BLOCK):
        component_densities(x[start : start + BLOCK], step, state, work)
        result += block_log_likelihood(counts[start : start + BLOCK], work)
    return result
