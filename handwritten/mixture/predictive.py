"""What a fit says about observations: their density, their component, and how new ones would look."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from handwritten.mixture.fitted import Fitted
from handwritten.mixture.relabelling import relabelled_states
from ppl_mixture.prepare.blocks import BLOCK, PEAK, TOTAL, exponentiate
from ppl_mixture.prepare.likelihood import log_terms
from ppl_mixture.prepare.rounding import on_grid_of
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN
from ppl_mixture.spec.observations import as_observations
from ppl_mixture.support.compiling import compiled
from ppl_mixture.support.errors import InputError, number_between, whole_number
from ppl_mixture.support.run_size import MAX_STORED_NUMBERS
from ppl_mixture.support.seeds import resolve_seed

# Past this many distinct values, memberships are interpolated between some of them, to within the error.
_KNOTS, _INTERPOLATION_ERROR = 512, 1e-6
_GRID_POINTS, _NUMBERS_AT_ONCE = 400, 2_000_000


class PredictiveDensity(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    """The density of a new observation, before any rounding."""
    low: np.ndarray
    high: np.ndarray
    """At each x, the mixture's density lies between `low` and `high` with the chosen probability."""


@compiled
def _fill_log_densities(states: np.ndarray, points: np.ndarray, step: float, out: np.ndarray) -> None:
    work = np.empty((states.shape[2] + 2, BLOCK))
    for s in range(len(states)):
        for start in range(0, len(points), BLOCK):
            block = points[start : start + BLOCK]
            log_terms(block, step, states[s], work)
            exponentiate(len(block), work)
            for i in range(len(block)):
                out[s, start + i] = work[PEAK, i] + np.log(work[TOTAL, i])


def log_densities(states: np.ndarray, points: np.ndarray, step: float) -> np.ndarray:
    """log sum_k w_k N(x; mu_k, sigma2_k), shaped (..., point) for states shaped (..., 3, component).

    With a `step` above 0, each density is averaged over x +- step / 2.
    """
    out = np.empty((*states.shape[:-2], len(points)))
    flat = np.array(states, order="C").reshape(-1, *states.shape[-2:])
    _fill_log_densities(flat, np.array(points, dtype=float), step, out.reshape(len(flat), -1))
    return out


def predictive_densities(states: np.ndarray, points: np.ndarray, step: float = 0.0) -> np.ndarray:
    return np.asarray(np.exp(log_densities(states, points, step)))


def predictive_density(
    run: xr.DataTree, x: ArrayLike | None = None, *, probability: float = 0.9
) -> PredictiveDensity:
    """The predictive density and its pointwise band, at `x`, or on a grid over the data."""
    tail, fit = (1 - number_between("probability", probability, 0, 1)) / 2, Fitted.of(run)
    points = _grid(fit.x) if x is None else _values(x)
    parts = []
    for part in np.array_split(points, math.ceil(len(points) * len(fit.flat) / _NUMBERS_AT_ONCE)):
        densities = predictive_densities(fit.flat, part)
        parts.append([densities.mean(axis=0), *np.quantile(densities, [tail, 1 - tail], axis=0)])
    return PredictiveDensity(points, *np.concatenate(parts, axis=1))


def membership(run: xr.DataTree, x: ArrayLike | None = None) -> np.ndarray:
    """P(component | value, data), shaped (value, component), for the fitted data or for new values `x`.

    The components are numbered as in `relabel(run)`.
    """
    fit = Fitted.of(run)
    values = fit.x if x is None else _values(x)
    return membership_of(relabelled_states(fit), values, fit.model.step, new=x is not None)


def membership_of(states: np.ndarray, x: np.ndarray, step: float, new: bool) -> np.ndarray:
    """A fitted value has already had its say in the posterior. A `new` one has not, so each draw
    counts in proportion to the density that it gives that value.
    """
    values, rows = np.unique(x, return_inverse=True)
    shares = _interpolated(lambda points: _mean_shares(states, points, step, new).T, values).clip(0.0, 1.0)
    return np.asarray((shares / shares.sum(axis=1, keepdims=True))[rows])


