"""The random walk and parallel tempering, on a log density of your own."""

from dataclasses import asdict

import xarray as xr
from numpy.typing import ArrayLike

from handwritten.mcmc.method import Method
from handwritten.mcmc.sampling import sample
from handwritten.mcmc.user_density import UserDensity, start_positions, user_target
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.stamp import Stamp
from ppl_mixture.support.trees import to_tree


def random_walk(
    log_density: UserDensity,
    start: ArrayLike,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int = 1,
    proposal_variance: float | None = None,
    target_acceptance: float | None = None,
    power: float = 1.0,
) -> xr.DataTree:
    """Sample a log density by random-walk Metropolis.

    Parameters
    ----------
    log_density : callable
        The log of the density, up to a constant, and minus infinity outside its support. It takes a number
        if `start` is one, and otherwise a vector. Under `numba.njit` it is far faster.
    start : float or array_like
        A number, a vector, or a row for each chain.
    draws, warmup, chains : int
        Each of the `chains` keeps `draws`, after `warmup`.
    seed : int, optional
        None takes a fresh one, which the result records.
    thin : int
        Iterations to a draw.
    proposal_variance : float, optional
        Steps of N(0, proposal_variance I). None: warm-up learns their covariance.
    target_acceptance : float, optional
        What warm-up tunes the step size to. None: the optimum, unless the variance is given.
    power : float
        Sample the density to this power. Unless it is 1, the draws are not the density's.

    Returns
    -------
    xarray.DataTree
        The draws `x`. With thin=1, `acceptance_rate` is each iteration's acceptance probability.

    Examples
    --------
    >>> from handwritten import random_walk
    >>> run = random_walk(lambda x: -((x - 3) ** 2) / 2, 0.0, seed=1)
    >>> round(float(run["posterior"]["x"].mean()))
    3
    """
    method = Method(False, proposal_variance, target_acceptance, power, None, thin)
    return _run(Stamp("random walk", seed), log_density, start, RunSize(draws, warmup, chains), method)


def parallel_tempering(
    log_density: UserDensity,
    start: ArrayLike,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int | None = None,
    hottest: float = 1e-4,
) -> xr.DataTree:
    """Sample a log density with separate modes by parallel tempering.

    Copies of the chain on ever flatter powers of the density pass states down to the one at power 1.
    Warm-up chooses the number of powers and their spacing.

    Parameters
    ----------
    log_density : callable
        The log of the density, up to a constant, and minus infinity outside its support. It takes a number
        if `start` is one, and otherwise a vector. Under `numba.njit` it is far faster.
    start : float or array_like
        A number, a vector, or a row for each chain.
    draws, warmup, chains : int
        Each of the `chains` keeps `draws`, after `warmup`.
    seed : int, optional
        None takes a fresh one, which the result records.
    thin : int, optional
        Iterations to a draw. None: what warm-up finds is needed.
    hottest : float
        The lowest power. It bridges valleys up to about 10 / hottest deep, in log density.

    Returns
    -------
    xarray.DataTree
        The draws `x` at power 1. Its record holds the `powers` and their `swap_rates` under `settings`.

    Examples
    --------
    >>> from handwritten import parallel_tempering
    >>> run = parallel_tempering(lambda x: -((abs(x) - 9) ** 2) / 2, 9.0, draws=300, warmup=100, seed=1)
    >>> bool((run["posterior"]["x"] < 0).any())
    True
    """
    method = Method(hottest=hottest, thin=thin)
    return _run(Stamp("parallel tempering", seed), log_density, start, RunSize(draws, warmup, chains), method)


def _run(
    stamp: Stamp, log_density: UserDensity, start: ArrayLike, size: RunSize, method: Method
) -> xr.DataTree:
    starts, scalar = start_positions(start, size.chains)
    with user_target(log_density, starts, scalar) as target:
        run = sample(target, starts, size, method, stamp.rng)
    return to_tree(
        {"x": run.trace.positions[..., 0] if scalar else run.trace.positions},
        stats={"lp": run.trace.log_likelihood, "acceptance_rate": run.trace.acceptance},
        record=stamp.record(settings=asdict(size) | run.settings | {"start": starts.tolist()}),
    )
