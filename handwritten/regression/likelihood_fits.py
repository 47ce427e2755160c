"""What every maximum-likelihood fit offers: deviance, likelihood ratios, Pearson's statistic, ratios."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from handwritten.regression.counts import DispersionCheck, check_dispersion, frequency_table
from handwritten.regression.fits import Fit, smaller_and_larger
from handwritten.regression.hypotheses import HypothesisTest, chi2_test, f_test, ratio
from handwritten.regression.newton import Ascent
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.support.errors import InputError, number_between, one_of


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(Fit):
    link: str
    ascent: Ascent
    findings: Mapping[str, str]
    """A sentence for each of "separation", "boundary" and "not converged" that applies."""
    parameters_of: Callable[[np.ndarray], np.ndarray]
    """From what Newton's method works on to the coefficients."""
    refit: Callable[[Dataset], "LikelihoodFit"]
    """The same kind of fit, for a smaller model."""

    @abstractmethod
    def predict(self, new_rows: Any = None, interval: str | None = None, level: float = 0.95) -> Any: ...

    @abstractmethod
    def residuals(self, kind: str = "deviance") -> pd.Series: ...

    @abstractmethod
    def _count_probabilities(self, count: int) -> np.ndarray:
        """Each row's probability of this count."""

    @property
    def family(self) -> str:
        return self.data.family.name

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(self.findings.values())

    @property
    def status(self) -> str:
        """ "converged" for an ordinary fit; else "separation", "boundary" or "not converged"."""
        return next(iter(self.findings), "converged")

    @property
    def converged(self) -> bool:
        """True only at an ordinary maximum."""
        return not self.findings

    @property
    def iterations(self) -> pd.DataFrame:
        """From the start on: the deviance, the norm of the score, the step's halvings, and the
        coefficients."""
        history = self.ascent.history
        rows = [[step.deviance, math.sqrt(abs(step.decrement)), step.halvings] for step in history]
        progress = pd.DataFrame(rows, columns=["deviance", "score_norm", "halvings"])
        values = pd.DataFrame(
            [self.parameters_of(step.theta) for step in history], columns=self._parameter_names
        )
        return pd.concat([progress, values.drop(columns=list(self.aliased))], axis=1).rename_axis("iteration")

    @property
    def fitted(self) -> pd.Series:
        return self.predict().rename("fitted")

    @property
    def deviance(self) -> float:
        return max(self.ascent.deviance, 0.0)

    @property
    def null_deviance(self) -> float:
        """Of the model with only the intercept, if there is one, and the offset."""
        return self._null[0]

    @property
    def df_null(self) -> int:
        return self._null[1]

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
        return self.deviance / self.df_residual if self.df_residual else math.nan

    def goodness_of_fit(self, statistic: str = "pearson", dispersion: float | None = None) -> HypothesisTest:
        """Test X2 or D, over a known dispersion, against chi2(n - k).

        For 0/1 data, and for the deviance of a zero-inflated fit, no such law holds: p is NaN.
        """
        value = (
            self.pearson
            if one_of("statistic", statistic, ("pearson", "deviance")) == "pearson"
            else self.deviance
        )
        if self.data.family.has_dispersion and dispersion is None:
            raise InputError(
                f"The {self.family} family's fit can be tested only against a known dispersion=."
            )
        known = 1.0 if dispersion is None else number_between("dispersion", dispersion, 0)
        test = chi2_test(value / known, self.df_residual)
        lawless = self.is_ungrouped or (statistic == "deviance" and self.data.zero_design is not None)
        return replace(test, p=math.nan) if lawless else test

    @property
    def is_ungrouped(self) -> bool:
        """Binomial, with one trial to each row."""
        data = self.data
        single = (data.trials is None or data.trials.max() == 1) and np.isin(data.y, (0, 1)).all()
        return data.family.fitted_as == "binomial" and bool(single)

    def dispersion_check(self) -> DispersionCheck:
        if self.data.family.has_dispersion:
            raise InputError(f"The {self.family} family estimates its dispersion, so there is none to check.")
        if self.is_ungrouped or not self.df_residual:
            raise InputError(
                "The dispersion check needs counts, or successes out of several trials, and residual df."
            )
        return check_dispersion(self.family, self.deviance, self.pearson, self.df_residual, self.data.y)

    def frequencies(self, up_to: int | None = None) -> pd.DataFrame:
        """How often each count is observed, and how often the fit expects it.

        The last line takes all above.
        """
        if not self.data.family.counts:
            raise InputError(f"Frequencies are for counts, not for the {self.family} family.")
        return frequency_table(self.data.y, self.data.weights, self._count_probabilities, up_to)

    def ratios(self, level: float = 0.95) -> pd.DataFrame:
        """exp of each coefficient and its interval: odds ratios under the logit link, rate ratios
        under the log."""
        if self.link not in ("logit", "log"):
            raise InputError(
                f"Coefficients are ratios under the logit and log links only, not the {self.link} link."
            )
        with np.errstate(over="ignore"):
            return np.exp(self.table(level)[["estimate", "low", "high"]]).rename(
                columns={"estimate": "ratio"}
            )

    def likelihood_ratio(self, other: "LikelihoodFit | None" = None) -> HypothesisTest:
        """-2 ln Lambda against a nested fit, or against the model with only the intercept and the offset."""
        if other is None:
            return chi2_test(
                max(2 * (self.log_likelihood - self._null[2]), 0.0), self.df_null - self.df_residual
            )
        small, large = self._nested(other)
        return chi2_test(max(2 * (large.log_likelihood - small.log_likelihood), 0.0), large.rank - small.rank)

    def anova(self, other: "LikelihoodFit | None" = None, test: str | None = None) -> pd.DataFrame:
        """Analysis of deviance: as each term enters, interactions last; or of two nested fits.

        `test` is "chi2", or "F", which is the default where the dispersion is estimated.
        """
        estimated = self.data.family.has_dispersion
        test = one_of(
            "test", test or ("F" if estimated else "chi2"), ("chi2", "F") if estimated else ("chi2",)
        )
        if other is None:
            large, models = self, [("NULL", *self._null[:2]), *self._growing_models()]
        else:
            small, large = self._nested(other)
            models = [(fit.formula, fit._comparable_deviance, fit.df_residual) for fit in (small, large)]
        names, deviances, dfs = zip(*models, strict=True)
        table = pd.DataFrame({"df_residual": dfs, "residual_deviance": deviances}, list(names))
        table.insert(0, "df", -table["df_residual"].diff())
        table.insert(1, "deviance", (-table["residual_deviance"].diff()).clip(lower=0))
        falls = [
            (ratio(fall, large.dispersion), int(df)) for fall, df in table[["deviance", "df"]].to_numpy()[1:]
        ]
        if test == "F":
            tests = [f_test(fall / df if df else math.nan, df, large.df_residual) for fall, df in falls]
            table["F"] = [math.nan, *(test.statistic for test in tests)]
        else:
            tests = [chi2_test(fall, df) for fall, df in falls]
        table["p"] = [math.nan, *(test.p for test in tests)]
        return table

    @property
    def _parameter_names(self) -> list[str]:
        return list(self.names)

    @property
    def _comparable_deviance(self) -> float:
        """One whose difference between two fits is twice that of their log likelihoods, times the
        dispersion."""
        return self.deviance

    @cached_property
    def _null(self) -> tuple[float, int, float]:
        """The null model's deviance, residual df and log likelihood."""
        return self._smaller(self._smaller_datasets(0))

    def _smaller_datasets(self, count: int) -> Dataset:
        """The data with only the first `count` terms."""
        return self.data.only(self._term_names[:count])

    @property
    def _term_names(self) -> list[str]:
        return list(self.data.design.terms)

    def _smaller(self, data: Dataset) -> tuple[float, int, float]:
        try:
            fit = self.refit(data)
        except InputError:  # Without the later terms, no coefficients give means within range.
            return math.nan, self.n - len(data.design.columns), math.nan
        if "not converged" in fit.findings:
            return math.nan, fit.df_residual, math.nan
        return fit.deviance, fit.df_residual, fit.log_likelihood

    def _growing_models(self) -> Iterator[tuple[str, float, int]]:
        terms = self._term_names
        for count, term in enumerate(terms[:-1], start=1):
            yield term, *self._smaller(self._smaller_datasets(count))[:2]
        if terms:
            yield terms[-1], math.nan if "not converged" in self.findings else self.deviance, self.df_residual

    def _nested(self, other: "LikelihoodFit") -> tuple["LikelihoodFit", "LikelihoodFit"]:
        small, large = smaller_and_larger(self, other)
        if not isinstance(other, LikelihoodFit) or small.link != large.link:
            raise InputError("Only fits by glm with the same link are nested. Compare others by AIC or BIC.")
        for fit in (small, large):
            if "not converged" in fit.findings:
                raise InputError(f"{fit.formula!r} did not converge, so its likelihood cannot be tested.")
        return small, large
