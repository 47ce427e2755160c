"""Scores that put a value on a scale: among all replicates, within its full conditional, or its posterior.

The posterior is often far narrower than the prior, so that a mistake is small on the prior's scale. The
conditional scores come from the density at a value and either side of it: for a normal conditional they
are exactly (value - mean) / sd.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from comparisons.validation.model.conditionals import Neighbours, Pieces, StoredDensity
from comparisons.validation.model.target import MAX_UNKNOWNS
from comparisons.validation.values import Values, count, flat, spread_out

_LIMIT = 3.5
"""Scores are cut off here, so that no single replicate decides."""
# What varies by less than this share of its size varies only by rounding, and says nothing.
_NOISE = 1e-9
# Enough quantiles to interpolate a normal score, out to about 2.9.
_KNOTS = (np.arange(256) + 0.5) / 256


def ranked(values: np.ndarray, axis: int) -> np.ndarray:
    """The normal scores of mid-ranks along one axis, with mean 0."""
    scores = ndtri((rankdata(values, axis=axis) - 0.5) / values.shape[axis])
    return np.asarray(scores - scores.mean(axis=axis, keepdims=True))


class NormalScores:
    """Maps each column to the normal score of its mid-rank in a sample."""

    def __init__(self, sample: np.ndarray) -> None:
        self._knots = []
        for column in np.sort(np.nan_to_num(sample), axis=0).T:
            knots, repeats = np.unique(column[(_KNOTS * len(column)).astype(int)], return_counts=True)
            varies = knots[-1] - knots[0] > _NOISE * np.abs(knots).max()
            self._knots.append((knots, varies * ndtri((np.cumsum(repeats) - repeats / 2) / len(_KNOTS))))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scores, columns = np.empty(values.shape[::-1]), np.ascontiguousarray(values.T)
        for index, (knots, knot_scores) in enumerate(self._knots):
            scores[index] = np.interp(columns[index], knots, knot_scores)
        return np.nan_to_num(scores.T)


def score_changes(density: StoredDensity, *sides: Values, most: int = MAX_UNKNOWNS) -> tuple[np.ndarray, ...]:
    """The normal scores of elements and terms on the first side, and how they and their squares change.

    At `most` so many elements of each variable are scored.
    """
    variables = [v for name, v in density.target.variables.items() if name not in density.missing]
    tables = []
    for side in sides:
        elements = [flat(side[v.name])[:, spread_out(v.size, most)] for v in variables]
        tables.append(np.column_stack([*elements, *density.terms(side).values()]))
    first, second = map(NormalScores(tables[0]), tables)
    return first, np.hstack([second - first, second**2 - first**2]).round(6)


def conditional_scores(near: Neighbours, values: Values, here: Pieces, turns: int) -> tuple[np.ndarray, ...]:
    """How high each element lies in its conditional, and how far out. Zero where it had no turn."""
    shape = count(values), near.variable.size
    up, down, had_a_turn = np.zeros(shape), np.zeros(shape), np.zeros(shape, dtype=bool)
    for turn in range(turns):
        movers = near.movers(turn, np.arange(count(values)) * turns)
        for side, change in zip((up, down), near.either_side(values, here, turn, movers), strict=True):
            np.copyto(side, change, where=movers)
        had_a_turn |= movers
    if near.variable.discrete:
        below, itself, above = _three_way(up, down)
        return 2 * (below - above), had_a_turn * np.minimum(-np.log(itself), _LIMIT)
    score = (down - up) / (2 * np.sqrt(np.abs(up + down) + 1e-10))
    score = np.clip(np.where(np.isfinite(score), score, 0.0), -_LIMIT, _LIMIT)
    return score, had_a_turn * (score**2 - 1)


def _three_way(up: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The probabilities of the value below, the value itself, and the one above, among those three."""
    weights = np.exp(np.clip(np.nan_to_num([down, np.zeros_like(up), up], nan=-np.inf), -300, 300))
    return weights / weights.sum(axis=0)


class MarginalScores:
    """From conditional scores to each element's place in its posterior, exactly so if that is normal.

    The slope of a normal log density is precision @ (mean - x), and its covariance is the precision.
    """

    def __init__(self, heights: np.ndarray) -> None:
        self._centre = heights.mean(axis=0)
        # Two shares that sum to 1 have opposite scores, which leaves a direction with nothing but rounding.
        covariance = np.linalg.pinv(np.cov(heights.T), rtol=_NOISE, hermitian=True)
        self._weights = covariance / (np.sqrt(np.abs(np.diag(covariance))) + 1e-300)

    def __call__(self, heights: np.ndarray) -> np.ndarray:
        return np.clip((heights - self._centre) @ self._weights, -_LIMIT, _LIMIT)


class RegressionScores:
    """For a Deterministic, which has no conditional: its score, less what the data predict."""

    def __init__(self, scores: np.ndarray, data_scores: np.ndarray) -> None:
        design = self._design(data_scores)
        self._weights = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ scores)
        self._sd = (scores - design @ self._weights).std(axis=0) + 1e-12

    @staticmethod
    def _design(data_scores: np.ndarray) -> np.ndarray:
        spread = data_scores.std(axis=1) if data_scores.size else np.zeros(len(data_scores))
        return np.column_stack([np.ones(len(data_scores)), data_scores, np.log(spread + 1e-6)])

    def __call__(self, scores: np.ndarray, data_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual = np.clip((scores - self._design(data_scores) @ self._weights) / self._sd, -_LIMIT, _LIMIT)
        return residual, residual**2 - 1
