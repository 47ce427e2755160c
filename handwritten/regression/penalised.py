"""Ridge and lasso: SSE + penalty * sum(b^2), or SSE + penalty * sum(|b|). The intercept is free."""

import math
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from handwritten.regression import qr
from handwritten.regression.estimates import Estimates
from handwritten.regression.fits import FitWarning
from handwritten.regression.folds import Split, assign_folds, splits, squared_errors
from handwritten.regression.normal_equations import solve_positive
from ppl_mixture.spec.regression.dataset import Dataset, make_dataset
from ppl_mixture.support.compiling import REORDER_SUMS, compiled
from ppl_mixture.support.errors import InputError

PATH_LENGTH = 100  # As in glmnet.
MAX_PENALTIES = 10_000  # Each is a fit in every fold.

_DEFAULT_FOLDS = 10
_MAX_ROUNDS = 10_000  # Of sweeps at one penalty, where a handful is usual.
_OPTIMAL = 1e-11  # Of the response's length: a sweep that moves the fit by less has converged.
_ROUNDING = 1e-13  # Relative: of a singular value that is 0, and of a pull that only equals its threshold.


@dataclass(frozen=True, eq=False, repr=False)
class PenalisedFit:
    method: str
    data: Dataset
    standardized: bool
    penalties: np.ndarray
    """From the largest down."""
    centred_path: np.ndarray
    centres: np.ndarray
    errors: np.ndarray | None
    """The cross-validated mean squared error at each penalty, and under it its standard error."""
    seed: int | None
    problems: tuple[str, ...]

    link, aliased = "identity", ()

    @property
    def title(self) -> str:
        return self.method.capitalize()

    @property
    def status(self) -> str:
        return "not converged" if self.problems else "converged"

    @property
    def penalty(self) -> float:
        """The one given, or the one of least cross-validated error."""
        return float(self.penalties[self._place(None)])

    @property
    def penalty_1se(self) -> float:
        """The largest penalty whose error is within one standard error of the least."""
        error, se = self.cv.to_numpy().T
        return float(self.penalties[np.argmax(error <= error.min() + np.nan_to_num(se[error.argmin()]))])

    @property
    def cv(self) -> pd.DataFrame:
        if self.errors is None:
            raise InputError("A single penalty is cross-validated only on request. Pass folds=10.")
        return pd.DataFrame(self.errors.T, pd.Index(self.penalties, name="penalty"), ["error", "se"])

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients at each penalty, in the data's own units."""
        values = self._estimates(0).uncentred(self.centred_path.T).T
        return pd.DataFrame(values, pd.Index(self.penalties, name="penalty"), self.data.design.names)

    @property
    def coef(self) -> pd.Series:
        at = self._estimates(self._place(None))
        return pd.Series(at.uncentred(at.values), self.data.design.names)

    def predict(self, new_rows: Any = None, penalty: float | None = None, *, offset: Any = None) -> pd.Series:
        """The mean of each row, at `self.penalty` or at another penalty of the path."""
        estimates = self._estimates(self._place(penalty))
        design = estimates.predictable(self.data.design, new_rows, offset)
        return pd.Series(estimates.linear_predictor(design), design.rows, name="mean")

    def facts(self) -> list[tuple[str, str]]:
        scale = "predictors scaled to unit variance" if self.standardized else "the predictors as given"
        facts = [("Penalty", f"{self.penalty:.6g}, on {scale}")]
        if self.errors is not None:
            error = f"{self.errors[0].min():.6g}, with seed {self.seed}"
            facts.append(("Cross-validated mean squared error", error))
            facts.append(("Largest penalty within one standard error", f"{self.penalty_1se:.6g}"))
        return facts

    def __repr__(self) -> str:
        heading = [f"{self.title}: {self.data.formula}", *map(": ".join, self.facts()), *self.problems]
        return "\n".join([*heading, self.coef.to_string(), *self.data.notes])

    def _place(self, penalty: float | None) -> int:
        if penalty is None:
            return 0 if self.errors is None else int(self.errors[0].argmin())
        if not (matches := np.isclose(self.penalties, penalty, rtol=1e-9, atol=0)).any():
            raise InputError(f"The penalty {penalty!r} is not on the path. Fit again, with that penalty.")
        return int(matches.argmax())

    def _estimates(self, place: int) -> Estimates:
        return Estimates(self.centred_path[place], np.empty(0), self.centres)


