"""Coefficients with their covariance, and what they say about any row of predictors."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from handwritten.regression import qr
from ppl_mixture.spec.regression.design import Design
from ppl_mixture.support.errors import InputError, listed

_CELLS_AT_ONCE = 1 << 17  # A megabyte, which stays in the cache.
_OFF_THE_DATA = 1e-7  # Relative. A row that breaks an alias by less does so by rounding.
_SIZE_BEFORE_CENTRING = 1e-5  # This share of it counts too, as room for the rounding of the column as given.


class Estimates(NamedTuple):
    """Held for the centred columns, so that a predictor far from 0 costs no digits."""

    values: np.ndarray
    """0 where aliased."""
    root: np.ndarray
    """The covariance is dispersion * root @ root.T. NaN where no covariance is valid."""
    centres: np.ndarray | None = None
    """What was subtracted from each column; column 0, the intercept, takes it up."""
    aliased: np.ndarray | None = None
    """Which columns depend on earlier ones. None if none does."""
    aliases: np.ndarray | None = None
    """Directions d with X d = 0, scaled by `in_data_units`."""
    diverging: np.ndarray | None = None
    """+1 or -1 where the likelihood keeps rising as a coefficient runs off; else 0. None if none does."""
    escapes: np.ndarray | None = None
    """The directions in which they run off, scaled by `in_data_units`."""

    def uncentred(self, centred: np.ndarray) -> np.ndarray:
        """Coefficients, or the rows of a root, for the columns as the user gave them."""
        plain = centred.copy()
        if self.centres is not None:
            plain[0] -= self.centres.dot(centred)
        return plain

    def linear_predictor(self, design: Design) -> np.ndarray:
        return self.times(self.values, design.columns) + design.offset

    def predictable(self, design: Design, new_rows: Any, offset: Any) -> Design:
        """The design of the new rows, if any. Rows about which the data can say nothing are refused."""
        if new_rows is None:
            if offset is not None:
                raise InputError("offset= goes with new rows. Pass them too.")
            return design
        new = design.for_new_rows(new_rows, offset)
        if (unknown := self.leans_on(self.aliases, new.columns)).any():
            raise InputError(
                f"Row {new.rows[unknown.argmax()]} cannot be predicted: it needs a coefficient for "
                f"{listed(design.names[self.aliased])}, which the fitted rows could not tell from the others."
            )
        return new

    def times(self, centred: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`centred` @ X', for any coefficients of the centred columns: one set, or a set to each row."""
        return np.concatenate([centred @ piece for piece in self._centred_pieces(columns)], axis=-1)

    def unit_variances(self, columns: np.ndarray) -> np.ndarray:
        """x' V x for each row x, without the n by n matrix X V X'."""
        pieces = [np.square(self.root.T @ piece).sum(axis=0) for piece in self._centred_pieces(columns)]
        return np.where(self.leans_on(self.escapes, columns), np.nan, np.concatenate(pieces))

    def leans_on(self, directions: np.ndarray | None, columns: np.ndarray) -> np.ndarray:
        """For each row: would its prediction change along these directions, of which the data says
        nothing?"""
        if directions is None:
            return np.zeros(columns.shape[1], dtype=bool)
        return np.concatenate([_moves_along(directions, piece) for piece in self._centred_pieces(columns)])

    def _centred_pieces(self, columns: np.ndarray) -> Iterator[np.ndarray]:
        step = max(_CELLS_AT_ONCE // len(columns), 256)
        for start in range(0, max(columns.shape[1], 1), step):
            piece = columns[:, start : start + step]
            yield piece if self.centres is None else piece - self.centres[:, None]


def estimates_of(triangle: qr.Triangle, solution: qr.Solution, weights: np.ndarray) -> Estimates:
    estimates = Estimates(solution.values, solution.root, triangle.centres[:-1])
    if solution.root.shape[1] == len(solution.values):
        return estimates
    sizes = np.linalg.norm(triangle.factor, axis=1) + _SIZE_BEFORE_CENTRING * triangle.sizes
    aliases = in_data_units(qr.flat_directions(triangle, solution), sizes[:-1] / math.sqrt(weights.sum()))
    return estimates._replace(aliased=~solution.kept, aliases=aliases)


def joined(parts: Sequence[Estimates]) -> Estimates:
    """The coefficients of several linear predictors, one after another. Their roots share their columns."""
    if len(parts) == 1:
        return parts[0]

    def flags(each: list[Any]) -> np.ndarray | None:
        filled = [np.zeros(len(p.values), bool) if f is None else f for p, f in zip(parts, each, strict=True)]
        return None if all(f is None for f in each) else np.concatenate(filled)

    values = np.concatenate([part.uncentred(part.values) for part in parts])
    root = np.concatenate([part.uncentred(part.root) for part in parts])
    aliased, diverging = flags([part.aliased for part in parts]), flags([part.diverging for part in parts])
    return Estimates(values, root, aliased=aliased, diverging=diverging)


def in_data_units(directions: np.ndarray, typical_sizes: np.ndarray) -> np.ndarray:
    """Scale each direction so that the terms of x'd are of size 1 for a typical row x."""
    sizes = np.where(typical_sizes > 0, typical_sizes, 1.0)
    return directions / (sizes @ np.abs(directions))


def _moves_along(directions: np.ndarray, columns: np.ndarray) -> np.ndarray:
    rounding = _OFF_THE_DATA * (1 + np.abs(directions.T) @ np.abs(columns))
    return np.any(np.abs(directions.T @ columns) > rounding, axis=0)


def typical_sizes(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(columns, columns) / max(columns.shape[1], 1))
