"""Putting the components of any mixture in order."""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

# The average is fitted to this many draws, and then applied to all.
_FITTED_DRAWS = 1500
# It usually settles in a few rounds. A batch of draws keeps their features within some tens of megabytes.
_ROUNDS, _BATCH = 30, 5000
# The average has settled when a round relabels less than this share of the draws.
_SETTLED = 0.002

type Costs = Callable[[np.ndarray, np.ndarray], np.ndarray]


def orders_by(key: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The orders that sort each set of like components (equal `kinds`) by `key`, shaped (..., component)."""
    if len(distinct := set(kinds.tolist())) == 1:
        return key.argsort(axis=-1)
    orders = np.empty(key.shape, int)
    for kind in distinct:
        like = np.flatnonzero(kinds == kind)
        orders[..., like] = like[np.argsort(key[..., like], axis=-1)]
    return orders


def log_like_labellings(kinds: np.ndarray) -> float:
    """The log of the number of labellings that only exchange like components."""
    return sum(map(math.lgamma, np.bincount(kinds) + 1))


def reordered(
    variables: Mapping[str, np.ndarray], names: Iterable[str], orders: np.ndarray
) -> dict[str, np.ndarray]:
    """The `variables`, where label k of those in `names` goes to the component orders[..., k].

    A variable has the axes of `orders`, and may have more before the last.
    """
    moved = {name: moved_along_last(variables[name], orders) for name in names if name in variables}
    return {**variables, **moved}


def moved_along_last(values: np.ndarray, orders: np.ndarray) -> np.ndarray:
    own_axes = tuple(range(orders.ndim - 1, values.ndim - 1))
    return np.take_along_axis(values, np.expand_dims(orders, own_axes), axis=-1)


def nearest_orders(parameters: np.ndarray) -> np.ndarray:
    """The orders nearest to the average, for parameters shaped (draw, component, parameter)."""

    def distances(values: np.ndarray, average: np.ndarray) -> np.ndarray:
        return np.asarray(((values[:, None, :, :] - average[None, :, None, :]) ** 2).sum(axis=-1))

    return closest_orders(parameters, lambda chosen: chosen, distances, np.zeros(parameters.shape[1], int))


def closest_orders(
    draws: np.ndarray, features: Callable[[np.ndarray], np.ndarray], costs: Costs, kinds: np.ndarray
) -> np.ndarray:
    """`features` are shaped (draw, component, feature), and `costs` (draw, label, component)."""
    from scipy.optimize import linear_sum_assignment  # slow to load, and every `Mixture` imports this file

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
        if previous is not None and (previous != orders).any(axis=1).mean() < _SETTLED:
            break
    return np.concatenate(
        [assign(features(draws[start : start + _BATCH]), average) for start in range(0, len(draws), _BATCH)]
    )
