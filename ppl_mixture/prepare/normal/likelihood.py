"""The normal mixture's density, constants included: the inner loop of EM, Gibbs and Metropolis.

weight ~ Dirichlet(gamma)
sigma2_k ~ InverseGamma(nu_k / 2, beta_k / 2)
mu_k ~ Normal(alpha_k, sigma2_k / lambda_k), or Normal(alpha_k, 1 / lambda_k) where not conjugate
x_i ~ sum_k weight_k Normal(mu_k, sigma2_k)
"""

import math

import numpy as np

from ppl_mixture.prepare.blocks import BLOCK, block_log_likelihood, exponentiate
from ppl_mixture.prepare.normal.intervals import THIN, log_probability
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, Prior
from ppl_mixture.support.compiling import hot, inlined, scratch

_LOG_2_PI = math.log(2 * math.pi)


@inlined()
def log_prior(state: np.ndarray, prior: Prior) -> float:
    total = prior.log_constant
    for k in range(state.shape[1]):
        part = prior.components[k]
        mu, log_sigma2, log_weight = state[MEAN, k], state[LOG_VARIANCE, k], state[LOG_WEIGHT, k]
        precision = math.exp(-log_sigma2) if prior.free_variances else 0.0
        if prior.unknown_weights:
            total += (part.gamma - 1) * log_weight
        if k < prior.free_variances:
            total -= (part.nu / 2 + 1) * log_sigma2 + part.beta / 2 * precision
        if prior.conjugate:
            total -= 0.5 * log_sigma2 + 0.5 * part.lam * precision * (mu - part.alpha) ** 2
        else:
            total -= 0.5 * part.lam * (mu - part.alpha) ** 2
    return total


@inlined()
def log_jacobian(state: np.ndarray, prior: Prior) -> float:
    """What a move on the scale of log variances and log weights must add: d(v) = v d(log v)."""
    total = 0.0
    for k in range(state.shape[1]):
        if k < prior.free_variances:
            total += state[LOG_VARIANCE, k]
        if prior.unknown_weights:
            total += state[LOG_WEIGHT, k]
    return total


@hot(fastmath={"contract"})
def _interval_terms(
    x: np.ndarray, mu: float, inverse_sd: float, half: float, log_factor: float, out: np.ndarray
) -> None:
    for i in range(len(x)):
        out[i] = log_factor + log_probability((x[i] - mu) * inverse_sd, half)


@inlined(fastmath={"contract"})
def log_terms(x: np.ndarray, step: float, state: np.ndarray, work: np.ndarray) -> None:
    """Set work[k, i] to log w_k N(x_i; mu_k, sigma2_k).

    For data that are rounded to a `step` above 0, N stands for its average over x_i +- step / 2.
    """
    for k in range(state.shape[1]):
        mu, log_variance, term = state[MEAN, k], state[LOG_VARIANCE, k], work[k]
        inverse_sd = math.exp(-0.5 * log_variance)
        half = 0.5 * step * inverse_sd
        if half >= THIN:
            _interval_terms(x, mu, inverse_sd, half, state[LOG_WEIGHT, k] - math.log(step), term)
            continue
        if step:
            log_variance += math.log1p(half * half / 3)
            inverse_sd = math.exp(-0.5 * log_variance)
        log_height = state[LOG_WEIGHT, k] - 0.5 * (log_variance + _LOG_2_PI)
        for i in range(len(x)):
            z = (x[i] - mu) * inverse_sd
            term[i] = log_height - 0.5 * z * z


@hot()
def fill_block(x: np.ndarray, counts: np.ndarray, step: float, state: np.ndarray, work: np.ndarray) -> float:
    """Fill a workspace for points `x` that occur `counts` times, and return their log likelihood."""
    log_terms(x, step, state, work)
    exponentiate(len(x), work)
    return block_log_likelihood(counts, work)


@hot()
def log_likelihood(x: np.ndarray, counts: np.ndarray, step: float, state: np.ndarray) -> float:
    """sum_i counts_i log sum_k w_k N(x_i; mu_k, sigma2_k), with `step` as in `log_terms`."""
    work = scratch(state.shape[1] + 2, min(len(x), BLOCK))
    result = 0.0
    for start in range(0, len(x), BLOCK):
        result += fill_block(x[start : start + BLOCK], counts[start : start + BLOCK], step, state, work)
    return result
