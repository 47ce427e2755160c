"""The mathematics of each link and family: the mean, its variance, the unit deviance, and what follows."""

import math

import numpy as np
from scipy import special

from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.families import FAMILIES, LINKS
from ppl_mixture.support.compiling import compiled

# Compiled code takes a link or a family by its place in the table: a function would defeat Numba's cache.
link_code, family_code = tuple(LINKS).index, tuple(FAMILIES).index
IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, INVERSE, INVERSE_SQUARED, SQRT = range(len(LINKS))
GAUSSIAN, BINOMIAL, POISSON, GAMMA, INVERSE_GAUSSIAN, NEGATIVE_BINOMIAL = range(6)

_LARGEST_EXPONENT = 700.0  # exp overflows just past it, and underflows just past its negative.
_TWO_TERMS_BELOW = 1e-5  # Here ln(1 + x) = x - x^2 / 2 to ten digits, and 1 + x would lose more.
_CLOSE = 0.01  # Within this of 1, a ratio loses two digits of its logarithm.
_NO_VARIANCE = 1e-300  # Dividing by less could overflow.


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
        hazard = math.exp(min(eta, _LARGEST_EXPONENT))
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
    softplus = max(eta, 0.0) + (math.log(1 + small) if small > _TWO_TERMS_BELOW else small * (1 - small / 2))
    p, rest = (large_share, small * large_share) if eta > 0 else (small * large_share, large_share)
    return p, rest, softplus


@compiled
def means_and_slopes(link: int, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mu, slope = np.empty(len(eta)), np.empty(len(eta))
    for i in range(len(eta)):
        mu[i], _, slope[i], _ = inverse_link(link, eta[i])
    return mu, slope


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
    return math.log1p(difference / bottom) if abs(difference) < _CLOSE * bottom else math.log(top / bottom)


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
    if family == POISSON and link == LOG and (y == 0 or eta > -_LARGEST_EXPONENT):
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
    if v < _NO_VARIANCE:  # The mean is at the edge: the deviance is 0 or infinite, and says all.
        return deviance, 0.0, 0.0
    error = y * rest - (1 - y) * mu if family == BINOMIAL else y - mu
    score, expected = error * (slope / v), slope * (slope / v)
    return deviance, score, expected - score * (bend - v_slope * (slope / v)) if observed else expected


@compiled
def by_row(family: int, link: int, kappa: float, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's mean, variance function and unit deviance."""
    mu, v, deviance = np.empty(len(y)), np.empty(len(y)), np.empty(len(y))
    for i in range(len(y)):
        mu[i], rest, _, _ = inverse_link(link, eta[i])
        v[i] = variance(family, mu[i], rest, kappa)[0]
        deviance[i] = row_terms(family, link, kappa, y[i], eta[i], False)[0]
    return mu, v, deviance


def anscombe(family: str, y: np.ndarray, kappa: float) -> np.ndarray:
    """The integral of v^(-1/3): the scale on which y is closest to normal."""
    if family == "binomial":
        return special.betainc(2 / 3, 2 / 3, y) * special.beta(2 / 3, 2 / 3)
    if family in ("poisson", "negative_binomial"):
        return 1.5 * y ** (2 / 3) * special.hyp2f1(1 / 3, 2 / 3, 5 / 3, -y / kappa)
    return y if family == "gaussian" else 3 * y ** (1 / 3) if family == "gamma" else np.log(y)


def saturated_constant(data: Dataset) -> float:
    """The part of the log likelihood at mu = y that holds no parameter. For all counts, the Poisson's."""
    y, weights, trials, family = data.y, data.weights, data.trials, data.family.name
    if data.family.counts:
        return float(weights @ (special.xlogy(y, y) - y - special.gammaln(y + 1)))
    if family == "binomial":
        if trials is None:
            return 0.0
        successes = np.rint(y * trials)
        ways = -np.log1p(trials) - special.betaln(successes + 1, trials - successes + 1)
        return float(weights @ (ways / trials - special.entr(y) - special.entr(1 - y)))
    if family == "gamma":
        return -float(np.log(y).sum())
    normal = float(np.log(weights / (2 * math.pi)).sum()) / 2
    return normal if family == "gaussian" else normal - 1.5 * float(np.log(y).sum())


def log_likelihood_at(data: Dataset, deviance: float) -> float:
    """A dispersion, if the family has one, is set to the mean deviance, by R's conventions."""
    y, weights, family = data.y, data.weights, data.family
    if not family.has_dispersion:
        return saturated_constant(data) - deviance / 2
    if family.quasi_of or deviance <= 0:
        return math.nan if family.quasi_of else math.inf
    if family.name == "gaussian":
        return saturated_constant(data) - len(y) * (math.log(deviance / len(y)) + 1) / 2
    total = weights.sum()
    if family.name == "inverse_gaussian":
        return -float(total * (math.log(2 * math.pi * deviance / total) + 1) + 3 * weights @ np.log(y)) / 2
    shape = total / deviance
    return float(total * (shape * math.log(shape) - shape - math.lgamma(shape) - 0.5) - weights @ np.log(y))
