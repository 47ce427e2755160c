"""What every fitted regression offers: coefficients, Wald tests, and the linear predictor of new rows."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from handwritten.regression import qr
from handwritten.regression.estimates import Estimates
from handwritten.regression.hypotheses import (
    Combination,
    HypothesisTest,
    chi2_test,
    constraints,
    critical_value,
    f_test,
    ratio,
    two_sided_p,
)
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.design import Design, NewRows
from ppl_mixture.support.errors import InputError, listed


class FitWarning(UserWarning):
    """The fit is no ordinary one: separation, a boundary, or no convergence."""


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ABC):
    data: Dataset
    estimates: Estimates

    @property
    @abstractmethod
    def dispersion(self) -> float:
        """s^2 in a linear model, phi in a GLM."""

    @property
    @abstractmethod
    def log_likelihood(self) -> float: ...

    @property
    @abstractmethod
    def problems(self) -> tuple[str, ...]:
        """A sentence for each reason why this is no ordinary fit. Empty if it is one."""

    @property
    def formula(self) -> str:
        return self.data.formula

    @property
    def names(self) -> pd.Index:
        return self.data.design.encoder.names

    @property
    def n(self) -> int:
        return len(self.data.y)

    @property
    def rank(self) -> int:
        """How many coefficients were estimated."""
        aliased = self.estimates.aliased
        return len(self.estimates.values) - (0 if aliased is None else int(aliased.sum()))

    @property
    def df_residual(self) -> int:
        return self.n - self.rank

    @property
    def parameter_count(self) -> int:
        return self.rank + self.data.family.has_dispersion

    @property
    def aic(self) -> float:
        return -2 * self.log_likelihood + 2 * self.parameter_count

    @property
    def bic(self) -> float:
        return -2 * self.log_likelihood + math.log(self.n) * self.parameter_count

    @property
    def aliased(self) -> tuple[str, ...]:
        """The columns that earlier ones determine. They are left out, and their coefficients are NaN."""
        return () if self.estimates.aliased is None else tuple(self.names[self.estimates.aliased])

    @property
    def notes(self) -> tuple[str, ...]:
        spanned = [term for term, columns in self.data.design.terms.items() if not columns]
        notes = [f"Earlier terms already hold all of {listed(spanned)}."] if spanned else []
        if self.aliased:
            notes.append(f"Aliased, and so left out: {listed(self.aliased)}. Earlier columns determine them.")
        return (*self.data.notes, *notes)

    @property
    def coef(self) -> pd.Series:
        """NaN where aliased; infinite where the likelihood has no maximum."""
        values = self.estimates.uncentred(self.estimates.values)
        if (diverging := self.estimates.diverging) is not None:
            values = np.where(diverging, np.copysign(np.inf, diverging), values)
        if self.estimates.aliased is not None:
            values[self.estimates.aliased] = np.nan
        return pd.Series(values, self.names, copy=False)

    @property
    def se(self) -> pd.Series:
        return pd.Series(np.sqrt(np.vecdot(self._root, self._root)), self.names, copy=False)

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(self._root @ self._root.T, self.names, self.names)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """For each coefficient: estimate, se, t or z, p, and the interval from low to high."""
        estimate, se = self.coef, self.se
        statistic, reach = estimate / se, critical_value(level, self._wald_df) * se
        columns = {"estimate": estimate, "se": se, self._wald_name: statistic}
        tested = {
            "p": two_sided_p(statistic, self._wald_df),
            "low": estimate - reach,
            "high": estimate + reach,
        }
        return pd.DataFrame(columns | tested)

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        return self.table(level)[["low", "high"]]

    def test(self, combination: Any, value: float = 0.0, level: float = 0.95) -> Combination:
        """Estimate c'beta and test it against `value`: `test("x", 2)`, `test("x - z")`, `test({"x": 1})`."""
        estimates, root, values = self._combined(combination, value)
        if len(values) > 1:
            raise InputError(f"That is {len(values)} hypotheses. Test them together with joint_test.")
        estimate, se, df = float(estimates[0]), float(np.linalg.norm(root)), self._wald_df
        statistic, reach = float(ratio(estimate - values[0], se)), critical_value(level, df) * se
        test = self._wald_name, statistic, () if df is None else (df,), float(two_sided_p(statistic, df))
        return Combination(*test, estimate, se, estimate - reach, estimate + reach, float(values[0]))

    def joint_test(self, hypotheses: Any, value: Any = 0.0) -> HypothesisTest:
        """Wald's test of C beta = value: F where the dispersion is estimated, else chi-square."""
        estimates, root, values = self._combined(hypotheses, value)
        count, wald = len(values), math.nan
        lengths = np.linalg.norm(root, axis=1)
        if (lengths > 0).all():
            standardised, _, rank, _ = np.linalg.lstsq(
                root / lengths[:, None], (estimates - values) / lengths
            )
            if rank < count:
                raise InputError("Some of these hypotheses follow from the others. Remove them.")
            wald = standardised @ standardised
        return chi2_test(wald, count) if self._wald_df is None else f_test(wald / count, count, self._wald_df)

    def __repr__(self) -> str:
        from handwritten.regression.summaries import summary_text

        return summary_text(self)

    @property
    def _wald_df(self) -> int | None:
        return self.df_residual if self.data.family.has_dispersion else None

    @property
    def _wald_name(self) -> str:
        return "t" if self.data.family.has_dispersion else "z"

    @cached_property
    def _root(self) -> np.ndarray:
        root = self.estimates.uncentred(self.estimates.root)
        root *= math.sqrt(self.dispersion)
        for unknown in (self.estimates.aliased, self.estimates.diverging):
            if unknown is not None:
                root = np.column_stack([root, np.where(unknown, np.nan, 0.0)])
        return root

    def _combined(self, hypothesis: Any, value: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matrix, values = constraints(hypothesis, value, self.names)
        used = matrix.any(axis=0)
        if aliased := [name for name in self.names[used] if name in self.aliased]:
            raise InputError(f"{listed(aliased)} is aliased and has no estimate to test.")
        with np.errstate(invalid="ignore"):
            return matrix[:, used] @ self.coef.to_numpy()[used], matrix[:, used] @ self._root[used], values

    def _by_row(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, self.data.rows, name=name)


def rows_to_predict(design: Design, rows: pd.Index, estimates: Estimates, new: Any, offset: Any) -> NewRows:
    """The fitted rows if `new` is None. Rows about which the data can say nothing are refused."""
    if new is None:
        if offset is not None:
            raise InputError("offset= goes with new rows. Pass them too.")
        return NewRows(design.columns, design.offset, rows)
    new_rows = design.for_new_rows(new, offset)
    if (unknown := estimates.leans_on(estimates.aliases, new_rows.columns)).any():
        raise InputError(
            f"Row {new_rows.rows[unknown.argmax()]} cannot be predicted: it needs a coefficient for "
            f"{listed(design.names[estimates.aliased])}, which the fitted rows could not tell from the "
            "others."
        )
    return new_rows


def smaller_and_larger[F: Fit](first: F, second: F) -> tuple[F, F]:
    """Two fits in order, once it is sure that they share their data and that one holds the other."""
    if not isinstance(second, Fit) or first.data.family != second.data.family:
        raise InputError("Only two fits of the same family can be tested against each other.")
    small, large = sorted((first, second), key=lambda fit: fit.rank)
    require_same_rows(small.data, large.data)
    for inner, outer in (
        (small.data.design, large.data.design),
        (small.data.zero_design, large.data.zero_design),
    ):
        if inner and outer and not _holds(outer, inner):
            raise InputError(
                f"{small.formula!r} is no special case of {large.formula!r}, so the test does not apply. "
                "Compare them by AIC or BIC."
            )
    return small, large


def require_same_rows(first: Dataset, second: Dataset) -> None:
    if len(first.y) != len(second.y):
        raise InputError(
            f"The fits use different rows, {len(first.y):,} and {len(second.y):,}. Drop the rows with a "
            "missing value before fitting either."
        )
    if not (np.array_equal(first.y, second.y) and np.array_equal(first.weights, second.weights)):
        raise InputError("The fits have different responses or weights, so they cannot be compared.")


def _holds(outer: Design, inner: Design) -> bool:
    """Is each column of the inner design, and the change of offset, a combination of the outer's columns?"""
    columns = np.vstack([outer.columns, inner.columns, inner.offset - outer.offset])
    ones = np.ones(columns.shape[1])
    triangle = qr.triangle_of(columns, ones, ones, outer.intercept)
    triangle.sizes[-2] += np.linalg.norm(inner.offset)  # A difference has the rounding of its parts.
    return not qr.solve(triangle).kept[len(outer.columns) :].any()
