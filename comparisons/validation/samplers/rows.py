"""Read what a loop returns, in whatever form: a dict, a matrix, a DataFrame, a tuple or a list of states."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from comparisons.draws.names import assemble
from comparisons.validation.model.values import Values
from ppl_mixture.support.errors import InputError

# What samplers record besides their draws.
_STATISTIC = re.compile(
    r"acc|log_?(p|lik|dens)|^l[lp]_*$|^iter|^draw$|^chain$|step|diverg|energy", re.IGNORECASE
)


class UnevenRows(Exception):
    """Variables or chains came back with different numbers of rows."""


class WrongShape(Exception):
    """The arguments are a variable's name, and what is wrong with it."""


class RowReader:
    """Gives arrays shaped (chain, row, ...) for the names in `shapes`, and ignores all else."""

    def __init__(
        self, shapes: Mapping[str, tuple[int, ...]], names: Sequence[str] | None, only: str | None
    ) -> None:
        if isinstance(names, str):
            names = re.findall(r"[^,\s\[]+(?:\[[^\]]*\])?", names)
        self._shapes = shapes
        self._names = None if names is None else tuple(map(str, names))
        self._only = only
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
            raise UnevenRows(", ".join(f"{x.shape[1]:,} rows of `{name}`" for name, x in rows.items()))
        return rows

    def _by_name(self, returned: Any) -> dict[str, Any]:
        if isinstance(returned, Mapping) and not isinstance(returned, xr.DataTree):
            return self._from_mapping(returned)
        if isinstance(returned, xr.DataTree):
            return self._from_mapping(returned["posterior"].dataset)
        if isinstance(returned, pd.DataFrame):
            own_names = self._names if self._names and len(self._names) == returned.shape[1] else None
            return self._from_matrix(returned.to_numpy(), own_names or tuple(map(str, returned.columns)))
        if isinstance(returned, tuple) and returned:
            if self._names and len(self._names) <= len(returned) and not self._is_table(returned[0]):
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

    def _is_table(self, first: Any) -> bool:
        """Is the first item of a tuple all the draws, and not just those of the first name?"""
        assert self._names
        if isinstance(first, Mapping | pd.DataFrame):
            return True
        width = int(np.prod(self._shapes.get(self._names[0], ())))
        return (
            len(self._names) > 1
            and getattr(first, "ndim", 0) == 2
            and first.shape[1] == sum(self._widths(self._names)) > width
        )

    def _widths(self, names: Sequence[str]) -> list[int]:
        return [int(np.prod(self._shapes.get(name, ()))) for name in names]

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
                raise UnevenRows(f"different numbers of rows for the elements of `{name}`")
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
            layout, elements = {}, []
            for name, end, width in zip(
                names, np.cumsum(self._widths(names)), self._widths(names), strict=True
            ):
                if name in self._shapes:
                    layout[name] = np.arange(end - width, end).reshape(self._shapes[name])
                elif element := self._element(name):
                    elements.append((element, np.array([[end - 1]])))
                else:
                    self.unmatched[name] = None if _STATISTIC.search(name) else ()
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
            raise WrongShape(name, f"returned `{name}` with shape {array.shape}, where ({wanted}) is needed")
        return array[None] if leading == 1 else array


def _shape_of_a_draw(value: Any) -> tuple[int, ...] | None:
    rows = (
        isinstance(value, list | np.ndarray | pd.Series) and np.ndim(np.array(value, object)) and len(value)
    )
    return np.shape(np.array(next(iter(value)), object)) if rows else None


def _numbers(value: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        pass
    try:  # A list that starts with a number and goes on with arrays of length 1.
        return np.array([np.squeeze(row) for row in value], dtype=float)
    except (TypeError, ValueError):
        if isinstance(value, list | tuple) and all(
            isinstance(row, list | np.ndarray) and len(row) > 20 for row in value
        ):
            raise UnevenRows(
                f"chains of {' and '.join(sorted({str(len(row)) for row in value}))} rows"
            ) from None
        raise WrongShape(
            name, f"returned `{name}` as something other than rows of numbers of one shape"
        ) from None


def _same(x: np.ndarray) -> np.ndarray:
    return x


def _inverse_root(x: np.ndarray) -> np.ndarray:
    return x**-0.5


def _inverse_square(x: np.ndarray) -> np.ndarray:
    return x**-2.0


_INVERSES = (_same, np.reciprocal, np.sqrt, np.square, _inverse_root, _inverse_square, np.exp, np.log)


def recover(wanted: np.ndarray, derived: Values) -> tuple[str, Callable[[np.ndarray], np.ndarray]] | None:
    """How to get a variable back from a Deterministic, such as a precision from a variance."""
    with np.errstate(all="ignore"):
        for name, values in derived.items():
            for inverse in _INVERSES if values.shape == wanted.shape else ():
                if np.allclose(inverse(values), wanted, rtol=1e-9, atol=0):
                    return name, inverse
    return None
