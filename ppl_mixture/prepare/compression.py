"""A few weighted nodes in place of the data, so that a log likelihood costs the same at any n.

Three guards keep the error small. Panels are refined until they are accurate at the fit. A state that
is too narrow for a panel uses finer panels, down to the data themselves. And each run is checked
against all the data afterwards, and repeated with finer panels if it fails.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ppl_mixture.prepare.panels import NODES, Panels

# In nats: an error of the log likelihood that no feasible number of draws could detect.
ERROR_LIMIT = 1e-4
# What one panel may add to it: at first, and after each check that fails.
PANEL_ERRORS = (3e-7, 1e-8, 3e-10)
# A long sum is uncertain by this share of itself, from floating point alone.
_SUM_NOISE = 1e-13
# Evenly spaced draws at which a run is checked, each at the cost of one pass over all the data.
CHECKED_DRAWS = 12

type Draws = Mapping[str, np.ndarray]


class Compressed(NamedTuple):
    nodes: np.ndarray
    weights: np.ndarray
    cut: np.ndarray
    """The panels whose nodes stand for their points. All other points are among the nodes themselves."""
    log_widest: float
    """The log of the width of the cut's widest panel."""
    panels: Panels


def uncompressed(panels: Panels) -> Compressed:
    return Compressed(panels.values, panels.counts, np.empty(0, np.int64), -math.inf, panels)


def outline(panels: Panels, parts: int) -> Compressed:
    """For use before there is a fit: no panel holds more than one of `parts` of the data, or spans two."""
    tree = panels.tree
    width = tree["high"] - tree["low"]
    fine = (tree["count"] <= tree["count"][0] / parts) & (width <= 2 * width[0] / parts)
    return gather(panels, fine | (tree["child"] == 0))


def gather(panels: Panels, usable: np.ndarray) -> Compressed:
    """Take the topmost usable panels, and the points of leaves that have none above them."""
    cut, nodes, weights = [], [], []
    starts, stops, children, pending = *(panels.tree[name] for name in ("start", "stop", "child")), [0]
    while pending:
        index = pending.pop()
        start, stop, child = starts.item(index), stops.item(index), children.item(index)
        if usable[index] and stop - start > NODES:
            cut.append(index)
        elif child:
            pending += [child + 1, child]
        else:
            nodes.append(panels.values[start:stop])
            weights.append(panels.counts[start:stop])
    # Weightless nodes fill the last vector of the processor.
    padding = -sum(map(len, nodes)) % NODES
    nodes += [panels.nodes[cut].ravel(), np.full(padding, panels.values[0])]
    weights += [panels.weights[cut].ravel(), np.zeros(padding)]
    widest = math.log((panels.tree["high"][cut] - panels.tree["low"][cut]).max()) if cut else -math.inf
    return Compressed(np.concatenate(nodes), np.concatenate(weights), np.array(cut, np.int64), widest, panels)


class FinerRows(NamedTuple):
    """Weighted points to add to the data of the states `which`. Negative counts take nodes away."""

    which: np.ndarray
    rows: np.ndarray
    counts: np.ndarray


class Checked(NamedTuple):
    """Draws from a run, with a log density at each: as the run saw it, and from all the data."""

    draws: Draws
    seen: np.ndarray
    exact: np.ndarray
    blur: np.ndarray | float = 0.0
    """How far floating point alone can set the two apart, where they come from different code."""

    @property
    def errors(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # two that are both minus infinity agree
            return np.where(self.seen == self.exact, 0.0, np.abs(self.seen - self.exact))

    @property
    def error(self) -> float:
        return float(self.errors.max(initial=0.0))

    @property
    def passed(self) -> bool:
        allowed = np.maximum(ERROR_LIMIT, _SUM_NOISE * np.abs(self.exact)) + self.blur
        return math.isfinite(self.error) and not (self.errors > allowed).any()


class DensityMismatch(RuntimeError):
    """A sampler of ours did not follow the model's density. It is our fault, and not the input's."""
