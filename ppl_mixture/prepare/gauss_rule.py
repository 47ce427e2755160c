"""The Gauss rule of a set of weighted points, by the method of Golub and Welsch.

Its nodes are the eigenvalues of the points' Jacobi matrix, and its weights come from the eigenvectors' first
entries. LAPACK would find whole eigenvectors, which for matrices this small takes twice as long.
"""

import math

import numpy as np

from ppl_mixture.support.compiling import REORDER_SUMS, hot, scratch

# An eigenvalue takes two or three sweeps. The limit only ends a loop over NaN.
_MAX_SWEEPS = 60
# On [0, 1], a polynomial with a norm below the first is rounding error; and a float's own precision.
_VANISHED, _EPSILON = 1e-13, 1e-16


@hot()
def gauss_rule(
    points: np.ndarray,
    counts: np.ndarray,
    low: float,
    high: float,
    nodes: np.ndarray,
    weights: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill `nodes` and `weights`. `work` has three rows, each at least as long as `points`."""
    beside = scratch(1, len(nodes))[0]
    for j in range(len(nodes)):
        nodes[j], beside[j], weights[j] = 0.0, 0.0, j == 0
    total = _lanczos(points, counts, low, high - low, nodes, beside, work)
    _diagonalise(nodes, beside, weights)
    for j in range(len(nodes)):
        nodes[j], weights[j] = low + nodes[j] * (high - low), total * weights[j] ** 2


@hot(fastmath=REORDER_SUMS)
def _lanczos(
    points: np.ndarray,
    counts: np.ndarray,
    low: float,
    width: float,
    diagonal: np.ndarray,
    beside: np.ndarray,
    work: np.ndarray,
) -> float:
    """Write the recurrence of the points' orthogonal polynomials, on [0, 1]; return the total count."""
    size, t, current, previous = len(points), work[0], work[1], work[2]
    total = 0.0
    for i in range(size):
        total += counts[i]
    for i in range(size):
        t[i], current[i], previous[i] = (points[i] - low) / width, math.sqrt(counts[i] / total), 0.0
    beta = 0.0
    for j in range(len(diagonal)):
        alpha = norm = 0.0
        for i in range(size):
            alpha += t[i] * current[i] ** 2
        diagonal[j] = alpha
        for i in range(size):
            previous[i] = (t[i] - alpha) * current[i] - beta * previous[i]
            norm += previous[i] ** 2
        beta = math.sqrt(norm)
        if j == len(diagonal) - 1 or beta < _VANISHED:  # fewer nodes are already exact
            break
        beside[j] = beta
        for i in range(size):
            previous[i], current[i] = current[i], previous[i] / beta
    return total


@hot()
def _diagonalise(diagonal: np.ndarray, beside: np.ndarray, first_row: np.ndarray) -> None:
    """The QR algorithm on a symmetric tridiagonal matrix. Its rotations are applied to `first_row` too."""
    for last in range(len(diagonal) - 1, 0, -1):
        for _ in range(_MAX_SWEEPS):
            top = last
            while (
                top
                and abs(beside[top - 1]) > _EPSILON * (abs(diagonal[top - 1]) + abs(diagonal[top])) + 1e-100
            ):
                top -= 1
            if top == last:
                break
            # Wilkinson's shift: the eigenvalue of the last two rows that is nearer to the corner.
            half, square = (diagonal[last - 1] - diagonal[last]) / 2, beside[last - 1] ** 2
            shift = diagonal[last] - square / (half + math.copysign(math.sqrt(half**2 + square), half))
            # Each rotation removes the bulge that the one before it made.
            kept, bulge = diagonal[top] - shift, beside[top]
            for k in range(top, last):
                length = math.sqrt(kept**2 + bulge**2)
                c, s = (kept / length, bulge / length) if length else (1.0, 0.0)
                if k > top:
                    beside[k - 1] = length
                moved = s * (diagonal[k + 1] - diagonal[k]) + 2 * c * beside[k]
                diagonal[k], diagonal[k + 1] = diagonal[k] + s * moved, diagonal[k + 1] - s * moved
                beside[k] = kept = c * moved - beside[k]
                bulge, beside[k + 1] = s * beside[k + 1], beside[k + 1] * (c if k + 1 < last else 1.0)
                left, right = first_row[k], first_row[k + 1]
                first_row[k], first_row[k + 1] = c * left + s * right, c * right - s * left
