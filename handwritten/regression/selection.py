"""Choosing terms: forward, backward and stepwise by F, best subsets, and pruning by variance inflation.

Every candidate model is solved from the full model's triangle, so the rows are read once. A term enters or
leaves whole, and an interaction never stands without its margins.
"""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from handwritten.regression import qr
from handwritten.regression.linear import ROUNDING, LinearFit, least_squares, lm
from ppl_mixture.spec.regression.encoding import Encoder
from ppl_mixture.support.errors import InputError, number_between, one_of

MAX_SUBSET_TERMS = 30  # The search can double with each term.

_CRITERIA = ("r_squared", "adjusted_r_squared", "aic", "bic", "press", "predictive_r_squared")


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
        return _fit_of_terms(self.full, self.terms)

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
    """Select among a formula's terms by F tests, one at a time.

    Parameters
    ----------
    formula, data
        As for `lm`.
    direction
        "forward", "backward" or "both".
    enter, remove
        A term enters if its p is below `enter`, and leaves if its p is above `remove` (by default the same).
    **options
        `weights`, `offset` and `intercept`, as for `lm`.

    Returns
    -------
    Selection
        The chosen `terms`, their `fit`, and the `steps`.

    Examples
    --------
    >>> from handwritten import stepwise
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 0, 1, 1, 0], "y": [2.1, 3.9, 6.2, 7.9, 9.8, 12.0]}
    >>> stepwise("y ~ x + z", data).terms
    ('x',)
    """
    full = lm(formula, data, **options)
    one_of("direction", direction, ("forward", "backward", "both"))
    enter = number_between("enter", enter, 0, 1)
    remove = enter if remove is None else number_between("remove", remove, 0, 1)
    if direction == "both" and enter > remove:
        raise InputError(f"enter ({enter:g}) must not exceed remove ({remove:g}), or a term could cycle.")
    if direction == "backward":
        _require_residuals(full, "Backward selection")

    terms = _terms_of(full.data.design.encoder)
    included, steps, seen = np.full(len(terms.labels), direction == "backward"), [], set()
    while True:
        entering, leaving = _best_changes(full, terms, included)
        if direction != "forward" and leaving and leaving.p > remove:
            steps.append(leaving)
        # With terms of unequal df, even enter <= remove can lead back to an earlier model.
        elif direction != "backward" and entering and entering.p < enter and included.tobytes() not in seen:
            seen.add(included.tobytes())
            steps.append(entering)
        else:
            return Selection(tuple(compress(terms.labels, included)), full, tuple(steps))
        included[terms.labels.index(steps[-1].term)] = steps[-1] is entering


def _require_residuals(full: LinearFit, what: str) -> None:
    if not full.df_residual:
        raise InputError(f"{what} needs more rows than coefficients. Select forward, or use the lasso.")


def _best_changes(full: LinearFit, terms: "_Terms", included: np.ndarray) -> tuple[Step | None, Step | None]:
    """The F tests of the most useful term that may enter, and of the least useful that may leave."""
    inside, changes, n = included.tolist(), terms.changeable(included), full.n
    (*errors, sse), (*ranks, rank) = terms.switched(full, included, changes)
    floor = (ROUNDING * float(full.triangle.sizes[-1])) ** 2 + sys.float_info.min  # Less must decide nothing.
    adds: dict[int, Step] = {}
    drops: dict[int, Step] = {}
    # Among changes of equal df, the least SSE decides. Of tied terms, the first enters and the last leaves.
    order = [-term if inside[term] else term for term in changes.tolist()]
    for new_sse, signed, new_rank in sorted(zip(errors, order, ranks, strict=True)):
        action, steps = ("drop", drops) if inside[term := abs(signed)] else ("add", adds)
        df, df_residual = abs(new_rank - rank), n - max(new_rank, rank)
        if df_residual and df not in steps and (df or inside[term]):
            fall = max(abs(new_sse - sse) - floor, 0.0)
            f = fall / df / (max(min(new_sse, sse), floor) / df_residual) if df else math.nan
            p = float(special.fdtrc(float(df), float(df_residual), f)) if df else 1.0
            steps[df] = Step(action, terms.labels[term], df, f, p, new_sse if df else sse)
    most = min(adds.values(), key=lambda step: (step.p, step.sse), default=None)
    return most, max(drops.values(), key=lambda step: (step.p, -step.sse), default=None)


class _Terms(NamedTuple):
    labels: list[str]
    owners: np.ndarray
    """Each column's term, counted from 0; -1 for the intercept."""
    margins: np.ndarray | None
    """[i, j] is True if term j is a margin of term i, as a is of a:b. None without interactions."""

    def changeable(self, included: np.ndarray) -> np.ndarray:
        """The terms that may leave, and those that may enter."""
        if self.margins is None:
            return np.arange(len(included))
        return np.where(included, ~(included @ self.margins), ~(self.margins @ ~included)).nonzero()[0]

    def switched(self, full: LinearFit, included: np.ndarray, terms: np.ndarray) -> tuple[Any, Any]:
        """SSE and rank as each of these terms alone enters or leaves the model; last, of the model itself."""
        factor, _, sizes = full.triangle
        sse, rank = qr.sse_with_each_switched(factor, sizes, self.owners, included, terms)
        return sse.tolist(), rank.tolist()

    def allows(self, included: np.ndarray, present: np.ndarray) -> bool:
        """Are the margins of all included terms among those present?"""
        return self.margins is None or not (included @ self.margins & ~present).any()


