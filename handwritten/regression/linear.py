"""The linear model, y = X beta + error, by least squares."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from handwritten.regression import assumptions, qr
from handwritten.regression.estimates import Estimates, in_data_units
from handwritten.regression.fits import Fit, require_same_rows, rows_to_predict, smaller_and_larger
from handwritten.regression.folds import CrossValidation, cross_validate
from handwritten.regression.hypotheses import HypothesisTest, critical_value, f_test, ratio
from ppl_mixture.spec.regression.dataset import Dataset, make_dataset
from ppl_mixture.spec.regression.encoding import as_numbers
from ppl_mixture.support.errors import InputError, one_of

MAX_HAT_MATRIX_ROWS = 10_000

_ROUNDING = 1e-14


def lm(
    formula: Any, data: Any, *, weights: Any = None, offset: Any = None, intercept: bool = True
) -> "LinearFit":
    """Fit `lm("y ~ x + g", frame)`, or `lm(X, y)` from arrays, by QR.

    `weights` (inverse variances) and `offset` are column names or numbers. Rows with a missing value are
    left out and counted. A formula is Python code: never take one from a source that you do not trust.
    """
    return least_squares(make_dataset(formula, data, weights=weights, offset=offset, intercept=intercept))


def least_squares(data: Dataset) -> "LinearFit":
    design = data.design
    triangle = qr.triangle_of(design.columns, data.y - design.offset, data.weights, design.intercept)
    solution = qr.solve(triangle)
    return LinearFit(data, estimates_of(triangle, solution, data.weights), triangle, solution)


def estimates_of(triangle: qr.Triangle, solution: qr.Solution, weights: np.ndarray) -> Estimates:
    estimates = Estimates(solution.values, solution.root, triangle.centres[:-1])
    if solution.root.shape[1] == len(solution.values):
        return estimates
    # Centred sizes, with room for the rounding of the columns as they were given.
    sizes = (np.linalg.norm(triangle.factor, axis=1) + 1e-5 * triangle.sizes)[:-1] / math.sqrt(weights.sum())
    aliases = in_data_units(qr.flat_directions(triangle, solution), sizes)
    return estimates._replace(aliased=~solution.kept, aliases=aliases)


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(Fit):
    triangle: qr.Triangle
    solution: qr.Solution

    # Sums of squares

    @property
    def deviance(self) -> float:
        """SSE, the residual sum of squares."""
        return self.solution.sse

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
    def dispersion(self) -> float:
        df = self.df_residual
        return self.deviance / df if df else math.nan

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
            test = large.partial_f(small)
            first = small.df_residual, small.deviance, *[math.nan] * 4
            second = large.df_residual, large.deviance, test.df[0], small.deviance - large.deviance
            columns = ["df_residual", "sse", "df", "sum_sq", "F", "p"]
            return pd.DataFrame(
                [first, (*second, test.statistic, test.p)], [small.formula, large.formula], columns
            )
        effects, kept = self.solution.effects, self.solution.kept
        terms = self.data.design.terms.items()
        sources = [
            (term, int(kept[at].sum()), effects[at] @ effects[at]) for term, at in terms if kept[at].any()
        ]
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
        unexplained = np.where(self._leverage < 1 - 1e-10, 1 - self._leverage, np.nan)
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
            raise InputError(
                f"The hat matrix is formed for up to {MAX_HAT_MATRIX_ROWS:,} rows. Use leverage."
            )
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
        columns, offsets, rows = rows_to_predict(
            self.data.design, self.data.rows, self.estimates, new_rows, offset
        )
        mean = pd.Series(self.estimates.linear_predictor(columns) + offsets, rows, name="mean")
        if interval is None:
            return mean
        h = self.estimates.unit_variances(columns)
        if one_of("interval", interval, ("confidence", "prediction")) == "prediction":
            h = h + 1 / self._weights_of(new_rows, weights, rows)
        se = self.sigma * np.sqrt(h)
        reach = critical_value(level, self.df_residual) * se
        return pd.DataFrame({"mean": mean, "se": se, "low": mean - reach, "high": mean + reach})

    # Assumptions

    def durbin_watson(self, alternative: str = "positive") -> HypothesisTest:
        """Test for autocorrelation in row order: `positive`, `negative` or `two-sided`."""
        return assumptions.durbin_watson(
            self.residuals("pearson").to_numpy(), self._orthonormal_columns(), alternative
        )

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
    def log_likelihood(self) -> float:
        return (
            -(self._log_sse_term + self.n * math.log(2 * math.pi * math.e) - np.log(self.data.weights).sum())
            / 2
        )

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
        return cross_validate(self.data, self.triangle, self.rank, folds, seed)

    @property
    def problems(self) -> tuple[str, ...]:
        if not self.df_residual:
            return (
                f"{self.rank} coefficients fit the {self.n} rows exactly, and leave none to estimate the "
                "error.",
            )
        if self._is_rounding(self.deviance):
            return ("The fit is exact. Its standard errors and tests reflect rounding only.",)
        return ()

    def _is_rounding(self, sum_of_squares: float) -> bool:
        return bool(math.sqrt(sum_of_squares) <= _ROUNDING * self.triangle.sizes[-1])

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
        rows = []
        for _, df, sum_of_squares in sources:
            test = self._f_test(sum_of_squares, df)
            rows.append((df, sum_of_squares, ratio(sum_of_squares, df), test.statistic, test.p))
        rows.append((self.df_residual, self.deviance, self.dispersion, math.nan, math.nan))
        labels = [*(name for name, _, _ in sources), "Residuals"]
        return pd.DataFrame(rows, labels, ["df", "sum_sq", "mean_sq", "F", "p"])
