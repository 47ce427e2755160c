"""Metropolis-Hastings for the mixture, with the allocations summed out."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from handwritten.mcmc.method import Method
from handwritten.mcmc.sampling import Sample, sample
from handwritten.mixture.normal.coordinates import Coordinates
from handwritten.mixture.normal.density import check_against_all_data, to_run
from ppl_mixture.prepare.compression import Checked, Compressed
from ppl_mixture.prepare.problem import Problem, Start
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.stamp import Stamp

# On the hottest rung of a ladder, all the data together weigh as much as this share of one point.
_HOTTEST_POINTS = 0.05


def metropolis(
    model: Mixture,
    x: ArrayLike,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int | None = None,
    start: Start | None = None,
    label_move: bool = True,
    proposal_variance: float | None = None,
    target_acceptance: float | None = None,
    power: float = 1.0,
    tempering: bool = False,
    compress: bool = True,
) -> xr.DataTree:
    """Sample the mixture's posterior by Metropolis-Hastings.

    By default most proposals come from a t distribution that warm-up fits, and the rest are local moves and
    moves between modes. `proposal_variance` or `target_acceptance` gives a plain random walk instead.

    Parameters
    ----------
    model : Mixture
        Priors that it leaves open are set from the data.
    x : array_like
        One column of numbers.
    draws, warmup, chains : int
        Each of the `chains` keeps `draws` draws, after `warmup` that it does not keep.
    seed : int, optional
        Repeats a run. Without it a fresh seed is drawn, and recorded.
    thin : int, optional
        Iterations to a draw. By default what warm-up finds is needed, or 1 for a plain walk.
    start : array_like or dict, optional
        The means, or a dict of `mu`, `sigma2` and `weight`; for all chains, or for each. By default the
        chains are dispersed around EM's fits.
    label_move : bool
        False leaves out the moves between modes, and leaves the labels as they fall.
    proposal_variance : float, optional
        Steps of N(0, proposal_variance I) on the means, log variances and log weights.
    target_acceptance : float, optional
        Steps that warm-up tunes to this acceptance rate.
    power : float
        Sample the posterior to this power, or only the likelihood if the variances are unknown. Unless it
        is 1, the draws are not the posterior's.
    tempering : bool
        Parallel tempering, for modes that nothing else connects.
    compress : bool
        False uses every data point at every iteration.

    Returns
    -------
    xarray.DataTree
        `posterior` holds `mu` and, where unknown, `sigma2` and `weight`, with like components ordered by
        mean. `sample_stats` holds `lp` and `acceptance_rate`.

    Examples
    --------
    >>> from handwritten import metropolis
    >>> from ppl_mixture import Mixture, example_data
    >>> run = metropolis(Mixture(2), example_data(), draws=200, seed=1)
    >>> run["posterior"]["mu"].shape
    (4, 200, 2)
    """
    stamp, size, problem = Stamp("metropolis", seed), RunSize(draws, warmup, chains), Problem.of(model, x)
    fitted = proposal_variance is None and target_acceptance is None
    hottest = _HOTTEST_POINTS / len(problem.x) if tempering else None
    method = Method(fitted, proposal_variance, target_acceptance, power, hottest, thin)
    starts = problem.starts(size.chains, stamp.rng, start)
    coordinates = Coordinates(problem, fitted, label_move, None if start is None else starts)

    use_modes = start is None or label_move
    run, states, record = sample_mixture(coordinates, starts, size, method, stamp.rng, compress, use_modes)

    record["settings"] |= {"label_move": bool(label_move), "start": problem.describe_start(start, starts)}
    sampled = states, run.trace.log_likelihood, run.trace.acceptance
    return to_run(problem, sampled, size, label_move, stamp, **record)


def sample_mixture(
    coordinates: Coordinates,
    starts: np.ndarray,
    size: RunSize,
    method: Method,
    rng: np.random.Generator,
    compress: bool = True,
    use_modes: bool = True,
) -> tuple[Sample, np.ndarray, dict[str, Any]]:
    """Run on compressed data, under its guard.

    Also returns the draws as states, and the run's `settings` and `compression` for its record.
    """
    problem = coordinates.problem
    centres = problem.modes if use_modes else starts
    # An inverse-gamma prior raised to a small power is improper.
    prior_power = 1.0 if problem.model.unknown_variances else method.power

    def run(data: Compressed) -> tuple[Sample, np.ndarray]:
        target = coordinates.target(data, prior_power)
        guess = None
        if method.proposal_variance is None:
            guess = coordinates.guess(data, centres, method.power, prior_power)
        result = sample(target, coordinates.positions(starts), size, method, rng, guess)
        return result, coordinates.states(result.trace.positions)

    def check(result: tuple[Sample, np.ndarray]) -> Checked:
        states = result[1].reshape(-1, *starts.shape[1:])
        return check_against_all_data(problem, states, result[0].trace.log_likelihood.ravel())

    probes = problem.probes(rng, centres) if compress else None
    (result, states), compression = problem.guarded(run, check, probes)
    return result, states, {"settings": result.settings, "compression": compression}
