"""The links g(mu) = eta, as one short table."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ppl_mixture.support.compiling import compiled

IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, INVERSE, INVERSE_SQUARED, SQRT = range(8)


class Link(NamedTuple):
    code: int
    """Compiled code takes the link by number: passing it a function would defeat Numba's cache."""
    of: Callable[[Any], Any]
    """g itself."""
    means: tuple[float, float]
    """The means that it can reach."""


LINKS = {
    "identity": Link(IDENTITY, np.positive, (-np.inf, np.inf)),
    "log": Link(LOG, np.log, (0, np.inf)),
    "logit": Link(LOGIT, special.logit, (0, 1)),
    "probit": Link(PROBIT, special.ndtri, (0, 1)),
    "cloglog": Link(CLOGLOG, lambda mu: np.log(-np.log1p(-mu)), (0, 1)),
    "inverse": Link(INVERSE, lambda mu: np.divide(1.0, mu), (-np.inf, np.inf)),
    "inverse_squared": Link(INVERSE_SQUARED, lambda mu: np.divide(1.0, np.square(mu)), (0, np.inf)),
    "sqrt": Link(SQRT, np.sqrt, (0, np.inf)),
}


@compiled
def inverse_link(link: int, eta: float) -> tuple[float, float, float, float]:
    """mu; 1 - mu, without cancellation; the slope m = dmu/deta; and the bend m'/m."""
    if link == IDENTITY:
        return eta, 1 - eta, 1.0, 0.0
    if link == LOG:
        mu = math.exp(eta)
        return mu, 1 - mu, mu, 1.0
    if link == LOGIT:
        mu, rest, _ = logistic(eta)
        return mu, rest, mu * rest, rest - mu
    if link == PROBIT:
        density = math.exp(-eta * eta / 2) / math.sqrt(2 * math.pi)
        tail = math.erfc(abs(eta) / math.sqrt(2)) / 2
        return (tail, 1 - tail, density, -eta) if eta < 0 else (1 - tail, tail, density, -eta)
    if link == CLOGLOG:
        hazard = math.exp(min(eta, 700.0))
        rest = math.exp(-hazard)
        return -math.expm1(-hazard), rest, hazard * rest, 1 - hazard
    if link == INVERSE:
        return 1 / eta, 1 - 1 / eta, -1 / eta**2, -2 / eta
    if link == INVERSE_SQUARED and eta >= 0:
        mu = 1 / math.sqrt(eta)
        return mu, 1 - mu, -(mu**3) / 2, -1.5 / eta
    if link == SQRT and eta >= 0:
        return eta * eta, 1 - eta * eta, 2 * eta, 1 / eta
    return math.nan, math.nan, math.nan, math.nan


@compiled(inline="always")
def logistic(eta: float) -> tuple[float, float, float]:
    """p = 1 / (1 + exp(-eta)), 1 - p, and -ln(1 - p), from one exponential that cannot overflow."""
    small = math.exp(-abs(eta))
    large_share = 1 / (1 + small)
    softplus = max(eta, 0.0) + (math.log(1 + small) if small > 1e-5 else small * (1 - small / 2))
    p, rest = (large_share, small * large_share) if eta > 0 else (small * large_share, large_share)
    return p, rest, softplus


@compiled
def means_and_slopes(link: int, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mu, slope = np.empty(len(eta)), np.empty(len(eta))
    for i in range(len(eta)):
        mu[i], _, slope[i], _ = inverse_link(link, eta[i])
    return mu, slope
