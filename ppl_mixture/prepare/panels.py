"""A tree of panels over the data, each with a few weighted nodes that stand for all its points.

The nodes are the Gauss rule of the panel's points: they give the same sum as the points do for every
polynomial of degree below 2 NODES, and so nearly the same sum for any smooth function.
"""

from typing import NamedTuple

import numpy as np

from ppl_mixture.prepare.gauss_rule import gauss_rule
from ppl_mixture.support.compiling import compiled, hot

# Exact to degree 15, and a whole number of the processor's vectors.
NODES = 8
# A leaf with under three times as many points would save little. Long data stop at about so many leaves.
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
    step: float
    """To which the values were rounded, or 0. The likelihood of an interval is as smooth as a point's."""


def build_panels(x: np.ndarray, step: float = 0.0) -> Panels:
    values, counts = _distinct(np.sort(x))
    leaf_points, size, room = max(_LEAF_POINTS, len(values) // _LEAVES), 0, _LEAVES
    while not size:
        tree = np.zeros(room := 4 * room, _PANEL)
        size = _halve_repeatedly(values, leaf_points, tree)
    panels = Panels(values, counts, tree[:size], np.zeros((size, NODES)), np.zeros((size, NODES)), step)
    _set_gauss_rules(panels, np.empty((3, max(leaf_points, 2 * NODES))))
    tree["count"][:size] = panels.weights.sum(axis=1)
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


@hot()
def _halve_repeatedly(values: np.ndarray, leaf_points: int, tree: np.ndarray) -> int:
    """Cut each panel at the middle of its range, so that an outlier soon has a panel to itself.

    Returns the number of panels, or 0 if `tree` is too short for them.
    """
    tree[0].stop, size, index = len(values), 1, 0
    while index < size:
        panel = tree[index]
        panel.low, panel.high = values[panel.start], values[panel.stop - 1]
        if panel.stop - panel.start > leaf_points:
            if size + 2 > len(tree):
                return 0
            middle = panel.start + np.searchsorted(
                values[panel.start : panel.stop], (panel.low + panel.high) / 2
            )
            left, right = tree[size], tree[size + 1]
            left.start, left.stop, right.start, right.stop = panel.start, middle, middle, panel.stop
            left.depth = right.depth = panel.depth + 1
            panel.child, size = size, size + 2
        index += 1
    return size


@hot()
def _set_gauss_rules(panels: Panels, work: np.ndarray) -> None:
    """From the leaves up: the rule of two children's nodes is the rule of their points."""
    all_nodes, all_weights = panels.nodes.reshape(-1), panels.weights.reshape(-1)
    for index in range(len(panels.tree) - 1, -1, -1):
        panel, nodes, weights = panels.tree[index], panels.nodes[index], panels.weights[index]
        points, counts = panels.values[panel.start : panel.stop], panels.counts[panel.start : panel.stop]
        if panel.child:
            both = slice(NODES * panel.child, NODES * (panel.child + 2))
            points, counts = all_nodes[both], all_weights[both]
        if len(points) > NODES:
            gauss_rule(points, counts, panel.low, panel.high, nodes, weights, work)
        else:  # so few points stand for themselves
            for j in range(NODES):
                nodes[j], weights[j] = points[min(j, len(points) - 1)], counts[j] if j < len(points) else 0.0


def moments(panels: Panels) -> tuple[float, float]:
    """The data's mean and variance, which the root panel's rule has exactly."""
    nodes, share = panels.nodes[0], panels.weights[0] / panels.weights[0].sum()
    mean = nodes[0] + share @ (nodes - nodes[0])
    return float(mean), float(share @ (nodes - mean) ** 2)
