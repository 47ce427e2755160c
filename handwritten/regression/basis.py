"""The columns that Newton's method works on.

It solves with X'WX, which squares the condition number. So a design that is not well conditioned is first
replaced by orthonormal columns with the same span, which also finds the aliased ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from handwritten.regression import qr
from handwritten.regression.estimates import Estimates, estimates_of, in_data_units, typical_sizes
from ppl_mixture.spec.regression.design import Design
from ppl_mixture.support.errors import InputError

_WELL_CONDITIONED = 100.0  # A condition number. Its square costs four digits.
_RUN, _EVERY = 64, 1024  # Runs of rows, so that a sample reads whole lines of the cache.
_PLENTY, _PLENTY_PER_COLUMN = 2_000, 200  # Rows enough for a start within two Newton steps of the peak.
_UNMOVED = 1e-11  # A coefficient's part in a direction of size 1: less is rounding.


class Basis(NamedTuple):
    design: Design
    columns: np.ndarray
    sizes: np.ndarray
    """The root mean square of each column."""
    change: Estimates | None
    """Its root takes coefficients of these columns to those of the design's. None if they are the same."""

    def coefficients(self, theta: np.ndarray) -> np.ndarray:
        """Of the columns as the user gave them."""
        return theta if self.change is None else self.change.uncentred(self.change.root @ theta)

    def theta_of(self, coefficients: np.ndarray) -> np.ndarray:
        """The inverse of `coefficients`: for one set, or a set to each column."""
        if self.change is None:
            return coefficients
        eta = coefficients.T @ self.design.columns
        return self.columns @ eta.T / self.columns.shape[1]

    def flat_without(self, rows: np.ndarray) -> np.ndarray:
        """Directions of the user's coefficients, one to a column, that move none but these rows."""
        if not rows.any():
            return np.empty((len(self.design.columns), 0))
        aliased = None if self.change is None else self.change.aliased
        kept = np.ones(len(self.design.columns), dtype=bool) if aliased is None else ~aliased
        others = self.design.columns[np.ix_(kept, ~rows)]
        ones = np.ones(others.shape[1])
        triangle = qr.triangle_of(others, ones, ones, self.design.intercept and len(ones) > 0)
        centred = qr.flat_directions(triangle, qr.solve(triangle))
        centred[0] -= triangle.centres[:-1] @ centred
        directions = np.zeros((len(kept), centred.shape[1]))
        directions[kept] = centred
        sizes = typical_sizes(self.design.columns)
        directions = in_data_units(directions, sizes)
        return np.where(np.abs(directions) * sizes[:, None] > _UNMOVED, directions, 0.0)

    def estimates(self, theta: np.ndarray, root: np.ndarray, flat: Any = None, heading: Any = 0) -> Estimates:
        """For the design's columns. Those that run off along `flat` get their sign from `heading`."""
        estimates = Estimates(theta, root)
        if self.change is not None:
            estimates = self.change._replace(values=self.change.root @ theta, root=self.change.root @ root)
        if flat is None or not flat.size:
            return estimates
        signs = np.sign(np.where(heading != 0, heading, estimates.uncentred(estimates.values)))
        centred, sizes = flat.copy(), typical_sizes(self.design.columns)
        if estimates.centres is not None:
            centred[0] += estimates.centres @ flat
            sizes = typical_sizes(self.design.columns - estimates.centres[:, None])
        diverging = np.where(flat.any(axis=1), np.where(signs, signs, 1), 0)
        return estimates._replace(diverging=diverging, escapes=in_data_units(centred, sizes))


def thinned_rows(design: Design) -> np.ndarray | None:
    """A sixteenth of the rows, spread through the data, if that is still plenty."""
    k, n = design.columns.shape
    if n < (_EVERY // _RUN) * max(_PLENTY, _PLENTY_PER_COLUMN * k):
        return None
    return (np.arange(0, n - _RUN, _EVERY)[:, None] + np.arange(_RUN)).ravel()


def basis_for(design: Design, sample: np.ndarray | None = None) -> Basis:
    """A `sample` of the columns' rows is enough to show that they are well conditioned."""
    for columns in (design.columns,) if sample is None else (sample, design.columns):
        ones = np.ones(columns.shape[1])
        triangle = qr.triangle_of(columns, ones, ones, design.intercept)
        solution = qr.solve(triangle)
        sizes, root = triangle.sizes[:-1], solution.root
        if root.shape[1] == len(root) and np.vecdot(root, root).dot(sizes * sizes) < _WELL_CONDITIONED**2:
            return Basis(design, design.columns, sizes / math.sqrt(len(ones)), None)
    if not root.size:
        raise InputError("Every column of the design is 0, so there is nothing to fit.")
    change = estimates_of(triangle, solution, ones)._replace(root=root * math.sqrt(len(ones)))
    return Basis(design, change.times(change.root.T, design.columns), np.ones(root.shape[1]), change)
