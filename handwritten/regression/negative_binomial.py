"""The negative binomial: Poisson counts whose means vary as a gamma, so that Var y = mu + mu^2 / kappa."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import optimize

from handwritten.regression import families
from handwritten.regression.families import NEGATIVE_BINOMIAL, inverse_link, log_ratio, unit_deviance
from handwritten.regression.findings import examine
from handwritten.regression.generalized_fit import GeneralizedFit
from handwritten.regression.hypotheses import HypothesisTest, chi2_test
from handwritten.regression.likelihood import Likelihood
from handwritten.regression.newton import FitOptions, NewtonRun, maximise_likelihood
from handwritten.regression.normal_equations import add_cross_products, add_sums, linear_predictor
from handwritten.regression.search import Climb, climb
from ppl_mixture.spec.regression.dataset import Dataset
from ppl_mixture.spec.regression.pieces import BLOCK
from ppl_mixture.support.compiling import compiled

_SERIES_FROM = 16  # From here on, five terms of Stirling's series are exact to rounding.
_NO_GAIN = 1e-10  # Of the Poisson deviance: a smaller fall is rounding.
_LOG_KAPPAS = (-10.0, 25.0)  # From nearly all zeros to the Poisson, within rounding.


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomialFit(GeneralizedFit):
    """Its `iterations` measure the deviance from the saturated Poisson model, which kappa does not move."""

    poisson_deviance: float

    @property
    def kappa_se(self) -> float:
        curvature = self.ascent.information[-1, -1]
        is_a_peak = math.isfinite(self.kappa) and self.ascent.converged and curvature > 0
        return self.kappa / math.sqrt(curvature) if is_a_peak else math.nan

    @property
    def log_likelihood(self) -> float:
        return families.log_likelihood_at(self.data, self.ascent.deviance)

    @property
    def poisson_log_likelihood(self) -> float:
        return families.log_likelihood_at(self.data, self.poisson_deviance)

    def poisson_test(self) -> HypothesisTest:
        """T = 2 (l - l of the Poisson fit). The null is on the boundary, so p is half that of chi2(1)."""
        test = chi2_test(max(self.poisson_deviance - self.ascent.deviance, 0.0), 1)
        return replace(test, p=test.p / 2 if test.statistic else 1.0)

    def likelihood_ratio(self, other: Any = None) -> HypothesisTest:
        # Unlike the analysis of deviance, this gives the null model a kappa of its own.
        if other is None and self.data.design.intercept:
            other = fit_negative_binomial(self.data.only(()), self.options._replace(start=None))
        return super().likelihood_ratio(other)

    def facts(self) -> list[tuple[str, str]]:
        *fit, iterations = super().facts()
        kappa, test = f"{self.kappa:.5g}, standard error {self.kappa_se:.4g}", str(self.poisson_test())
        kappa = "infinite" if math.isinf(self.kappa) else kappa
        return [*fit, ("Kappa (theta in R)", kappa), ("Against the Poisson", test), iterations]


def fit_negative_binomial(data: Dataset, options: FitOptions) -> NegativeBinomialFit:
    """Newton's method on the coefficients and ln kappa together, from the Poisson fit."""
    model, basis, first, floor = poisson = climb(data, "poisson", options)
    ascent = _climb_with_kappa(data, poisson, options)
    if ascent is None or first.deviance - ascent.deviance <= _NO_GAIN * (first.deviance + floor):
        (estimates, findings), ascent, deviance = examine(poisson, options), first, first.deviance
        findings["boundary"] = (
            "The fit is on the boundary: the counts vary no more than Poisson counts, so kappa is infinite "
            "and this is the Poisson fit. Use family='poisson'."
        )
    else:
        model = model._replace(family=NEGATIVE_BINOMIAL, kappa=math.exp(ascent.theta[-1]))
        at_kappa = ascent._replace(theta=ascent.theta[:-1].copy(), last_step=ascent.last_step[:-1])
        estimates, findings = examine(Climb(model, basis, at_kappa, floor), options)
        deviance = ascent.deviance + 2 * saturated_gains(data.y, data.weights, model.kappa)
    shared = data, estimates, max(deviance, 0.0), options.link, options, ascent, (basis,), findings
    return NegativeBinomialFit(*shared, model.kappa, first.deviance)


