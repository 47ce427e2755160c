"""Least squares by Householder's QR.

[X y] = QR, and the small triangle R holds all that least squares needs, for the model and for every subset
of its columns. Q is never formed. As in a `Design`, `matrix[j]` is column j.
"""

import math
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ppl_mixture.spec.regression.pieces import in_pieces, piece_count
from ppl_mixture.support.compiling import REORDER_SUMS, compiled

ALIAS_TOLERANCE = 1e-12
"""A column is aliased if relative changes of this size in the data would make it depend on earlier ones."""

_BLOCK = 160  # Rows absorbed at a time: few enough to stay in the processor's first cache.
_ROWS_AVERAGED = 20_000  # Their mean is within a hundredth of an sd of the mean of all.
_NEGLIGIBLE = 1e-290  # A reflection divides by this sum of squares, and by less it would overflow.
_PLAINLY_NEW = 1e-3  # Of a column's length. If the others leave more, it needs no closer look.


class Triangle(NamedTuple):
    factor: np.ndarray
    """R of the weighted [X y], after the centres are subtracted."""
    centres: np.ndarray
    """Column means where there is an intercept to take them up, else zeros. Centring saves digits."""
    sizes: np.ndarray
    """Each column's length before centring, which sets the size of its rounding errors."""


class Solution(NamedTuple):
    values: np.ndarray
    """b for the centred columns of X; 0 where aliased."""
    root: np.ndarray
    """R^-1, with a row of zeros where aliased: (X'X)^-1 = root @ root.T."""
    kept: np.ndarray
    effects: np.ndarray
    """Q'y. The square of each is the fall in SSE as its column enters."""
    sse: float


def triangle_of(columns: np.ndarray, y: np.ndarray, weights: np.ndarray, intercept: bool) -> Triangle:
    if piece_count(len(y), len(columns)) == 1:  # In one call: for small data, calls are most of the cost.
        return Triangle(*_triangle_in_one_piece(columns, y, weights, intercept))
    centres = column_means(columns, y, weights, intercept)
    factor = factorise(columns, y, weights, centres)
    return Triangle(factor, centres, uncentred_lengths(factor, centres))