@compiled
def _mean_shares(states: np.ndarray, points: np.ndarray, step: float, by_density: bool) -> np.ndarray:
    """Each component's share of each point, averaged over the states. Shaped (component, point)."""
    size = states.shape[2]
    sums, work = np.zeros((size, len(points))), np.empty((states.shape[2] + 2, BLOCK))
    peak, weight = np.empty(BLOCK), np.empty(BLOCK)
    for start in range(0, len(points), BLOCK):
        block = points[start : start + BLOCK]
        peak[:] = -np.inf
        for s in range(len(states) if by_density else 0):  # so that a far value's densities do not underflow
            log_terms(block, step, states[s], work)
            exponentiate(len(block), work)
            for i in range(len(block)):
                peak[i] = max(peak[i], work[PEAK, i])
        for s in range(len(states)):
            log_terms(block, step, states[s], work)
            exponentiate(len(block), work)
            for i in range(len(block)):
                weight[i] = math.exp(work[PEAK, i] - peak[i]) if by_density else 1 / work[TOTAL, i]
            for k in range(size):
                for i in range(len(block)):
                    sums[k, start + i] += weight[i] * work[k, i]
    for i in range(len(points)):
        total = 0.0
        for k in range(size):
            total += sums[k, i]
        for k in range(size):
            sums[k, i] /= total
    return sums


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
    """The run with the groups `posterior_predictive` and `log_likelihood`, for ArviZ's checks and LOO.

    Each holds a number for every draw and data point. `draws` thins the run to so many a chain.
    """
    rng = np.random.default_rng([resolve_seed(seed), *b"predict"])
    chains, length = Fitted.of(run).states.shape[:2]
    if draws is not None:
        kept = np.arange(whole_number("draws", draws, 1, length)) * length // draws
        run = run.map_over_datasets(lambda group: group.isel(draw=kept, missing_dims="ignore"))
    fit, run = Fitted.of(run), run.copy()
    if (numbers := 2 * len(fit.flat) * len(fit.x)) > MAX_STORED_NUMBERS:
        fewer = MAX_STORED_NUMBERS // (2 * chains * len(fit.x))
        mend = f"Pass draws={fewer} or fewer." if fewer else "Use predictive_density instead."
        raise InputError(
            f"Predictions of {len(fit.x):,} points at {len(fit.flat):,} draws would be {numbers:,} numbers, "
            f"past the limit of {MAX_STORED_NUMBERS:,}. {mend}"
        )
    simulated = np.empty((*fit.states.shape[:2], len(fit.x)))
    _simulate(fit.flat, simulated.reshape(len(fit.flat), -1), rng)
    if step := fit.model.step:
        origin = on_grid_of(fit.x)
        simulated = origin + step * np.round((simulated - origin) / step)
    coords = {axis: run["posterior"][axis].values for axis in ("chain", "draw")}
    groups = {"posterior_predictive": simulated, "log_likelihood": log_densities(fit.states, fit.x, step)}
    for name, values in groups.items():
        run[name] = xr.DataTree(xr.Dataset({"x": (("chain", "draw", "row"), values)}, coords))
    return run


def _simulate(states: np.ndarray, out: np.ndarray, rng: np.random.Generator) -> None:
    """A data set for each state: pick each point's component by the weights, then draw from it."""
    rows = max(_NUMBERS_AT_ONCE // out.shape[1], 1)
    for start in range(0, len(states), rows):
        part, points = states[start : start + rows], out[start : start + rows]
        darts, z = rng.random(points.shape), np.zeros(points.shape, np.intp)
        for edge in np.cumsum(np.exp(part[:, LOG_WEIGHT, :-1]), axis=1).T:
            z += darts >= edge[:, None]
        rng.standard_normal(out=points)
        points *= np.take_along_axis(np.exp(part[:, LOG_VARIANCE] / 2), z, axis=1)
        points += np.take_along_axis(part[:, MEAN], z, axis=1)


def _values(x: ArrayLike) -> np.ndarray:
    return as_observations(np.atleast_1d(x))


def _grid(x: np.ndarray) -> np.ndarray:
    """Quantiles put points on clusters that are too narrow for an even grid to meet."""
    margin = 0.1 * np.ptp(x) or 1.0
    even = np.linspace(x.min() - margin, x.max() + margin, _GRID_POINTS)
    return np.union1d(even, np.quantile(x, np.linspace(0, 1, _GRID_POINTS // 4)))
