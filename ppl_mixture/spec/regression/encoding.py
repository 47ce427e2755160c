"""Terms to the columns of a design matrix, by formulaic, the same way for the fitted rows and for
new ones."""

import math
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor, Term

from ppl_mixture.spec.errors import InputError
from ppl_mixture.spec.regression.choices import listed
from ppl_mixture.spec.regression.expressions import FUNCTIONS, evaluate, is_column, makes_labels
from ppl_mixture.spec.regression.formulas import Predictors
from ppl_mixture.spec.regression.operators import MAX_COEFFICIENTS
from ppl_mixture.spec.regression.variables import Variables, is_labels, refuse_rows, require_finite

INTERCEPT = "Intercept"
MAX_CELLS = 500_000_000

_ONE = Term([Factor("1", eval_method="literal")])


@dataclass(frozen=True, eq=False)
class Encoder:
    """What the fitted rows settled: the columns' names, the levels, the centres and scales."""

    predictors: Predictors
    names: pd.Index
    terms: Mapping[str, range]
    """The columns of each term. The intercept is no term: it is column 0."""
    spec: ModelSpec | None = None
    """None where each term is a numeric column as it stands."""
    offset_state: dict[str, Any] = field(default_factory=dict)

    def columns(self, variables: Variables, rows: pd.Index) -> np.ndarray:
        """The design matrix of new rows, a column of it to each row of the result."""
        if self.spec is None:
            return _stacked(self.predictors, variables, len(rows))
        for factor, coding in self.spec.factor_contrasts.items():
            if factor in self.predictors.factors:
                values = pd.Series(evaluate(factor, variables, self.spec.transform_state))
                unseen = ~values.isin(coding.levels).to_numpy()
                rule = f"The fit has no such level, only {listed(coding.levels)}."
                refuse_rows(unseen, values.array, f"The column {factor.expr!r}", rows, rule)
        return _materialised(self.spec, variables, rows)[0]

    def offset(self, variables: Variables, rows: pd.Index) -> np.ndarray:
        total = np.zeros(len(rows))
        for factor in self.predictors.offsets:
            total += as_numbers(evaluate(factor, variables, self.offset_state), f"The offset {factor}", rows)
        return total

    def only(self, labels: Collection[str]) -> "Encoder":
        """The encoder of a smaller model, whose columns are some of these."""
        kept = {
            label: term
            for label, term in zip(self.terms, self.predictors.terms, strict=True)
            if label in labels
        }
        predictors = replace(self.predictors, terms=tuple(kept.values()))
        names = self.names[self.places(kept)]
        terms = _ranges({label: len(self.terms[label]) for label in kept}, predictors.intercept)
        spec = self.spec.subset(_formula(predictors)) if self.spec else None
        return Encoder(predictors, names, terms, spec, self.offset_state)

    def places(self, labels: Collection[str]) -> list[int]:
        """The columns of the intercept and of these terms."""
        chosen = [place for label, places in self.terms.items() if label in labels for place in places]
        return [0, *chosen] if self.predictors.intercept else chosen

    @cached_property
    def term_of_column(self) -> np.ndarray:
        """Each column's term, counted from 0; -1 for the intercept."""
        owners = np.full(len(self.names), -1)
        for index, places in enumerate(self.terms.values()):
            owners[places] = index
        return owners


def encode(predictors: Predictors, variables: Variables, rows: pd.Index) -> tuple[np.ndarray, Encoder]:
    """The design matrix of the fitted rows, a column of it to each row of the result."""
    bare = predictors.bare_columns
    if bare is not None and not any([is_labels(variables[name]) for name in bare]):  # noqa: C419
        # Nothing to encode, and formulaic would take many times as long as the fit.
        check_size(len(rows), len(bare) + predictors.intercept)
        return _stacked(predictors, variables, len(rows)), bare_encoder(predictors)

    _check_levels(predictors, variables, rows)
    columns, spec = _materialised(ModelSpec(_formula(predictors), na_action="ignore"), variables, rows)
    check_size(len(rows), len(columns))
    widths = {_label(part.term): len(part.columns) for part in spec.structure or () if part.term.degree}
    return columns, Encoder(
        predictors, _unique(spec.column_names), _ranges(widths, predictors.intercept), spec
    )


