"""A few weighted nodes in place of the data, so that a log likelihood costs the same at any n.

Three guards keep the error small. Panels are refined until they are accurate at the fit. A state that
is too narrow for a panel uses finer panels, down to the data themselves. And each run is checked
against all the data afterwards, and repeated with finer panels if it fails.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ppl_mixture.prepare.likelihood import log_likelihood
from ppl_mixture.prepare.panels import NODES, Panels
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, SMALLEST_WEIGHT, to_states
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import compiled, hot, inlined, scratch

ERROR_LIMIT = 1e-4
_PANEL_ERROR = 3e-7
# A component is too narrow for a panel that is within REACH and wider than WIDTH, both in its sd.
REACH, WIDTH = 7.0, 4.0
# The fit's panels must serve components this much narrower too, or many draws would take the slow way.
_MARGIN = 0.8
CHECKED_DRAWS = 12


class Compressed(NamedTuple):
    nodes: np.ndarray
    weights: np.ndarray
    cut: np.ndarray
    """The panels whose nodes stand for their points. All other points are among the nodes themselves."""
    safe_log_variance: float
    """No component above this is too narrow for any panel of the cut."""
    panels: Panels


def uncompressed(panels: Panels) -> Compressed:
    return Compressed(panels.values, panels.counts, np.empty(0, np.int64), -math.inf, panels)


def compress(panels: Panels, states: np.ndarray, panel_error: float = _PANEL_ERROR) -> Compressed:
    """The coarsest panels that are accurate at all the `states`."""
    return _gather(panels, _accurate_panels(panels, np.ascontiguousarray(states), panel_error))


def compress_for_fits(panels: Panels, fits: list[tuple[Mixture, Any]], panel_error: float) -> Compressed:
    """`compress`, for several models with draws of each. Weightless components fill out the smaller ones."""
    size, probes = max(model.components for model, _ in fits), []
    for model, draws in fits:
        probes.append(np.pad(to_states(model, draws), [(0, 0), (0, 0), (0, size - model.components)], "edge"))
        probes[-1][:, LOG_WEIGHT, model.components :] = math.log(SMALLEST_WEIGHT)
    return compress(panels, np.concatenate(probes), panel_error)


def outline(panels: Panels, parts: int) -> Compressed:
    """For use before there is a fit: no panel holds more than one of `parts` of the data, or spans two."""
    tree = panels.tree
    width = tree["high"] - tree["low"]
    fine = (tree["count"] <= tree["count"][0] / parts) & (width <= 2 * width[0] / parts)
    return _gather(panels, fine | (tree["child"] == 0))


def _gather(panels: Panels, usable: np.ndarray) -> Compressed:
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
    widest = (panels.tree["high"][cut] - panels.tree["low"][cut]).max(initial=0.0)
    safe = 2 * math.log(widest / WIDTH) if cut else -math.inf
    return Compressed(np.concatenate(nodes), np.concatenate(weights), np.array(cut, np.int64), safe, panels)


@inlined()
def _too_narrow(state: np.ndarray, k: int, low: float, high: float, step: float, margin: float) -> bool:
    sd = math.exp(0.5 * state[LOG_VARIANCE, k])
    reach = REACH * sd / margin + step / 2
    return bool(high - low > WIDTH * sd * margin and low - reach < state[MEAN, k] < high + reach)


@hot()
def _by_nodes(panels: Panels, index: int, state: np.ndarray) -> float:
    return log_likelihood(panels.nodes[index], panels.weights[index], panels.step, state)


@hot()
def _by_points(panels: Panels, index: int, state: np.ndarray) -> float:
    start, stop = panels.tree[index].start, panels.tree[index].stop
    return log_likelihood(panels.values[start:stop], panels.counts[start:stop], panels.step, state)


@compiled
def _accurate_panels(panels: Panels, states: np.ndarray, panel_error: float) -> np.ndarray:
    """Mark panels from the top down. One is accurate if its halves, or a leaf's points, give its sum."""
    accurate, reached = np.zeros(len(panels.tree), np.bool_), np.zeros(len(panels.tree), np.bool_)
    reached[0] = True
    for index, panel in enumerate(panels.tree):
        if not reached[index]:
            continue
        fits = True
        for s in range(len(states)):
            state = states[s]
            for k in range(state.shape[1]):
                fits = fits and not _too_narrow(state, k, panel.low, panel.high, panels.step, _MARGIN)
            if not fits:
                break
            if panel.child:
                finer = _by_nodes(panels, panel.child, state) + _by_nodes(panels, panel.child + 1, state)
            else:
                finer = _by_points(panels, index, state)
            fits = abs(_by_nodes(panels, index, state) - finer) <= panel_error + 1e-14 * abs(finer)
        accurate[index] = fits
        if panel.child and not fits:
            reached[panel.child] = reached[panel.child + 1] = True
    return accurate


