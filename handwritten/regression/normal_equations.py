"""Newton's system: X b, X'u and X'WX for a block of rows, and its solution by Cholesky's factor.

Callers take the rows in blocks that stay in the cache. Only the lower half of a symmetric matrix is ever
read. The systems are small, so a call of LAPACK from Python would cost more than the arithmetic.
"""

import math

import numpy as np

from handwritten.regression.qr import dot
from ppl_mixture.spec.regression.pieces import BLOCK
from ppl_mixture.support.compiling import REORDER_SUMS, compiled

_SINGULAR = 1e-14  # Of the diagonal: a smaller pivot is rounding.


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


@compiled(fastmath=REORDER_SUMS)
def cholesky(matrix: np.ndarray) -> np.ndarray:
    """L with L L' = matrix. NaN from the first pivot that is not clearly positive, and so in the last."""
    lower = np.zeros(matrix.shape)
    for i in range(len(matrix)):
        for j in range(i):
            lower[i, j] = (matrix[i, j] - dot(lower[i, :j], lower[j, :j])) / lower[j, j]
        pivot = matrix[i, i] - dot(lower[i, :i], lower[i, :i])
        lower[i, i] = math.sqrt(pivot) if pivot > _SINGULAR * abs(matrix[i, i]) else math.nan
    return lower


@compiled(fastmath=REORDER_SUMS)
def solve_positive(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """x with matrix @ x = right; NaN if the matrix is not positive definite."""
    lower, x = cholesky(matrix), right.copy()
    for i in range(len(x)):
        x[i] = (x[i] - dot(lower[i, :i], x[:i])) / lower[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] /= lower[i, i]
        for j in range(i):
            x[j] -= lower[i, j] * x[i]
    return x


@compiled(fastmath=REORDER_SUMS)
def newton_step(information: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, float]:
    """J^-1 U, and U'J^-1 U."""
    step = solve_positive(information, score)
    return step, dot(score, step)


@compiled(fastmath=REORDER_SUMS)
def root_of_inverse(matrix: np.ndarray) -> np.ndarray:
    """The upper triangle S with S S' = matrix^-1, which is L'^-1."""
    lower, root = cholesky(matrix), np.zeros(matrix.shape)
    for j in range(len(matrix)):
        for i in range(j, len(matrix)):
            root[j, i] = ((i == j) - dot(lower[i, j:i], root[j, j:i])) / lower[i, i]
    return root
