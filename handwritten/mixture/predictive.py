"""What a fit says about observations: their density, their component, and how new ones would look."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from handwritten.mixture.family import WEIGHTS, Family, fill_workspace
from handwritten.mixture.fitted import Fitted
from handwritten.mixture.normal.family import Normal
from handwritten.mixture.relabelling import relabelled_draws
from ppl_mixture.prepare.blocks import BLOCK, PEAK, TOTAL
from ppl_mixture.prepare.normal.state import to_states
from ppl_mixture.prepare.rounding import on_grid_of
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.observations import as_observations
from ppl_mixture.support.compiling import generic, scratch
from ppl_mixture.support.errors import InputError, number_between, whole_number
from ppl_mixture.support.run_size import MAX_STORED_NUMBERS
from ppl_mixture.support.seeds import resolve_seed

# Past this many distinct values, memberships are interpolated between some of them, to within the error.
_KNOTS, _INTERPOLATION_ERROR = 512, 1e-6
# A curve through so many points looks smooth. They reach this share of the data's range past each end.
_GRID_POINTS, _GRID_MARGIN = 400, 0.1
# Working arrays stay under 16 MB.
_NUMBERS_AT_ONCE = 2_000_000


class PredictiveDensity(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    """The density of a new observation, before any rounding."""
    low: np.ndarray
    high: np.ndarray
    """At each x, the mixture's density lies between `low` and `high` with the chosen probability."""


@generic()
def _fill_log_densities(family: Family, states: np.ndarray, out: np.ndarray) -> None:
    work = scratch(states.shape[2] + 2, BLOCK)
    for s in range(len(states)):
        for start in range(0, len(family.x), BLOCK):
            block = family.x[start : start + BLOCK]
            fill_workspace(family, block, states[s], work)
            for i in range(len(block)):
                out[s, start + i] = work[PEAK, i] + math.log(work[TOTAL, i])


def log_densities(model: Mixture, draws: Mapping[str, np.ndarray], points: np.ndarray) -> np.ndarray:
    """The mixture's log density at each of the `draws`, shaped (..., point).

    For a model with a rounding, each density is averaged over one step.
    """
    states = to_states(model, draws)
    flat, out = states.reshape(-1, *states.shape[-2:]), np.empty((*states.shape[:-2], len(points)))
    _fill_log_densities(Normal.of(model, np.array(points, dtype=float)), flat, out.reshape(-1, len(points)))
    return out


def predictive_density(
    run: xr.DataTree, x: ArrayLike | None = None, *, probability: float = 0.9
) -> PredictiveDensity:
    """Compute the density of a new observation, with a pointwise band.

    Parameters
    ----------
    run : xarray.DataTree
        A run of `gibbs`, `metropolis`, `nuts` or `smc`.
    x : array_like, optional
        Where to compute it. By default on a grid over the data.
    probability : float
        The posterior probability that the band holds at each point.

    Returns
    -------
    PredictiveDensity
        The arrays `x`, `mean`, `low` and `high`.

    Examples
    --------
    >>> from handwritten import gibbs, predictive_density
    >>> from ppl_mixture import Mixture, example_data
    >>> run = gibbs(Mixture(2), example_data(), draws=200, seed=1)
    >>> density = predictive_density(run, [0.0, 1.0])
    >>> (density.low < density.mean) & (density.mean < density.high)
    array([ True,  True])
    """
    tail, fit = (1 - number_between("probability", probability, 0, 1)) / 2, Fitted.of(run)
    points = _grid(fit.x) if x is None else as_observations(np.atleast_1d(x))
    parts, at_once = [], math.ceil(_NUMBERS_AT_ONCE / math.prod(fit.shape))
    for part in np.split(points, range(at_once, len(points), at_once)):
        densities = np.exp(log_densities(replace(fit.model, rounding=0), fit.draws, part))
        parts.append([densities.mean(axis=0), *np.quantile(densities, [tail, 1 - tail], axis=0)])
    return PredictiveDensity(points, *np.concatenate(parts, axis=1))


