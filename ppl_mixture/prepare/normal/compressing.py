"""Which panels suit normal components, and the likelihood of compressed data."""

import math
from collections.abc import Iterator

import numpy as np

from ppl_mixture.prepare.compression import CHECKED_DRAWS, PANEL_ERRORS, Compressed, Draws, FinerRows, gather
from ppl_mixture.prepare.normal.likelihood import log_likelihood
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, SMALLEST_WEIGHT, to_states
from ppl_mixture.prepare.panels import NODES, Panels
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.compiling import compiled, hot, inlined, scratch

# A component is too narrow for a panel that is within REACH and wider than WIDTH, both in its sd:
# past the first its density is under 1e-10 of its peak, and within the second the nodes follow its shape.
_REACH, _WIDTH = 7.0, 4.0
# The fit's panels must serve components this much narrower too, or many draws would take the slow way.
_MARGIN = 0.8
# Two sums of one panel may differ by this share of themselves, from floating point alone.
_SUM_NOISE = 1e-14


def compress(panels: Panels, states: np.ndarray, panel_error: float = PANEL_ERRORS[0]) -> Compressed:
    """The coarsest panels that are accurate at all the `states`."""
    return gather(panels, _accurate_panels(panels, np.ascontiguousarray(states), panel_error))


def compress_for_fits(panels: Panels, fits: list[tuple[Mixture, Draws]], panel_error: float) -> Compressed:
    """`compress`, for several models with draws of each. Weightless components fill out the smaller ones."""
    size, probes = max(model.components for model, _ in fits), []
    for model, draws in fits:
        probes.append(np.pad(to_states(model, draws), [(0, 0), (0, 0), (0, size - model.components)], "edge"))
        probes[-1][:, LOG_WEIGHT, model.components :] = math.log(SMALLEST_WEIGHT)
    return compress(panels, np.concatenate(probes), panel_error)


def draws_to_check(states: np.ndarray, count: int = CHECKED_DRAWS) -> np.ndarray:
    """Indices of states shaped (draw, 3, components): `count` evenly spaced, and the extreme ones."""
    spaced = np.linspace(0, len(states) - 1, count).astype(int)
    narrowest = states[:, LOG_VARIANCE].argmin(axis=0)
    return np.unique([*spaced, *narrowest, *states[:, MEAN].argmin(axis=0), *states[:, MEAN].argmax(axis=0)])


@inlined()
def _safe_log_variance(data: Compressed) -> float:
    """No component above this is too narrow for any panel of the cut."""
    return 2 * (data.log_widest - math.log(_WIDTH))


@inlined()
def _too_narrow(state: np.ndarray, panels: Panels, index: int, margin: float, safe: float) -> bool:
    """Is any component too narrow for the panel? None is whose log variance is above `safe`."""
    low, high = panels.tree[index].low, panels.tree[index].high
    for k in range(state.shape[1]):
        if state[LOG_VARIANCE, k] < safe:
            sd = math.exp(0.5 * state[LOG_VARIANCE, k])
            reach = _REACH * sd / margin + panels.step / 2
            if high - low > _WIDTH * sd * margin and low - reach < state[MEAN, k] < high + reach:
                return True
    return False


@hot()
def _by_nodes(panels: Panels, index: int, state: np.ndarray) -> float:
    return log_likelihood(panels.nodes[index], panels.weights[index], panels.step, state)


@hot()
def _finer(panels: Panels, index: int, state: np.ndarray) -> float:
    """The panel's log likelihood by the nodes of its halves, or by a leaf's own points."""
    panel = panels.tree[index]
    if panel.child:
        return _by_nodes(panels, panel.child, state) + _by_nodes(panels, panel.child + 1, state)
    own = slice(panel.start, panel.stop)
    return log_likelihood(panels.values[own], panels.counts[own], panels.step, state)


