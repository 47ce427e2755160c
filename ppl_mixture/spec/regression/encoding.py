"""Terms to the columns of a design matrix, by R's rules, alike for the fitted rows and for new ones."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_mixture.spec.regression.expressions import Factor, as_quantity
from ppl_mixture.spec.regression.formulas import Predictors, Term
from ppl_mixture.spec.regression.language.bases import Memory
from ppl_mixture.spec.regression.language.factors import Contrast
from ppl_mixture.spec.regression.operators import MAX_COEFFICIENTS
from ppl_mixture.spec.regression.variables import Variables, as_numbers, is_labels, is_ordinary, refuse_rows
from ppl_mixture.support.errors import InputError, listed

INTERCEPT = "Intercept"
MAX_CELLS = 500_000_000  # 4 GB.

_TO_LEAVE_OUT = "It must be a number. To leave such rows out, write ifelse(x > 0, log(x), NA), say."


class Coding(NamedTuple):
    """The columns that one factor brings to one term."""

    names: list[str]
    levels: pd.Index | None = None
    """None for numbers."""
    by_level: np.ndarray | None = None
    """Each column's value at each level."""

    def columns(self, values: Any, name: str, rows: pd.Index) -> np.ndarray:
        if self.levels is None or self.by_level is None:
            return np.atleast_2d(values.T)
        places = self.levels.get_indexer(values.categories)[values.codes]
        rule = f"The fit has no such level, only {listed(self.levels)}."
        refuse_rows(places < 0, values, f"The column {name!r}", rows, rule)
        return self.by_level.take(places, axis=1)


@dataclass(frozen=True, eq=False)
class Encoder:
    """What the fitted rows settled: the columns' names, the levels and their contrasts."""

    predictors: Predictors
    names: pd.Index
    terms: Mapping[str, range]
    """The columns of each term. The intercept is no term: it is column 0."""
    codings: Mapping[Term, list[Coding]] = field(default_factory=dict)
    """Of each term's factors. Empty where each term is a numeric column as it stands."""

    def columns(self, variables: Variables, rows: pd.Index) -> np.ndarray:
        """The design matrix of a `model_frame`, a column of it to each row of the result."""
        columns = np.empty((len(self.names), len(rows)))
        columns[: self.predictors.intercept] = 1.0
        for term, places in zip(self.predictors.terms, self.terms.values(), strict=True):
            if not self.codings:
                columns[places[0]] = variables[term.factors[0].expr]
                continue
            blocks = [
                coding.columns(variables[factor.expr], factor.expr, rows)
                for factor, coding in zip(term.factors, self.codings[term], strict=True)
            ]
            # As in R, the first factor varies fastest.
            for place, (first, *others) in zip(places, itertools.product(*blocks[::-1]), strict=True):
                with np.errstate(all="ignore"):
                    columns[place] = math.prod(others, start=first)
                if not is_ordinary(column := columns[place]):
                    what = f"The term {self.names[place]}"
                    refuse_rows(np.isnan(column), column, what, rows, _TO_LEAVE_OUT)
                    as_numbers(column, what, rows)
        return columns

    def offset(self, variables: Variables, rows: pd.Index) -> np.ndarray:
        total = np.zeros(len(rows))
        for factor in self.predictors.offsets:
            total += as_numbers(as_quantity(variables[factor.expr]), f"The offset {factor}", rows)
        return total

    def only(self, labels: Collection[str]) -> "Encoder":
        """The encoder of a smaller model, whose columns are some of these."""
        kept = {label: len(places) for label, places in self.terms.items() if label in labels}
        terms = tuple(term for term in self.predictors.terms if term.label in kept)
        predictors = replace(self.predictors, terms=terms)
        return Encoder(predictors, self.names[self.places(kept)], _ranges(kept, predictors), self.codings)

    def places(self, labels: Collection[str]) -> list[int]:
        """The columns of the intercept and of these terms."""
        chosen = [place for label, places in self.terms.items() if label in labels for place in places]
        return [0, *chosen] if self.predictors.intercept else chosen


