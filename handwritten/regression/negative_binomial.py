"""The negative binomial: Poisson counts whose means vary as a gamma, so that Var y = mu + mu^2 / kappa."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import optimize, special

from handwritten.regression.exponential_family import Climb, Options, climb, conclude, fit_exponential_family
from handwritten.regression.families import (
    FAMILIES,
    NEGATIVE_BINOMIAL,
    log_ratio,
    saturated_poisson,
    unit_deviance,
)
from handwritten.regression.generalized_fit import GeneralizedFit
from handwritten.regression.hypotheses import HypothesisTest, chi2_test
from handwritten.regression.links import inverse_link, means_and_slopes
from handwritten.regression.newton import Ascent, maximise_likelihood
from handwritten.regression.products import (
    add_cross_products,
    add_sums,
    linear_predictor,
    mirror_lower_half,
    summed_over_rows,
)
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.pieces import BLOCK
from ppl_mixture.support.compiling import compiled

_SERIES_FROM = 16
_NO_GAIN = 1e-10
_LOG_KAPPAS = (-10.0, 25.0)  # From nearly all zeros to the Poisson, within rounding.


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomialFit(GeneralizedFit):
    """Its `iterations` show the deviance from the saturated Poisson model, since `deviance` changes
    with kappa."""

    kappa_se: float
    poisson_deviance: float
    options: Options

    @cached_property
    def deviance(self) -> float:
        return max(float(self.data.weights @ self._rows[2]), 0.0)

    @property
    def parameter_count(self) -> int:
        return self.rank + 1

    @property
    def poisson_log_likelihood(self) -> float:
        return saturated_poisson(self.data.y, self.data.weights) - self.poisson_deviance / 2

    def poisson_test(self) -> HypothesisTest:
        """T = 2 (l - l of the Poisson fit). The null is on the boundary, so p is half that of chi2(1)."""
        test = chi2_test(max(self.poisson_deviance - self.ascent.deviance, 0.0), 1)
        return replace(test, p=test.p / 2 if test.statistic else 1.0)

    def likelihood_ratio(self, other: object = None) -> HypothesisTest:
        # Unlike the analysis of deviance, this gives the null model a kappa of its own.
        if other is None and self.data.design.intercept:
            other = fit_negative_binomial(self.data.only(()), self.options._replace(start=None))
        return super().likelihood_ratio(other)

    @property
    def _parameter_names(self) -> list[str]:
        return [*self.names, "kappa"] if math.isfinite(self.kappa) else list(self.names)

    @property
    def _comparable_deviance(self) -> float:
        return self.ascent.deviance

    def _log_likelihood_at(self, deviance: float) -> float:
        return super()._log_likelihood_at(self.ascent.deviance + deviance - self.deviance)

    def _count_probabilities(self, count: int) -> np.ndarray:
        if math.isinf(kappa := self.kappa):
            return super()._count_probabilities(count)
        mu = self._rows[0]
        ways = -math.log(kappa + count) - special.betaln(kappa, count + 1)
        return np.exp(ways + special.xlogy(count, mu / (mu + kappa)) - kappa * np.log1p(mu / kappa))


def fit_negative_binomial(data: Dataset, options: Options) -> NegativeBinomialFit:
    """Newton's method on the coefficients and ln kappa together, from the Poisson fit."""
    poisson = climb(data, "poisson", options)
    ascent, basis = _climb_with_kappa(data, poisson, options), poisson.basis
    gain = poisson.ascent.deviance - ascent.deviance if ascent else 0.0
    if ascent is None or gain <= _NO_GAIN * (poisson.ascent.deviance + poisson.floor):
        estimates, findings = conclude(poisson, data, options)
        findings["boundary"] = (
            "The fit is on the boundary: the counts vary no more than Poisson counts, so kappa is infinite "
            "and this is the Poisson fit. Use family='poisson'."
        )
        ascent, kappa, kappa_se, parameters_of = poisson.ascent, math.inf, math.nan, basis.coefficients
    else:
        kappa, curvature = math.exp(ascent.theta[-1]), ascent.information[-1, -1]
        model = poisson.model._replace(family=FAMILIES["negative_binomial"], kappa=kappa)
        coefficients_only = ascent._replace(theta=ascent.theta[:-1].copy(), last_step=ascent.last_step[:-1])
        estimates, findings = conclude(Climb(model, basis, coefficients_only, poisson.floor), data, options)
        kappa_se = kappa / math.sqrt(curvature) if ascent.converged and curvature > 0 else math.nan

        def parameters_of(theta: np.ndarray) -> np.ndarray:
            return np.append(basis.coefficients(theta[:-1]), math.exp(theta[-1]))

    refit = partial(fit_exponential_family, options=options._replace(start=None), kappa=kappa)
    shared = data, estimates, options.link, ascent, findings, parameters_of, refit
    return NegativeBinomialFit(*shared, kappa_se, poisson.ascent.deviance, options, kappa=kappa)


