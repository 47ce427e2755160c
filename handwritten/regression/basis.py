"""The columns that Newton's method works on.

It solves with X'WX, which squares the condition number. So a design that is not well conditioned is first
replaced by orthonormal columns with the same span, which also finds the aliased ones.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from handwritten.regression import qr
from handwritten.regression.cholesky import root_of_inverse
from handwritten.regression.estimates import Estimates, in_data_units, typical_sizes
from handwritten.regression.linear import estimates_of
from ppl_mixture.spec.regression.design import Design
from ppl_mixture.support.errors import InputError

_WELL_CONDITIONED = 100.0
_RUN, _EVERY = 64, 1024


class Basis(NamedTuple):
    design: Design
    columns: np.ndarray
    sizes: np.ndarray
    """The root mean square of each column."""
    change: Estimates | None
    """Its root takes coefficients of these columns to those of the design's. None if they are the same."""

    def estimates(self, theta: np.ndarray, root: np.ndarray) -> Estimates:
        if self.change is None:
            return Estimates(theta, root)
        return self.change._replace(values=self.change.root @ theta, root=self.change.root @ root)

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
        return np.where(np.abs(directions) * sizes[:, None] > 1e-11, directions, 0.0)

    def with_escapes(self, estimates: Estimates, flat: np.ndarray, heading: np.ndarray) -> Estimates:
        """Mark the coefficients that run off along `flat`, each with its sign in `heading`."""
        if not flat.size:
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
    if n < (_EVERY // _RUN) * max(2_000, 200 * k):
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


def covariance_root(information: np.ndarray, flat: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A root of the inverse information, with one parameter held fixed for each direction in which
    it is flat."""
    free = np.arange(len(information))
    if flat.size:
        free = np.sort(scipy.linalg.qr(flat.T * sizes, mode="r", pivoting=True)[1][flat.shape[1] :])
    root = np.zeros((len(information), len(free)))
    root[free] = root_of_inverse(information[np.ix_(free, free)])
    return root
