"""A formula and its data, or arrays, as the numbers that every fit starts from."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_mixture.spec.regression.arrays import array_formula, columns_of, numbered
from ppl_mixture.spec.regression.design import Design
from ppl_mixture.spec.regression.encoding import bare_encoder, encode
from ppl_mixture.spec.regression.expressions import Factor, as_quantity, model_frame
from ppl_mixture.spec.regression.families import GAUSSIAN, ResponseFamily, read_response
from ppl_mixture.spec.regression.formulas import ModelFormula, Predictors, parse
from ppl_mixture.spec.regression.language.bases import Memory
from ppl_mixture.spec.regression.tidying import date_note, level_notes, without_row_names
from ppl_mixture.spec.regression.variables import (
    Variables,
    as_frame,
    as_numbers,
    as_variable,
    in_rows,
    is_labels,
    is_ordinary,
    read_variables,
    refuse_rows,
)
from ppl_mixture.support.errors import InputError, listed

ZERO_PREFIX = "zero_"

_ONLY_INTERCEPT = Predictors((), intercept=True)
_CONSTANT_ZERO_PART = (
    "The chance of an extra zero is the same in every row, as in y ~ x | 1. R's pscl would read y ~ x as "
    "y ~ x | x: write that for its fit."
)
_NUMERIC = set("fiub")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    response: Factor
    family: ResponseFamily
    y: np.ndarray
    """For the binomial family, the share of successes."""
    weights: np.ndarray
    """Prior weights, all above 0. For the binomial family they include the trials."""
    design: Design
    zero_design: Design | None = None
    """The predictors of an extra zero, in a zero-inflated model."""
    trials: np.ndarray | None = None
    labels: tuple[str, str] | None = None
    """What 0 and 1 stand for."""
    left_out: int = 0
    """How many rows had a missing value."""
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> pd.Index:
        return self.design.rows

    @property
    def designs(self) -> tuple[Design, ...]:
        return (self.design, self.zero_design) if self.zero_design else (self.design,)

    @property
    def formula(self) -> str:
        return f"{self.response} ~ {' | '.join(str(design.encoder.predictors) for design in self.designs)}"

    @property
    def names(self) -> pd.Index:
        """Of all the coefficients."""
        names = self.design.names
        return names.append(ZERO_PREFIX + self.zero_design.names) if self.zero_design else names

    def only(self, terms: Collection[str], zero_terms: Collection[str] = ()) -> "Dataset":
        """The same rows, for a smaller model."""
        zero_design = self.zero_design and self.zero_design.only(zero_terms)
        return replace(self, design=self.design.only(terms), zero_design=zero_design)


def make_dataset(
    formula: Any,
    data: Any,
    family: ResponseFamily = GAUSSIAN,
    *,
    weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    intercept: bool = True,
) -> Dataset:
    """From a formula and a table, or from X and y. The three extras are column names or numbers."""
    arrays_alone = type(formula) is type(data) is np.ndarray and weights is trials is offset is None
    if arrays_alone and (dataset := _from_clean_arrays(formula, data, family, intercept)):
        return dataset
    extras = {"weights": weights, "trials": trials, "offset": offset}
    extras = {role: extra for role, extra in extras.items() if extra is not None}
    named = tuple([extra for extra in extras.values() if isinstance(extra, str)])
    if isinstance(formula, str):
        if not intercept:
            raise InputError("intercept=False is for arrays. In a formula, write y ~ 0 + x.")
        frame = without_row_names(as_frame(data), (formula, *named))
        parsed = parse(formula, tuple(frame.columns.tolist()), named)
        variables, dates = read_variables(frame, parsed.positions, parsed.labelled, logicals=True)
        rows, matrix, inputs = frame.index, None, None
    elif named:
        raise InputError(f"With arrays there is no column {named[0]!r}. Pass the numbers themselves.")
    else:
        parsed, variables, dates, rows, matrix = _from_arrays(formula, data, intercept)
        inputs = tuple(parsed.positions)
    parts = _parts(parsed, family, offset)
    # Given numbers join the variables, so that they lose the same rows.
    keys = {role: extra if isinstance(extra, str) else f"({role})" for role, extra in extras.items()}
    variables |= {keys[role]: _given(x, role, rows) for role, x in extras.items() if x is not keys[role]}

    if not len(rows):
        raise InputError("The data has no complete rows.")
    sample = {name: values[:0].copy() for name, values in variables.items()}
    memory: Memory = {}
    variables, gaps = model_frame((*parsed.factors, *map(Factor, keys.values())), variables, rows, memory)
    notes, left_out = [], 0
    if gaps:
        missing = np.any(list(gaps.values()), axis=0)
        left_out = int(missing.sum())
        notes.append(f"{_rows_were(left_out)} left out for a missing value in {listed(list(gaps))}.")
        variables, rows, matrix = in_rows(variables, ~missing), rows[~missing], None
    if not len(rows):
        raise InputError(" ".join(["The data has no complete rows.", *notes]))

    given = {role: as_numbers(as_quantity(variables[key]), repr(key), rows) for role, key in keys.items()}
    prior = given.get("weights")
    if prior is not None:
        refuse_rows(prior < 0, prior, "The weight", rows, "Weights cannot be negative.")
    observed = as_quantity(variables[response := parsed.response.expr])
    y, trials, labels, counted = read_response(observed, response, family, rows, prior, given.get("trials"))
    weights = np.ones(len(rows)) if prior is None or counted else prior
    if trials is not None:
        weights *= trials
    if (prior is not None or trials is not None) and not (kept := weights > 0).all():
        notes.append(f"{_rows_were(int((~kept).sum()))} left out for a weight or number of trials of 0.")
        if not kept.any():
            raise InputError("Every row has a weight or number of trials of 0.")
        variables, rows, matrix = in_rows(variables, kept), rows[kept], None
        y, weights, trials = y[kept], weights[kept], None if trials is None else trials[kept]
    if len(parts) > len(parsed.parts) and parts[0].terms and isinstance(formula, str):
        notes.append(_CONSTANT_ZERO_PART)
    if labels:
        notes.append(f"The model is for the probability of {labels[1]!r}, against {labels[0]!r}.")

    notes += map(date_note, dates)
    factors = {name: x.remove_unused_categories() for name, x in variables.items() if is_labels(x)}
    variables |= factors

    def design_of(predictors: Predictors, ready: np.ndarray | None, more: np.ndarray | None) -> Design:
        encoder = encode(predictors, variables, rows, memory)
        columns = encoder.columns(variables, rows) if ready is None else ready
        if not len(columns):
            raise InputError("The model has no coefficients. For an intercept alone, write y ~ 1.")
        offsets = encoder.offset(variables, rows) if more is None else encoder.offset(variables, rows) + more
        return Design(columns, offsets, rows, encoder, sample, inputs, more is not None, memory, dates)

    design = design_of(parts[0], matrix, variables.get("(offset)"))
    zero = design_of(parts[1], None, None) if len(parts) == 2 else None
    for name, values in factors.items():
        notes += level_notes(name, values, asked_for=name in parsed.labelled or name not in sample)
    return Dataset(parsed.response, family, y, weights, design, zero, trials, labels, left_out, tuple(notes))


def _parts(parsed: ModelFormula, family: ResponseFamily, offset: Any) -> tuple[Predictors, ...]:
    first, *others = parsed.parts
    if isinstance(offset, str):
        first = replace(first, offsets=(*first.offsets, Factor(offset)))
    inflated = family.name == "zero_inflated_poisson"
    if len(others) > inflated:
        raise InputError(
            "In a formula, one | sets off the predictors of an extra zero, for "
            "family='zero_inflated_poisson' only. Random effects are not supported."
        )
    return (first, *(others or [_ONLY_INTERCEPT])) if inflated else (first,)


def _from_arrays(x: Any, y: Any, intercept: bool) -> tuple[ModelFormula, Variables, list[str], pd.Index, Any]:
    """The formula that they stand for; variables, dates and rows; and the design's columns, if at hand."""
    if isinstance(y, str) or np.ndim(x) not in (1, 2):
        raise InputError("Pass a formula and a table, as in lm('y ~ x', frame), or arrays, as in lm(X, y).")
    if isinstance(x, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(x)
        names, rows, matrix = tuple(map(str, frame.columns)), frame.index, None
        variables, dates = read_variables(frame, {name: place for place, name in enumerate(names)}, ())
    else:
        matrix = columns_of(x, intercept)[0]
        names, count = numbered(len(matrix) - intercept), matrix.shape[1]
        rows = y.index if isinstance(y, pd.Series) and len(y) == count else pd.RangeIndex(count)
        variables, dates = dict(zip(names, matrix[intercept:], strict=True)), []
    # A first column of ones is the intercept already, as statsmodels and R's lm.fit have it.
    first = variables[names[0]] if intercept and names and len(rows) else None
    has_ones = isinstance(first, np.ndarray) and bool(first[0] == 1 and (first == 1).all())
    parsed = array_formula(names, intercept, has_ones)
    variables[parsed.response.expr] = _given(y, "y", rows, two_columns=True)
    return parsed, variables, dates, rows, matrix[1:] if has_ones and matrix is not None else matrix


def _from_clean_arrays(x: Any, y: Any, family: ResponseFamily, intercept: bool) -> Dataset | None:
    """The short way for finite numbers and nothing else. None if the arrays need a closer look."""
    plain = x.ndim == 2 and x.size and y.shape == x.shape[:1] and {x.dtype.kind, y.dtype.kind} <= _NUMERIC
    if not plain or family.name == "zero_inflated_poisson" or (x[0, 0] == 1 == x[-1, 0] == x[:, 0].min()):
        return None
    (matrix, ordinary), y = columns_of(x, intercept), y.astype(np.float64, copy=False)
    if not (ordinary and is_ordinary(y)):
        return None
    names, rows = numbered(x.shape[1]), pd.RangeIndex.from_range(range(len(y)))
    parsed = array_formula(names, intercept, False)
    sample = dict.fromkeys(names, np.empty(0))  # Only the columns' kind is asked of it: no term is computed.
    design = Design(matrix, np.zeros(len(y)), rows, bare_encoder(parsed.parts[0]), sample, names)
    return Dataset(parsed.response, family, read_response(y, "y", family, rows).y, np.ones(len(y)), design)


def _given(values: Any, role: str, rows: pd.Index, two_columns: bool = False) -> Any:
    """Numbers that were passed beside the table, as one more of its columns."""
    if isinstance(values, np.ndarray) and values.shape == (len(rows),) and values.dtype.kind in _NUMERIC:
        return np.ma.filled(values.astype(np.float64), np.nan)
    if isinstance(values, pd.Series) and not rows.equals(values.index):
        raise InputError(f"{role} has another index than the data. Align them, or pass {role}.to_numpy().")
    shape = np.shape(values)
    if shape == () and not two_columns:
        values = np.full(len(rows), values)
    elif shape == (len(rows), 1):
        values = np.ravel(values)
    elif shape != (len(rows),):
        hint = " For successes out of trials, pass trials=." if two_columns and shape[1:] == (2,) else ""
        raise InputError(f"{role} must have one value for each of the {len(rows):,} rows, not {shape}.{hint}")
    return as_variable(pd.Series(values).set_axis(rows), role)


def _rows_were(count: int) -> str:
    return "1 row was" if count == 1 else f"{count:,} rows were"
