"""A design matrix, and the same matrix for new rows."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_mixture.spec.regression.encoding import Encoder
from ppl_mixture.spec.regression.expressions import columns_read, model_frame
from ppl_mixture.spec.regression.formulas import find_column
from ppl_mixture.spec.regression.language.bases import Memory
from ppl_mixture.spec.regression.language.vectors import text_of
from ppl_mixture.spec.regression.tidying import days_of
from ppl_mixture.spec.regression.variables import (
    Variables,
    as_frame,
    as_numbers,
    as_variable,
    in_rows,
    is_labels,
    refuse_rows,
)
from ppl_mixture.support.errors import InputError, listed


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    columns: np.ndarray
    """X transposed, (coefficients, rows): each column of X lies together in memory."""
    offset: np.ndarray
    rows: pd.Index
    """The labels of the rows."""
    encoder: Encoder
    sample: Variables
    """The data without its rows, which shows each column's kind and levels."""
    inputs: tuple[str, ...] | None = None
    """The columns of X in order, if it was given as an array."""
    offset_was_given: bool = False
    """The offset came as numbers, so the formula cannot compute it for new rows."""
    memory: Memory = field(default_factory=dict)
    """What poly, mean and their like learnt from the fitted rows."""
    dates: Collection[str] = ()
    """The columns that held dates."""

    @property
    def matrix(self) -> np.ndarray:
        return self.columns.T

    @property
    def names(self) -> pd.Index:
        return self.encoder.names

    @property
    def terms(self) -> Mapping[str, range]:
        return self.encoder.terms

    @property
    def intercept(self) -> bool:
        return self.encoder.predictors.intercept

    def only(self, terms: Collection[str]) -> "Design":
        """The design of a smaller model on the same rows."""
        columns = self.columns[self.encoder.places(terms)]
        return replace(self, columns=columns, encoder=self.encoder.only(terms))

    def for_new_rows(self, data: Any, offset: Any = None) -> "Design":
        """The design of other rows. One that lacks a value keeps its place, and is NaN throughout."""
        if self.offset_was_given and offset is None:
            raise InputError("The fit was given an offset as numbers. Pass offset= for the new rows too.")
        frame = self._as_frame(data)
        header = [str(name) for name in frame.columns]
        factors = (*self.encoder.predictors.factors, *self.encoder.predictors.offsets)
        read = {name: frame.iloc[:, find_column(name, header)] for name in columns_read(factors)}
        variables = {name: self._like_fitted(column, name) for name, column in read.items()}
        whole = np.ones(len(frame), dtype=bool)
        if len(frame):
            variables, gaps = model_frame(factors, variables, frame.index, self.memory)
            whole &= ~np.any([*gaps.values(), ~whole], axis=0)
        columns, offsets = np.full((len(self.columns), len(frame)), np.nan), np.full(len(frame), np.nan)
        if whole.any():
            variables, rows = in_rows(variables, whole), frame.index[whole]
            columns[:, whole] = self.encoder.columns(variables, rows)
            offsets[whole] = self.encoder.offset(variables, rows)
        if offset is not None:
            offsets += as_numbers(offset, "The offset", frame.index)
        return replace(self, columns=columns, offset=offsets, rows=frame.index)

    def _as_frame(self, data: Any) -> pd.DataFrame:
        if self.inputs is None or isinstance(data, pd.DataFrame | Mapping):
            return as_frame(data)
        table = np.asarray(data)
        if table.ndim < 2:
            table = table.reshape((-1, 1) if len(self.inputs) == 1 else (1, -1))
        if table.shape[1:] != (len(self.inputs),):
            raise InputError(f"New rows need {len(self.inputs)} columns, as X had, not shape {table.shape}.")
        return pd.DataFrame(table, columns=list(self.inputs))

    def _like_fitted(self, column: pd.Series, name: str) -> Any:
        """A file of a few rows can read as numbers where the fitted rows had labels, or the reverse."""
        fitted, present, what = self.sample[name], column.notna().to_numpy(), f"The column {name!r}"
        if name in self.dates:
            return days_of(column, name)
        if not is_labels(fitted):
            numbers = pd.to_numeric(column.astype(object), errors="coerce")
            wrong = present & numbers.isna().to_numpy()
            refuse_rows(wrong, column.array, what, column.index, "The fit had numbers there.")
            return as_variable(numbers, name)
        codes, seen = pd.factorize(column)
        by_text = {text_of(level): code for code, level in enumerate(fitted.categories)}
        known = by_text | ({"0": 0, "1": 1} if list(by_text) == ["FALSE", "TRUE"] else {})
        codes = np.array([*(known.get(text_of(level), -1) for level in seen), -1])[codes]
        rule = f"The fit has no such level, only {listed(by_text)}."
        refuse_rows(present & (codes < 0), column.array, what, column.index, rule)
        return pd.Categorical.from_codes(codes, dtype=fitted.dtype)


def by_coefficient(what: str, given: Any, names: pd.Index, default: Any = None) -> np.ndarray:
    """A number for each coefficient, given in order or by name. Those not named take their `default`."""
    values = given
    if isinstance(given, Mapping | pd.Series):
        if default is not None and (unknown := [key for key in dict(given) if key not in names]):
            raise InputError(f"{what} names {listed(unknown)}; the coefficients are {listed(names)}.")
        values = list(map(given.get, names, np.broadcast_to(default, len(names))))
    with suppress(TypeError, ValueError):
        numbers = np.array(values, dtype=float)
        if numbers.shape == names.shape and np.isfinite(numbers).all():
            return numbers
    raise InputError(f"{what} needs finite numbers, one for each of {listed(names)}, not {given!r}.")
