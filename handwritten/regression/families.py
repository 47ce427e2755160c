"""The families, as one short table: variance function and unit deviance, and all that follows from them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from handwritten.regression.links import (
    IDENTITY,
    INVERSE,
    INVERSE_SQUARED,
    LOG,
    LOGIT,
    inverse_link,
    logistic,
)
from ppl_mixture.support.compiling import compiled

GAUSSIAN, BINOMIAL, POISSON, GAMMA, INVERSE_GAUSSIAN, NEGATIVE_BINOMIAL = range(6)


class Family(NamedTuple):
    code: int
    canonical_link: int | None
    means: tuple[float, float]
    anscombe: Callable[[np.ndarray, float], np.ndarray]
    """The integral of v^(-1/3), given kappa: the scale on which y is closest to normal."""


def _negative_binomial_anscombe(y: np.ndarray, kappa: float) -> np.ndarray:
    return 1.5 * y ** (2 / 3) * special.hyp2f1(1 / 3, 2 / 3, 5 / 3, -y / kappa)


def _binomial_anscombe(y: np.ndarray, _: float) -> np.ndarray:
    return special.betainc(2 / 3, 2 / 3, y) * special.beta(2 / 3, 2 / 3)


FAMILIES = {
    "gaussian": Family(GAUSSIAN, IDENTITY, (-np.inf, np.inf), lambda y, _: y),
    "binomial": Family(BINOMIAL, LOGIT, (0, 1), _binomial_anscombe),
    "poisson": Family(POISSON, LOG, (0, np.inf), lambda y, _: 1.5 * y ** (2 / 3)),
    "gamma": Family(GAMMA, INVERSE, (0, np.inf), lambda y, _: 3 * y ** (1 / 3)),
    "inverse_gaussian": Family(INVERSE_GAUSSIAN, INVERSE_SQUARED, (0, np.inf), lambda y, _: np.log(y)),
    "negative_binomial": Family(NEGATIVE_BINOMIAL, None, (0, np.inf), _negative_binomial_anscombe),
}


@compiled
def variance(family: int, mu: float, rest: float, kappa: float) -> tuple[float, float]:
    """v(mu) and its derivative. `rest` is 1 - mu; `kappa` matters to the negative binomial only."""
    if family == GAUSSIAN:
        return 1.0, 0.0
    if family == BINOMIAL:
        return mu * rest, rest - mu
    if family == POISSON:
        return mu, 1.0
    if family == GAMMA:
        return mu**2, 2 * mu
    if family == INVERSE_GAUSSIAN:
        return mu**3, 3 * mu**2
    return mu + mu**2 / kappa, 1 + 2 * mu / kappa


@compiled
def unit_deviance(family: int, y: float, mu: float, rest: float, kappa: float) -> float:
    """d(y, mu), or NaN where mu is outside the family's range."""
    if family == GAUSSIAN:
        return (y - mu) ** 2
    if mu < 0 or (family == BINOMIAL and rest < 0):
        return math.nan
    if family == BINOMIAL:
        return 2 * (_y_log_ratio(y, mu) + _y_log_ratio(1 - y, rest))
    if family == GAMMA:
        return 2 * ((y - mu) / mu - log_ratio(y, mu, y - mu))
    if family == INVERSE_GAUSSIAN:
        return (y / mu - 1) ** 2 / y
    if family == POISSON or kappa == math.inf:
        return 2 * (_y_log_ratio(y, mu) - (y - mu))
    shrunk = y * log_ratio(y * (mu + kappa), mu * (y + kappa), kappa * (y - mu)) if y else 0.0
    return 2 * (shrunk - kappa * log_ratio(y + kappa, mu + kappa, y - mu))


@compiled(inline="always")
def log_ratio(top: float, bottom: float, difference: float) -> float:
    """ln(top / bottom), to full precision also where the two are close."""
    return math.log1p(difference / bottom) if abs(difference) < 0.01 * bottom else math.log(top / bottom)


@compiled(inline="always")
def _y_log_ratio(y: float, mu: float) -> float:
    return y * log_ratio(y, mu, y - mu) if y else 0.0


@compiled(inline="always")
def row_terms(
    family: int, link: int, kappa: float, y: float, eta: float, observed: bool
) -> tuple[float, float, float]:
    """One row's deviance, its score dl/deta, and its information: observed, or expected."""
    # Under the canonical link the score is y - mu and the information v(mu), however far out eta lies.
    if family == BINOMIAL and link == LOGIT and (y == 0 or y == 1):
        wrong, right, loss = logistic(eta * (1 - 2 * y))
        return 2 * loss, wrong * (2 * y - 1), wrong * right
    if family == POISSON and link == LOG and (y == 0 or eta > -700):
        mu = math.exp(eta)
        return 2 * (_y_log_ratio(y, mu) - (y - mu)), y - mu, mu
    return _general_row_terms(family, link, kappa, y, eta, observed)


@compiled
def _general_row_terms(
    family: int, link: int, kappa: float, y: float, eta: float, observed: bool
) -> tuple[float, float, float]:
    mu, rest, slope, bend = inverse_link(link, eta)
    deviance = unit_deviance(family, y, mu, rest, kappa)
    v, v_slope = variance(family, mu, rest, kappa)
    if v < 1e-300:  # The mean has reached the edge: the deviance is 0 or infinite, and says all.
        return deviance, 0.0, 0.0
    error = y * rest - (1 - y) * mu if family == BINOMIAL else y - mu
    score, expected = error * (slope / v), slope * (slope / v)
    return deviance, score, expected - score * (bend - v_slope * (slope / v)) if observed else expected


@compiled
def by_row(
    family: int, link: int, kappa: float, y: np.ndarray, eta: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's mean, variance function and unit deviance."""
    mu, v, deviance = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        mu[i], rest, _, _ = inverse_link(link, eta[i])
        v[i] = variance(family, mu[i], rest, kappa)[0]
        deviance[i] = row_terms(family, link, kappa, y[i], eta[i], False)[0]
    return mu, v, deviance


def saturated_poisson(y: np.ndarray, weights: np.ndarray) -> float:
    """The Poisson log likelihood at mu = y. Every count model here measures its loss from it."""
    return float(weights @ (special.xlogy(y, y) - y - special.gammaln(y + 1)))


def saturated_binomial(y: np.ndarray, weights: np.ndarray, trials: np.ndarray | None) -> float:
    if trials is None:
        return 0.0
    successes = np.rint(y * trials)
    ways = -np.log1p(trials) - special.betaln(successes + 1, trials - successes + 1)
    return float(weights @ (ways / trials - special.entr(y) - special.entr(1 - y)))


def log_likelihood_at_deviance(family: int, y: np.ndarray, weights: np.ndarray, deviance: float) -> float:
    """For the families with a dispersion, which is set to the mean deviance, by R's conventions."""
    if deviance <= 0:
        return math.inf
    n, total = len(y), weights.sum()
    if family == GAUSSIAN:
        return float(np.log(weights).sum() - n * (math.log(2 * math.pi * deviance / n) + 1)) / 2
    if family == INVERSE_GAUSSIAN:
        return -float(total * (math.log(2 * math.pi * deviance / total) + 1) + 3 * weights @ np.log(y)) / 2
    shape = total / deviance
    return float(total * (shape * math.log(shape) - shape - math.lgamma(shape) - 0.5) - weights @ np.log(y))
