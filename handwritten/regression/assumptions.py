"""Checks of a linear model: independent errors, and predictors that do not repeat each other."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import fft, special

from handwritten.regression import qr
from handwritten.regression.hypotheses import HypothesisTest, ratio
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.design import Design
from ppl_mixture.support.errors import InputError, one_of

_EXACT_BELOW = 100  # Rows. From here on the normal approximation serves, as in R's lmtest.


def durbin_watson(residuals: np.ndarray, q: np.ndarray, alternative: str) -> HypothesisTest:
    """d = e'Ae / e'e, where e'Ae sums the squared steps. The rows of `q` are an orthonormal basis of X."""
    one_of("alternative", alternative, ("positive", "negative", "two-sided"))
    steps = np.diff(residuals)
    d = float(ratio(steps @ steps, residuals @ residuals))
    if len(residuals) - len(q) < 2 or math.isnan(d):
        return HypothesisTest("d", d, (), math.nan)
    below, above = _exact_tails(d, q) if len(residuals) < _EXACT_BELOW else _normal_tails(d, q)
    p = {"positive": below, "negative": above, "two-sided": 2 * min(below, above)}[alternative]
    return HypothesisTest("d", d, (), p)


def _exact_tails(d: float, q: np.ndarray) -> tuple[float, float]:
    """P(e'(A - d I)e < 0) for normal errors, by inverting its characteristic function (Imhof).

    The cosine transform makes A diagonal. Confining e to the residual space costs one k by k determinant.
    """
    n = q.shape[1]
    shifted = 2 - 2 * np.cos(np.pi * np.arange(n) / n) - d
    q = fft.dct(q, norm="ortho", axis=1)
    spacing = 0.4 / math.sqrt(n + 16)  # The trapezoid rule in ln t converges geometrically.
    t = np.exp(np.arange(-36, 4 + 36 * 2 / (n - len(q)), spacing))
    diagonal = 1 - 2j * t[:, None] * shifted
    # These eigenvalues have positive real parts, so their principal logarithms add up to the right branch.
    confined = np.linalg.eigvals((q / diagonal[:, None, :]) @ q.T)
    characteristic = np.exp(-(np.log(diagonal).sum(axis=1) + np.log(confined).sum(axis=1)) / 2)
    below = float(np.clip(0.5 - spacing * characteristic.imag.sum() / np.pi, 0, 1))
    return below, 1 - below


def _normal_tails(d: float, q: np.ndarray) -> tuple[float, float]:
    """From the exact mean and variance of d, which need only the traces of MA and (MA)^2, with M = I - H."""
    n, df = q.shape[1], q.shape[1] - len(q)
    q_a_q, q_a_a_q = np.zeros((len(q), len(q))), 0.0
    for index, column in enumerate(q):
        a_column = -np.diff(np.diff(column), prepend=0, append=0)
        q_a_q[index] = q @ a_column
        q_a_a_q += a_column @ a_column
    first = 2 * (n - 1) - np.trace(q_a_q)
    second = 2 * (3 * n - 4) - 2 * q_a_a_q + np.square(q_a_q).sum()
    mean = first / df
    z = (d - mean) / math.sqrt(2 * (second - first * mean) / (df * (df + 2)))
    return float(special.ndtr(z)), float(special.ndtr(-z))


def variance_inflation(design: Design, solution: qr.Solution, triangle: qr.Triangle, by: str) -> pd.Series:
    """VIF_j = V_jj Sxx_j. For a term of several columns, the product of the two blocks' determinants."""
    if not design.intercept:
        raise InputError("Variance inflation is measured about the means, so the model needs an intercept.")
    groups: Mapping[str, Sequence[int]] = design.terms
    if one_of("by", by, ("term", "column")) == "column":
        groups = {name: [place] for place, name in enumerate(design.names) if place}
    inflation = {}
    for name, places in groups.items():
        volumes = _log_volume(triangle.factor[places, 1:]) + _log_volume(solution.root[places])
        inflation[name] = math.exp(2 * volumes) if solution.kept[places].all() else math.inf
    return pd.Series(inflation, name="vif", dtype=float)


def _log_volume(vectors: np.ndarray) -> float:
    with np.errstate(divide="ignore"):
        return float(np.log(np.abs(np.diag(np.linalg.qr(vectors.T, mode="r")))).sum())


def correlations(data: Dataset) -> pd.DataFrame:
    design = data.design
    columns = design.columns if design.intercept else np.vstack([np.ones(len(data.y)), design.columns])
    centred = qr.triangle_of(columns, data.y, data.weights, intercept=True).factor[1:-1, 1:]
    unit = ratio(centred, np.linalg.norm(centred, axis=1)[:, None])
    names = design.names[design.intercept :]
    return pd.DataFrame(unit @ unit.T, names, names)
