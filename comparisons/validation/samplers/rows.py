"""Read what a loop returns, in whatever form: a dict, a matrix, a DataFrame, a tuple or a list of states."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.draws.names import Shapes, assemble
from comparisons.draws.vocabulary import STATISTIC_BY_HAND
from comparisons.validation.samplers.protocol import Fault
from comparisons.validation.values import Values
from comparisons.wording import listing
from ppl_mixture.support.errors import InputError

DROPPED_ROWS = (
    "A rejected proposal must store the current state again, so that there is a row for every iteration. "
    "Keeping only accepted draws gives too little weight to the states that are hard to leave."
)
_ROW_PER_DRAW = "Return a row per draw, with the model's shape after it."
# Ragged lists that are all longer than this are chains, and shorter ones draws of a changing shape.
_SHORTEST_CHAIN = 20


class RowReader:
    """Gives arrays shaped (chain, row, ...) for the names in `shapes`, and ignores all else."""

    def __init__(self, shapes: Shapes, names: Sequence[str] | None, only: str | None) -> None:
        """`only`: the model's one variable, whose draws need no name."""
        if isinstance(names, str):
            names = re.findall(r"[^,\s\[]+(?:\[[^\]]*\])?", names)
        self._shapes, self._only = shapes, only
        self._names = None if names is None else tuple(map(str, names))
        self._layouts: dict[tuple[Any, ...], dict[str, np.ndarray]] = {}
        self.unmatched: dict[str, tuple[int, ...] | None] = {}
        """Names that came back, but that the model lacks, with the shape of one draw if they hold draws."""

    def __call__(self, returned: Any) -> Values:
        rows = {name: self._with_chains(name, x) for name, x in self._by_name(returned).items()}
        if not rows:
            raise InputError(
                f"run returned {', '.join(self.unmatched) or 'nothing'}, but the model's names are "
                f"{', '.join(self._shapes)}. Use those, as keys or in names=[...]."
            )
        if len({array.shape[:2] for array in rows.values()}) > 1:
            counts = ", ".join(f"{x.shape[1]:,} rows of `{name}`" for name, x in rows.items())
            raise Fault(f"returned {counts}", DROPPED_ROWS)
        return rows

    def _by_name(self, returned: Any) -> dict[str, Any]:
        if isinstance(returned, xr.DataTree):
            returned = returned["posterior"].dataset
        if isinstance(returned, Mapping):
            return self._from_mapping(returned)
        if isinstance(returned, pd.DataFrame):
            own_names = self._names if self._names and len(self._names) == returned.shape[1] else None
            return self._from_matrix(returned.to_numpy(), own_names or tuple(map(str, returned.columns)))
        if isinstance(returned, tuple) and returned:
            if (
                self._names
                and len(self._names) <= len(returned)
                and not self._is_table(returned[0], self._names)
            ):
                return self._from_mapping(dict(zip(self._names, returned, strict=False)))
            if self._names or self._only or isinstance(returned[0], Mapping | pd.DataFrame):
                return self._by_name(returned[0])  # (draws, acceptance rate)
        if isinstance(returned, list) and returned and isinstance(returned[0], Mapping):
            return self._from_mapping({key: [part[key] for part in returned] for key in returned[0]})
        if returned is None:
            raise InputError("run returned None. It must return its draws.")
        if self._only and self._names in (None, (self._only,)):
            return {self._only: returned}
        if self._names is None:
            raise InputError(
                f"run returned a {type(returned).__name__} without names. Say what it holds, in order, as in "
                f"names={list(self._shapes)}; or return a dict."
            )
        return self._from_matrix(_numbers(returned, "draws"), self._names)

    def _is_table(self, first: Any, names: Sequence[str]) -> bool:
        """Is the first item of a tuple all the draws, and not just those of the first name?"""
        widths = self._widths(names)
        is_a_matrix = getattr(first, "ndim", 0) == 2 and first.shape[1] == sum(widths) > widths[0]
        return is_a_matrix or isinstance(first, Mapping | pd.DataFrame)

    def _widths(self, names: Sequence[str]) -> list[int]:
        return [math.prod(self._shapes.get(name, ())) for name in names]

    def _from_mapping(self, returned: Mapping[Any, Any]) -> dict[str, Any]:
        found = {name: returned[name] for name in self._shapes if name in returned}
        if len(found) == len(returned):
            return found
        others = [key for key in returned if key not in found]
        layout = self._layout(tuple(map(str, others)))
        for key in others:
            if self.unmatched.get(str(key)) == ():
                self.unmatched[str(key)] = _shape_of_a_draw(returned[key])
        for name, columns in layout.items():
            parts = [_numbers(returned[others[column]], name) for column in columns.flat]
            if len({part.shape for part in parts}) > 1:
                raise Fault(f"returned different numbers of rows for the elements of `{name}`", DROPPED_ROWS)
            found.setdefault(name, np.stack(parts, axis=-1).reshape(*parts[0].shape, *columns.shape))
        return found

    def _from_matrix(self, matrix: np.ndarray, names: tuple[str, ...]) -> dict[str, Any]:
        width = sum(self._widths(names))
        if matrix.size == 0 or (matrix.ndim == 1 and width == 1):
            matrix = matrix.reshape(-1, width)
        if matrix.ndim not in (2, 3) or matrix.shape[-1] != width:
            raise InputError(
                f"run returned an array of shape {matrix.shape}, but the names {list(names)} stand for "
                f"{width} columns. It needs a row per draw and a column per number."
            )
        return {name: matrix[..., columns] for name, columns in self._layout(names).items()}

    def _layout(self, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        """For each variable, the columns that hold it. A name is a whole variable, or one element."""
        if names not in self._layouts:
            layout, elements, widths = {}, [], self._widths(names)
            for name, end, width in zip(names, np.cumsum(widths), widths, strict=True):
                if name in self._shapes:
                    layout[name] = np.arange(end - width, end).reshape(self._shapes[name])
                elif element := self._element(name):
                    elements.append((element, np.array([[end - 1]])))
                else:
                    self.unmatched[name] = None if STATISTIC_BY_HAND.search(name) else ()
            self._layouts[names] = layout | {name: at[0, 0] for name, at in assemble(elements).items()}
        return self._layouts[names]

    def _element(self, name: str) -> str | None:
        """`mu[1]`, for any of mu[1], mu.1, mu_1 and mu1."""
        match = re.fullmatch(r"(.+?)[\[._ ]?(\d+(?:[,._ ]+\d+)*)\]?", name.strip())
        if match and self._shapes.get(match[1]):
            return f"{match[1]}[{','.join(re.findall(r'\d+', match[2]))}]"
        return None

    def _with_chains(self, name: str, value: Any) -> np.ndarray:
        array, shape = _numbers(value, name), self._shapes[name]
        if array.size == 0:
            return array.reshape(1, 0, *shape)
        if array.ndim > len(shape) + 1 and array.shape[-1] == 1 and shape[-1:] != (1,):
            array = array[..., 0]
        if array.ndim == 1 and np.prod(shape) == 1:
            array = array.reshape(-1, *shape)
        leading = array.ndim - len(shape)
        if leading not in (1, 2) or array.shape[leading:] != shape:
            if shape and array.shape[:-1] == shape:
                raise InputError(
                    f"run returned `{name}` with shape {array.shape}, which has the draws last. "
                    "Give a row for each draw: np.moveaxis(x, -1, 0), or x.T for a matrix."
                )
            wanted = ", ".join(map(str, ["draws", *shape]))
            problem = f"returned `{name}` with shape {array.shape}, where ({wanted}) is needed"
            raise Fault(problem, _ROW_PER_DRAW, name)
        return array[None] if leading == 1 else array


def _shape_of_a_draw(value: Any) -> tuple[int, ...] | None:
    if isinstance(value, list | np.ndarray | pd.Series) and np.ndim(np.array(value, object)) and len(value):
        return np.shape(np.array(next(iter(value)), object))
    return None


def _numbers(value: Any, name: str) -> np.ndarray:
    with suppress(TypeError, ValueError):
        return np.asarray(value, dtype=float)
    with suppress(TypeError, ValueError):  # A list that starts with a number and goes on with arrays of one.
        return np.array([np.squeeze(row) for row in value], dtype=float)
    if isinstance(value, list | tuple):
        lengths = sorted({len(row) if isinstance(row, list | np.ndarray) else 0 for row in value})
        if lengths[0] > _SHORTEST_CHAIN:
            raise Fault(f"returned chains of {listing(lengths)} rows", DROPPED_ROWS)
    raise Fault(
        f"returned `{name}` as something other than rows of numbers of one shape", _ROW_PER_DRAW, name
    )


_POWERS = (1.0, -1.0, 0.5, 2.0, -0.5, -2.0)
_INVERSES: list[Any] = [*(partial(lambda power, x: x**power, power) for power in _POWERS), np.exp, np.log]


def recover(wanted: np.ndarray, derived: Values) -> tuple[str, Callable[[np.ndarray], np.ndarray]] | None:
    """How to get a variable back from a Deterministic, such as a precision from a variance."""
    for name, values in derived.items():
        for inverse in _INVERSES if values.shape == wanted.shape else ():
            if np.allclose(inverse(values), wanted, rtol=1e-9, atol=0):
                return name, inverse
    return None
