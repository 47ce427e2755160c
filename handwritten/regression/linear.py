"""The linear model, y = X beta + error, by least squares."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from handwritten.regression import assumptions, hypotheses, qr
from handwritten.regression.estimates import estimates_of
from handwritten.regression.fits import RegressionFit, require_same_rows, smaller_and_larger
from handwritten.regression.folds import CrossValidation, assign_folds, cross_validate
from handwritten.regression.hypotheses import HypothesisTest, critical_value, f_test, ratio
from ppl_mixture.spec.regression.dataset import Dataset, make_dataset
from ppl_mixture.spec.regression.variables import as_numbers
from ppl_mixture.support.errors import InputError, one_of

MAX_HAT_MATRIX_ROWS = 10_000  # 800 MB.

ROUNDING = 1e-14  # Of the response's length: residuals that are shorter are rounding errors.
_FULL_LEVERAGE = 1 - 1e-10  # 1, within rounding.


def lm(
    formula: Any, data: Any, *, weights: Any = None, offset: Any = None, intercept: bool = True
) -> "LinearFit":
    """Fit a linear model by least squares, through QR.

    Parameters
    ----------
    formula, data
        A formula and a table, or the arrays X and y. Rows with a missing value are left out and counted.
    weights, offset
        Column names or numbers. The weights are inverse variances.
    intercept
        For arrays: whether to add a column of ones.

    Returns
    -------
    LinearFit
        It prints as R's summary does, and has the tests, residuals, predictions and criteria.

    Examples
    --------
    >>> from handwritten import lm
    >>> fit = lm("y ~ x", {"x": [0, 1, 2, 3, 4], "y": [1, 3, 5, 7, 10]})
    >>> fit.coef.round(2).to_dict()
    {'Intercept': 0.8, 'x': 2.2}
    """
    return least_squares(make_dataset(formula, data, weights=weights, offset=offset, intercept=intercept))


def least_squares(data: Dataset) -> "LinearFit":
    design = data.design
    triangle = qr.triangle_of(design.columns, data.y - design.offset, data.weights, design.intercept)
    solution = qr.solve(triangle)
    estimates = estimates_of(triangle, solution, data.weights)
    return LinearFit(data, estimates, solution.sse, "identity", triangle, solution)


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(RegressionFit):
    triangle: qr.Triangle
    solution: qr.Solution

    title = "Linear model by least squares"

    def facts(self) -> list[tuple[str, str]]:
        return [
            ("Residual standard error", f"{self.sigma:.4g} on {self.df_residual:,} degrees of freedom"),
            ("R-squared", f"{self.r_squared:.4g}, adjusted {self.adjusted_r_squared:.4g}"),
            *([("All slopes 0", str(self.f_test))] if self.df_model else []),
        ]

    # Sums of squares

    @property
    def model_sum_of_squares(self) -> float:
        """SSR: about the mean, or about 0 if there is no intercept."""
        effects = self.solution.effects[self.data.design.intercept :]
        return float(effects @ effects)

    @property
    def total_sum_of_squares(self) -> float:
        return self.model_sum_of_squares + self.deviance

    @property
    def df_model(self) -> int:
        return self.rank - self.data.design.intercept

    @property
    def sigma(self) -> float:
        """s, the residual standard error."""
        return math.sqrt(self.dispersion)

    @property
    def r_squared(self) -> float:
        constant = self._is_rounding(self.total_sum_of_squares)
        return math.nan if constant else self.model_sum_of_squares / self.total_sum_of_squares

    @property
    def adjusted_r_squared(self) -> float:
        df = self.df_residual
        return 1 - (1 - self.r_squared) * (self.df_model + df) / df if df else math.nan

    @property
    def f_test(self) -> HypothesisTest:
        """The global test that all slopes are 0."""
        return self._f_test(self.model_sum_of_squares, self.df_model)

    def anova(self, other: "LinearFit | None" = None) -> pd.DataFrame:
        """Sequential sums of squares, interactions last; or the partial F test of two nested fits."""
        if other is not None:
            small, large = smaller_and_larger(self, other)
            models = [(fit.formula, fit.df_residual, fit.deviance) for fit in (small, large)]
            table = hypotheses.deviance_table(models, large.dispersion, large.df_residual)
            table = table.rename(columns={"residual_deviance": "sse", "deviance": "sum_sq"})
            return table[["df_residual", "sse", "df", "sum_sq", "F", "p"]]
        effects, kept, terms = self.solution.effects, self.solution.kept, self.data.design.terms.items()
        sources = [(term, kept[at].sum(), effects[at] @ effects[at]) for term, at in terms if kept[at].any()]
        return self._anova_table(sources)

    def overall_anova(self) -> pd.DataFrame:
        """The three-line table: model, residuals and total."""
        table = self._anova_table([("Model", self.df_model, self.model_sum_of_squares)])
        total = {"df": self.df_model + self.df_residual, "sum_sq": self.total_sum_of_squares}
        return pd.concat([table, pd.DataFrame(total, ["Total"])])

    def partial_f(self, other: "LinearFit") -> HypothesisTest:
        """Test the smaller of two nested fits against the larger."""
        small, large = smaller_and_larger(self, other)
        return large._f_test(max(small.deviance - large.deviance, 0.0), large.rank - small.rank)

    # Rows

    @property
    def fitted(self) -> pd.Series:
        return self._by_row(self.data.y - self._errors, "fitted")

    def residuals(self, kind: str = "response") -> pd.Series:
        """`response`; `pearson` (times the root of the weight); studentized, `internal` or `external`;
        or `predictive`, from the fit without that row."""
        one_of("kind", kind, ("response", "pearson", "internal", "external", "predictive"))
        if kind == "response":
            return self._by_row(self._errors, kind)
        e = self._errors * np.sqrt(self.data.weights)
        if kind == "pearson":
            return self._by_row(e, kind)
        # A row of leverage 1 is fitted exactly whatever its response, so it has no such residual.
        unexplained = np.where(self._leverage < _FULL_LEVERAGE, 1 - self._leverage, np.nan)
        if kind == "predictive":
            return self._by_row(e / unexplained, kind)
        r = ratio(e, self.sigma * np.sqrt(unexplained))
        if kind == "external":
            df = self.df_residual
            r = r * np.sqrt(ratio(df - 1 if df > 1 else math.nan, np.maximum(df - r**2, 0)))
        return self._by_row(r, kind)

    @property
    def leverage(self) -> pd.Series:
        return self._by_row(self._leverage, "leverage")

    def hat_matrix(self) -> np.ndarray:
        """H = X V X', n by n. Nothing else here forms it."""
        if self.n > MAX_HAT_MATRIX_ROWS:
            raise InputError(f"The hat matrix is for up to {MAX_HAT_MATRIX_ROWS:,} rows. Use leverage.")
        q = self._orthonormal_columns()
        return q.T @ q

    def predict(
        self,
        new_rows: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        offset: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """The mean of each row; with `interval` ("confidence" or "prediction"), also se, low and high."""
        design = self.estimates.predictable(self.data.design, new_rows, offset)
        mean = pd.Series(self.estimates.linear_predictor(design), design.rows, name="mean")
        if interval is None:
            return mean
        h = self.estimates.unit_variances(design.columns)
        if one_of("interval", interval, ("confidence", "prediction")) == "prediction":
            h = h + 1 / self._weights_of(new_rows, weights, design.rows)
        se = self.sigma * np.sqrt(h)
        reach = critical_value(level, self.df_residual) * se
        return pd.DataFrame({"mean": mean, "se": se, "low": mean - reach, "high": mean + reach})

    # Assumptions

    def durbin_watson(self, alternative: str = "positive") -> HypothesisTest:
        """Test for autocorrelation in row order: `positive`, `negative` or `two-sided`."""
        residuals = self.residuals("pearson").to_numpy()
        return assumptions.durbin_watson(residuals, self._orthonormal_columns(), alternative)

    def vif(self, by: str = "term") -> pd.Series:
        """Variance inflation, by `term` (generalised, for a term of several columns) or by `column`."""
        return assumptions.variance_inflation(self.data.design, self.solution, self.triangle, by)

    def correlations(self) -> pd.DataFrame:
        """Of the predictors' columns with each other."""
        return assumptions.correlations(self.data)

    def added_variable(self, name: str) -> pd.DataFrame:
        """What the other columns leave of this one (x) and of the response (y).

        The slope is its coefficient.
        """
        place = self.names.get_loc(one_of("name", name, self.names[self.solution.kept]))
        row = self.estimates.uncentred(self.solution.root)[place]
        # X V e_j is orthogonal to every other column, and has length sqrt(V_jj).
        x = self.estimates.times(self.solution.root @ row / (row @ row), self.data.design.columns)
        return pd.DataFrame({"x": x, "y": self._errors + self.coef.iloc[place] * x}, self.data.rows)

    # Criteria for selection

    @property
    def short_aic(self) -> float:
        """n ln(SSE / n) + 2k: `aic` without its constants."""
        return self._log_sse_term + 2 * self.rank

    @property
    def short_bic(self) -> float:
        return self._log_sse_term + math.log(self.n) * self.rank

    @property
    def press(self) -> float:
        """The sum of squared leave-one-out errors."""
        return float(np.square(self.residuals("predictive").to_numpy()).sum())

    @property
    def predictive_r_squared(self) -> float:
        return float(1 - ratio(self.press, self.total_sum_of_squares))

    def cp(self, full: "LinearFit") -> float:
        """Mallows' Cp, given the fit with all candidate predictors."""
        require_same_rows(self.data, full.data)
        return float(ratio(self.deviance, full.dispersion)) + 2 * self.rank - self.n

    def cross_validate(self, folds: Any = 10, seed: int | None = None) -> CrossValidation:
        """K-fold prediction error.

        `folds`: how many, each row's fold, or True for the rows of one test sample.
        """
        assigned = assign_folds(folds, self.data.rows, seed)
        return cross_validate(self.data, self.triangle, self.solution.kept, assigned)

    @property
    def problems(self) -> tuple[str, ...]:
        if not self.df_residual:
            return (f"{self.rank} coefficients fit the {self.n} rows exactly, leaving none for the error.",)
        exact = "The fit is exact. Its standard errors and tests reflect rounding only."
        return (exact,) if self._is_rounding(self.deviance) else ()

    @property
    def status(self) -> str:
        return "exact" if self.problems else "converged"

    def _is_rounding(self, sum_of_squares: float) -> bool:
        return bool(math.sqrt(sum_of_squares) <= ROUNDING * self.triangle.sizes[-1])

    @property
    def _log_sse_term(self) -> float:
        return self.n * math.log(self.deviance / self.n) if self.deviance else -math.inf

    @cached_property
    def _errors(self) -> np.ndarray:
        # The response's centre comes off first: y may be far larger than its errors.
        design, values, centre = self.data.design, self.solution.values.copy(), self.triangle.centres[-1]
        if design.intercept:
            values[0] = self.solution.root[0] @ self.solution.effects[self.solution.kept]
        return self.data.y - design.offset - centre - self.estimates.times(values, design.columns)

    @cached_property
    def _leverage(self) -> np.ndarray:
        return self.data.weights * self.estimates.unit_variances(self.data.design.columns)

    def _orthonormal_columns(self) -> np.ndarray:
        """Q transposed, (rank, n)."""
        q = self.estimates.times(self.solution.root.T, self.data.design.columns)
        q *= np.sqrt(self.data.weights)
        return q

    def _weights_of(self, new_rows: Any, weights: Any, rows: pd.Index) -> np.ndarray | float:
        if weights is not None:
            if (weights := as_numbers(weights, "weights", rows)).min(initial=1) <= 0:
                raise InputError("weights of new rows must be above 0.")
            return weights
        if new_rows is not None and (self.data.weights != 1).any():
            raise InputError("The fit is weighted, so a prediction interval needs weights= for the new rows.")
        return self.data.weights if new_rows is None else 1.0

    def _f_test(self, sum_of_squares: float, df: int) -> HypothesisTest:
        statistic = ratio(sum_of_squares, df * self.dispersion) if df else math.nan
        return f_test(statistic, df, self.df_residual)

    def _anova_table(self, sources: list[tuple[str, int, float]]) -> pd.DataFrame:
        rows = [*sources, ("Residuals", self.df_residual, self.deviance)]
        table = pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], ["df", "sum_sq"])
        df, squares = table["df"], table["sum_sq"]
        tested = np.append(df[:-1], 0)  # All but the residuals.
        tests = hypotheses.tests_of_falls(squares, tested, self.dispersion, self.df_residual)
        return table.assign(mean_sq=squares / df.where(df > 0), **tests)