def _climb_with_kappa(data: Dataset, poisson: Climb, options: Options) -> Ascent | None:
    model = poisson.model
    mu = means_and_slopes(model.link.code, model.eta(poisson.ascent.theta))[0]
    # This is the score for 1 / kappa at the Poisson fit. Even if it is negative a peak can lie further in.
    excess = model.weights @ ((model.y - mu) ** 2 - model.y)
    kappa = np.clip(model.weights @ mu**2 / excess, 0.01, 1e6 * mu.max() + 1) if excess > 0 else 1.0
    rows = model.link.code, model.columns, model.offset, model.y, model.weights
    objective = summed_over_rows(_evaluate, len(mu), len(model.columns), *rows)
    start, units = np.append(poisson.ascent.theta, math.log(kappa)), np.append(poisson.basis.sizes, 1.0)
    ascent = maximise_likelihood(objective, start, options.settings, poisson.floor, units)
    inside = ascent and ascent.converged and not model.rows_on_the_edge(ascent.theta[:-1]).any()
    if inside or options.link == "log":
        return ascent

    # The other links reach a mean of 0, where joint steps jam. A climb at a fixed kappa gets past that.
    def best_at(log_kappa: float) -> np.ndarray:
        fixed = climb(data, "negative_binomial", options, math.exp(log_kappa))
        return np.append(fixed.ascent.history[-1].theta, log_kappa)

    peak = optimize.minimize_scalar(lambda at: objective(best_at(at), True)[0], bounds=_LOG_KAPPAS)
    last = maximise_likelihood(objective, best_at(peak.x), options.settings, poisson.floor, units)
    return last and last._replace(theta=last.history[-1].theta)  # One more step could cross the edge.


@compiled
def _evaluate(
    first: int,
    last: int,
    link: int,
    columns: np.ndarray,
    offset: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    theta: np.ndarray,
    observed: bool,
) -> tuple[float, np.ndarray, np.ndarray]:
    """The deviance from the saturated Poisson model, with score and information, in (beta, ln kappa)."""
    k, kappa = len(columns), math.exp(theta[-1])
    table = stirling_table(kappa)
    deviance, slope, curvature = 0.0, 0.0, 0.0  # The last two are dl/dkappa and its derivative.
    score, information = np.zeros(k + 1), np.zeros((k + 1, k + 1))
    for start in range(first, last, BLOCK):
        eta = linear_predictor(columns, offset, theta, start)
        u, w, mixed = np.empty(len(eta)), np.empty(len(eta)), np.empty(len(eta))
        for i in range(len(eta)):
            count, prior = y[start + i], weights[start + i]
            mu, _, m, bend = inverse_link(link, eta[i])
            s = m / mu if mu else 0.0  # d ln(mu) / d eta, which is 1 under the log link.
            peak, peak_slope, peak_curvature = saturated_gain(count, kappa, table)
            r = (count - mu) / (mu + kappa)
            deviance += prior * (unit_deviance(NEGATIVE_BINOMIAL, count, mu, 0.0, kappa) - 2 * peak)
            slope += prior * (peak_slope + log_ratio(count + kappa, mu + kappa, count - mu) - r)
            curvature += prior * (peak_curvature + r * r / (count + kappa))
            u[i], expected = prior * kappa * r * s, prior * kappa * mu / (mu + kappa) * s * s
            w[i] = expected * (1 + r) - u[i] * (bend - s) if observed else expected
            mixed[i] = -u[i] * mu / (mu + kappa)
        add_sums(score, columns, u, start)
        add_cross_products(information, 0, 0, columns, w, columns, start)
        if observed:  # Its expectation is 0, which is why scoring can treat beta and kappa apart.
            add_sums(information[k], columns, mixed, start)
    score[k] = kappa * slope
    information[k, k] = -kappa * kappa * curvature - score[k]
    if not observed:  # Any positive figure of this size will do for a step.
        information[k, k] = max(abs(information[k, k]), abs(score[k]))
    mirror_lower_half(information)
    return deviance, score, information


@compiled
def saturated_gain(y: float, kappa: float, table: np.ndarray) -> tuple[float, float, float]:
    """ln f(y) at mu = y, less the Poisson's, and two derivatives in kappa.

    Written with Stirling's error S it is S(kappa + y) - S(kappa) - ln(1 + y / kappa) / 2: the large terms of
    the log gammas have cancelled on paper, so it keeps its digits for any count and any kappa.
    """
    if y == 0:
        return 0.0, 0.0, 0.0
    small = y < _SERIES_FROM
    s, s1, s2 = (
        (table[int(y), 0], table[int(y), 1], table[int(y), 2]) if small else _stirling_series(kappa + y)
    )
    product = kappa * (kappa + y)
    return (
        s - table[0, 0] - math.log1p(y / kappa) / 2,
        s1 - table[0, 1] + y / product / 2,
        s2 - table[0, 2] - y * (2 * kappa + y) / product**2 / 2,
    )


@compiled
def stirling_table(kappa: float) -> np.ndarray:
    """S(z) = ln Gamma(z) - (z - 1/2) ln z + z - ln(2 pi) / 2, S' and S'' at z = kappa, kappa + 1, ..."""
    table = np.empty((_SERIES_FROM, 3))
    s, s1, s2 = _stirling_series(kappa + _SERIES_FROM)
    for count in range(_SERIES_FROM - 1, -1, -1):
        z = kappa + count
        if z >= _SERIES_FROM:
            s, s1, s2 = _stirling_series(z)
        else:  # From Gamma(z + 1) = z Gamma(z).
            log_step, product = math.log1p(1 / z), z * (z + 1)
            s, s1, s2 = (
                s + (z + 0.5) * log_step - 1,
                s1 + log_step - (z + 0.5) / product,
                s2 + 0.5 / product**2,
            )
        table[count, 0], table[count, 1], table[count, 2] = s, s1, s2
    return table


@compiled
def _stirling_series(z: float) -> tuple[float, float, float]:
    s = s1 = s2 = 0.0
    order, power = 1, 1 / z
    for coefficient in (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188):
        term = coefficient * power
        s, s1, s2 = s + term, s1 - order * term, s2 + order * (order + 1) * term
        order, power = order + 2, power / (z * z)
    return s, s1 / z, s2 / (z * z)
