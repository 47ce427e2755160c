"""Where a value lies within its full conditional, from the density at the value and either side of it.

The posterior is often far narrower than the prior, so that a mistake is small on the prior's scale.
These scores are on the conditional's own scale: for a normal one, exactly (value - mean) / sd.
"""

import numpy as np

from comparisons.validation.model.batching import Values
from comparisons.validation.model.stored import StoredDensity
from comparisons.validation.model.target import Variable, count, flat, take

LIMIT = 3.5
"""Scores are cut off here, so that no single replicate decides."""


class ConditionalScores:
    def __init__(self, density: StoredDensity, variable: Variable, sample: Values) -> None:
        self._density, self._variable = density, variable
        self._terms = density.touching(variable.name)
        self._needs = {name for term in self._terms for name in density.depends[term]}
        self._width = 1.0 if variable.discrete else self._tenth_of_an_sd(take(sample, slice(100)))

    def _tenth_of_an_sd(self, sample: Values) -> float:
        real = self._variable.kind == "real"
        spread = np.median(np.abs(np.diff(sample[self._variable.name], axis=0))) if real else 1.0
        self._width = width = 1e-3 * (spread or 1.0)
        up, down = self._changes(sample, np.arange(count(sample)) % self._variable.size)
        curvature = np.median(np.abs(np.nan_to_num(up + down, posinf=0, neginf=0)))
        return float(width * np.clip(0.1 / np.sqrt(curvature + 1e-300), 1e-6, 10))

    def _changes(self, values: Values, elements: np.ndarray, here: Values | None = None) -> list[np.ndarray]:
        """The change in log density when one element of each point moves up, and when it moves down."""
        name = self._variable.name
        values = {key: values[key] for key in self._needs}
        here = here or self._density.terms(values, self._terms)
        changes = []
        for width in (self._width, -self._width):
            moved, log_jacobian = self._moved(values[name], elements, width)
            there = self._density.terms(values | {name: moved}, self._terms)
            with np.errstate(all="ignore"):
                changes.append(sum(there[term] - here[term] for term in self._terms) + log_jacobian)
        return changes

    def _moved(self, values: np.ndarray, elements: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
        """Move on the scale on which the support has no edge."""
        kind, at = self._variable.kind, (np.arange(len(values)), elements)
        moved = flat(values).astype(float)
        old = moved[at]
        if kind in ("real", "discrete"):
            moved[at] = old + width
            return moved.reshape(values.shape), np.zeros(len(values))
        moved[at] = old * np.exp(width)
        # The value's share of 1 grows by exp(width) against the rest.
        total = 1 + old * np.expm1(width) if kind != "positive" else np.ones(len(values))
        if kind == "simplex":
            moved = moved.reshape(values.shape)
            with np.errstate(all="ignore"):
                return moved / moved.sum(axis=-1, keepdims=True), width - values.shape[-1] * np.log(total)
        moved[at] /= total
        return moved.reshape(values.shape), width - 2 * np.log(total)

    def __call__(self, values: Values, elements: np.ndarray, here: Values) -> tuple[np.ndarray, np.ndarray]:
        """For one element of each point: how high it lies, and how far out. Both are about 0 on average."""
        up, down = self._changes(values, elements, here)
        with np.errstate(all="ignore"):
            if self._variable.discrete:
                below, here_, above = _three_way(up, down)
                return 2 * (below - above), np.minimum(-np.log(here_), LIMIT)
            score = (down - up) / (2 * np.sqrt(np.abs(up + down) + 1e-10))
        score = np.clip(np.where(np.isfinite(score), score, 0.0), -LIMIT, LIMIT)
        return score, score**2 - 1

    def chance_to_move(self, values: Values, element: int) -> float:
        """How often a right sampler would take a discrete element to a neighbouring value."""
        with np.errstate(all="ignore"):
            return 1 - float(_three_way(*self._changes(values, np.full(count(values), element)))[1].mean())


def _three_way(up: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The probabilities of the value below, the value itself, and the one above, among those three."""
    weights = np.exp(np.clip(np.nan_to_num([down, np.zeros_like(up), up], nan=-np.inf), -300, 300))
    return weights / weights.sum(axis=0)


class RegressionScores:
    """Stands in where a loop leaves out part of the conditional: the value, less what the data predict."""

    def __init__(self, scores: np.ndarray, data_scores: np.ndarray) -> None:
        design = self._design(data_scores)
        self._weights = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ scores)
        self._sd = (scores - design @ self._weights).std(axis=0) + 1e-12

    @staticmethod
    def _design(data_scores: np.ndarray) -> np.ndarray:
        spread = data_scores.std(axis=1) if data_scores.size else np.zeros(len(data_scores))
        return np.column_stack([np.ones(len(data_scores)), data_scores, np.log(spread + 1e-6)])

    def __call__(self, scores: np.ndarray, data_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual = np.clip((scores - self._design(data_scores) @ self._weights) / self._sd, -LIMIT, LIMIT)
        return residual, residual**2 - 1
