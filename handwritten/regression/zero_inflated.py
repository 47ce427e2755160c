"""The zero-inflated Poisson: an extra zero with probability pi, else a Poisson count of mean lambda.

logit pi = z'gamma and ln lambda = x'beta are fitted together.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from handwritten.regression import counts
from handwritten.regression.basis import Basis, basis_for
from handwritten.regression.estimates import Estimates, joined
from handwritten.regression.families import LOG, POISSON, logistic, row_terms
from handwritten.regression.findings import Findings, convergence_failure, covariance_root, some_rows
from handwritten.regression.generalized_fit import GeneralizedFit, Predictor
from handwritten.regression.likelihood import Likelihood
from handwritten.regression.newton import FitOptions, NewtonRun, best_of, maximise_likelihood
from handwritten.regression.normal_equations import add_cross_products, add_sums, linear_predictor
from handwritten.regression.search import Climb, climb
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.design import by_coefficient
from ppl_mixture.spec.regression.pieces import BLOCK
from ppl_mixture.support.compiling import compiled
from ppl_mixture.support.errors import InputError, listed, one_of

_VANISHED = 1e-7  # A mean or a probability this small was on its way to 0 when Newton's method stopped.


@dataclass(frozen=True, eq=False, repr=False)
class ZeroInflatedFit(GeneralizedFit):
    """The coefficients of the zero part follow those of the count part, with `zero_` before their names.

    `predict` gives the mean (1 - pi) lambda; or by `scale`, lambda ("count"), pi ("zero") or the mean's
    log ("link").
    """

    parts: tuple[Estimates, Estimates]

    def _etas(self) -> list[np.ndarray]:
        return list(map(Estimates.linear_predictor, self.parts, self.data.designs))

    def _rows_at(self, *etas: np.ndarray) -> tuple[np.ndarray, ...]:
        eta, zeta = etas
        mean = special.expit(-zeta) * np.exp(eta)
        return mean, mean * (1 + special.expit(zeta) * np.exp(eta)), _deviances(self.data.y, eta, zeta)

    def _predictor(self, scale: str, new_rows: Any, offset: Any) -> Predictor:
        one_of("scale", scale, ("mean", "count", "zero", "link"))
        count, zero = self.parts
        x, z = map(Estimates.predictable, self.parts, self.data.designs, [new_rows] * 2, [offset, None])
        eta, zeta = count.linear_predictor(x), zero.linear_predictor(z)
        # The predictor on which the interval is symmetric, and its derivatives in eta and zeta.
        whole = eta + special.log_expit(-zeta), 1.0, -special.expit(zeta)
        linear, in_eta, in_zeta = {"count": (eta, 1.0, 0.0), "zero": (zeta, 0.0, 1.0)}.get(scale, whole)

        def variances() -> np.ndarray:
            root = in_eta * count.times(count.root.T, x.columns)
            root += in_zeta * zero.times(zero.root.T, z.columns)
            unknown = count.leans_on(count.escapes, x.columns) & (scale != "zero")
            unknown |= zero.leans_on(zero.escapes, z.columns) & (np.abs(in_zeta) > _VANISHED)
            return np.where(unknown, np.nan, np.square(root).sum(axis=0))

        return pd.Series(linear, x.rows), {"zero": "logit", "link": "identity"}.get(scale, "log"), variances

    def _count_probabilities(self, count: int) -> np.ndarray:
        eta, zeta = self._etas()
        extra = special.expit(zeta) if count == 0 else 0.0
        return extra + special.expit(-zeta) * counts.probabilities(count, np.exp(eta))

    def _refit(self, data: Dataset, options: FitOptions) -> GeneralizedFit:
        return fit_zero_inflated(data, options)


def fit_zero_inflated(data: Dataset, options: FitOptions) -> ZeroInflatedFit:
    """Newton's method on both parts together, from the Poisson fit."""
    if not all(len(design.columns) for design in data.designs):
        raise InputError("Each part of a zero-inflated model needs a coefficient.")
    model, count, _, floor = poisson = climb(data, "poisson", options._replace(start=None))
    bases = count, (zero := basis_for(data.designs[1]))
    objective = model.objective(_evaluate, zero.columns, zero.design.offset)
    starts = _starts(poisson, zero)
    if options.start is not None:
        given = np.split(by_coefficient("start", options.start, data.names), [len(data.design.columns)])
        starts = iter([np.append(*map(Basis.theta_of, bases, given))])
    units = np.append(count.sizes, zero.sizes)
    ascent = best_of(*(maximise_likelihood(objective, start, options, floor, units) for start in starts))
    if ascent is None:
        raise InputError("The zero-inflated likelihood is 0 at the start. Pass another start=.")
    # As in pscl, standard errors come from the observed information, with its block between the two parts.
    parts, findings = _examine(data, count, zero, ascent, objective(ascent.theta, True)[2])
    shared = data, joined(parts), max(ascent.deviance, 0.0), "log", options, ascent, bases, findings
    return ZeroInflatedFit(*shared, math.inf, parts)