def ridge(
    formula: Any,
    data: Any,
    penalty: Any = None,
    *,
    standardize: bool = True,
    folds: Any = None,
    seed: int | None = None,
    **options: Any,
) -> PenalisedFit:
    """Fit a ridge regression: minimise SSE + penalty * sum(b^2), with a free intercept.

    Parameters
    ----------
    formula, data
        As for `lm`.
    penalty
        One number; or several, or None for a path of 100, among which cross-validation chooses.
    standardize
        Penalise the slopes of predictors scaled to unit variance (divisor n). Coefficients come in the
        data's units either way.
    folds
        Their number (10), or each row's fold.
    seed
        For assigning the folds.
    **options
        `weights`, `offset` and `intercept`, as for `lm`.

    Returns
    -------
    PenalisedFit
        With `coef`, `predict`, the chosen `penalty`, the `path` and its errors, `cv`.

    Examples
    --------
    >>> from handwritten import ridge
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 6, 8, 10]}
    >>> ridge("y ~ x", data, penalty=10, standardize=False).coef.round(2).to_dict()
    {'Intercept': 3.0, 'x': 1.0}
    """
    return penalised_fit("ridge", make_dataset(formula, data, **options), penalty, standardize, folds, seed)


def lasso(
    formula: Any,
    data: Any,
    penalty: Any = None,
    *,
    standardize: bool = True,
    folds: Any = None,
    seed: int | None = None,
    **options: Any,
) -> PenalisedFit:
    """Fit the lasso: minimise SSE + penalty * sum(|b|), which sets some slopes to exactly 0.

    Parameters
    ----------
    formula, data
        As for `lm`.
    penalty
        One number; or several, or None for a path of 100, among which cross-validation chooses.
    standardize
        Penalise the slopes of predictors scaled to unit variance (divisor n). Coefficients come in the
        data's units either way.
    folds
        Their number (10), or each row's fold.
    seed
        For assigning the folds.
    **options
        `weights`, `offset` and `intercept`, as for `lm`.

    Returns
    -------
    PenalisedFit
        With `coef`, `predict`, the chosen `penalty`, the `path` and its errors, `cv`.

    Examples
    --------
    >>> from handwritten import lasso
    >>> data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 6, 8, 10]}
    >>> lasso("y ~ x", data, penalty=10, standardize=False).coef.round(2).to_dict()
    {'Intercept': 1.5, 'x': 1.5}
    """
    return penalised_fit("lasso", make_dataset(formula, data, **options), penalty, standardize, folds, seed)


def penalised_fit(
    method: str, data: Dataset, penalty: Any, standardize: bool, folds: Any, seed: int | None
) -> PenalisedFit:
    design = data.design
    if len(design.columns) == design.intercept:
        raise InputError(f"The {method} needs at least one predictor to penalise.")
    triangle = qr.triangle_of(design.columns, data.y - design.offset, data.weights, design.intercept)
    (factor, centres, sizes), weight, n = triangle, float(data.weights.sum()), len(data.y)
    solver = _Solver(method, design.intercept, standardize, sizes)
    penalties = solver.default_penalties(factor, weight, n) if penalty is None else _checked(penalty)
    path, errors = solver.path(factor, weight, penalties), None
    path[:, 0] += centres[-1]
    if len(penalties) > 1 or folds is not None:
        assigned = assign_folds(min(_DEFAULT_FOLDS, n) if folds is None else folds, data.rows, seed)
        errors = solver.cross_validate(splits(data, centres, assigned), penalties / weight)
        seed = assigned.seed
    problems = ("Coordinate descent did not converge at some penalties.",) if solver.failures else ()
    for problem in problems:
        warnings.warn(problem, FitWarning, stacklevel=3)
    return PenalisedFit(method, data, standardize, penalties, path, centres[:-1], errors, seed, problems)


def _checked(penalty: Any) -> np.ndarray:
    with suppress(TypeError, ValueError):
        penalties = np.unique(np.asarray(penalty, dtype=float))[::-1].copy()
        if 0 < len(penalties) <= MAX_PENALTIES and (np.isfinite(penalties) & (penalties >= 0)).all():
            return penalties
    raise InputError(f"penalty must be 1 to {MAX_PENALTIES:,} finite numbers of at least 0, not {penalty!r}.")