@lru_cache(maxsize=64)
def _terms_of(encoder: Encoder) -> _Terms:
    factors = [set(term.factors) for term in encoder.predictors.terms]
    widths = [encoder.predictors.intercept, *map(len, encoder.terms.values())]
    interacting = any(len(term) > 1 for term in factors)
    margins = np.array([[other < term for other in factors] for term in factors]) if interacting else None
    return _Terms(list(encoder.terms), np.arange(-1, len(factors)).repeat(widths), margins)


def _fit_of_terms(full: LinearFit, terms: Iterable[str]) -> LinearFit:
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
        return _fit_of_terms(self.full, self.table["terms"][losses.idxmin()])

    @property
    def in_words(self) -> pd.DataFrame:
        """The table, with each subset as the text of a formula."""
        return self.table.assign(terms=self.table["terms"].map(" + ".join))

    def __repr__(self) -> str:
        return self.in_words.to_string()


def best_subsets(formula: Any, data: Any, **options: Any) -> Subsets:
    """Find the best subset of a formula's terms at each size, by branch and bound.

    Parameters
    ----------
    formula, data
        As for `lm`.
    **options
        `weights`, `offset` and `intercept`, as for `lm`.

    Returns
    -------
    Subsets
        Their `table` of criteria, and `best(criterion)`.

    Examples
    --------
    >>> from handwritten import best_subsets
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 0, 1, 1, 0], "y": [2.1, 3.9, 6.2, 7.9, 9.8, 12.0]}
    >>> best_subsets("y ~ x + z", data).table["terms"].to_dict()
    {1: (), 2: ('x',), 3: ('x', 'z')}
    """
    full = lm(formula, data, **options)
    labels = np.array(list(full.data.design.terms), dtype=object)
    if len(labels) > MAX_SUBSET_TERMS:
        raise InputError(f"Best subsets takes up to {MAX_SUBSET_TERMS} terms. Use stepwise or the lasso.")
    _require_residuals(full, "Best subsets")
    rows = {}
    for size, included in sorted(_search(full).items()):
        fit = _fit_of_terms(full, labels[included])
        rows[size] = {"terms": tuple(labels[included]), "sse": fit.deviance, "cp": fit.cp(full)}
        rows[size] |= {name: getattr(fit, name) for name in _CRITERIA}
    return Subsets(pd.DataFrame(rows.values(), pd.Index(list(rows), name="coefficients")), full)


def _search(full: LinearFit) -> dict[int, np.ndarray]:
    """Drop terms one by one. Dropping never lowers SSE, so a model bounds all the models inside it."""
    terms = _terms_of(full.data.design.encoder)
    widths, count = np.bincount(terms.owners + 1)[1:], len(terms.labels)
    least, best = np.full(full.rank + 1, np.inf), {}
    pending = [(np.ones(count, dtype=bool), np.arange(count), full.deviance, full.rank)]
    while pending:
        included, free, sse, rank = pending.pop()
        if rank and sse < least[rank] and terms.allows(included, included):
            least[rank], best[rank] = sse, included
        smallest = max(rank - widths[free].sum(), 1)
        if not len(free) or sse >= least[smallest : rank + 1].max(initial=0):
            continue
        errors, ranks = terms.switched(full, included, free)
        # The largest branch loses the most useful term, so it is the likeliest to be cut; it is tried last.
        order = np.argsort(errors[:-1])[::-1]
        for position, index in enumerate(order):
            inside, later = included.copy(), free[order[position + 1 :]]
            inside[free[index]] = False
            fixed = inside.copy()
            fixed[later] = False
            if terms.allows(fixed, inside):
                pending.append((inside, later, errors[index], ranks[index]))
    return best


class Pruned(NamedTuple):
    term: str
    vif: float


def drop_collinear(formula: Any, data: Any, limit: float = 10.0, **options: Any) -> Selection:
    """Drop the term of largest variance inflation (VIF), recompute, and repeat until none is above a limit.

    Parameters
    ----------
    formula, data
        As for `lm`.
    limit
        The largest VIF to keep.
    **options
        `weights`, `offset` and `intercept`, as for `lm`.

    Returns
    -------
    Selection
        The `terms` that remain, their `fit`, and the `steps`.

    Examples
    --------
    >>> from handwritten import drop_collinear
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 0, 1, 1, 0], "y": [2.1, 3.9, 6.2, 7.9, 9.8, 12.0]}
    >>> len(drop_collinear("y ~ x + I(x + z / 100)", data).terms)
    1
    """
    limit = number_between("limit", limit, 1)
    fit = full = lm(formula, data, **options)
    steps: list[Pruned] = []
    while True:
        terms = fit.data.design.terms
        droppable = _terms_of(fit.data.design.encoder).changeable(np.ones(len(terms), dtype=bool))
        # The d-th root puts a term of d columns on the scale of a single one.
        inflation = {term: vif ** (1 / len(terms[term])) for term, vif in fit.vif().iloc[droppable].items()}
        worst = max(inflation, key=inflation.__getitem__, default=None)
        if worst is None or inflation[worst] <= limit:
            return Selection(tuple(terms), full, tuple(steps))
        steps.append(Pruned(worst, inflation[worst]))
        fit = _fit_of_terms(fit, terms.keys() - {worst})