@hot()
def _is_accurate(panels: Panels, index: int, states: np.ndarray, panel_error: float) -> bool:
    for s in range(len(states)):
        if _too_narrow(states[s], panels, index, _MARGIN, np.inf):
            return False
        finer = _finer(panels, index, states[s])
        if not abs(_by_nodes(panels, index, states[s]) - finer) <= panel_error + _SUM_NOISE * abs(finer):
            return False
    return True


@compiled
def _accurate_panels(panels: Panels, states: np.ndarray, panel_error: float) -> np.ndarray:
    """Mark panels from the top down, and stop at each that is accurate."""
    accurate, reached = np.zeros(len(panels.tree), np.bool_), np.zeros(len(panels.tree), np.bool_)
    reached[0] = True
    for index, panel in enumerate(panels.tree):
        accurate[index] = reached[index] and _is_accurate(panels, index, states, panel_error)
        if reached[index] and panel.child and not accurate[index]:
            reached[panel.child] = reached[panel.child + 1] = True
    return accurate


@hot()
def compressed_log_likelihood(data: Compressed, state: np.ndarray) -> float:
    result = log_likelihood(data.nodes, data.weights, data.panels.step, state)
    for k in range(state.shape[1]):
        if state[LOG_VARIANCE, k] < _safe_log_variance(data):
            return result + _correction(data, state)
    return result


@hot()
def _correction(data: Compressed, state: np.ndarray) -> float:
    """What changes when each panel that the state is too narrow for gives way to its halves."""
    panels, safe, change = data.panels, _safe_log_variance(data), 0.0
    pending, waiting = scratch(1, len(data.cut) + panels.tree[-1].depth + 1)[0], len(data.cut)
    for i in range(waiting):
        pending[i] = data.cut[i]
    while waiting:
        waiting -= 1
        index = int(pending[waiting])
        panel = panels.tree[index]
        if panel.stop - panel.start > NODES and _too_narrow(state, panels, index, 1.0, safe):
            change += _finer(panels, index, state) - _by_nodes(panels, index, state)
            if panel.child:
                pending[waiting], pending[waiting + 1] = panel.child, panel.child + 1
                waiting += 2
    return change


def finer_rows(data: Compressed, states: np.ndarray) -> Iterator[FinerRows]:
    """Each panel that a state is too narrow for gives way to its halves, and a leaf to its points.

    This is `_correction` as rows, for a density that takes many states at once. Without it a narrow component
    could sit on one heavy node, in a mode that the data do not have.
    """
    panels, tree = data.panels, data.panels.tree
    narrow = np.flatnonzero(states[:, LOG_VARIANCE].min(axis=1) < _safe_log_variance(data))
    which, index = np.repeat(narrow, len(data.cut)), np.tile(data.cut, len(narrow))
    means, sds, in_cut = states[:, MEAN].T, np.exp(states[:, LOG_VARIANCE].T / 2), True
    while len(index):
        mu, sd, low, high = means[:, which], sds[:, which], tree["low"][index], tree["high"][index]
        reach = _REACH * sd + panels.step / 2
        coarse = ((high - low > _WIDTH * sd) & (low - reach < mu) & (mu < high + reach)).any(axis=0)
        coarse &= tree["stop"][index] - tree["start"][index] > NODES
        # The coarse panels of the cut leave the data, and the fine ones below them join it.
        changed, sign = (coarse, -1) if in_cut else (~coarse, 1)
        yield FinerRows(which[changed], panels.nodes[index[changed]], sign * panels.weights[index[changed]])

        leaves = coarse & (tree["child"][index] == 0)
        start, stop = tree["start"][index[leaves], None], tree["stop"][index[leaves], None]
        points = start + np.arange((stop - start).max(initial=1))
        held = np.minimum(points, stop - 1)  # short leaves are filled out with weightless points
        yield FinerRows(which[leaves], panels.values[held], panels.counts[held] * (points < stop))

        halved, in_cut = coarse & ~leaves, False
        which, index = np.repeat(which[halved], 2), (tree["child"][index[halved], None] + [0, 1]).ravel()