@dataclass
class _Solver:
    method: str
    intercept: bool
    standardize: bool
    sizes: np.ndarray
    failures: int = 0

    def slopes(self, factor: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Stand-ins for the centred, scaled predictors and for y, with their cross-products; and the scales.

        Row 0 of R belongs to the intercept. What lies past it is the problem about the means.
        """
        first = int(self.intercept)
        x, y = factor[first:-1, first:], factor[-1, first:]
        lengths = np.sqrt(np.vecdot(x, x))
        scales = lengths / math.sqrt(weight) if self.standardize else np.ones(len(x))
        scales[lengths <= qr.ALIAS_TOLERANCE * self.sizes[first:-1]] = np.inf  # A constant keeps slope 0.
        return x / scales[:, None], y, scales

    def default_penalties(self, factor: np.ndarray, weight: float, n: int) -> np.ndarray:
        x, y, _ = self.slopes(factor, weight)
        if self.method == "lasso":
            largest = 2 * np.abs(x @ y).max() or 1.0  # From here up all slopes are 0.
            smallest = largest * (1e-4 if n > len(x) else 1e-2)  # glmnet's ends of the path.
        else:
            squares = np.linalg.svdvals(x) ** 2  # A penalty equal to one of these halves that direction.
            squares = squares[squares > _ROUNDING * squares[0]] if squares[0] else np.ones(1)
            largest, smallest = 1e3 * squares[0], 1e-4 * squares[-1]  # From no slopes to least squares.
        return largest * (smallest / largest) ** (np.arange(PATH_LENGTH) / (PATH_LENGTH - 1))

    def path(self, factor: np.ndarray, weight: float, penalties: np.ndarray) -> np.ndarray:
        x, y, scales = self.slopes(factor, weight)
        if self.method == "ridge":
            slopes = _ridge_path(x, y, penalties)
        else:
            slopes, failures = _lasso_path(x @ x.T, x @ y, float(y @ y), penalties)
            self.failures += failures
        path = np.empty((len(penalties), len(factor) - 1))
        path[:, self.intercept :] = slopes = slopes / scales
        if self.intercept:
            path[:, 0] = (factor[-1, 0] - slopes @ factor[1:-1, 0]) / factor[0, 0]
        return path

    def cross_validate(self, folds: Iterable[Split], penalties_per_row: np.ndarray) -> np.ndarray:
        """Each fold is standardised on its own, and has the whole's penalty per row, as in glmnet."""
        errors, weights = [], []
        for training, held_out, weight, held_out_weight in folds:
            path = self.path(training, weight, penalties_per_row * weight)
            errors.append(squared_errors(held_out, path) / held_out_weight)
            weights.append(held_out_weight)
        shares = np.array(weights) / sum(weights)
        mean = shares @ errors
        return np.array([mean, np.sqrt(shares @ np.square(errors - mean) / (len(errors) - 1 or math.nan))])


def _ridge_path(x: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """With X = U D V', b = V diag(d / (d^2 + penalty)) U'y."""
    v, d, u_transposed = np.linalg.svd(x, full_matrices=False)
    real = d > 4 * np.finfo(float).eps * d[0]
    return (d[real] * (u_transposed[real] @ y) / (d[real] ** 2 + penalties[:, None])) @ v[:, real].T


@compiled(fastmath=REORDER_SUMS)
def _lasso_path(xx: np.ndarray, xy: np.ndarray, yy: float, penalties: np.ndarray) -> tuple[np.ndarray, int]:
    """Coordinate descent from each penalty's solution to the next.

    Also counts those that did not converge.
    """
    path, b, failures = np.zeros((len(penalties), len(xy))), np.zeros(len(xy)), 0
    sweeps_per_solve = 1 + len(xy) // 24  # So that neither takes most of the time.
    for index in range(len(penalties)):
        threshold = penalties[index] / 2
        for rounds in range(_MAX_ROUNDS):
            if (rounds + 1) % sweeps_per_solve == 0:
                _solve_for_these_signs(xx, xy, threshold, b)
            if _sweep(xx, xy, threshold, b) <= _OPTIMAL**2 * yy:
                break
            failures += rounds == _MAX_ROUNDS - 1
        for j in range(len(b)):
            path[index, j] = b[j]
    return path, failures


@compiled(fastmath=REORDER_SUMS)
def _sweep(xx: np.ndarray, xy: np.ndarray, threshold: float, b: np.ndarray) -> float:
    """b_j = S(x_j'r_j, threshold) / x_j'x_j for each j. Returns the largest squared change in the fit."""
    largest = 0.0
    for j in range(len(b)):
        if xx[j, j] > 0:
            pull = xy[j] - qr.dot(xx[j], b) + xx[j, j] * b[j]
            excess = abs(pull) - threshold
            new = math.copysign(excess, pull) / xx[j, j] if excess > _ROUNDING * threshold else 0.0
            largest = max(largest, xx[j, j] * (new - b[j]) ** 2)
            b[j] = new
    return largest


@compiled
def _solve_for_these_signs(xx: np.ndarray, xy: np.ndarray, threshold: float, b: np.ndarray) -> None:
    """Sweeps alone crawl when predictors are correlated. While no sign changes the objective is a quadratic,
    so go straight to its minimum; where a slope reaches 0 on the way, drop it and go on from there."""
    active = np.empty(len(b), dtype=np.int64)
    while True:
        count = 0
        for j in range(len(b)):
            active[count] = j
            count += b[j] != 0
        block, pull = np.empty((count, count)), np.empty(count)
        for i in range(count):
            j = active[i]
            pull[i] = xy[j] - qr.dot(xx[j], b) - math.copysign(threshold, b[j])
            for other in range(count):
                block[i, other] = xx[j, active[other]]
            block[i, i] *= 1 + 1e-12  # Among aliased predictors, this sends the step to where one reaches 0.
        step = solve_positive(block, pull)
        share, first_zero = 1.0, -1
        for i in range(count):
            if not math.isfinite(step[i]):
                return
            if step[i] * b[active[i]] < 0 and -b[active[i]] / step[i] < share:
                share, first_zero = -b[active[i]] / step[i], i
        for i in range(count):
            b[active[i]] = 0.0 if i == first_zero else b[active[i]] + share * step[i]
        if first_zero < 0:
            return
