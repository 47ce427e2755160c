"""Small positive definite systems. A call of LAPACK from Python would cost more than the arithmetic."""

import math

import numpy as np

from handwritten.regression.qr import dot
from ppl_mixture.support.compiling import REORDER_SUMS, compiled

_SINGULAR = 1e-14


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
