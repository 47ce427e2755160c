"""What every fitted regression offers: coefficients, Wald tests, and the linear predictor of new rows."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from handwritten.regression import hypotheses as tests
from handwritten.regression import qr
from handwritten.regression.estimates import Estimates
from handwritten.regression.families import log_likelihood_at
from handwritten.regression.hypotheses import (
    CombinationTest,
    HypothesisTest,
    critical_value,
    ratio,
    two_sided_p,
)
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.design import Design
from ppl_mixture.support.errors import InputError, listed

_TITLES = {"inverse_gaussian": "Inverse Gaussian", "zero_inflated_poisson": "Zero-inflated Poisson"}


class FitWarning(UserWarning):
    """The warning that a fit is no ordinary one: separation, a boundary, or no convergence.

    Examples
    --------
    >>> import warnings
    >>> from handwritten import FitWarning, glm
    >>> with warnings.catch_warnings(action="ignore", category=FitWarning):
    ...     glm("y ~ x", {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, "binomial").status
    'separation'
    """


@dataclass(frozen=True, eq=False, repr=False)
class RegressionFit(ABC):
    data: Dataset
    estimates: Estimates
    deviance: float
    """In a linear model, SSE."""
    link: str

    @abstractmethod
    def facts(self) -> list[tuple[str, str]]:
        """The lines that R's summary has below its table, each as a name and its value in words."""

    @property
    @abstractmethod
    def problems(self) -> tuple[str, ...]:
        """A sentence for each reason why this is no ordinary fit. Empty if it is one."""

    @property
    @abstractmethod
    def status(self) -> str:
        """ "converged" for an ordinary fit; else "separation", "boundary", "not converged" or "exact"."""

    @property
    def title(self) -> str:
        family = _TITLES.get(self.family, self.family.replace("_", " ").capitalize())
        return f"{family} family, {self.link.replace('_', ' ')} link"

    @property
    def family(self) -> str:
        return self.data.family.name

    @property
    def formula(self) -> str:
        return self.data.formula

    @property
    def names(self) -> pd.Index:
        return self.data.names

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
    def dispersion(self) -> float:
        """s^2 = SSE / (n - k) in a linear model. A GLM has its phi here."""
        df = self.df_residual
        return self.deviance / df if df else math.nan

    @property
    def parameter_count(self) -> int:
        return self.rank + (self.data.family.has_dispersion or self.family == "negative_binomial")

    @property
    def log_likelihood(self) -> float:
        return log_likelihood_at(self.data, self.deviance)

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
        note = f"Aliased, and so left out: {listed(self.aliased)}. Earlier columns determine them."
        return (*self.data.notes, note) if self.aliased else self.data.notes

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
        tested = {self._wald_name: statistic, "p": two_sided_p(statistic, self._wald_df)}
        interval = {"low": estimate - reach, "high": estimate + reach}
        return pd.DataFrame({"estimate": estimate, "se": se} | tested | interval)

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        return self.table(level)[["low", "high"]]

    def test(self, combination: Any, value: float = 0.0, level: float = 0.95) -> CombinationTest:
        """Estimate c'beta and test it against `value`: `test("x", 2)`, `test("x - z")`, `test({"x": 1})`."""
        estimates, root, values = self._combined(combination, value)
        if len(values) > 1:
            raise InputError(f"That is {len(values)} hypotheses. Test them together with joint_test.")
        estimate, se, df = float(estimates[0]), float(np.linalg.norm(root)), self._wald_df
        statistic, reach = float(ratio(estimate - values[0], se)), critical_value(level, df) * se
        test = self._wald_name, statistic, () if df is None else (df,), float(two_sided_p(statistic, df))
        return CombinationTest(*test, estimate, se, estimate - reach, estimate + reach, float(values[0]))

    def joint_test(self, hypotheses: Any, value: Any = 0.0) -> HypothesisTest:
        """Wald's test of C beta = value: F where the dispersion is estimated, else chi-square."""
        estimates, root, values = self._combined(hypotheses, value)
        count, wald = len(values), math.nan
        lengths = np.linalg.norm(root, axis=1)
        if (lengths > 0).all():
            distances = (estimates - values) / lengths
            standardised, _, rank, _ = np.linalg.lstsq(root / lengths[:, None], distances)
            if rank < count:
                raise InputError("Some of these hypotheses follow from the others. Remove them.")
            wald = standardised @ standardised
        df = self._wald_df
        return tests.chi2_test(wald, count) if df is None else tests.f_test(wald / count, count, df)

    def __repr__(self) -> str:
        table = self.table().iloc[:, :4].to_string(float_format="{:.6g}".format, na_rep="NA")
        warnings = [f"WARNING: {problem}" for problem in self.problems]
        facts = [f"{name}: {value}" for name, value in self.facts()]
        return "\n".join([f"{self.title}: {self.formula}", *warnings, "", table, "", *facts, *self.notes])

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
        matrix, values = tests.constraints(hypothesis, value, self.names)
        used = matrix.any(axis=0)
        if aliased := [name for name in self.names[used] if name in self.aliased]:
            raise InputError(f"{listed(aliased)} is aliased and has no estimate to test.")
        with np.errstate(invalid="ignore"):
            return matrix[:, used] @ self.coef.to_numpy()[used], matrix[:, used] @ self._root[used], values

    def _by_row(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, self.data.rows, name=name)


def smaller_and_larger[F: RegressionFit](first: F, second: F) -> tuple[F, F]:
    """Two fits in order, once it is sure that they share their data and that one holds the other."""
    if type(second) is not type(first) or (first.family, first.link) != (second.family, second.link):
        raise InputError(
            "Only two fits of the same family and link, both by lm or both by glm, can be tested against "
            "each other. Compare others by AIC or BIC."
        )
    small, large = sorted((first, second), key=lambda fit: fit.rank)
    require_same_rows(small.data, large.data)
    if not all(map(_holds, large.data.designs, small.data.designs)):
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