def membership(run: xr.DataTree, x: ArrayLike | None = None) -> np.ndarray:
    """Compute the probability that each value came from each component.

    Parameters
    ----------
    run : xarray.DataTree
        A run of `gibbs`, `metropolis`, `nuts` or `smc`.
    x : array_like, optional
        New values. By default the fitted data.

    Returns
    -------
    numpy.ndarray
        Shaped (value, component), with the components numbered as in `relabel(run)`.

    Examples
    --------
    >>> from handwritten import gibbs, membership
    >>> from ppl_mixture import Mixture, example_data
    >>> run = gibbs(Mixture(2), example_data(), draws=200, seed=1)
    >>> membership(run, [-4.0, 1.0]).argmax(axis=1)
    array([0, 1])
    """
    fit = Fitted.of(run)
    return membership_of(fit, relabelled_draws(fit), x)


def membership_of(fit: Fitted, draws: Mapping[str, np.ndarray], x: ArrayLike | None) -> np.ndarray:
    """`membership`, from the fit's relabelled `draws`."""
    states = to_states(fit.model, draws)

    def mean_shares(points: np.ndarray) -> np.ndarray:
        sums = np.zeros((fit.model.components, len(points)))
        _add_shares(Normal.of(fit.model, points), states, x is not None, sums)
        return np.asarray(sums / sums.sum(axis=0)).T

    values, rows = np.unique(fit.x if x is None else as_observations(np.atleast_1d(x)), return_inverse=True)
    shares = _interpolated(mean_shares, values).clip(0.0, 1.0)
    return np.asarray((shares / shares.sum(axis=1, keepdims=True))[rows])


@generic()
def _add_shares(family: Family, states: np.ndarray, new: bool, sums: np.ndarray) -> None:
    """Add each component's share of each point, over the states, to `sums` shaped (component, point).

    A fitted value has already had its say in the posterior. A `new` one has not, so each state counts in
    proportion to the density that it gives that value.
    """
    work, peak, weight = scratch(len(sums) + 2, BLOCK), scratch(1, BLOCK)[0], scratch(1, BLOCK)[0]
    for start in range(0, len(family.x), BLOCK):
        block = family.x[start : start + BLOCK]
        peak.fill(-np.inf)
        for s in range(len(states) if new else 0):  # so that a far value's densities do not underflow
            fill_workspace(family, block, states[s], work)
            for i in range(len(block)):
                peak[i] = max(peak[i], work[PEAK, i])
        for s in range(len(states)):
            fill_workspace(family, block, states[s], work)
            for i in range(len(block)):
                weight[i] = math.exp(work[PEAK, i] - peak[i]) if new else 1 / work[TOTAL, i]
            for k in range(len(sums)):
                term, total = work[k], sums[k, start:]
                for i in range(len(block)):
                    total[i] += weight[i] * term[i]