def _starts(poisson: Climb, zero: Basis) -> Iterator[np.ndarray]:
    """The likelihood can have several peaks. Start with few of the zeros as extra ones, and with most."""
    model = poisson.model
    zeros = model.weights @ (model.y == 0) / model.weights.sum()
    for share in (0.3, 0.9):
        pi = min(max(share * zeros, 0.01), 0.95)
        beta, gamma = poisson.ascent.theta.copy(), np.zeros(len(zero.columns))
        if poisson.basis.design.intercept:
            beta[0] -= math.log1p(-pi) / model.x[0, 0]
        if zero.design.intercept:
            gamma[0] = (special.logit(pi) - zero.design.offset.mean()) / zero.columns[0, 0]
        yield np.concatenate([beta, gamma])


def _examine(
    data: Dataset, count: Basis, zero: Basis, ascent: NewtonRun, information: np.ndarray
) -> tuple[tuple[Estimates, Estimates], Findings]:
    k = len(count.columns)
    beta, gamma = ascent.theta[:k], ascent.theta[k:]
    rate, zeta = np.exp(beta @ count.columns + count.design.offset), gamma @ zero.columns + zero.design.offset
    certain = (data.y == 0) & (special.expit(-zeta) * rate < _VANISHED)
    uninflated = special.expit(zeta) < _VANISHED
    flats = [count.flat_without(certain), zero.flat_without(certain | uninflated)]
    root = covariance_root(information, [count, zero], flats)
    findings: Findings = {}
    if (running := np.concatenate([flat.any(axis=1) for flat in flats])).any():
        lost = f"There is no finite estimate, standard error or Wald test for {listed(data.names[running])}."
        mend = "This is the Poisson fit: use family='poisson'." if uninflated.all() else "Drop a term."
        if certain.any() and not uninflated.all():
            what = f"{some_rows(certain, data.rows)} can be predicted to be 0 for certain"
            findings["separation"] = f"Separation: {what}. {lost} {mend}"
        else:
            what = f"{some_rows(uninflated, data.rows)} need no extra zeros"
            findings["boundary"] = f"The fit is on the boundary: {what}. {lost} {mend}"
    if failure := convergence_failure(ascent, root):
        findings["not converged"], root = failure, np.full_like(root, np.nan)
    return (count.estimates(beta, root[:k], flats[0]), zero.estimates(gamma, root[k:], flats[1])), findings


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
    model: Likelihood, z: np.ndarray, z_offset: np.ndarray, first: int, last: int, theta: Any, observed: bool
) -> tuple[Any, ...]:
    """The information is that of knowing which zeros are extra, less what not knowing it costs."""
    x, y, weights, k = model.x, model.y, model.weights, len(model.x)
    deviance, score, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    for start in range(first, last, BLOCK):
        eta = linear_predictor(x, model.offset, theta, start)
        zeta = linear_predictor(z, z_offset, theta[k:], start)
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
    return deviance, score, information