@hot()
def compressed_log_likelihood(data: Compressed, state: np.ndarray) -> float:
    result = log_likelihood(data.nodes, data.weights, data.panels.step, state)
    for k in range(state.shape[1]):
        if state[LOG_VARIANCE, k] < data.safe_log_variance:
            return result + _correction(data, state)
    return result


@hot()
def _correction(data: Compressed, state: np.ndarray) -> float:
    """What changes when each panel that the state is too narrow for gives way to its halves."""
    panels, change = data.panels, 0.0
    pending = scratch(1, len(data.cut) + panels.tree[-1].depth + 1)[0]
    waiting = len(data.cut)
    for i in range(waiting):
        pending[i] = data.cut[i]
    while waiting:
        waiting -= 1
        index = int(pending[waiting])
        panel, coarse = panels.tree[index], False
        for k in range(state.shape[1]):
            if state[LOG_VARIANCE, k] < data.safe_log_variance:
                coarse = coarse or _too_narrow(state, k, panel.low, panel.high, panels.step, 1.0)
        if not coarse or panel.stop - panel.start <= NODES:
            continue
        change -= _by_nodes(panels, index, state)
        if panel.child:
            change += _by_nodes(panels, panel.child, state) + _by_nodes(panels, panel.child + 1, state)
            pending[waiting], pending[waiting + 1] = panel.child, panel.child + 1
            waiting += 2
        else:
            change += _by_points(panels, index, state)
    return change


class Checked(NamedTuple):
    """States from a run, with a log density at each: as the run saw it, and from all the data."""

    states: Any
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
        allowed = np.maximum(ERROR_LIMIT, 1e-13 * np.abs(self.exact)) + self.blur
        return math.isfinite(self.error) and not (self.errors > allowed).any()


class DensityMismatch(RuntimeError):
    """A sampler of ours did not follow the model's density. It is our fault, and not the input's."""


def draws_to_check(states: np.ndarray, count: int = CHECKED_DRAWS) -> np.ndarray:
    """Indices of states shaped (draw, 3, components): `count` evenly spaced, and the extreme ones."""
    spaced = np.linspace(0, len(states) - 1, count).astype(int)
    narrowest = states[:, LOG_VARIANCE].argmin(axis=0)
    return np.unique([*spaced, *narrowest, *states[:, MEAN].argmin(axis=0), *states[:, MEAN].argmax(axis=0)])


def run_guarded[Run](
    panels: Panels,
    probes: np.ndarray | None,
    run: Callable[[Compressed], Run],
    check: Callable[[Run], Checked],
) -> tuple[Run, dict[str, float]]:
    """Run on data compressed to suit the `probes` (None: on all the data), until the check passes.

    Also returns the number of nodes and the largest error found, for the run's record.
    Raises DensityMismatch if the check fails on all the data too.
    """
    for panel_error in (_PANEL_ERROR, _PANEL_ERROR / 30, _PANEL_ERROR / 1000):
        if probes is None or not len((data := compress(panels, probes, panel_error)).cut):
            break
        result = run(data)
        if (checked := check(result)).passed:
            return result, {"nodes": len(data.nodes), "error": checked.error}
        probes = np.concatenate([probes, checked.states])
    result = run(uncompressed(panels))
    if not (checked := check(result)).passed:
        raise DensityMismatch(
            f"a run's log density is off by {checked.error:.3g} from the model's, even on all the data, "
            "which is a fault in ppl-mixture"
        )
    return result, {"nodes": len(panels.values), "error": checked.error}