@lru_cache(maxsize=256)
def _shared_bare_encoder(predictors: Predictors) -> Encoder:
    bare = predictors.bare_columns or ()
    names = _unique([INTERCEPT, *bare] if predictors.intercept else bare)
    return Encoder(predictors, names, _ranges(dict.fromkeys(bare, 1), predictors.intercept))


def bare_encoder(predictors: Predictors) -> Encoder:
    encoder = _shared_bare_encoder(predictors)
    return (
        replace(encoder, offset_state={}) if predictors.offsets else encoder
    )  # That state is each fit's own.


def as_numbers(values: Any, what: str, rows: pd.Index) -> np.ndarray:
    """One finite float for each row."""
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}.") from error
    if numbers.ndim == 0:
        numbers = np.full(len(rows), numbers)
    if numbers.shape != (len(rows),):
        raise InputError(
            f"{what} must be one number for each of the {len(rows):,} rows, not {numbers.shape}."
        )
    require_finite(numbers, what, rows)
    return numbers


def check_size(rows: int, coefficients: int) -> None:
    if coefficients > MAX_COEFFICIENTS:
        raise InputError(f"The model has {coefficients:,} coefficients; the limit is {MAX_COEFFICIENTS:,}.")
    if rows * coefficients > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows by {coefficients:,} coefficients is past the limit of {MAX_CELLS:,} cells."
        )


def _stacked(predictors: Predictors, variables: Variables, count: int) -> np.ndarray:
    bare = predictors.bare_columns or ()
    columns = np.empty((predictors.intercept + len(bare), count))
    columns[: predictors.intercept] = 1.0
    for place, name in enumerate(bare, start=predictors.intercept):
        columns[place] = variables[name]
    return columns


def _formula(predictors: Predictors) -> SimpleFormula:
    return SimpleFormula(
        [_ONE, *predictors.terms] if predictors.intercept else predictors.terms, _ordering="none"
    )


def _materialised(spec: ModelSpec, variables: Variables, rows: pd.Index) -> tuple[np.ndarray, ModelSpec]:
    frame = pd.DataFrame(variables, index=pd.RangeIndex(len(rows)), copy=False)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)  # Otherwise coded as the reference level.
            matrix = spec.get_model_matrix(frame, context=FUNCTIONS)
        columns = np.empty(matrix.shape[::-1])
        for place, (_, column) in enumerate(matrix.items()):
            columns[place] = column.to_numpy()
    except DataMismatchWarning as warning:
        raise InputError(f"{str(warning).partition('}')[0]}}}. Add them to `levels`.") from warning
    except (FormulaicError, TypeError, ValueError) as error:
        raise InputError(f"The formula cannot be computed on this data: {error}") from error
    _unique(matrix.model_spec.column_names)
    for name, column in zip(matrix.columns, columns, strict=True):
        require_finite(column, f"The term {name}", rows)
    return columns, matrix.model_spec


def _check_levels(predictors: Predictors, variables: Variables, rows: pd.Index) -> None:
    """Refuse a factor with one level, and one with so many that encoding it would fill the memory."""
    counts = {}
    for factor in predictors.factors:
        if makes_labels(factor) or (is_column(factor) and is_labels(variables[factor.expr])):
            values = pd.Series(evaluate(factor, variables))
            refuse_rows(values.isna().to_numpy(), values.array, factor.expr, rows, "It must have a value.")
            counts[factor] = values.nunique()
            if counts[factor] == 1:
                raise InputError(f"{factor.expr} has one level only, {str(values.iloc[0])!r}. Remove it.")
    width = sum(math.prod(counts.get(factor, 2) - 1 for factor in term.factors) for term in predictors.terms)
    try:
        check_size(len(rows), width)
    except InputError as error:
        if not counts:
            raise
        largest = max(counts, key=counts.__getitem__)
        raise InputError(f"{largest.expr} has {counts[largest]:,} levels. {error}") from None


def _label(term: Term) -> str:
    return ":".join(factor.expr for factor in term.factors)


def _ranges(widths: Mapping[str, int], first: int) -> dict[str, range]:
    ranges = {}
    for label, width in widths.items():
        ranges[label] = range(first, first + width)
        first += width
    return ranges


def _unique(names: Collection[str]) -> pd.Index:
    index = pd.Index(list(names), dtype="str")
    if index.has_duplicates:
        raise InputError(
            f"Two coefficients would be named {index[index.duplicated()][0]!r}. Rename the column."
        )
    return index
