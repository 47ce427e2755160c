"""Finer data for the states that are too narrow for compressed data, for a density of many states at once.

Otherwise a narrow component could sit on one heavy node, in a mode that the data do not have.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppl_mixture.prepare.compression import REACH, WIDTH, Compressed
from ppl_mixture.prepare.panels import NODES
from ppl_mixture.prepare.state import LOG_VARIANCE, MEAN


class FinerRows(NamedTuple):
    """Weighted points to add to the data of the states `which`. Negative counts take nodes away."""

    which: np.ndarray
    rows: np.ndarray
    counts: np.ndarray


def finer_rows(data: Compressed, states: np.ndarray) -> Iterator[FinerRows]:
    """Each panel that a state is too narrow for gives way to its halves, and a leaf to its points."""
    panels, tree = data.panels, data.panels.tree
    narrow = np.flatnonzero(states[:, LOG_VARIANCE].min(axis=1) < data.safe_log_variance)
    which, index = np.repeat(narrow, len(data.cut)), np.tile(data.cut, len(narrow))
    means, sds, in_cut = states[:, MEAN].T, np.exp(states[:, LOG_VARIANCE].T / 2), True
    while len(index):
        mu, sd, low, high = means[:, which], sds[:, which], tree["low"][index], tree["high"][index]
        reach = REACH * sd + panels.step / 2
        coarse = ((high - low > WIDTH * sd) & (low - reach < mu) & (mu < high + reach)).any(axis=0)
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
