"""K-fold cross-validation on triangles: the rows are read once, however many models are tried."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from handwritten.regression import qr
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.support.errors import InputError, whole_number
from ppl_mixture.support.seeds import resolve_seed

MAX_FOLDS = 2_000  # For leaving out one row at a time there is `press`.

_MAX_CELLS = 250_000_000  # In the folds' triangles: 2 GB.


@dataclass(frozen=True, eq=False)
class CrossValidation:
    error: float
    """The plain mean of the folds' mean squared errors of prediction."""
    by_fold: pd.DataFrame
    """For each fold: its rows, and its error."""
    seed: int | None
    """None where the folds were given."""


class Folds(NamedTuple):
    codes: np.ndarray
    """Each row's fold, from 0; -1 for a row that is never held out."""
    labels: np.ndarray
    seed: int | None


class Split(NamedTuple):
    training: np.ndarray
    held_out: np.ndarray
    """Both are triangles about the same centres."""
    training_weight: float
    held_out_weight: float


def assign_folds(folds: Any, rows: pd.Index, seed: int | None) -> Folds:
    n = len(rows)
    if np.ndim(folds) == 0:
        count, seed = whole_number("folds", folds, 2, min(n, MAX_FOLDS)), resolve_seed(seed)
        return Folds(np.random.default_rng(seed).permutation(n) % count, np.arange(1, count + 1), seed)
    if isinstance(folds, pd.Series) and not folds.index.equals(rows) and folds.index.is_unique:
        folds = folds.reindex(rows)  # The fit may have left rows out.
    given = np.asarray(folds)
    if given.shape != (n,) or pd.isna(given).any():
        raise InputError(f"folds must be a count, or give the fold of each of the {n:,} rows used.")
    labels, codes = np.unique(given, return_inverse=True)
    whole_number("The number of folds", len(labels), 2, MAX_FOLDS)
    return Folds(codes - 1, labels[1:], None) if given.dtype == bool else Folds(codes, labels, None)


def splits(data: Dataset, centres: np.ndarray, folds: Folds) -> Iterator[Split]:
    columns, y, count = data.design.columns, data.y - data.design.offset, len(folds.labels)
    if count * len(centres) ** 2 > _MAX_CELLS:
        raise InputError(f"{count:,} folds of {len(columns):,} columns would fill the memory. Use fewer.")
    order = np.argsort(folds.codes.astype(np.int16), kind="stable")
    triangles, weights = [], []
    for rows in np.split(order, np.cumsum(np.bincount(folds.codes + 1))[:-1]):
        triangles.append(qr.factorise(columns.take(rows, axis=1), y[rows], data.weights[rows], centres))
        weights.append(float(data.weights[rows].sum()))
    # The rows outside a fold are those before it stacked on those after it.
    after = [np.zeros_like(triangles[0])]
    for triangle in triangles[:1:-1]:
        after.append(qr.stacked(after[-1], triangle))
    before, total = triangles[0], sum(weights)
    for triangle, weight in zip(triangles[1:], weights[1:], strict=True):
        yield Split(qr.stacked(before, after.pop()), triangle, total - weight, weight)
        before = qr.stacked(before, triangle)


def squared_errors(triangle: np.ndarray, values: np.ndarray) -> np.ndarray:
    """|y - X b|^2 over the triangle's rows, for centred coefficients b: one set, or a set to each row."""
    errors = triangle[-1] - values @ triangle[:-1]
    return np.vecdot(errors, errors)


def cross_validate(data: Dataset, triangle: qr.Triangle, kept: np.ndarray, folds: Folds) -> CrossValidation:
    """Of least squares, which `kept` these columns on all the rows."""
    centred = np.zeros_like(triangle.centres)
    errors = []
    for label, split in zip(folds.labels, splits(data, triangle.centres, folds), strict=True):
        solution = qr.solve(qr.Triangle(split.training, centred, triangle.sizes))
        if solution.kept.sum() < kept.sum():
            lost = data.design.names[kept & ~solution.kept]
            raise InputError(
                f"Without fold {label}, the coefficient of {lost[0]!r} cannot be estimated, so that fold "
                "cannot be predicted. Merge rare levels, or give folds that spread them."
            )
        errors.append(squared_errors(split.held_out, solution.values) / split.held_out_weight)
    sizes = np.bincount(folds.codes + 1)[1:]
    by_fold = pd.DataFrame({"rows": sizes, "error": errors}, pd.Index(folds.labels, name="fold"))
    return CrossValidation(float(np.mean(errors)), by_fold, folds.seed)
