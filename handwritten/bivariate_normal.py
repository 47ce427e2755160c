"""The smallest Gibbs sampler: two standard normal variables with correlation rho."""

import math
from dataclasses import asdict

import numpy as np
import xarray as xr

from ppl_mixture.support.errors import number_between
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.stamp import Stamp
from ppl_mixture.support.trees import to_tree

# The squares of draws from such a start still fit a float.
_FARTHEST = 1e100


def draw_given(other: float, rho: float, rng: np.random.Generator) -> float:
    """Either coordinate, given the other, is N(rho other, 1 - rho^2)."""
    return rho * other + math.sqrt(1 - rho**2) * rng.standard_normal()


def run_chain(y: float, rho: float, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    points = np.empty((sweeps, 2))
    for sweep in range(sweeps):
        x = draw_given(y, rho, rng)
        y = draw_given(x, rho, rng)  # the new x, not the last sweep's
        points[sweep] = x, y
    return points


def bivariate_gibbs(
    rho: float,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    start: float | None = None,
) -> xr.DataTree:
    """Simulate the standard bivariate normal by Gibbs sampling.

    Parameters
    ----------
    rho : float
        The correlation, between -1 and 1.
    draws, warmup, chains : int
        Each of `chains` keeps `draws`, after `warmup` that it does not keep.
    seed : int, optional
        Repeats a run. None: a fresh one, which the run records.
    start : float, optional
        The first y. A sweep draws x first, so x needs none. None: a standard normal draw for each chain.

    Returns
    -------
    xarray.DataTree
        The draws, as the variables `x` and `y`.

    Examples
    --------
    >>> from handwritten import bivariate_gibbs
    >>> draws = bivariate_gibbs(0.5, draws=5000, seed=1)["posterior"]
    >>> round(float((draws["x"] * draws["y"]).mean()), 1)
    0.5
    """
    stamp, rho = Stamp("bivariate gibbs", seed, "bivariate"), number_between("rho", rho, -1, 1)
    start = None if start is None else number_between("start", start, -_FARTHEST, _FARTHEST)
    size = RunSize(draws, warmup, chains).require_room(2)
    points = np.empty((size.chains, size.draws, 2))
    for chain, rng in enumerate(stamp.rng.spawn(size.chains)):
        first = rng.standard_normal() if start is None else start
        points[chain] = run_chain(first, rho, size.warmup + size.draws, rng)[size.warmup :]
    record = stamp.record(settings=asdict(size) | {"rho": rho, "start": start})
    return to_tree({"x": points[..., 0], "y": points[..., 1]}, record=record)
