"""Choosing terms: forward, backward and stepwise by F, best subsets, and pruning by variance inflation.

Every candidate model is solved from the full model's triangle, so the rows are read once. A term enters or
leaves whole, and an interaction never stands without its margins.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from handwritten.regression import qr
from handwritten.regression.linear import LinearFit, least_squares, lm
from ppl_mixture.spec.regression.formulas import Predictors
from ppl_mixture.support.errors import InputError, number_between, one_of

MAX_SUBSET_TERMS = 30


class Step(NamedTuple):
    action: str
    term: str
    df: int
    F: float
    p: float
    sse: float
    """After the step."""


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    terms: tuple[str, ...]
    """The chosen terms, in the model's order."""
    full: LinearFit
    history: tuple[Any, ...]

    @property
    def steps(self) -> pd.DataFrame:
        return pd.DataFrame(list(self.history), pd.RangeIndex(1, len(self.history) + 1, name="step"))

    @cached_property
    def fit(self) -> LinearFit:
        """The chosen model, on the full model's rows. Its p-values take no account of the selection."""
        return fit_of_terms(self.full, self.terms)

    def __repr__(self) -> str:
        steps = self.steps.to_string() if self.history else "No term entered or left."
        return f"{steps}\n\nChosen: {' + '.join(self.terms) or 'no terms'}"


def stepwise(
    formula: Any,
    data: Any,
    direction: str = "both",
    *,
    enter: float = 0.05,
    remove: float | None = None,
    **options: Any,
) -> Selection:
    """Select among the formula's terms by F tests: `forward`, `backward`, or `both`.

    A term enters if its p is below `enter`, and leaves if its p is above `remove` (by default the same).
    `options` are those of `lm`.
    """
    return select_by_f(lm(formula, data, **options), direction, enter, remove)


def select_by_f(
    full: LinearFit, direction: str, enter: float = 0.05, remove: float | None = None
) -> Selection:
    one_of("direction", direction, ("forward", "backward", "both"))
    enter = number_between("enter", enter, 0, 1)
    remove = enter if remove is None else number_between("remove", remove, 0, 1)
    if direction == "both" and enter > remove:
        raise InputError(
            f"enter ({enter:g}) must not exceed remove ({remove:g}), or a term could cycle for ever."
        )
    if direction == "backward" and not full.df_residual:
        raise InputError(
            "Backward selection needs more rows than coefficients. Select forward, or use the lasso."
        )

    model, steps, seen = _Model(full, start_full=direction == "backward"), [], set()
    while True:
        while direction != "forward" and (step := model.least_useful()) and step.p > remove:
            steps.append(model.take(step))
        # With terms of unequal df, even enter <= remove can lead back to an earlier model.
        if direction == "backward" or model.terms in seen:
            break
        seen.add(model.terms)
        if not (step := model.most_useful()) or not step.p < enter:
            break
        steps.append(model.take(step))
    return Selection(model.terms, full, tuple(steps))


