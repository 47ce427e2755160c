"""Arrays that hold the values of variables at many points."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from comparisons.wording import listing

type Values = dict[str, np.ndarray]
"""Arrays by name, each with a first axis for the points."""

type Point = dict[str, Any]
"""One state, or one data set, as a user's code gets it."""

ROUNDING = 1e-12
"""A few operations change a number by less than this share of it."""
HUGE = 1e100
"""The cube of a larger number overflows, so right code may fail past it, or below its inverse."""


def count(values: Values) -> int:
    return len(next(iter(values.values())))


def row_count(rows: Values) -> int:
    """The length of chains that are shaped (chain, row, ...)."""
    return int(next(iter(rows.values())).shape[1])


def take(values: Values, points: Any) -> Values:
    return {name: array[points] for name, array in values.items()}


def only(values: Values, names: Iterable[str]) -> Values:
    return {name: values[name] for name in names}


def unmoved(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    return np.isclose(after, before, ROUNDING, 0)


def join(parts: Iterable[Values]) -> Values:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def flat(array: np.ndarray) -> np.ndarray:
    """A row per point."""
    return array.reshape(len(array), math.prod(array.shape[1:]))


def where_points(chosen: np.ndarray, new: np.ndarray, old: np.ndarray) -> np.ndarray:
    return np.where(chosen[:, None], flat(new), flat(old)).reshape(old.shape)


def spread_out(size: int, most: int) -> np.ndarray:
    """At most `most` indices, with both ends: loops go wrong at their ends."""
    return np.unique(np.linspace(0, size - 1, min(size, most)).round().astype(int))


def points_and_data(states: Values, data: Values) -> Iterator[tuple[Point, Point]]:
    """Two dicts per point, of NumPy scalars and of arrays that the receiver may change."""
    return zip(_points(states), _points(data) if data else iter(dict, None), strict=False)


def _points(values: Values) -> Iterator[Point]:
    columns = [np.array(array, order="C") for array in values.values()]
    return (dict(zip(values, row, strict=True)) for row in zip(*columns, strict=True))


def as_shaped(value: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """The numbers in `value`, if it has this shape apart from axes of length 1."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return None
    fits = [n for n in array.shape if n != 1] == [n for n in shape if n != 1]
    return array.reshape(shape) if fits and value is not None else None


def quoted(names: Iterable[str], most: int = 6) -> str:
    """Names for a message: `a`, `b` and `c`."""
    return listing([f"`{name}`" for name in names], most)
