"""ArviZ's diagnostics, and the few others that several stages need, on arrays shaped (chain, draw)."""

import warnings

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri
from scipy.stats import rankdata

# The quantiles that lie one sd either side of the median of a normal.
ONE_SD = 0.158655, 0.841345
# A chain may well never leave a value that the others hold in this share of their draws.
_NEARLY_ALWAYS = 0.98
_AXES = {"chain_axis": 0, "draw_axis": 1}


def rhat(draws: np.ndarray) -> float:
    """Rank-normalised split R-hat. A single chain is judged from its halves, which ArviZ splits again."""
    if len(draws) == 1:
        draws = draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(array_stats.rhat(draws, method="rank", **_AXES))


def bulk_ess(draws: np.ndarray) -> float:
    return float(array_stats.ess(draws, method="bulk", **_AXES))


def tail_ess(draws: np.ndarray) -> float:
    # ArviZ's own default is the 11% and 89% quantiles.
    return float(array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **_AXES))


def mean_ess(draws: np.ndarray) -> float:
    return float(array_stats.ess(draws, method="mean", **_AXES))


def mean_and_sd(draws: np.ndarray) -> tuple[float, float, float]:
    """The mean, the sd, and the Monte Carlo error of the mean."""
    # ArviZ takes draws that span less than 1e-15 to be constant, and squares of huge ones overflow.
    centre = draws.flat[0]
    unit = float(np.abs(draws - centre).max()) or 1.0
    scaled = (draws - centre) / unit
    mcse = float(array_stats.mcse(scaled, method="mean", **_AXES))
    return float(centre + unit * scaled.mean()), unit * float(scaled.std(ddof=1)), unit * mcse


def normal_scores(runs: list[np.ndarray]) -> list[np.ndarray]:
    """Replace each draw by the normal quantile of its rank among all the runs' draws."""
    ranks = rankdata(np.concatenate([run.ravel() for run in runs]))
    scores = ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4))  # Blom's offsets, as in ArviZ
    parts = np.split(scores, np.cumsum([run.size for run in runs])[:-1])
    return [part.reshape(run.shape) for part, run in zip(parts, runs, strict=True)]


def hardly_moves(draws: np.ndarray) -> bool:
    return bool((draws == np.median(draws)).mean() > _NEARLY_ALWAYS)
