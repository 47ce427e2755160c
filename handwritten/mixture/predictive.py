"""The density of a new observation."""

import numpy as np

from ppl_mixture.prepare.compiling import compiled
from ppl_mixture.prepare.likelihood import BLOCK, PEAK, TOTAL, component_densities, workspace


@compiled
def _fill_log_densities(states: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    work = workspace(states[0], len(points))
    for s in range(len(states)):
        for start in range(0, len(points), BLOCK):
            block = points[start : start + BLOCK]
            component_densities(block, states[s], work)
            for i in range(len(block)):
                out[s, start + i] = work[PEAK, i] + np.log(work[TOTAL, i])


def log_densities(states: np.ndarray, points: np.ndarray) -> np.ndarray:
    """log sum_k w_k N(x; mu_k, sigma2_k), shaped (..., point) for states shaped (..., 3, component)."""
    out = np.empty((*states.shape[:-2], len(points)))
    flat = np.array(states, order="C").reshape(-1, *states.shape[-2:])
    _fill_log_densities(flat, np.array(points, dtype=float), out.reshape(len(flat), -1))
    return out


def predictive_densities(states: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(log_densities(states, points)))
