"""A model's variables, and arrays that hold their values at many points."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from comparisons.draws.names import element_name

type Values = dict[str, np.ndarray]
"""Arrays by name, each with a first axis for the points."""

_TINY = 1e-300

type Kind = Literal["real", "positive", "probability", "simplex", "discrete"]


@dataclass(frozen=True)
class Variable:
    name: str
    shape: tuple[int, ...]
    kind: Kind

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def discrete(self) -> bool:
        return self.kind == "discrete"

    def element(self, flat_index: int) -> str:
        return element_name(self.name, [int(i) for i in np.unravel_index(flat_index, self.shape)])

    def off_the_edge(self, values: np.ndarray) -> np.ndarray:
        """A right draw can round onto the edge of the support. Move it just inside."""
        if self.kind in ("real", "discrete"):
            return values
        values = np.where(values == 0, _TINY, values)
        return np.where(values == 1, 1 - 2**-53, values) if self.kind == "probability" else values


def count(values: Values) -> int:
    return len(next(iter(values.values())))


def row_count(rows: Values) -> int:
    """The length of chains that are shaped (chain, row, ...)."""
    return int(next(iter(rows.values())).shape[1])


def take(values: Values, points: Any) -> Values:
    return {name: array[points] for name, array in values.items()}


def join(parts: Iterable[Values]) -> Values:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def flat(array: np.ndarray) -> np.ndarray:
    """A row per point."""
    return array.reshape(len(array), math.prod(array.shape[1:]))


def spread_out(size: int, most: int) -> np.ndarray:
    """At most `most` indices, with both ends: loops go wrong at their ends."""
    return np.unique(np.linspace(0, size - 1, min(size, most)).round().astype(int))


def points_and_data(states: Values, data: Values) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Two dicts per point, of NumPy scalars and of arrays that the receiver may change."""
    return zip(_points(states), _points(data) if data else iter(dict, None), strict=False)


def _points(values: Values) -> Iterator[dict[str, Any]]:
    columns = [np.array(array, order="C") for array in values.values()]
    return (dict(zip(values, row, strict=True)) for row in zip(*columns, strict=True))
