"""Contingency tables, as Poisson log-linear models of their cell counts."""

import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from handwritten.regression.fits import FitWarning
from handwritten.regression.generalized import glm
from handwritten.regression.generalized_fit import GeneralizedFit
from ppl_mixture.spec.regression.families import FAMILIES, read_response
from ppl_mixture.spec.regression.formulas import find_column
from ppl_mixture.spec.regression.tidying import with_composed_levels
from ppl_mixture.spec.regression.variables import as_frame, as_variable
from ppl_mixture.support.errors import InputError, listed

MAX_CELLS = 2_000  # A model can have nearly as many coefficients.
MAX_FACTORS = 6  # Each pair of them gets a test.

_SMALL_COUNT, _SHARE_SMALL = 5, 0.2  # Cochran's rule: with more cells that expect less, chi2 is rough.


@dataclass(frozen=True, eq=False, repr=False)
class ContingencyTable:
    cells: pd.DataFrame
    """A row for every combination of levels, empty cells included: the factors, then the count."""
    notes: tuple[str, ...]

    @property
    def factors(self) -> list[str]:
        return list(self.cells.columns[:-1])

    def fit(self, terms: str) -> GeneralizedFit:
        """The log-linear model with these terms, such as "A + B*C"."""
        return glm(f"`{self.cells.columns[-1]}` ~ {terms}", self.cells, family="poisson")

    def independence_tests(self) -> pd.DataFrame:
        """Each kind of independence against the saturated model, by deviance (G2) and by Pearson's X2."""
        rows = {}
        for hypothesis, groups in self._hypotheses():
            terms = " + ".join("*".join(f"`{factor}`" for factor in group) for group in groups)
            with warnings.catch_warnings(action="ignore", category=FitWarning):  # They become a caution.
                fit = self.fit(terms)
            deviance, pearson = fit.goodness_of_fit("deviance"), fit.goodness_of_fit("pearson")
            sparse = (fit.fitted < _SMALL_COUNT).mean() > _SHARE_SMALL
            rows[hypothesis] = {
                "model": " + ".join("*".join(group) for group in groups),
                "df": fit.df_residual,
                "deviance": deviance.statistic,
                "p": deviance.p,
                "pearson": pearson.statistic,
                "pearson_p": pearson.p,
                "aic": fit.aic,
                "caution": "empty margin: df too large" if fit.problems else "small counts" if sparse else "",
            }
        return pd.DataFrame(rows.values(), pd.Index(list(rows), name="hypothesis"))

    def __repr__(self) -> str:
        return "\n".join([self.independence_tests().to_string(), *self.notes])

    def _hypotheses(self) -> Iterator[tuple[str, Sequence[Sequence[str]]]]:
        """Each with the groups of factors that may interact."""
        factors = self.factors

        def without(*some: str) -> list[str]:
            return [factor for factor in factors if factor not in some]

        yield "independence" if len(factors) == 2 else "mutual independence", [[factor] for factor in factors]
        if len(factors) > 2:
            for factor in factors:
                yield f"{factor} independent of ({', '.join(without(factor))})", [[factor], without(factor)]
            pairs = list(itertools.combinations(factors, 2))
            for a, b in pairs:
                yield f"{a} independent of {b} given {', '.join(without(a, b))}", [without(b), without(a)]
            yield "two-way associations only", pairs


def contingency(
    data: Any, factors: Sequence[str] | None = None, counts: str | None = None
) -> ContingencyTable:
    """Cross-classify counts, for tests of independence and log-linear models.

    Parameters
    ----------
    data
        A table with a row for each case or each cell; or an array or crosstab of counts.
    factors
        The columns that classify. By default, all but `counts`.
    counts
        The column of counts, if each row is a cell.

    Returns
    -------
    ContingencyTable
        Its `cells`, with `independence_tests()` and `fit(terms)`.

    Examples
    --------
    >>> from handwritten import contingency
    >>> contingency([[30, 10], [10, 30]]).independence_tests()["pearson"].round(1).to_dict()
    {'independence': 20.0}
    """
    if factors is None and counts is None and _is_grid(data):
        data, counts = _grid_as_rows(data)
    frame = as_frame(data)
    header = [str(name) for name in frame.columns]
    counted = [] if counts is None else [find_column(counts, header)]
    places = [place for place in range(len(header)) if place not in counted]
    if factors is not None:
        places = [find_column(factor, header) for factor in factors]
    names = [header[place] for place in places]
    count_name = header[counted[0]] if counted else "(count)" if "count" in names else "count"
    if not 2 <= len(set(names) - {count_name}) == len(names) <= MAX_FACTORS:
        raise InputError(f"The table takes 2 to {MAX_FACTORS} different factors, not {listed(names)}.")
    if awkward := [name for name in (*names, count_name) if set(name) & set("`\\")]:
        raise InputError(f"A factor's name cannot hold a backtick or a backslash: rename {listed(awkward)}.")

    whole = frame.iloc[:, places + counted].notna().all(axis=1).to_numpy()
    notes = [] if whole.all() else [f"{(~whole).sum():,} of the rows were left out for a missing value."]
    frame = frame[whole]
    labels = [with_composed_levels(pd.Categorical(frame.iloc[:, place])) for place in places]
    labels = [factor.remove_unused_categories() for factor in labels]
    shape = [len(factor.categories) for factor in labels]
    if math.prod(shape) > MAX_CELLS or min(shape) < 2:
        sizes = " by ".join(f"{size:,}" for size in shape)
        raise InputError(f"The table is {sizes}. It needs 2 levels a factor and at most {MAX_CELLS:,} cells.")
    weights = None
    if counted:
        given = as_variable(frame.iloc[:, counted[0]], count_name)
        weights = read_response(given, count_name, FAMILIES["poisson"], frame.index).y
    cell_of_row = np.ravel_multi_index([factor.codes for factor in labels], shape)
    levels = [pd.CategoricalIndex(factor.categories, dtype=factor.dtype) for factor in labels]
    cells = pd.MultiIndex.from_product(levels, names=names).to_frame(index=False)
    cells[count_name] = np.bincount(cell_of_row, weights, len(cells)).astype(np.int64)
    return ContingencyTable(cells, tuple(notes))


def _is_grid(data: Any) -> bool:
    if isinstance(data, pd.DataFrame) and all(dtype.kind in "iuf" for dtype in data.dtypes):
        if data.columns.name is None and data.index.dtype.kind in "iu":
            raise InputError(
                "A table of numbers alone could be counts or cases. Name its factors=, or pass counts as "
                "an array."
            )
        return True
    return isinstance(data, np.ndarray | list | tuple)


def _grid_as_rows(data: Any) -> tuple[pd.DataFrame, str]:
    if isinstance(data, pd.DataFrame):
        if "All" in data.index and "All" in data.columns:
            raise InputError("The crosstab has its totals (All) in it. Make it with margins=False.")
        counts = data.stack(list(range(data.columns.nlevels)))
    else:
        grid = np.asarray(data)
        counts = pd.Series(grid.ravel(), pd.MultiIndex.from_product(map(range, grid.shape or (1,))))
    names = [name or chr(ord("A") + axis) for axis, name in enumerate(counts.index.names)]
    return counts.rename_axis(names).reset_index(name="count"), "count"