def factorise(columns: np.ndarray, y: np.ndarray, weights: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """R of sqrt(w) ([X y] - centres)."""
    return reduce(stacked, in_pieces(partial(_factorise, columns, y, weights, centres), len(y), len(columns)))


def solve(triangle: Triangle) -> Solution:
    return Solution(*_solve(triangle.factor, triangle.centres[-1], triangle.sizes))


def stacked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The triangle of two sets of rows together, from the triangle of each."""
    both = first.copy()
    _absorb(both, second.copy())
    return both


def flat_directions(triangle: Triangle, solution: Solution) -> np.ndarray:
    """A column d for each aliased column of X, such that X d = 0 (X centred)."""
    x, root = triangle.factor[:-1].T, solution.root
    aliased = np.flatnonzero(~solution.kept)
    directions = -root @ ((x @ root).T @ x[:, aliased])
    directions[aliased, np.arange(len(aliased))] = 1.0
    return directions


@compiled(fastmath=REORDER_SUMS, inline="always")
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled(fastmath=REORDER_SUMS)
def column_means(columns: np.ndarray, y: np.ndarray, weights: np.ndarray, intercept: bool) -> np.ndarray:
    """Of [X y], but 0 for the intercept, which is column 0; and all 0 without one.

    Any centre near the mean saves the digits, so runs of rows spread through large data will do.
    """
    k, n = columns.shape
    sums, total = np.zeros(k + 1), 0.0
    if not intercept:
        return sums
    for start in range(0, n, _BLOCK * (1 + n // _ROWS_AVERAGED)):
        run = weights[start : start + _BLOCK]
        total += dot(run, columns[0, start:])
        for j in range(1, k + 1):
            sums[j] += dot(run, (columns[j] if j < k else y)[start:])
    for j in range(1, k + 1):
        sums[j] /= total
    return sums


@compiled
def _triangle_in_one_piece(columns: np.ndarray, y: np.ndarray, weights: np.ndarray, intercept: bool) -> Any:
    centres = column_means(columns, y, weights, intercept)
    first: Any = np.int64(0)  # Numba would compile the callee again for a literal 0.
    factor = _factorise(columns, y, weights, centres, first, len(y))
    return factor, centres, uncentred_lengths(factor, centres)


@compiled
def _factorise(
    columns: np.ndarray, y: np.ndarray, weights: np.ndarray, centres: np.ndarray, first: int, last: int
) -> np.ndarray:
    """For the rows from `first` to `last`, a block at a time."""
    k = len(columns)
    factor = np.zeros((k + 1, k + 1))
    block, roots = np.empty((k + 1, _BLOCK)), np.empty(_BLOCK)
    for start in range(first, last, _BLOCK):
        count = min(_BLOCK, last - start)
        if count < _BLOCK:
            block = np.empty((k + 1, count))
        piece = weights[start:]
        for i in range(count):
            roots[i] = math.sqrt(piece[i])
        for j in range(k + 1):
            piece, centre = (columns[j] if j < k else y)[start:], centres[j]
            for i in range(count):
                block[j, i] = roots[i] * (piece[i] - centre)
        _absorb(factor, block)
    return factor


@compiled(fastmath=REORDER_SUMS)
def _absorb(factor: np.ndarray, block: np.ndarray) -> None:
    """Turn R into the R of itself stacked on these rows: a reflection clears each column of the block."""
    for j in range(len(factor)):
        tail = block[j]
        below = dot(tail, tail)
        if below > _NEGLIGIBLE:
            factor[j, j], head, scale = _reflection(factor[j, j], below)
            for later in range(j + 1, len(factor)):
                factor[later, j] = _reflect(head, tail, scale, factor[later, j], block[later])


@compiled(inline="always")
def _reflection(top: float, below: float) -> tuple[float, float, float]:
    """I + scale v v', with v = (head, tail), sends (top, tail) to (length, 0). `below` is tail'tail."""
    length = -math.copysign(math.sqrt(top * top + below), top)  # This sign avoids a cancellation in head.
    head = top - length
    return length, head, 1.0 / (length * head)


@compiled(fastmath=REORDER_SUMS, inline="always")
def _reflect(head: float, tail: np.ndarray, scale: float, top: float, rest: np.ndarray) -> float:
    """Reflect the column (top, rest): change `rest` in place and return the new top."""
    amount = scale * (head * top + dot(tail, rest))
    for i in range(len(tail)):
        rest[i] += amount * tail[i]
    return top + amount * head


@compiled
def uncentred_lengths(factor: np.ndarray, centres: np.ndarray) -> np.ndarray:
    lengths = np.empty(len(factor))
    for j in range(len(factor)):
        along_ones = factor[j, 0] + centres[j] * factor[0, 0]
        lengths[j] = math.sqrt(along_ones**2 + dot(factor[j, 1:], factor[j, 1:]))
    return lengths


@compiled
def reduce_in_order(matrix: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """Triangularise the first `count` columns in place, passing over aliased ones. Returns those kept."""
    kept = np.empty(count, dtype=np.int64)
    rank = 0
    for j in range(count):
        end = matrix.shape[1]
        while end > rank + 1 and matrix[j, end - 1] == 0.0:
            end -= 1  # Zeros need no clearing, which makes subsets of a triangle cheap.
        tail = matrix[j, rank + 1 : end]
        top, below = matrix[j, rank], dot(tail, tail)
        if _is_aliased(matrix, sizes, kept[:rank], j, math.sqrt(top * top + below)):
            continue
        if below > 0.0:
            matrix[j, rank], head, scale = _reflection(top, below)
            for later in range(j + 1, len(matrix)):
                rest = matrix[later, rank + 1 : end]
                matrix[later, rank] = _reflect(head, tail, scale, matrix[later, rank], rest)
            for i in range(len(tail)):
                tail[i] = 0.0
        kept[rank] = j
        rank += 1
    return kept[:rank]


@compiled
def _is_aliased(matrix: np.ndarray, sizes: np.ndarray, kept: np.ndarray, j: int, unexplained: float) -> bool:
    """Is what the kept columns leave of column j within the rounding of the combination that explains it?"""
    if unexplained > _PLAINLY_NEW * sizes[j]:
        return False
    rounding = sizes[j]
    combination = _back_substitute(matrix, kept, matrix[j])
    for i in range(len(kept)):
        rounding += abs(combination[i]) * sizes[kept[i]]
    return unexplained <= ALIAS_TOLERANCE * rounding


@compiled
def _back_substitute(matrix: np.ndarray, kept: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve R b = right, where R is made of the kept columns."""
    b = right[: len(kept)].copy()
    for i in range(len(kept) - 1, -1, -1):
        column = matrix[kept[i]]
        b[i] /= column[i]
        known = b[i]
        for above in range(i):
            b[above] -= known * column[above]
    return b


@compiled
def _solve(factor: np.ndarray, y_centre: float, sizes: np.ndarray) -> tuple[Any, ...]:
    """The fields of a `Solution`."""
    k = len(factor) - 1
    matrix = factor.copy()
    kept = reduce_in_order(matrix, sizes, k)
    rank = len(kept)
    b = _back_substitute(matrix, kept, matrix[k])
    values, effects, is_kept = np.zeros(k), np.zeros(k), np.zeros(k, dtype=np.bool_)
    root, unit = np.zeros((k, rank)), np.zeros(rank)
    for i in range(rank):
        values[kept[i]], effects[kept[i]], is_kept[kept[i]] = b[i], matrix[k, i], True
        unit[i] = 1.0
        column = _back_substitute(matrix, kept[: i + 1], unit)
        unit[i] = 0.0
        for above in range(i + 1):
            root[kept[above], i] = column[above]
    values[0] += y_centre
    return values, root, is_kept, effects, dot(matrix[k, rank:], matrix[k, rank:])


@compiled
def sse_with_each_switched(
    factor: np.ndarray, sizes: np.ndarray, owners: np.ndarray, included: np.ndarray, switched: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """SSE and rank as each of the `switched` terms alone enters or leaves the model; last, of the
    model itself. `owners` holds each column's term, or -1 for the intercept."""
    k = len(owners)
    order, inside = np.empty(k + 1, dtype=np.int64), 0
    outside = k
    for j in range(k):  # The model's columns first, so that each variant of it is nearly triangular.
        if owners[j] < 0 or included[owners[j]]:
            order[inside] = j
            inside += 1
        else:
            outside -= 1
            order[outside] = j
    order[k] = k
    model, model_sizes = _gather(factor, sizes, order)
    reduce_in_order(model, model_sizes, inside)

    sse, rank = np.empty(len(switched) + 1), np.empty(len(switched) + 1, dtype=np.int64)
    chosen = np.empty(k + 1, dtype=np.int64)
    for index in range(len(switched) + 1):
        count = 0
        for place in range(k):
            is_switched = index < len(switched) and owners[order[place]] == switched[index]
            if (place < inside) != is_switched:
                chosen[count] = place
                count += 1
        chosen[count] = k
        variant, variant_sizes = _gather(model, model_sizes, chosen[: count + 1])
        rank[index] = len(reduce_in_order(variant, variant_sizes, count))
        residual = variant[count, rank[index] :]
        sse[index] = dot(residual, residual)
    return sse, rank


@compiled
def _gather(matrix: np.ndarray, sizes: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns, lengths = np.empty((len(places), matrix.shape[1])), np.empty(len(places))
    for j in range(len(places)):
        lengths[j] = sizes[places[j]]
        source = matrix[places[j]]
        for i in range(len(source)):
            columns[j, i] = source[i]
    return columns, lengths
