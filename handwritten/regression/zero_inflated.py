"""The zero-inflated Poisson: an extra zero with probability pi, else a Poisson count of mean lambda.

logit pi = z'gamma and ln lambda = x'beta are fitted together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
from scipy import special

from handwritten.regression.basis import Basis, basis_for, covariance_root
from handwritten.regression.cholesky import root_of_inverse
from handwritten.regression.estimates import Estimates
from handwritten.regression.exponential_family import Climb, Options, climb
from handwritten.regression.families import POISSON, row_terms, saturated_poisson
from handwritten.regression.findings import Findings, convergence_failure, some_rows
from handwritten.regression.fits import rows_to_predict
from handwritten.regression.generalized_fit import coefficients_given, interval_table, poisson_probabilities
from handwritten.regression.hypotheses import ratio
from handwritten.regression.likelihood_fits import LikelihoodFit
from handwritten.regression.links import LINKS, LOG, logistic, means_and_slopes
from handwritten.regression.newton import Ascent, best_of, maximise_likelihood
from handwritten.regression.products import (
    add_cross_products,
    add_sums,
    linear_predictor,
    mirror_lower_half,
    summed_over_rows,
)
from ppl_mixture.spec.regression.dataset import ZERO_PREFIX, Dataset
from ppl_mixture.spec.regression.design import Design
from ppl_mixture.spec.regression.pieces import BLOCK
from ppl_mixture.support.compiling import compiled
from ppl_mixture.support.errors import InputError, listed, one_of

_VANISHED = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class ZeroInflatedFit(LikelihoodFit):
    """The coefficients of the zero part follow those of the count part, with `zero_` before their names."""

    parts: tuple[Estimates, Estimates]

    @cached_property
    def names(self) -> pd.Index:
        return self.data.names

    @property
    def log_likelihood(self) -> float:
        return saturated_poisson(self.data.y, self.data.weights) - self.deviance / 2

    def predict(
        self,
        new_rows: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        scale: str = "mean",
        offset: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """The mean (1 - pi) lambda; or by `scale`, lambda ("count"), pi ("zero") or the mean's log
        ("link")."""
        one_of("scale", scale, ("mean", "count", "zero", "link"))
        (count, zero), rows = self.parts, self.data.rows
        x = rows_to_predict(self.data.design, rows, count, new_rows, offset)
        z = rows_to_predict(_zero_design(self.data), rows, zero, new_rows, None)
        eta, zeta = count.linear_predictor(x.columns) + x.offset, zero.linear_predictor(z.columns) + z.offset
        pi = special.expit(zeta)
        # The predictor on which the interval is symmetric, and its derivatives in eta and zeta.
        whole = eta + special.log_expit(-zeta), 1.0, -pi
        linear, in_eta, in_zeta = {"count": (eta, 1.0, 0.0), "zero": (zeta, 0.0, 1.0)}.get(scale, whole)
        link = {"zero": "logit", "link": "identity"}.get(scale, "log")
        mean, slope = means_and_slopes(LINKS[link].code, linear)
        if interval is None:
            return pd.Series(mean, x.rows, name=scale)
        spread = in_eta * count.times(count.root.T, x.columns) + in_zeta * zero.times(zero.root.T, z.columns)
        unknown = count.leans_on(count.escapes, x.columns) & (scale != "zero")
        unknown |= zero.leans_on(zero.escapes, z.columns) & (
            (scale == "zero") | (np.abs(in_zeta) > _VANISHED)
        )
        se = np.where(unknown, np.nan, np.linalg.norm(spread, axis=0))
        return interval_table(scale, link, linear, mean, slope, se, interval, level).set_axis(x.rows)

    def residuals(self, kind: str = "deviance") -> pd.Series:
        """`deviance`, `pearson` or `response`."""
        one_of("kind", kind, ("deviance", "pearson", "response"))
        (eta, zeta), y, roots = self._predictors, self.data.y, np.sqrt(self.data.weights)
        rate, pi = np.exp(eta), special.expit(zeta)
        mean = special.expit(-zeta) * rate
        if kind == "pearson":
            return self._by_row(
                roots * np.where(y == mean, 0, ratio(y - mean, np.sqrt(mean * (1 + pi * rate)))), kind
            )
        if kind == "deviance":
            return self._by_row(
                roots * np.sign(y - mean) * np.sqrt(np.maximum(_deviances(y, eta, zeta), 0)), kind
            )
        return self._by_row(y - mean, kind)

    @cached_property
    def _predictors(self) -> list[np.ndarray]:
        designs = self.data.design, _zero_design(self.data)
        return [
            part.linear_predictor(d.columns) + d.offset for part, d in zip(self.parts, designs, strict=True)
        ]

    def _count_probabilities(self, count: int) -> np.ndarray:
        eta, zeta = self._predictors
        return special.expit(-zeta) * poisson_probabilities(count, np.exp(eta)) + (
            count == 0
        ) * special.expit(zeta)

    @property
    def _term_names(self) -> list[str]:
        return [*self.data.design.terms, *(ZERO_PREFIX + term for term in _zero_design(self.data).terms)]

    def _smaller_datasets(self, count: int) -> Dataset:
        terms, zero = list(self.data.design.terms), _zero_design(self.data)
        zero_terms = list(zero.terms)[: max(count - len(terms), 0)]
        return replace(self.data.only(terms[:count]), zero_design=zero.only(zero_terms))


def fit_zero_inflated(data: Dataset, options: Options) -> ZeroInflatedFit:
    zero_design, k = _zero_design(data), len(data.design.columns)
    if not k or not len(zero_design.columns):
        raise InputError("Each part of a zero-inflated model needs a coefficient.")
    poisson = climb(data, "poisson", options._replace(start=None))
    count, zero = poisson.basis, basis_for(zero_design)
    arrays = count.columns, data.design.offset, zero.columns, zero_design.offset, data.y, data.weights
    objective = summed_over_rows(_evaluate, len(data.y), len(data.names), *arrays)
    starts = _starts(poisson, zero)
    if options.start is not None:
        given = coefficients_given(options.start, data.names, "start")
        starts = iter([np.append(count.theta_of(given[:k]), zero.theta_of(given[k:]))])
    units = np.append(count.sizes, zero.sizes)
    ascent = best_of(
        *(maximise_likelihood(objective, s, options.settings, poisson.floor, units) for s in starts)
    )
    if ascent is None:
        raise InputError("The zero-inflated likelihood is 0 at the start. Pass another start=.")

    def parameters_of(theta: np.ndarray) -> np.ndarray:
        return np.append(
            count.coefficients(theta[: len(count.columns)]), zero.coefficients(theta[len(count.columns) :])
        )

    # As in pscl, standard errors come from the observed information, with its block between the two parts.
    parts, findings = _examine(data, count, zero, ascent, objective(ascent.theta, True)[2])
    refit = partial(fit_zero_inflated, options=options._replace(start=None))
    return ZeroInflatedFit(data, _joined(parts), "log", ascent, findings, parameters_of, refit, parts)


def _zero_design(data: Dataset) -> Design:
    assert data.zero_design is not None
    return data.zero_design


def _starts(poisson: Climb, zero: Basis) -> Iterator[np.ndarray]:
    """The likelihood can have several peaks. Start with few of the zeros as extra ones, and with most."""
    model = poisson.model
    zeros = model.weights @ (model.y == 0) / model.weights.sum()
    for share in (0.3, 0.9):
        pi = min(max(share * zeros, 0.01), 0.95)
        beta, gamma = poisson.ascent.theta.copy(), np.zeros(len(zero.columns))
        if model.intercept:
            beta[0] -= math.log1p(-pi) / model.columns[0, 0]
        if zero.design.intercept:
            gamma[0] = (special.logit(pi) - zero.design.offset.mean()) / zero.columns[0, 0]
        yield np.concatenate([beta, gamma])


def _examine(
    data: Dataset, count: Basis, zero: Basis, ascent: Ascent, information: np.ndarray
) -> tuple[tuple[Estimates, Estimates], Findings]:
    k = len(count.columns)
    beta, gamma = ascent.theta[:k], ascent.theta[k:]
    rate, zeta = np.exp(beta @ count.columns + count.design.offset), gamma @ zero.columns + zero.design.offset
    certain = (data.y == 0) & (special.expit(-zeta) * rate < _VANISHED)
    uninflated = special.expit(zeta) < _VANISHED
    flats = [
        basis.flat_without(rows) if rows.any() else np.empty((len(basis.design.columns), 0))
        for basis, rows in ((count, certain), (zero, certain | uninflated))
    ]
    findings: Findings = {}
    if flats[0].size or flats[1].size:
        flat = scipy.linalg.block_diag(count.theta_of(flats[0]), zero.theta_of(flats[1]))
        root = covariance_root(information, flat, np.append(count.sizes, zero.sizes))
        runaways = listed(data.names[np.append(flats[0].any(axis=1), flats[1].any(axis=1))])
        kind, what = (
            "boundary",
            f"The fit is on the boundary: {some_rows(uninflated, data.rows)} need no extra zeros",
        )
        if certain.any() and not uninflated.all():
            kind, what = (
                "separation",
                f"Separation: {some_rows(certain, data.rows)} can be predicted to be 0 for certain",
            )
        mend = (
            "This is the Poisson fit: use family='poisson'." if uninflated.all() else "Try a smaller model."
        )
        findings[kind] = (
            f"{what}. There is no finite estimate, standard error or Wald test for {runaways}. {mend}"
        )
    else:
        root = root_of_inverse(information)
    if failure := convergence_failure(ascent, root):
        findings["not converged"], root = failure, np.full_like(root, np.nan)
    first, second = (
        basis.with_escapes(basis.estimates(theta, rows), flat, np.zeros(len(flat)))
        for basis, theta, rows, flat in ((count, beta, root[:k], flats[0]), (zero, gamma, root[k:], flats[1]))
    )
    return (first, second), findings


def _joined(parts: tuple[Estimates, Estimates]) -> Estimates:
    def flags(name: str) -> np.ndarray | None:
        found = [getattr(part, name) for part in parts]
        filled = [
            np.zeros(len(p.values), dtype=bool) if f is None else f for p, f in zip(parts, found, strict=True)
        ]
        return None if all(f is None for f in found) else np.concatenate(filled)

    values = np.concatenate([part.uncentred(part.values) for part in parts])
    root = np.concatenate([part.uncentred(part.root) for part in parts])
    return Estimates(values, root, aliased=flags("aliased"), diverging=flags("diverging"))


@compiled
def inflated_row(y: float, eta: float, zeta: float) -> tuple[float, float, float, float, float, float]:
    """A row's deviance; lambda; pi and 1 - pi; and r and 1 - r, the chance that a zero there is an
    extra one."""
    deviance, _, rate = row_terms(POISSON, LOG, math.inf, y, eta, False)
    pi, not_pi, minus_log_not_pi = logistic(zeta)
    r, not_r, minus_log_not_r = logistic(zeta + rate)
    if y > 0:
        return deviance + 2 * minus_log_not_pi, rate, pi, not_pi, r, not_r
    # P(0) = pi / r = (1 - pi) exp(-lambda) / (1 - r). Each form is exact where the other cancels.
    loss = logistic(-zeta)[2] + math.log(r) if r > 0.5 else minus_log_not_pi + rate - minus_log_not_r
    return 2 * loss, rate, pi, not_pi, r, not_r


@compiled
def _deviances(y: np.ndarray, eta: np.ndarray, zeta: np.ndarray) -> np.ndarray:
    deviances = np.empty(len(y))
    for i in range(len(y)):
        deviances[i] = inflated_row(y[i], eta[i], zeta[i])[0]
    return deviances


@compiled
def _evaluate(
    first: int,
    last: int,
    x: np.ndarray,
    x_offset: np.ndarray,
    z: np.ndarray,
    z_offset: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    theta: np.ndarray,
    observed: bool,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The information is that of knowing which zeros are extra, less what not knowing it costs."""
    k = len(x)
    deviance, score, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    for start in range(first, last, BLOCK):
        eta, zeta = (
            linear_predictor(x, x_offset, theta, start),
            linear_predictor(z, z_offset, theta[k:], start),
        )
        work = np.empty((5, len(eta)))
        u_count, u_zero, w_count, w_mixed, w_zero = work[0], work[1], work[2], work[3], work[4]
        for i in range(len(eta)):
            count, prior = y[start + i], weights[start + i]
            row_deviance, rate, pi, not_pi, r, not_r = inflated_row(count, eta[i], zeta[i])
            extra, not_extra = (r, not_r) if count == 0 else (0.0, 1.0)
            deviance += prior * row_deviance
            u_count[i] = prior * not_extra * (count - rate)
            u_zero[i] = prior * (extra * not_pi - not_extra * pi)
            poisson_share, doubt = (not_extra, extra * not_extra) if observed else (not_pi, pi * not_r)
            w_count[i] = prior * rate * (poisson_share - doubt * rate)
            w_mixed[i] = -prior * doubt * rate
            w_zero[i] = prior * (pi * not_pi - doubt)
        add_sums(score, x, u_count, start)
        add_sums(score[k:], z, u_zero, start)
        add_cross_products(information, 0, 0, x, w_count, x, start)
        add_cross_products(information, k, 0, z, w_mixed, x, start)
        add_cross_products(information, k, k, z, w_zero, z, start)
    mirror_lower_half(information)
    return deviance, score, information
