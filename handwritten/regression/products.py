"""X b, X'u and X'WX for the rows from `start` on. Callers take the rows in blocks that stay in the cache."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from handwritten.regression.qr import dot
from ppl_mixture.spec.regression.pieces import BLOCK, in_pieces, piece_count
from ppl_mixture.support.compiling import REORDER_SUMS, compiled


def summed_over_rows(kernel: Callable[..., Any], rows: int, columns: int, *data: Any) -> Callable[..., Any]:
    """A function of the parameters, from `kernel(first, last, *data, *parameters)`, whose results add up."""
    if piece_count(rows, columns) == 1:
        return partial(kernel, 0, rows, *data)

    def total(*parameters: Any) -> tuple[Any, ...]:
        parts = in_pieces(lambda first, last: kernel(first, last, *data, *parameters), rows, columns)
        with np.errstate(all="ignore"):  # A trial step may overflow. Its deviance then rejects it.
            return tuple(map(sum, zip(*parts, strict=True)))

    return total


@compiled(fastmath=REORDER_SUMS)
def linear_predictor(columns: np.ndarray, offset: np.ndarray, b: np.ndarray, start: int) -> np.ndarray:
    eta = offset[start : start + BLOCK].copy()
    for j in range(len(columns)):
        column, coefficient = columns[j, start:], b[j]
        for i in range(len(eta)):
            eta[i] += coefficient * column[i]
    return eta


@compiled(fastmath=REORDER_SUMS)
def add_sums(total: np.ndarray, columns: np.ndarray, u: np.ndarray, start: int) -> None:
    """total += X'u."""
    for j in range(len(columns)):
        total[j] += dot(u, columns[j, start:])


@compiled(fastmath=REORDER_SUMS)
def add_cross_products(
    total: np.ndarray, top: int, left: int, a: np.ndarray, w: np.ndarray, b: np.ndarray, start: int
) -> None:
    """Add A'WB to the block of `total` that begins at [top, left]; on the diagonal, its lower half
    at least."""
    for j in range(0, len(a), 2):
        # Two columns by three at a time: reading the numbers costs more than multiplying them.
        j1 = min(j + 1, len(a) - 1)
        a0, a1 = a[j, start:], a[j1, start:]
        end = j1 + 1 if top == left else len(b)
        for m in range(0, end, 3):
            b0, b1, b2 = b[m, start:], b[min(m + 1, end - 1), start:], b[min(m + 2, end - 1), start:]
            s00 = s01 = s02 = s10 = s11 = s12 = 0.0
            for i in range(len(w)):
                u0, u1 = w[i] * a0[i], w[i] * a1[i]
                s00, s01, s02 = s00 + u0 * b0[i], s01 + u0 * b1[i], s02 + u0 * b2[i]
                s10, s11, s12 = s10 + u1 * b0[i], s11 + u1 * b1[i], s12 + u1 * b2[i]
            sums = ((s00, s01, s02), (s10, s11, s12))
            for row in range(j1 - j + 1):
                for column in range(min(3, end - m)):
                    total[top + j + row, left + m + column] += sums[row][column]


@compiled
def mirror_lower_half(matrix: np.ndarray) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[j, i] = matrix[i, j]
