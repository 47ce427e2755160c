"""A design matrix, and the same matrix for new rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_mixture.spec.regression.encoding import Encoder, as_numbers
from ppl_mixture.spec.regression.expressions import Factor, columns_read, model_frame
from ppl_mixture.spec.regression.formulas import find_column
from ppl_mixture.spec.regression.language.bases import Memory
from ppl_mixture.spec.regression.language.vectors import text_of
from ppl_mixture.spec.regression.tidying import days_of
from ppl_mixture.spec.regression.variables import (
    Variables,
    as_frame,
    as_variable,
    in_rows,
    is_labels,
    refuse_rows,
)
from ppl_mixture.support.errors import InputError, listed


class NewRows(NamedTuple):
    columns: np.ndarray
    """NaN throughout a row that lacks a value, so that it keeps its place."""
    offset: np.ndarray
    rows: pd.Index


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    columns: np.ndarray
    """X transposed, (coefficients, rows): each column of X lies together in memory."""
    offset: np.ndarray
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
        return replace(
            self, columns=self.columns[self.encoder.places(terms)], encoder=self.encoder.only(terms)
        )

    def for_new_rows(self, data: Any, offset: Any = None) -> NewRows:
        if self.offset_was_given and offset is None:
            raise InputError("The fit was given an offset as numbers. Pass offset= for the new rows too.")
        frame = self._as_frame(data)
        header = [str(name) for name in frame.columns]
        variables = {
            name: self._like_fitted(frame.iloc[:, find_column(name, header)], name) for name in self.reads
        }
        whole = np.ones(len(frame), dtype=bool)
        if len(frame):
            variables, gaps = model_frame(self._factors, variables, frame.index, self.memory)
            whole &= ~np.any([*gaps.values(), ~whole], axis=0)
        columns, offsets = np.full((len(self.columns), len(frame)), np.nan), np.full(len(frame), np.nan)
        if whole.any():
            variables, rows = in_rows(variables, whole), frame.index[whole]
            columns[:, whole] = self.encoder.columns(variables, rows)
            offsets[whole] = self.encoder.offset(variables, rows)
        if offset is not None:
            offsets += as_numbers(offset, "The offset", frame.index)
        return NewRows(columns, offsets, frame.index)

    @cached_property
    def reads(self) -> list[str]:
        """The columns that new rows need."""
        return columns_read(self._factors)

    @property
    def _factors(self) -> tuple[Factor, ...]:
        return (*self.encoder.predictors.factors, *self.encoder.predictors.offsets)

    def _as_frame(self, data: Any) -> pd.DataFrame:
        if self.inputs is None or isinstance(data, pd.DataFrame | Mapping):
            return as_frame(data)
        table = np.asarray(data)
        if table.ndim < 2:
            table = table.reshape((-1, 1) if len(self.inputs) == 1 else (1, -1))
        if table.shape[1:] != (len(self.inputs),):
            raise InputError(
                f"New rows need {len(self.inputs)} columns, as X had; their shape is {table.shape}."
            )
        return pd.DataFrame(table, columns=list(self.inputs))

    def _like_fitted(self, column: pd.Series, name: str) -> Any:
        """A file of a few rows can read as numbers where the fitted rows had labels, or the reverse."""
        fitted = self.sample[name]
        present = column.notna().to_numpy()
        if not is_labels(fitted):
            if name in self.dates:
                return days_of(column, name)
            numbers = pd.to_numeric(column.astype(object), errors="coerce")
            wrong = present & numbers.isna().to_numpy()
            refuse_rows(
                wrong, column.array, f"The column {name!r}", column.index, "The fit had numbers there."
            )
            return as_variable(numbers, name)
        levels = fitted.categories
        codes, seen = pd.factorize(column)
        by_text = {text_of(level): code for code, level in enumerate(levels)}
        known = by_text | ({"0": 0, "1": 1} if list(by_text) == ["FALSE", "TRUE"] else {})
        codes = np.array([*(known.get(text_of(level), -1) for level in seen), -1])[codes]
        rule = f"The fit has no such level, only {listed(by_text)}."
        refuse_rows(present & (codes < 0), column.array, f"The column {name!r}", column.index, rule)
        return pd.Categorical.from_codes(codes, dtype=fitted.dtype)
