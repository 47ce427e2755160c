"""One weighted least-squares step on g(y): enough to scale a prior to the data, and to start a sampler.

Both sides of a comparison use it. Neither takes its density from here.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy import special

from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.design import Design
from ppl_mixture.spec.regression.families import LINKS, SHARES
from ppl_mixture.support.errors import InputError

_ALIASED = 1e-11  # Of a column's length: a smaller part that the others leave of it is rounding.
_STEP = 1e-6  # Relative, for the link's slope by central differences.
_EXACT_FIT = 1e-16  # Of the mean square: the least dispersion, so that an exact fit has a proper prior.
_VARIANCE_POWERS = {"gaussian": 0, "gamma": 2, "inverse_gaussian": 3}


class RoughFit(NamedTuple):
    kept: np.ndarray
    """The design's columns that are not aliased. All else is about these."""
    level: np.ndarray
    """Coefficients that give every row the same predictor, as nearly as the columns can."""
    reach: np.ndarray
    """How far from `level` a coefficient can lie, if it explains no more than the response's spread."""
    coefficients: np.ndarray
    information_root: np.ndarray
    """R, with R'R = X'WX."""
    dispersion: float


def rough_fit(data: Dataset, link: str) -> RoughFit:
    mu, g = _means_near_responses(data, link), LINKS[link].of
    step = _STEP * (np.minimum(mu, 1 - mu) if LINKS[link].means == SHARES else mu)
    slope = 1.0 if link == "identity" else 2 * step / (g(mu + step) - g(mu - step))
    family = data.family
    variance = mu * (1 - mu) if family.name == "binomial" else mu ** _VARIANCE_POWERS.get(family.name, 1)
    weights = data.weights * slope**2 / variance
    if not family.has_dispersion:
        # Counts and shares that hardly vary still leave room for an effect.
        least = 1.0 if link == "log" or LINKS[link].means == SHARES else np.abs(g(mu)).mean()
        return _regress(data.design, g(mu), weights, least)._replace(dispersion=1.0)
    fit = _regress(data.design, g(mu), weights, 0.0)
    if not (fit.reach > 0).all() or np.ptp(g(mu) - data.design.offset) == 0:
        raise InputError(f"The response {data.response.expr} is constant, so no prior can be scaled to it.")
    return fit


def rough_zero_part(data: Dataset, design: Design) -> RoughFit:
    """Starts with half of the zeros as extra ones."""
    share = np.clip(np.mean(data.y == 0) / 2, 0.02, 0.5)
    target = np.full(len(data.y), special.logit(share)) + design.offset - design.offset.mean()
    return _regress(design, target, data.weights * share * (1 - share), 0.5)._replace(dispersion=1.0)


def _means_near_responses(data: Dataset, link: str) -> np.ndarray:
    y, family = data.y, data.family
    if family.name == "binomial":
        trials = 1.0 if data.trials is None else data.trials
        return (trials * y + 0.5) / (trials + 1)
    if family.counts:
        y = y + min(0.5, y.mean() or 0.5)
    if LINKS[link].means == SHARES:
        return np.where(y <= 0, 0.01, np.where(y >= 1, 0.99, y))
    if link == "identity":
        return y
    return np.where(y != 0 if link == "inverse" else y > 0, y, 0.1 * np.abs(y).mean() or 0.1)


def _regress(design: Design, linked: np.ndarray, weights: np.ndarray, least_spread: float) -> RoughFit:
    target, n = linked - design.offset, len(linked)
    plain = np.linalg.qr(np.vstack([design.columns, np.ones(n)]).T, mode="r")
    kept = _independent_columns(plain[:, :-1])
    k = len(kept)
    plain = np.linalg.qr(plain[:, [*kept, -1]], mode="r")
    inverse = scipy.linalg.solve_triangular(plain[:k, :k], np.eye(k))
    if design.intercept:
        level, spread = np.eye(k)[0] * target.mean(), target.std()
    else:
        level, spread = inverse @ plain[:k, k] * target.mean(), math.sqrt(np.mean(target**2))
    # |b_j - level_j| <= sqrt(n V_jj) spread, by Cauchy and Schwarz, however collinear the columns are.
    reach = math.sqrt(n) * np.linalg.norm(inverse, axis=1) * max(spread, least_spread)

    columns = design.columns[kept]
    r = np.linalg.qr((np.vstack([columns, target - level @ columns]) * np.sqrt(weights)).T, mode="r")
    coefficients = level + scipy.linalg.solve_triangular(r[:k, :k], r[:k, k])
    total = r[:, k] @ r[:, k] / n
    dispersion = max(r[k, k] ** 2 / (n - k), _EXACT_FIT * total) if n > k else total
    return RoughFit(kept, level, reach, coefficients, r[:k, :k], float(dispersion))


def _independent_columns(triangle: np.ndarray) -> np.ndarray:
    kept = np.flatnonzero(lengths := np.linalg.norm(triangle, axis=0))
    if not len(kept):
        raise InputError("Every column of the design is 0, so there is nothing to fit.")
    while True:
        unexplained = np.abs(np.diag(np.linalg.qr(triangle[:, kept], mode="r")))
        aliased = np.flatnonzero(unexplained <= _ALIASED * lengths[kept[: len(unexplained)]])
        if not len(aliased):
            return kept[: len(unexplained)]
        kept = np.delete(kept, aliased[0])
