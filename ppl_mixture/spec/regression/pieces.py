"""Work on many rows, a piece to each thread. The pieces depend on the size alone, so results do too."""

from collections.abc import Callable

from ppl_mixture.support.cores import thread_pool

BLOCK = 512
"""Rows that stay in the processor's cache together. Every piece begins at a multiple of this."""

_LEAST_CELLS, _MOST_PIECES = 500_000, 16  # A smaller piece does not repay its thread.


def piece_count(rows: int, columns: int) -> int:
    """Each piece may return a square matrix, so it has many more rows than columns."""
    if rows * columns < 2 * _LEAST_CELLS:
        return 1
    return max(1, min(rows * columns // _LEAST_CELLS, rows // (8 * columns + BLOCK), _MOST_PIECES))


def in_pieces[T](work: Callable[[int, int], T], rows: int, columns: int) -> list[T]:
    """`work(first, last)` for each piece of the rows, in order."""
    if (count := piece_count(rows, columns)) == 1:
        return [work(0, rows)]
    firsts = [rows * piece // count // BLOCK * BLOCK for piece in range(count)]
    with thread_pool(count) as pool:
        return list(pool.map(work, firsts, [*firsts[1:], rows]))
