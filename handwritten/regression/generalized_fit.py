"""A fitted generalized linear model."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from handwritten.regression import families
from handwritten.regression.classification import Confusion, Outcomes, Roc
from handwritten.regression.families import FAMILIES, by_row
from handwritten.regression.fits import rows_to_predict
from handwritten.regression.hypotheses import HypothesisTest, chi2_test, critical_value, ratio
from handwritten.regression.likelihood_fits import LikelihoodFit
from handwritten.regression.links import LINKS, means_and_slopes
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.support.errors import InputError, one_of


@dataclass(frozen=True, eq=False, repr=False)
class GeneralizedFit(LikelihoodFit):
    kappa: float = field(default=math.inf, kw_only=True)
    """The negative binomial's shape: Var y = mu + mu^2 / kappa."""

    @property
    def log_likelihood(self) -> float:
        return self._log_likelihood_at(self.deviance)

    def predict(
        self,
        new_rows: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        scale: str = "mean",
        offset: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """Each row's mean, or with `scale="link"` its linear predictor; with `interval`, se, low and high.

        "confidence" carries the linear predictor's interval through the link, so it stays within range.
        "delta" is symmetric about the mean.
        """
        columns, offsets, rows = rows_to_predict(
            self.data.design, self.data.rows, self.estimates, new_rows, offset
        )
        eta = self.estimates.linear_predictor(columns) + offsets
        link = "identity" if one_of("scale", scale, ("mean", "link")) == "link" else self.link
        mean, slope = means_and_slopes(LINKS[link].code, eta)
        if interval is None:
            return pd.Series(mean, rows, name=scale)
        se = np.sqrt(self.dispersion * self.estimates.unit_variances(columns))
        return interval_table(scale, link, eta, mean, slope, se, interval, level).set_axis(rows)

    def residuals(self, kind: str = "deviance") -> pd.Series:
        """`deviance`, `pearson`, `anscombe` or `response`."""
        one_of("kind", kind, ("deviance", "pearson", "anscombe", "response"))
        (mu, v, deviance), y, weights = self._rows, self.data.y, self.data.weights
        if kind == "response":
            return self._by_row(y - mu, kind)
        if kind == "deviance":
            unit = np.sign(y - mu) * np.sqrt(np.maximum(deviance, 0))
        elif kind == "pearson":
            unit = ratio(y - mu, np.sqrt(v))
        else:
            stabilise = FAMILIES[self.data.family.fitted_as].anscombe
            unit = ratio(stabilise(y, self.kappa) - stabilise(mu, self.kappa), v ** (1 / 6))
        return self._by_row(np.sqrt(weights) * np.where(y == mu, 0.0, unit), kind)

    def likelihood_ratio(self, other: Any = None) -> HypothesisTest:
        """-2 ln Lambda against a nested fit, the null model (no argument), or values for all the
        coefficients."""
        self.data.family.require_likelihood("A likelihood ratio", "Use the F tests of anova().")
        if other is None or isinstance(other, LikelihoodFit):
            return super().likelihood_ratio(other)
        eta = coefficients_given(other, self.names, "The null hypothesis") @ self.data.design.columns
        restricted = self._log_likelihood_at(self._deviance_at(eta + self.data.design.offset))
        return chi2_test(2 * (self.log_likelihood - restricted), self.rank)

    def confusion(self, threshold: float = 0.5) -> Confusion:
        """On the fitted rows, predicting 1 where the probability is at least `threshold`."""
        return self._outcomes.confusion(threshold)

    def roc(self) -> Roc:
        """On the fitted rows."""
        return self._outcomes.roc()

    @cached_property
    def _outcomes(self) -> Outcomes:
        if self.family != "binomial":
            raise InputError(f"Classification needs family='binomial', not {self.family!r}.")
        y, weights = self.data.y, self.data.weights
        # Rounded, so that a probability of exactly 1/2, or two that are equal, tie as they should.
        return Outcomes(np.round(self._rows[0], 12), weights * y, weights * (1 - y), self.data.labels)

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._rows_at(
            self.estimates.linear_predictor(self.data.design.columns) + self.data.design.offset
        )

    def _rows_at(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return by_row(
            FAMILIES[self.data.family.fitted_as].code, LINKS[self.link].code, self.kappa, self.data.y, eta
        )

    def _deviance_at(self, eta: np.ndarray) -> float:
        return float(self.data.weights @ self._rows_at(eta)[2])

    def _log_likelihood_at(self, deviance: float) -> float:
        data = self.data
        if data.family.quasi_of:
            return math.nan
        if data.family.has_dispersion:
            return families.log_likelihood_at_deviance(
                FAMILIES[self.family].code, data.y, data.weights, deviance
            )
        if self.family == "binomial":
            return families.saturated_binomial(data.y, data.weights, data.trials) - deviance / 2
        return families.saturated_poisson(data.y, data.weights) - deviance / 2

    def _smaller(self, data: Dataset) -> tuple[float, int, float]:
        if len(data.design.columns):
            return super()._smaller(data)
        deviance = self._deviance_at(data.design.offset)
        return deviance, self.n, self._log_likelihood_at(deviance)

    def _count_probabilities(self, count: int) -> np.ndarray:
        return poisson_probabilities(count, self._rows[0])


def poisson_probabilities(count: int, mu: np.ndarray) -> np.ndarray:
    return np.exp(special.xlogy(count, mu) - mu - math.lgamma(count + 1))


def interval_table(
    name: str,
    link: str,
    eta: np.ndarray,
    mean: np.ndarray,
    slope: np.ndarray,
    se: np.ndarray,
    interval: str,
    level: float,
) -> pd.DataFrame:
    """Intervals for g^-1(eta), from the standard error of eta."""
    reach = critical_value(level, None) * se
    if one_of("interval", interval, ("confidence", "delta")) == "delta":
        low, high = mean - np.abs(slope) * reach, mean + np.abs(slope) * reach
    else:
        ends = np.array([eta - reach, eta + reach])
        if link in ("inverse", "inverse_squared", "sqrt"):  # These break at 0: the interval stops there.
            ends = np.where(ends * eta < 0, np.copysign(0, eta), ends)
        first, second = (means_and_slopes(LINKS[link].code, end)[0] for end in ends)
        low, high = np.minimum(first, second), np.maximum(first, second)
    return pd.DataFrame({name: mean, "se": np.abs(slope) * se, "low": low, "high": high})


def coefficients_given(values: Any, names: pd.Index, what: str) -> np.ndarray:
    """From numbers in order, or by name."""
    try:
        by_name = isinstance(values, dict | pd.Series)
        numbers = np.array([values[name] for name in names] if by_name else values, dtype=float)
    except (KeyError, TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != (len(names),) or not np.isfinite(numbers).all():
        raise InputError(
            f"{what} needs a finite number for each of the coefficients {list(names)}, not {values!r}."
        )
    return numbers
