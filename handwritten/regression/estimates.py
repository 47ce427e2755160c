"""Coefficients with their covariance, and what they say about any row of predictors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_CELLS_AT_ONCE = 1 << 17
_OFF_THE_DATA = 1e-7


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

    def linear_predictor(self, columns: np.ndarray) -> np.ndarray:
        return self.times(self.values, columns)

    def times(self, centred: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`centred` @ X', for any coefficients of the centred columns: one set, or a set to each row."""
        product, start = np.empty((*centred.shape[:-1], columns.shape[1])), 0
        for piece in self._centred_pieces(columns):
            product[..., start : start + piece.shape[1]] = centred @ piece
            start += piece.shape[1]
        return product

    def unit_variances(self, columns: np.ndarray) -> np.ndarray:
        """x' V x for each row x, without the n by n matrix X V X'."""
        pieces = [np.square(self.root.T @ piece).sum(axis=0) for piece in self._centred_pieces(columns)]
        return np.where(self.leans_on(self.escapes, columns), np.nan, np.concatenate(pieces))

    def leans_on(self, directions: np.ndarray | None, columns: np.ndarray) -> np.ndarray:
        """For each row: would its prediction change along these directions, of which the data says
        nothing?"""
        if directions is None:
            return np.zeros(columns.shape[1], dtype=bool)
        return np.concatenate([moves_along(directions, piece) for piece in self._centred_pieces(columns)])

    def _centred_pieces(self, columns: np.ndarray) -> Iterator[np.ndarray]:
        step = max(_CELLS_AT_ONCE // len(columns), 256)
        for start in range(0, max(columns.shape[1], 1), step):
            piece = columns[:, start : start + step]
            yield piece if self.centres is None else piece - self.centres[:, None]


def in_data_units(directions: np.ndarray, typical_sizes: np.ndarray) -> np.ndarray:
    """Scale each direction so that the terms of x'd are of size 1 for a typical row x."""
    sizes = np.where(typical_sizes > 0, typical_sizes, 1.0)
    return directions / (sizes @ np.abs(directions))


def moves_along(directions: np.ndarray, columns: np.ndarray) -> np.ndarray:
    rounding = _OFF_THE_DATA * (1 + np.abs(directions.T) @ np.abs(columns))
    return np.any(np.abs(directions.T @ columns) > rounding, axis=0)


def typical_sizes(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(columns, columns) / max(columns.shape[1], 1))
