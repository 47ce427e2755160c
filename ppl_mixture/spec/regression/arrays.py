"""X as an array: its columns, their names, and the formula that they stand for."""

from functools import lru_cache
from typing import Any

import numpy as np

from ppl_mixture.spec.regression.encoding import check_size
from ppl_mixture.spec.regression.expressions import Factor
from ppl_mixture.spec.regression.formulas import ModelFormula, Predictors, Term
from ppl_mixture.spec.regression.pieces import BLOCK, in_pieces
from ppl_mixture.spec.regression.variables import LARGEST
from ppl_mixture.support.errors import InputError, listed


def columns_of(x: Any, intercept: bool) -> tuple[np.ndarray, bool]:
    """X transposed, under a row of ones for an intercept; and whether each column `is_ordinary`."""
    try:
        table = np.ma.filled(x.astype(float), np.nan) if np.ma.isMA(x) else np.asarray(x, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a table of numbers: {error}.") from error
    table = table[:, None] if table.ndim == 1 else table
    rows, width = len(table), intercept + table.shape[1]
    check_size(rows, width)
    matrix = np.empty((width, rows))

    def fill(first: int, last: int) -> np.ndarray:
        matrix[:intercept, first:last] = 1.0
        for start in range(first, last, BLOCK):
            matrix[intercept:, start : start + BLOCK] = table[start : start + BLOCK].T
        with np.errstate(all="ignore"):
            return np.vecdot(matrix[:, first:last], matrix[:, first:last])

    first, *others = in_pieces(fill, rows, width)
    return matrix, all(LARGEST**-2 < square < LARGEST**2 for square in sum(others, first).tolist())


@lru_cache(maxsize=64)
def numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{place + 1}" for place in range(count))


@lru_cache(maxsize=64)
def array_formula(names: tuple[str, ...], intercept: bool, has_ones: bool) -> ModelFormula:
    if len(set(names)) < len(names):
        raise InputError(f"X has two columns of the same name: {listed(names)}.")
    terms = tuple(Term((Factor(name),)) for name in names[has_ones:])
    positions = {name: place for place, name in enumerate(names)}
    response, predictors = Factor("(y)" if "y" in names else "y"), Predictors(terms, intercept)
    return ModelFormula(response, (predictors,), positions, frozenset(), (*predictors.factors, response))