class _Model:
    """The terms now in the model, and the F test of each single change to it."""

    def __init__(self, full: LinearFit, start_full: bool) -> None:
        self.full, self.n, self.labels = full, full.n, list(full.data.design.terms)
        self.hierarchy = _hierarchy(full.data.design.encoder.predictors)
        self.included = np.full(len(self.labels), start_full)
        # Sums of squares below this are rounding, and must not decide anything.
        self.floor = (1e-14 * float(full.triangle.sizes[-1])) ** 2 + 1e-300
        self._try_each_change()

    def take(self, step: Step) -> Step:
        self.included[self.labels.index(step.term)] = step.action == "add"
        self._try_each_change()
        return step

    def most_useful(self) -> Step | None:
        tests = [step for step in self._tests("add", sorted(self.entering)) if step.df]
        return min(tests, key=lambda step: (step.p, step.sse), default=None)

    def least_useful(self) -> Step | None:
        tests = self._tests("drop", sorted(self.leaving, key=lambda change: (change[0], -change[1])))
        return max(tests, key=lambda step: (step.p, -step.sse), default=None)

    def _try_each_change(self) -> None:
        """Find (SSE, term, rank) with each term that may enter, and without each that may leave."""
        inside, changes = self.included.tolist(), self.hierarchy.changeable(self.included)
        self.terms = tuple(compress(self.labels, inside))
        (*errors, self.sse), (*ranks, self.rank) = _switched(self.full, self.included, changes)
        tried = list(zip(errors, changes.tolist(), ranks, strict=True))
        self.entering = [change for change in tried if not inside[change[1]]]
        self.leaving = [change for change in tried if inside[change[1]]]

    def _tests(self, action: str, by_sse: list[tuple[float, int, int]]) -> list[Step]:
        """Among changes of equal df, the least SSE decides. So only the first of each needs its test."""
        steps: dict[int, Step] = {}
        for sse, term, rank in by_sse:
            df, df_residual = abs(rank - self.rank), self.n - max(rank, self.rank)
            if df_residual and df not in steps:
                fall = max(abs(sse - self.sse) - self.floor, 0.0)
                f = fall / df / (max(min(sse, self.sse), self.floor) / df_residual) if df else math.nan
                p = float(special.fdtrc(float(df), float(df_residual), f)) if df else 1.0
                steps[df] = Step(action, self.labels[term], df, f, p, sse if df else self.sse)
        return list(steps.values())


def _switched(full: LinearFit, included: np.ndarray, terms: np.ndarray) -> tuple[list[float], list[int]]:
    factor, _, sizes = full.triangle
    sse, rank = qr.sse_with_each_switched(
        factor, sizes, full.data.design.encoder.term_of_column, included, terms
    )
    return sse.tolist(), rank.tolist()


class _Hierarchy(NamedTuple):
    margins: np.ndarray | None
    """[i, j] is True if term j is a margin of term i, as a is of a:b. None without interactions."""

    def changeable(self, included: np.ndarray) -> np.ndarray:
        """The terms that may leave, and those that may enter."""
        if self.margins is None:
            return np.arange(len(included))
        return np.where(included, ~(included @ self.margins), ~(self.margins @ ~included)).nonzero()[0]

    def droppable(self, included: np.ndarray) -> np.ndarray:
        return (included if self.margins is None else included & ~(included @ self.margins)).nonzero()[0]

    def allows(self, included: np.ndarray, present: np.ndarray) -> bool:
        """Are the margins of all included terms among those present?"""
        return self.margins is None or not (included @ self.margins & ~present).any()


@lru_cache(maxsize=64)
def _hierarchy(predictors: Predictors) -> _Hierarchy:
    factors = [set(term.factors) for term in predictors.terms]
    if all(len(term) == 1 for term in factors):
        return _Hierarchy(None)
    return _Hierarchy(np.array([[other < term for other in factors] for term in factors]))


def fit_of_terms(full: LinearFit, terms: Iterable[str]) -> LinearFit:
    data = full.data.only(set(terms))
    if not len(data.design.columns):
        raise InputError("No term was chosen, and the model has no intercept, so there is nothing to fit.")
    return least_squares(data)


@dataclass(frozen=True, eq=False, repr=False)
class Subsets:
    table: pd.DataFrame
    """For each number of coefficients, the subset of least SSE, with its criteria."""
    full: LinearFit

    def best(self, criterion: str = "bic") -> LinearFit:
        """The subset that a criterion prefers. `press` chooses among those in the table only."""
        one_of("criterion", criterion, ("adjusted_r_squared", "cp", "aic", "bic", "press"))
        losses = self.table[criterion] * (-1 if criterion == "adjusted_r_squared" else 1)
        if losses.isna().all():
            raise InputError(f"{criterion} cannot be computed for any subset. Choose another criterion.")
        return fit_of_terms(self.full, self.table["terms"][losses.idxmin()])

    def __repr__(self) -> str:
        return self.table.assign(terms=self.table["terms"].map(" + ".join)).to_string()


