"""A tree of panels over the data, each with a few weighted nodes that stand for all its points.

The nodes are the Gauss rule of the panel's points: they give the same sum as the points do for every
polynomial of degree below 2 NODES, and so nearly the same sum for any smooth function.
"""

import math
from typing import NamedTuple

import numpy as np

from ppl_mixture.prepare.compiling import REORDER_SUMS, compiled

NODES = 8
_LEAF_POINTS, _LEAVES = 24, 512
_PANEL = np.dtype(
    [
        *[(name, np.int64) for name in ("start", "stop", "depth", "child")],  # children: child, child + 1
        *[(name, float) for name in ("low", "high", "count")],
    ],
    align=True,
)


class Panels(NamedTuple):
    values: np.ndarray
    """The distinct values of the data, in order."""
    counts: np.ndarray
    tree: np.ndarray
    """A record per panel, the root first. A panel holds values[start:stop]. A leaf's child is 0."""
    nodes: np.ndarray
    weights: np.ndarray


def build_panels(x: np.ndarray) -> Panels:
    values, counts = _distinct(np.sort(x))
    tree = _halve_repeatedly(values, max(_LEAF_POINTS, len(values) // _LEAVES))
    panels = Panels(values, counts, tree, np.zeros((len(tree), NODES)), np.zeros((len(tree), NODES)))
    # From the leaves up: the rule of two children's nodes is the rule of their points.
    for level in reversed(np.split(np.arange(len(tree)), np.flatnonzero(np.diff(tree["depth"])) + 1)):
        _set_gauss_rules(panels, level)
    tree["count"] = panels.weights.sum(axis=1)
    return panels


@compiled
def _distinct(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """np.unique with counts, in place: for ten million values, np.unique holds five copies."""
    counts = np.zeros(len(ordered))
    last = 0
    for value in ordered:
        last += value != ordered[last]
        ordered[last] = value
        counts[last] += 1
    return ordered[: last + 1], counts[: last + 1]


def _halve_repeatedly(values: np.ndarray, leaf_points: int) -> np.ndarray:
    """Cut each panel at the middle of its range, so that an outlier soon has a panel to itself."""
    rows = [[0, len(values), 0, 0]]
    for row in rows:
        start, stop, depth, _ = row
        if stop - start > leaf_points:
            middle = int(values.searchsorted((values[start] + values[stop - 1]) / 2))
            row[3] = len(rows)
            rows += [[start, middle, depth + 1, 0], [middle, stop, depth + 1, 0]]
    tree = np.zeros(len(rows), _PANEL)
    tree["start"], tree["stop"], tree["depth"], tree["child"] = np.array(rows).T
    tree["low"], tree["high"] = values[tree["start"]], values[tree["stop"] - 1]
    return tree


def _set_gauss_rules(panels: Panels, level: np.ndarray) -> None:
    """Golub and Welsch: the nodes are the eigenvalues of the Jacobi matrix."""
    jacobi, totals = np.zeros((len(level), NODES, NODES)), np.zeros(len(level))
    _fill_jacobi_matrices(panels, level, jacobi, totals)
    roots, vectors = np.linalg.eigh(jacobi)
    _store_rules(panels, level, roots, totals[:, None] * vectors[:, 0, :] ** 2)


@compiled
def _fill_jacobi_matrices(panels: Panels, level: np.ndarray, jacobi: np.ndarray, totals: np.ndarray) -> None:
    for row, index in enumerate(level):
        panel = panels.tree[index]
        if panel.child:
            points = panels.nodes[panel.child : panel.child + 2].reshape(2 * NODES)
            counts = panels.weights[panel.child : panel.child + 2].reshape(2 * NODES)
        else:
            points, counts = panels.values[panel.start : panel.stop], panels.counts[panel.start : panel.stop]
        if panel.stop - panel.start > NODES:
            totals[row] = _lanczos(points, counts, panel.low, panel.high - panel.low, jacobi[row])


@compiled(fastmath=REORDER_SUMS)
def _lanczos(points: np.ndarray, counts: np.ndarray, low: float, width: float, jacobi: np.ndarray) -> float:
    """Write the recurrence of the points' orthogonal polynomials, on [0, 1]; return the total count."""
    size = len(points)
    t, current, previous = np.empty(size), np.empty(size), np.empty(size)
    total = 0.0
    for i in range(size):
        total += counts[i]
    for i in range(size):
        t[i], current[i], previous[i] = (points[i] - low) / width, math.sqrt(counts[i] / total), 0.0
    beta = 0.0
    for j in range(NODES):
        alpha = norm = 0.0
        for i in range(size):
            alpha += t[i] * current[i] ** 2
        jacobi[j, j] = alpha
        for i in range(size):
            previous[i] = (t[i] - alpha) * current[i] - beta * previous[i]
            norm += previous[i] ** 2
        beta = math.sqrt(norm)
        if j == NODES - 1 or beta < 1e-13:  # fewer nodes are already exact
            break
        jacobi[j + 1, j] = beta
        for i in range(size):
            previous[i], current[i] = current[i], previous[i] / beta
    return total


@compiled
def _store_rules(panels: Panels, level: np.ndarray, roots: np.ndarray, weights: np.ndarray) -> None:
    for row, index in enumerate(level):
        panel = panels.tree[index]
        for j in range(NODES):
            if panel.stop - panel.start > NODES:
                panels.nodes[index, j] = panel.low + roots[row, j] * (panel.high - panel.low)
                panels.weights[index, j] = weights[row, j]
            else:  # so few points stand for themselves
                point = min(panel.start + j, panel.stop - 1)
                panels.nodes[index, j] = panels.values[point]
                panels.weights[index, j] = panels.counts[point] if point == panel.start + j else 0.0
