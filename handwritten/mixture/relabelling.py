"""Undoing label switching, where ordering by mean cannot.

Stephens (2000): give each draw the labelling whose classification of the data is closest, in
Kullback-Leibler divergence, to the average classification; update the average; repeat.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from handwritten.mixture.fitted import Fitted
from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN
from ppl_mixture.support.labels import orders_by

# The average is fitted to this many draws, and then applied to all.
_FITTED_DRAWS = 1500
_ROUNDS = 30
_BATCH = 5000
_POINTS = 40

type Costs = Callable[[np.ndarray, np.ndarray], np.ndarray]


def relabel(run: xr.DataTree) -> xr.DataTree:
    """The run with each label kept to one cluster, by Stephens' method, and numbered by median mean.

    Only components with the same settings trade labels: any other label has a meaning of its own.
    """
    fit, run = Fitted.of(run), run.copy()
    orders = _orders(fit).reshape(*fit.states.shape[:2], -1)
    posterior = run["posterior"].to_dataset().transpose("chain", "draw", ...)
    moved = {
        name: posterior[name].copy(data=np.take_along_axis(posterior[name].values, orders, axis=-1))
        for name in fit.model.component_unknowns
    }
    run["posterior"] = xr.DataTree(posterior.assign(moved))
    return run


def relabelled_states(fit: Fitted) -> np.ndarray:
    """The states of `relabel`, shaped (draw, 3, component)."""
    return np.take_along_axis(fit.flat, _orders(fit)[:, None, :], axis=2)


def _orders(fit: Fitted) -> np.ndarray:
    states, kinds = fit.flat, fit.model.kinds()
    # Points round each component, as well as the data's quantiles, which a small cluster may fall between.
    some = states[:: max(1, len(states) // 4)][:4]
    around = (
        some[:, MEAN]
        + np.exp(some[:, LOG_VARIANCE] / 2) * np.array([-1.5, -0.5, 0.5, 1.5])[: len(some), None]
    )
    quantiles = np.quantile(fit.x, (np.arange(_POINTS) + 0.5) / _POINTS)
    orders = stephens_orders(states, np.append(quantiles, around.clip(fit.x.min(), fit.x.max())), kinds)
    centres = np.median(np.take_along_axis(states[:, MEAN], orders, axis=1), axis=0)
    return np.asarray(orders[:, orders_by(centres, kinds)])


def memberships(states: np.ndarray, points: np.ndarray) -> np.ndarray:
    """P(z = k | x, state), shaped (..., component, point) for states shaped (..., 3, component)."""
    mu, log_sigma2, log_weight = (states[..., row, :, None] for row in (MEAN, LOG_VARIANCE, LOG_WEIGHT))
    z = (points - mu) * np.exp(-0.5 * log_sigma2)
    return np.asarray(softmax(log_weight - 0.5 * log_sigma2 - 0.5 * z * z, axis=-2))


def stephens_orders(states: np.ndarray, points: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """For states shaped (draw, 3, component): label k of draw d goes to its component orders[d, k].

    `points` stand for the data. Only components of the same kind trade labels.
    """

    def divergences(shares: np.ndarray, average: np.ndarray) -> np.ndarray:
        # The entropy of the shares is the same under every labelling, and is left out.
        return np.asarray(-np.log(average + 1e-12) @ shares.swapaxes(1, 2))

    # Empty components tie. Starting from one order keeps the way that they came from deciding between them.
    by_mean = orders_by(states[:, MEAN], kinds)
    ordered = np.take_along_axis(states, by_mean[:, None, :], axis=2)
    orders = closest_orders(ordered, lambda chosen: memberships(chosen, points), divergences, kinds)
    return np.take_along_axis(by_mean, orders, axis=1)


def nearest_orders(parameters: np.ndarray) -> np.ndarray:
    """The same for any mixture, by distance between parameters shaped (draw, component, parameter)."""

    def distances(values: np.ndarray, average: np.ndarray) -> np.ndarray:
        return np.asarray(((values[:, None, :, :] - average[None, :, None, :]) ** 2).sum(axis=-1))

    return closest_orders(parameters, lambda chosen: chosen, distances, np.zeros(parameters.shape[1], int))


def closest_orders(
    draws: np.ndarray, features: Callable[[np.ndarray], np.ndarray], costs: Costs, kinds: np.ndarray
) -> np.ndarray:
    """`features` are shaped (draw, component, feature), and `costs` (draw, label, component)."""
    barred = np.where(kinds[:, None] == kinds, 0.0, np.inf)

    def assign(values: np.ndarray, average: np.ndarray) -> np.ndarray:
        tables = costs(values, average) + barred
        # Where each label's cheapest component is a different one, that is already the best assignment.
        orders = tables.argmin(axis=2)
        for draw in np.flatnonzero((np.sort(orders, axis=1) != np.arange(len(kinds))).any(axis=1)):
            orders[draw] = linear_sum_assignment(tables[draw])[1]
        return np.asarray(orders)

    sample = features(draws[:: max(1, len(draws) // _FITTED_DRAWS)])
    average, orders = sample[len(sample) // 2], None
    for _ in range(_ROUNDS):
        previous, orders = orders, assign(sample, average)
        average = np.take_along_axis(sample, orders[:, :, None], axis=1).mean(axis=0)
        if previous is not None and (previous != orders).any(axis=1).mean() < 0.002:
            break
    return np.concatenate(
        [assign(features(draws[start : start + _BATCH]), average) for start in range(0, len(draws), _BATCH)]
    )