def best_subsets(formula: Any, data: Any, **options: Any) -> Subsets:
    """The best subset of the formula's terms at each size, by branch and bound.

    `options` are those of `lm`.
    """
    return subsets_of(lm(formula, data, **options))


def subsets_of(full: LinearFit) -> Subsets:
    labels = np.array(list(full.data.design.terms), dtype=object)
    if len(labels) > MAX_SUBSET_TERMS:
        raise InputError(
            f"Best subsets takes up to {MAX_SUBSET_TERMS} terms, not {len(labels)}. Select stepwise, or use "
            "the lasso."
        )
    if not full.df_residual:
        raise InputError("Best subsets needs more rows than coefficients. Select forward, or use the lasso.")
    rows = {}
    for size, included in sorted(_search(full).items()):
        fit = fit_of_terms(full, labels[included])
        criteria = ("r_squared", "adjusted_r_squared", "aic", "bic", "press", "predictive_r_squared")
        rows[size] = {"terms": tuple(labels[included]), "sse": fit.deviance, "cp": fit.cp(full)}
        rows[size] |= {name: getattr(fit, name) for name in criteria}
    return Subsets(pd.DataFrame(rows.values(), pd.Index(list(rows), name="coefficients")), full)


def _search(full: LinearFit) -> dict[int, np.ndarray]:
    """Drop terms one by one. Dropping never lowers SSE, so a model bounds all the models inside it."""
    design = full.data.design
    hierarchy, count = _hierarchy(design.encoder.predictors), len(design.terms)
    widths = np.array([len(places) for places in design.terms.values()], dtype=int)
    least, best = np.full(full.rank + 1, np.inf), {}
    pending = [(np.ones(count, dtype=bool), np.arange(count), full.deviance, full.rank)]
    while pending:
        included, free, sse, rank = pending.pop()
        if rank and sse < least[rank] and hierarchy.allows(included, included):
            least[rank], best[rank] = sse, included
        smallest = max(rank - widths[free].sum(), 1)
        if not len(free) or sse >= least[smallest : rank + 1].max(initial=0):
            continue
        errors, ranks = _switched(full, included, free)
        # The largest branch loses the most useful term, so it is the likeliest to be cut; it is tried last.
        order = np.argsort(errors[:-1])[::-1]
        for position, index in enumerate(order):
            inside, later = included.copy(), free[order[position + 1 :]]
            inside[free[index]] = False
            fixed = inside.copy()
            fixed[later] = False
            if hierarchy.allows(fixed, inside):
                pending.append((inside, later, errors[index], ranks[index]))
    return best


class Pruned(NamedTuple):
    term: str
    vif: float


def drop_collinear(formula: Any, data: Any, limit: float = 10.0, **options: Any) -> Selection:
    """Drop the term of largest VIF, recompute, and repeat until none is above `limit`."""
    return prune_by_vif(lm(formula, data, **options), limit)


def prune_by_vif(full: LinearFit, limit: float = 10.0) -> Selection:
    limit = number_between("limit", limit, 1)
    fit = full
    steps: list[Pruned] = []
    while True:
        terms = fit.data.design.terms
        droppable = _hierarchy(fit.data.design.encoder.predictors).droppable(np.ones(len(terms), dtype=bool))
        # The d-th root puts a term of d columns on the scale of a single one.
        inflation = {term: vif ** (1 / len(terms[term])) for term, vif in fit.vif().items()}
        candidates = [term for index, term in enumerate(terms) if index in droppable and term in inflation]
        worst = max(candidates, key=inflation.__getitem__, default=None)
        if worst is None or inflation[worst] <= limit:
            return Selection(tuple(terms), full, tuple(steps))
        steps.append(Pruned(worst, inflation[worst]))
        fit = fit_of_terms(fit, terms.keys() - {worst})