def _climb_with_kappa(data: Dataset, poisson: Climb, options: FitOptions) -> NewtonRun | None:
    model, basis, first, floor = poisson
    mu = families.means_and_slopes(model.link, model.eta(first.theta))[0]
    # This is the score for 1 / kappa at the Poisson fit. Even if it is negative a peak can lie further in.
    excess = model.weights @ ((model.y - mu) ** 2 - model.y)
    # The start is by moments, kept clear of all zeros and of the Poisson, where the likelihood is flat.
    kappa = np.clip(model.weights @ mu**2 / excess, 0.01, 1e6 * mu.max() + 1) if excess > 0 else 1.0
    objective, units = model.objective(_evaluate), np.append(basis.sizes, 1.0)
    ascent = maximise_likelihood(objective, np.append(first.theta, math.log(kappa)), options, floor, units)
    inside = ascent and ascent.converged and not model.rows_on_the_edge(ascent.theta[:-1]).any()
    if inside or options.link == "log":
        return ascent

    # The other links reach a mean of 0, where joint steps jam. A climb at a fixed kappa gets past that.
    def best_at(log_kappa: float) -> np.ndarray:
        fixed = climb(data, "negative_binomial", options, math.exp(log_kappa))
        return np.append(fixed.ascent.history[-1].theta, log_kappa)

    peak = optimize.minimize_scalar(lambda at: objective(best_at(at), True)[0], bounds=_LOG_KAPPAS)
    last = maximise_likelihood(objective, best_at(peak.x), options, floor, units)
    return last and last._replace(theta=last.history[-1].theta)  # One more step could cross the edge.


@compiled
def _evaluate(model: Likelihood, first: int, last: int, theta: np.ndarray, observed: bool) -> tuple[Any, ...]:
    """The deviance from the saturated Poisson model, with score and information, in (beta, ln kappa)."""
    _, link, _, columns, offset, y, weights = model
    k, kappa = len(columns), math.exp(theta[-1])
    table = _stirling_table(kappa)
    deviance, slope, curvature = 0.0, 0.0, 0.0  # The last two are dl/dkappa and its derivative.
    score, information = np.zeros(k + 1), np.zeros((k + 1, k + 1))
    for start in range(first, last, BLOCK):
        eta = linear_predictor(columns, offset, theta, start)
        u, w, mixed = np.empty(len(eta)), np.empty(len(eta)), np.empty(len(eta))
        for i in range(len(eta)):
            count, prior = y[start + i], weights[start + i]
            mu, _, m, bend = inverse_link(link, eta[i])
            s = m / mu if mu else 0.0  # d ln(mu) / d eta, which is 1 under the log link.
            peak, peak_slope, peak_curvature = _saturated_gain(count, kappa, table)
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
    return deviance, score, information


@compiled
def saturated_gains(y: np.ndarray, weights: np.ndarray, kappa: float) -> float:
    """The log likelihood at mu = y, less the Poisson's."""
    table, total = _stirling_table(kappa), 0.0
    for i in range(len(y)):
        total += weights[i] * _saturated_gain(y[i], kappa, table)[0]
    return total


@compiled
def _saturated_gain(y: float, kappa: float, table: np.ndarray) -> tuple[float, float, float]:
    """ln f(y) at mu = y, less the Poisson's, and two derivatives in kappa.

    Written with Stirling's error S it is S(kappa + y) - S(kappa) - ln(1 + y / kappa) / 2: the large terms of
    the log gammas have cancelled on paper, so it keeps its digits for any count and any kappa.
    """
    if y == 0:
        return 0.0, 0.0, 0.0
    if y < _SERIES_FROM:
        s, s1, s2 = table[int(y), 0], table[int(y), 1], table[int(y), 2]
    else:
        s, s1, s2 = _stirling_series(kappa + y)
    product = kappa * (kappa + y)
    gain = s - table[0, 0] - math.log1p(y / kappa) / 2
    return gain, s1 - table[0, 1] + y / product / 2, s2 - table[0, 2] - y * (2 * kappa + y) / product**2 / 2


@compiled
def _stirling_table(kappa: float) -> np.ndarray:
    """S(z) = ln Gamma(z) - (z - 1/2) ln z + z - ln(2 pi) / 2, S' and S'' at z = kappa, kappa + 1, ..."""
    table = np.empty((_SERIES_FROM, 3))
    s, s1, s2 = _stirling_series(kappa + _SERIES_FROM)
    for count in range(_SERIES_FROM - 1, -1, -1):
        z = kappa + count
        if z >= _SERIES_FROM:
            s, s1, s2 = _stirling_series(z)
        else:  # From Gamma(z + 1) = z Gamma(z).
            log_step, product = math.log1p(1 / z), z * (z + 1)
            s += (z + 0.5) * log_step - 1
            s1 += log_step - (z + 0.5) / product
            s2 += 0.5 / product**2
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