def _interpolated(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """A smooth function at increasing values: exact at knots, added until a spline predicts them."""
    if len(values) <= 2 * _KNOTS:
        return function(values)
    evenly = np.searchsorted(values, np.linspace(values[0], values[-1], _KNOTS))
    knots = np.union1d(np.linspace(0, len(values) - 1, _KNOTS).astype(int), evenly)
    known, doubtful = function(values[knots]), np.diff(knots) > 1
    while doubtful.any():
        left, right = knots[:-1][doubtful], knots[1:][doubtful]
        middle = np.searchsorted(values, (values[left] + values[right]) / 2).clip(left + 1, right - 1)
        found = function(values[middle])
        errors = np.abs(CubicSpline(values[knots], known)(values[middle]) - found).max(axis=1)
        order = np.argsort(np.concatenate([knots, middle]))
        knots, known = np.concatenate([knots, middle])[order], np.concatenate([known, found])[order]
        missed = np.isin(knots, middle[errors > _INTERPOLATION_ERROR])
        doubtful = (missed[:-1] | missed[1:]) & (np.diff(knots) > 1)
    return np.asarray(CubicSpline(values[knots], known)(values))


def with_predictions(run: xr.DataTree, *, draws: int | None = None, seed: int | None = None) -> xr.DataTree:
    """Add the groups that ArviZ's predictive checks and LOO need.

    Parameters
    ----------
    run : xarray.DataTree
        A run of `gibbs`, `metropolis`, `nuts` or `smc`.
    draws : int, optional
        Thin the run to so many draws a chain. Each group holds a number for every draw and data point.
    seed : int, optional
        Repeats the predictions.

    Returns
    -------
    xarray.DataTree
        A copy of the run, with `posterior_predictive` and `log_likelihood`.

    Examples
    --------
    >>> from handwritten import gibbs, with_predictions
    >>> from ppl_mixture import Mixture, example_data
    >>> run = gibbs(Mixture(2), example_data(), draws=200, seed=1)
    >>> with_predictions(run, draws=50, seed=1)["posterior_predictive"]["x"].shape
    (4, 50, 1000)
    """
    rng = np.random.default_rng([resolve_seed(seed), *b"predict"])
    chains, length = Fitted.of(run).shape
    if draws is not None:
        kept = np.arange(whole_number("draws", draws, 1, length)) * length // draws
        run = run.map_over_datasets(lambda group: group.isel(draw=kept, missing_dims="ignore"))
    fit, run = Fitted.of(run), run.copy()
    if (numbers := 2 * (count := math.prod(fit.shape)) * len(fit.x)) > MAX_STORED_NUMBERS:
        fewer = MAX_STORED_NUMBERS // (2 * chains * len(fit.x))
        mend = f"Pass draws={fewer} or fewer." if fewer else "Use predictive_density instead."
        raise InputError(
            f"Predictions of {len(fit.x):,} points at {count:,} draws would be {numbers:,} numbers, "
            f"past the limit of {MAX_STORED_NUMBERS:,}. {mend}"
        )
    simulated, heights = _simulated(fit, rng), log_densities(fit.model, fit.draws, fit.x)
    coords = {axis: run["posterior"][axis].values for axis in ("chain", "draw")}
    for name, values in {"posterior_predictive": simulated, "log_likelihood": heights}.items():
        labelled = ("chain", "draw", "row"), values.reshape(*fit.shape, -1)
        run[name] = xr.DataTree(xr.Dataset({"x": labelled}, coords))
    return run


def _simulated(fit: Fitted, rng: np.random.Generator) -> np.ndarray:
    """A data set for each draw: pick each point's component by the weights, then draw from it."""
    states, family = to_states(fit.model, fit.draws), Normal.of(fit.model, fit.x)
    out, rows = np.empty((len(states), len(fit.x))), max(_NUMBERS_AT_ONCE // len(fit.x), 1)
    for start in range(0, len(states), rows):
        part, points = states[start : start + rows], out[start : start + rows]
        darts, z = rng.random(points.shape), np.zeros(points.shape, np.intp)
        for edge in np.cumsum(np.exp(part[:, WEIGHTS, :-1]), axis=1).T:
            z += darts >= edge[:, None]
        points[:] = family.simulate(part, z, rng)
    step, origin = fit.model.step, on_grid_of(fit.x)
    return origin + step * np.round((out - origin) / step) if step else out


def _grid(x: np.ndarray) -> np.ndarray:
    """Quantiles put points on clusters that are too narrow for an even grid to meet."""
    margin = _GRID_MARGIN * np.ptp(x) or 1.0
    even = np.linspace(x.min() - margin, x.max() + margin, _GRID_POINTS)
    return np.union1d(even, np.quantile(x, np.linspace(0, 1, _GRID_POINTS // 4)))
