"""A fitted generalized linear model: deviance, likelihood ratios, residuals and predictions."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from handwritten.regression import counts, families
from handwritten.regression.basis import Basis
from handwritten.regression.classification import TIE_DIGITS, Confusion, Outcomes, Roc
from handwritten.regression.findings import Findings, examine
from handwritten.regression.fits import RegressionFit, smaller_and_larger
from handwritten.regression.hypotheses import HypothesisTest, chi2_test, critical_value, deviance_table, ratio
from handwritten.regression.newton import FitOptions, NewtonRun
from handwritten.regression.search import climb
from ppl_mixture.spec.regression.dataset import ZERO_PREFIX, Dataset
from ppl_mixture.spec.regression.design import by_coefficient
from ppl_mixture.support.errors import InputError, number_between, one_of

type Predictor = tuple[pd.Series, str, Callable[[], np.ndarray]]
"""Each row's linear predictor, its link, and a function that gives its variance."""


@dataclass(frozen=True, eq=False, repr=False)
class GeneralizedFit(RegressionFit):
    options: FitOptions
    ascent: NewtonRun
    bases: tuple[Basis, ...]
    """For each linear predictor, the columns that Newton's method worked on."""
    findings: Findings
    kappa: float
    """The negative binomial's shape: Var y = mu + mu^2 / kappa. Infinite for the other families."""

    def facts(self) -> list[tuple[str, str]]:
        dispersion = f"{self.dispersion:.5g} by Pearson, {self.deviance_dispersion:.5g} by deviance"
        criteria = f"{self.log_likelihood:.7g}, AIC {self.aic:.7g}, BIC {self.bic:.7g}"
        family = self.data.family
        return [
            *([("Dispersion", dispersion)] if family.has_dispersion else []),
            ("Null deviance", f"{self.null_deviance:.6g} on {self.df_null:,} degrees of freedom"),
            ("Residual deviance", f"{self.deviance:.6g} on {self.df_residual:,} degrees of freedom"),
            ("Log likelihood", "none in a quasi family, so no AIC or BIC" if family.quasi_of else criteria),
            ("Iterations", f"{len(self.ascent.history) - 1}, {self.status}"),
        ]

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(self.findings.values())

    @property
    def status(self) -> str:
        return next(iter(self.findings), "converged")

    @property
    def converged(self) -> bool:
        """True only at an ordinary maximum."""
        return not self.findings

    @property
    def iterations(self) -> pd.DataFrame:
        """From the start on: the deviance, the norm of the score, the step's halvings, and the parameters."""
        rows, ends = [], np.cumsum([len(basis.columns) for basis in self.bases])
        for theta, deviance, decrement, halvings in self.ascent.history:
            *parts, log_kappa = np.split(theta, ends)
            parameters = np.concatenate([*map(Basis.coefficients, self.bases, parts), np.exp(log_kappa)])
            rows.append([deviance, math.sqrt(abs(decrement)), halvings, *parameters])
        columns = ["deviance", "score_norm", "halvings", *self.names, *["kappa"] * len(log_kappa)]
        return pd.DataFrame(rows, columns=columns).drop(columns=list(self.aliased)).rename_axis("iteration")

    # Rows

    @property
    def fitted(self) -> pd.Series:
        return self._by_row(self._rows[0], "fitted")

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
        "delta" is symmetric about the mean. A zero-inflated fit also has the scales "count" and "zero".
        """
        predictor, link, variances = self._predictor(scale, new_rows, offset)
        eta, code = predictor.to_numpy(copy=True), families.link_code(link)
        mean, slope = families.means_and_slopes(code, eta)
        if interval is None:
            return pd.Series(mean, predictor.index, name=scale)
        spread, z = np.sqrt(self.dispersion * variances()), critical_value(level, None)
        se = np.abs(slope) * spread
        low, high = mean - z * se, mean + z * se
        if one_of("interval", interval, ("confidence", "delta")) == "confidence":
            ends = np.array([eta - z * spread, eta + z * spread])
            if link in ("inverse", "inverse_squared", "sqrt"):  # These break at 0: the interval stops there.
                ends = np.where(ends * eta < 0, np.copysign(0, eta), ends)
            first, second = (families.means_and_slopes(code, end)[0] for end in ends)
            low, high = np.minimum(first, second), np.maximum(first, second)
        return pd.DataFrame({scale: mean, "se": se, "low": low, "high": high}, predictor.index)

    def residuals(self, kind: str = "deviance") -> pd.Series:
        """`deviance`, `pearson` or `response`; and, but for a zero-inflated fit, `anscombe`."""
        one_of("kind", kind, ("deviance", "pearson", *["anscombe"] * (not self.data.zero_design), "response"))
        (mu, v, deviance), y, weights = self._rows, self.data.y, self.data.weights
        if kind == "response":
            return self._by_row(y - mu, kind)
        if kind == "deviance":
            unit = np.sign(y - mu) * np.sqrt(np.maximum(deviance, 0))
        elif kind == "pearson":
            unit = ratio(y - mu, np.sqrt(v))
        else:
            seen, expected = (families.anscombe(self.data.family.fitted_as, x, self.kappa) for x in (y, mu))
            unit = ratio(seen - expected, v ** (1 / 6))
        return self._by_row(np.sqrt(weights) * np.where(y == mu, 0.0, unit), kind)

    def confusion(self, threshold: float = 0.5) -> Confusion:
        """On the fitted rows, predicting 1 where the probability is at least `threshold`."""
        return self._outcomes.confusion(threshold)

    def roc(self) -> Roc:
        """On the fitted rows."""
        return self._outcomes.roc()

    def frequencies(self, up_to: int | None = None) -> pd.DataFrame:
        """How often each count is observed, and how often the fit expects it. The last line is the tail."""
        if not self.data.family.counts:
            raise InputError(f"Frequencies are for counts, not for the {self.family} family.")
        return counts.frequency_table(self.data, self._count_probabilities, up_to)

    # Deviance and dispersion

    @property
    def null_deviance(self) -> float:
        """Of the model with only the intercept, if there is one, and the offset."""
        return self._null[1]

    @property
    def df_null(self) -> int:
        return self._null[0]

    @cached_property
    def pearson(self) -> float:
        """Pearson's X2."""
        return float(np.square(self.residuals("pearson").to_numpy()).sum())

    @property
    def dispersion(self) -> float:
        """X2 / (n - k), or 1 where the family fixes it."""
        if not self.data.family.has_dispersion:
            return 1.0
        return self.pearson / self.df_residual if self.df_residual else math.nan

    @property
    def deviance_dispersion(self) -> float:
        """The other estimate of the dispersion, D / (n - k)."""
        return super().dispersion

    def goodness_of_fit(self, statistic: str = "pearson", dispersion: float | None = None) -> HypothesisTest:
        """Test X2 or D, over a known dispersion, against chi2(n - k).

        For 0/1 data, and for the deviance of a zero-inflated fit, no such law holds: p is NaN.
        """
        by_deviance = one_of("statistic", statistic, ("pearson", "deviance")) == "deviance"
        if self.data.family.has_dispersion and dispersion is None:
            raise InputError(f"The {self.family} family's fit can be tested only at a known dispersion=.")
        known = 1.0 if dispersion is None else number_between("dispersion", dispersion, 0)
        test = chi2_test((self.deviance if by_deviance else self.pearson) / known, self.df_residual)
        lawless = self.is_ungrouped or (by_deviance and self.data.zero_design)
        return replace(test, p=math.nan) if lawless else test

    @property
    def is_ungrouped(self) -> bool:
        """Binomial, with one trial to each row."""
        data = self.data
        single = (data.trials is None or data.trials.max() == 1) and np.isin(data.y, (0, 1)).all()
        return data.family.fitted_as == "binomial" and bool(single)

    @property
    def has_known_spread(self) -> bool:
        """Can its residuals be held to the family's variance? That takes counts, or several trials a row."""
        return not (self.data.family.has_dispersion or self.is_ungrouped) and self.df_residual > 0

    def dispersion_check(self) -> counts.DispersionCheck:
        if self.data.family.has_dispersion:
            raise InputError(f"The {self.family} family estimates its dispersion, so there is none to check.")
        if not self.has_known_spread:
            raise InputError("A dispersion check needs residual df, and counts or several trials a row.")
        return counts.check_dispersion(self.data, self.deviance, self.pearson, self.df_residual)

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """exp of each coefficient and its interval: odds ratios (logit link) or rate ratios (log link)."""
        if self.link not in ("logit", "log"):
            raise InputError(f"Coefficients are ratios under the logit and log links only, not {self.link}.")
        table = self.table(level).rename(columns={"estimate": "ratio"})
        with np.errstate(over="ignore"):
            return np.exp(table[["ratio", "low", "high"]])

    # Nested models

    def likelihood_ratio(self, other: Any = None) -> HypothesisTest:
        """-2 ln Lambda against a nested fit, the null model (no argument), or values for all coefficients."""
        self.data.family.require_likelihood("A likelihood ratio", "Use the F tests of anova().")
        if isinstance(other, RegressionFit):
            small, large = self._nested(other)
            gain, df = large.log_likelihood - small.log_likelihood, large.rank - small.rank
            return chi2_test(max(2 * gain, 0.0), df)
        if other is None:
            df, deviance = self._null
        else:
            df, deviance = self.n, self._deviance_at(by_coefficient("The null hypothesis", other, self.names))
        ours, restricted = (families.log_likelihood_at(self.data, d) for d in (self.deviance, deviance))
        return chi2_test(max(2 * (ours - restricted), 0.0), df - self.df_residual)

    def anova(self, other: Self | None = None, test: str | None = None) -> pd.DataFrame:
        """Analysis of deviance: as each term enters, interactions last; or of two nested fits.

        `test` is "chi2", or "F", which is the default where the dispersion is estimated.
        """
        tests = ("chi2", "F") if self.data.family.has_dispersion else ("chi2",)
        by_f = one_of("test", test or tests[-1], tests) == "F"
        if other is None:
            large, models = self, [("NULL", *self._null), *self._growing_models()]
        else:
            small, large = self._nested(other)
            # The climb's deviance, since a negative binomial's own changes with kappa.
            models = [(fit.formula, fit.df_residual, max(fit.ascent.deviance, 0.0)) for fit in (small, large)]
        return deviance_table(models, large.dispersion, large.df_residual if by_f else None)

    def _nested(self, other: Any) -> tuple[Self, Self]:
        for fit in (pair := smaller_and_larger(self, other)):
            if "not converged" in fit.findings:
                raise InputError(f"{fit.formula!r} did not converge, so its likelihood cannot be tested.")
        return pair

    def _growing_models(self) -> Iterator[tuple[str, int, float]]:
        terms, zero = list(self.data.design.terms), self.data.zero_design
        zero_terms = list(zero.terms) if zero else []
        labels = [*terms, *(ZERO_PREFIX + term for term in zero_terms)]
        for count, label in enumerate(labels[:-1], start=1):
            smaller = self.data.only(terms[:count], zero_terms[: max(count - len(terms), 0)])
            yield label, *self._smaller(smaller)
        if labels:
            yield labels[-1], *self._trusted()

    @cached_property
    def _null(self) -> tuple[int, float]:
        return self._smaller(self.data.only(()))

    def _smaller(self, data: Dataset) -> tuple[int, float]:
        """The residual df and the deviance of a model with fewer terms."""
        if data.names.empty:
            return self.n, self._deviance_at(np.zeros(len(self.names)))
        try:
            return self._refit(data, self.options._replace(start=None))._trusted()
        except InputError:  # Without the later terms, no coefficients give means within range.
            return self.n - len(data.design.columns), math.nan

    def _trusted(self) -> tuple[int, float]:
        return self.df_residual, math.nan if "not converged" in self.findings else self.deviance

    def _deviance_at(self, coefficients: np.ndarray) -> float:
        parts = np.split(coefficients, [len(self.data.design.columns)])
        etas = [b @ d.columns + d.offset for b, d in zip(parts, self.data.designs, strict=False)]
        return float(self.data.weights @ self._rows_at(*etas)[2])

    @cached_property
    def _outcomes(self) -> Outcomes:
        if self.family != "binomial":
            raise InputError(f"Classification needs family='binomial', not {self.family!r}.")
        y, weights = self.data.y, self.data.weights
        return Outcomes(self._rows[0].round(TIE_DIGITS), weights * y, weights * (1 - y), self.data.labels)

    @cached_property
    def _rows(self) -> tuple[np.ndarray, ...]:
        return self._rows_at(*self._etas())

    # What the negative binomial and the zero-inflated fits do in their own way

    def _etas(self) -> list[np.ndarray]:
        return [self.estimates.linear_predictor(self.data.design)]

    def _rows_at(self, *etas: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's mean, variance function and unit deviance."""
        codes = families.family_code(self.data.family.fitted_as), families.link_code(self.link)
        return families.by_row(*codes, self.kappa, self.data.y, etas[0])

    def _predictor(self, scale: str, new_rows: Any, offset: Any) -> Predictor:
        link = "identity" if one_of("scale", scale, ("mean", "link")) == "link" else self.link
        design = self.estimates.predictable(self.data.design, new_rows, offset)
        eta = pd.Series(self.estimates.linear_predictor(design), design.rows)
        return eta, link, lambda: self.estimates.unit_variances(design.columns)

    def _count_probabilities(self, count: int) -> np.ndarray:
        return counts.probabilities(count, self._rows[0], self.kappa)

    def _refit(self, data: Dataset, options: FitOptions) -> "GeneralizedFit":
        return fit_generalized(data, options, self.kappa)


def fit_generalized(data: Dataset, options: FitOptions, kappa: float = math.inf) -> GeneralizedFit:
    """For a family of one linear predictor. A negative binomial's `kappa` stays fixed."""
    _, basis, ascent, _ = found = climb(data, data.family.fitted_as, options, kappa)
    estimates, findings = examine(found, options, quasi=bool(data.family.quasi_of))
    deviance = max(ascent.deviance, 0.0)
    return GeneralizedFit(data, estimates, deviance, options.link, options, ascent, (basis,), findings, kappa)
