"""The data's columns as plain numbers or labels, checked, with the incomplete rows found."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_mixture.spec.regression.language import vectors
from ppl_mixture.spec.regression.tidying import SHOWN_NUMBER, days_of, holds_dates, with_composed_levels
from ppl_mixture.support.errors import InputError, listed

LARGEST = 1e100
"""Squares of values beyond this, or of columns wholly below its inverse, would leave the range of a float."""

_SMALL_TABLE = 20_000  # Cells. Past this, copying the columns that are not read costs more than it saves.
_NUMBER_KINDS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}

type Variables = dict[str, Any]
"""By name: an array of floats, or a `pandas.Categorical`."""


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
        try:
            one_row = isinstance(data, Mapping) and all(map(np.isscalar, data.values()))
            return pd.DataFrame([data] if one_row else data)
        except ValueError as error:
            raise InputError(f"The columns do not make a table: {error}.") from error
    raise InputError(
        f"The data must be a pandas DataFrame or a dict of columns, not a {type(data).__name__}."
    )


def read_variables(
    frame: pd.DataFrame, positions: Mapping[str, int], labelled: Collection[str], logicals: bool = False
) -> tuple[Variables, list[str]]:
    """The columns at these places, and the names of those that were dates and are now days.

    Those in `labelled` may be text that looks like numbers. With `logicals`, booleans are the labels FALSE
    and TRUE, as in R's formulas; otherwise 0 and 1.
    """
    # Taking a small table whole is several times quicker than asking pandas for each column.
    if len(frame) * len(frame.columns) <= _SMALL_TABLE and not labelled:
        table = frame.to_numpy()
        if table.dtype == np.float64:
            return {name: table[:, place] for name, place in positions.items()}, []
    columns = {name: frame.iloc[:, place] for name, place in positions.items()}
    variables = {
        name: vectors.labels(pd.array(column, dtype="boolean"))
        if logicals and pd.api.types.infer_dtype(column) == "boolean"
        else as_variable(column, name, name in labelled)
        for name, column in columns.items()
    }
    numeric = [name for name, values in variables.items() if not is_labels(values)]
    return variables, [name for name in numeric if holds_dates(columns[name])]


def as_variable(column: pd.Series, name: str, labelled: bool = False) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return with_composed_levels(column.array)
    kind = column.dtype.kind
    if labelled and kind in "iub" and not column.hasnans and column.abs().max() > 2**53:
        return pd.Categorical(column)  # Long identifiers would merge as floats.
    if kind in "fiub" or pd.api.types.infer_dtype(column) in _NUMBER_KINDS:
        # Floats, because a power of an integer overflows without a word.
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if not labelled and holds_dates(column):
        return days_of(column, name)
    if kind != "O" and not labelled:
        raise InputError(
            f"The column {name!r} holds {column.dtype} values. Turn them into numbers (days, say), "
            f"or write C({name}) to take them as labels."
        )
    labels = with_composed_levels(pd.Categorical(column.astype("str")))
    if not labelled:
        _refuse_spoilt_numbers(labels, name, column.index)
    return labels.reorder_categories(sorted(labels.categories, key=vectors.alphabetical))


def is_labels(variable: Any) -> bool:
    return not isinstance(variable, np.ndarray)


def has_gaps(values: Any, name: str, rows: pd.Index) -> bool:
    """Does a row lack a value? Infinite values are refused."""
    if is_labels(values):
        return bool((values.codes < 0).any())
    if is_ordinary(values):
        return False
    present = ~np.isnan(values)
    _require_finite(values[present], f"The column {name!r}", rows[present])
    return not present.all()


def in_rows(variables: Variables, kept: np.ndarray) -> Variables:
    return {name: values[kept] for name, values in variables.items()}


def is_ordinary(values: np.ndarray) -> bool:
    """One quick pass that NaN, infinity and extreme sizes all fail."""
    return bool(LARGEST**-2 < np.vdot(values, values) < LARGEST**2)


def _require_finite(values: np.ndarray, what: str, rows: pd.Index) -> None:
    if is_ordinary(values) or not values.any():
        return
    refuse_rows(~np.isfinite(values), values, what, rows, "It must be a finite number.")
    refuse_rows(np.abs(values) > LARGEST, values, what, rows, f"The limit is {LARGEST:g}: change its units.")
    if np.abs(values).max() < 1 / LARGEST:
        raise InputError(f"{what} is below {1 / LARGEST:g} in every row. Change its units.")


def as_numbers(values: Any, what: str, rows: pd.Index) -> np.ndarray:
    """One finite float for each row."""
    if isinstance(values, pd.Categorical):
        raise InputError(f"{what} must be numbers, not labels such as {listed(values.categories[:3])}.")
    try:
        numbers = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}.") from error
    if numbers.ndim == 0:
        numbers = np.full(len(rows), numbers)
    if numbers.shape != (len(rows),):
        raise InputError(f"{what} needs a number for each of the {len(rows):,} rows, not {numbers.shape}.")
    _require_finite(numbers, what, rows)
    return numbers


def refuse_rows(wrong: np.ndarray, values: Any, what: str, rows: pd.Index, rule: str) -> None:
    """Name the first wrong row, if there is one."""
    if count := np.count_nonzero(wrong):
        first = int(wrong.argmax())
        value = values[first]
        shown = f"{value:.15g}" if isinstance(value, float) else repr(str(value))
        others = f" (the first of {count:,} such rows)" if count > 1 else ""
        raise InputError(f"{what} is {shown} in row {rows[first]}{others}. {rule}")


def _refuse_spoilt_numbers(labels: pd.Categorical, name: str, rows: pd.Index) -> None:
    """One typo turns a column of numbers into text, and each of its values would get a coefficient."""
    present = labels.codes >= 0
    numbers = pd.to_numeric(labels.categories.str.replace(",", "."), errors="coerce").to_numpy(float)
    numbers = np.append(numbers, np.nan)[labels.codes]
    is_number = ~np.isnan(numbers)
    is_shown = np.append(labels.categories.str.fullmatch(SHOWN_NUMBER), False)[labels.codes]
    if 2 * (is_number | is_shown).sum() > present.sum():
        rule = f"Most of the column is numbers: make it all numeric, or write C({name}) if they are labels."
        stray = present & ~is_number
        wrong = stray if stray.any() else present & (numbers % 1 != 0)
        refuse_rows(wrong, labels, f"The text column {name!r}", rows, rule)
