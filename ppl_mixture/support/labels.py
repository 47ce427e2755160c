"""Putting the components of any mixture in order."""

from collections.abc import Iterable, Mapping

import numpy as np


def orders_by(key: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The orders that sort each set of like components (equal `kinds`) by `key`, shaped (..., component)."""
    orders = np.empty(key.shape, int)
    for kind in set(kinds.tolist()):
        like = np.flatnonzero(kinds == kind)
        orders[..., like] = like[np.argsort(key[..., like], axis=-1)]
    return orders


def reordered(
    variables: Mapping[str, np.ndarray], names: Iterable[str], orders: np.ndarray
) -> dict[str, np.ndarray]:
    """The `variables`, where label k of those in `names` goes to the component orders[..., k].

    A variable has the axes of `orders`, and may have more before the last.
    """

    def moved(values: np.ndarray) -> np.ndarray:
        own_axes = tuple(range(orders.ndim - 1, values.ndim - 1))
        return np.take_along_axis(values, np.expand_dims(orders, own_axes), axis=-1)

    return {**variables, **{name: moved(variables[name]) for name in names if name in variables}}