def encode(predictors: Predictors, variables: Variables, rows: pd.Index, memory: Memory) -> Encoder:
    """Settle the columns, given the `model_frame` of the fitted rows and what it left in `memory`."""
    bare = predictors.bare_columns
    if bare is not None and not any(map(is_labels, map(variables.get, bare))):
        check_size(len(rows), len(bare) + predictors.intercept)
        return bare_encoder(predictors)

    values = {factor: variables[factor.expr] for factor in predictors.factors}
    levels = {factor: len(value.categories) for factor, value in values.items() if is_labels(value)}
    for factor in (factor for factor, count in levels.items() if count == 1):
        raise InputError(f"{factor.expr} has one level only, {str(values[factor][0])!r}. Remove it.")
    in_full = _coded_in_full(predictors, levels)

    def width(term: Term, f: Factor) -> int:
        return levels[f] - ((term, f) not in in_full) if f in levels else values[f][0].size

    widths = {term.label: math.prod(width(term, f) for f in term.factors) for term in predictors.terms}
    largest = max(levels, key=levels.__getitem__, default=None)
    cause = f"{largest.expr} has {levels[largest]:,} levels. " if largest else ""
    check_size(len(rows), sum(widths.values()) + predictors.intercept, cause)
    codings = {
        term: [_coding(f, values[f], (term, f) in in_full, memory) for f in term.factors]
        for term in predictors.terms
    }
    names = [INTERCEPT] * predictors.intercept
    for coded in codings.values():
        names += [":".join(parts[::-1]) for parts in itertools.product(*(c.names for c in coded[::-1]))]
    if len(widths) < len(codings):
        raise InputError("A column has the same name as an interaction in the formula. Rename the column.")
    return Encoder(predictors, _unique(names), _ranges(widths, predictors), codings)


@lru_cache(maxsize=256)
def bare_encoder(predictors: Predictors) -> Encoder:
    bare = predictors.bare_columns or ()
    names = _unique([INTERCEPT, *bare] if predictors.intercept else bare)
    return Encoder(predictors, names, _ranges(dict.fromkeys(bare, 1), predictors))


def check_size(rows: int, width: int, cause: str = "") -> None:
    if width > MAX_COEFFICIENTS:
        raise InputError(f"{cause}The model has {width:,} coefficients; the limit is {MAX_COEFFICIENTS:,}.")
    if rows * width > MAX_CELLS:
        size = f"{rows:,} rows by {width:,} coefficients"
        raise InputError(f"{cause}{size} is past the limit of {MAX_CELLS:,} cells.")


def _coded_in_full(predictors: Predictors, labels: Collection[Factor]) -> set[tuple[Term, Factor]]:
    """Where a factor gets a column for every level, rather than contrasts. R's rule is: if no earlier term
    holds the rest of its term; and, without an intercept, the first factor of all."""
    in_full: set[tuple[Term, Factor]] = set()
    earlier: list[set[Factor]] = [set()]
    has_constant = predictors.intercept
    for term in predictors.terms:
        for factor in (factor for factor in term.factors if factor in labels):
            rest = set(term.factors) - {factor}
            if not any(rest <= other for other in earlier):
                in_full.add((term, factor))
        if not has_constant and (first := next((f for f in term.factors if f in labels), None)):
            in_full.add((term, first))
            has_constant = True
        earlier.append(set(term.factors))
    return in_full


def _coding(factor: Factor, values: Any, in_full: bool, memory: Memory) -> Coding:
    name, learnt = factor.expr, memory.get(factor.expr, {}) if factor.tree else {}
    if not is_labels(values):
        parts = learnt.get("columns", range(1, values[0].size + 1))
        return Coding([name] if values.ndim == 1 else [f"{name}[{part}]" for part in parts])
    levels = [str(level) for level in values.categories]
    # A column that pandas has ordered keeps treatment contrasts, as it would once saved to a file.
    contrast = learnt.get("contrast", Contrast("poly" if values.ordered and factor.tree else "treatment"))
    try:
        by_level, parts = (np.eye(len(levels)), levels) if in_full else contrast(levels)
    except InputError as error:
        raise InputError(f"The contrasts of {name} cannot be computed: {error}") from None
    return Coding([f"{name}[{part}]" for part in parts], values.categories, by_level)


def _ranges(widths: Mapping[str, int], predictors: Predictors) -> dict[str, range]:
    ends = itertools.accumulate(widths.values(), initial=int(predictors.intercept))
    return dict(zip(widths, itertools.starmap(range, itertools.pairwise(ends)), strict=True))


def _unique(names: Collection[str]) -> pd.Index:
    index = pd.Index(list(names), dtype="str")
    if index.has_duplicates:
        raise InputError(f"Two coefficients would be named {listed(index[index.duplicated()])}. Rename one.")
    return index
