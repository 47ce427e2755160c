"""The log posterior of a regression of any family, constants included.

Each log likelihood is that of the saturated model, less half the scaled deviance. So the sampler's density is
built from the same unit deviances as the maximum-likelihood fit, and PyMC checks both.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from handwritten.mcmc.target import Target
from handwritten.regression import families
from handwritten.regression.families import GAMMA, NEGATIVE_BINOMIAL, inverse_link, row_terms, unit_deviance
from handwritten.regression.likelihood import Likelihood, likelihood_of
from handwritten.regression.negative_binomial import saturated_gains
from handwritten.regression.normal_equations import linear_predictor
from handwritten.regression.qr import dot
from handwritten.regression.zero_inflated import inflated_row
from ppl_mixture.spec.regression.model import Regression, RegressionPrior, require_regression
from ppl_mixture.spec.regression.pieces import BLOCK
from ppl_mixture.support.compiling import compiled
from ppl_mixture.support.errors import InputError

_LOG_2_PI = math.log(2 * math.pi)
_LARGE_SHAPE = 1e4  # From here on, one term of Stirling's series is exact to rounding.


class PosteriorTerms(NamedTuple):
    rows: Likelihood
    has_dispersion: bool
    z: np.ndarray
    """The columns of the zero part: none, unless the model is zero-inflated."""
    zero_offset: np.ndarray
    distinct_weights: tuple[np.ndarray, ...]
    """Each weight that occurs, and how often."""
    constant: float
    """The part of the saturated log likelihood that holds no parameter."""
    prior: RegressionPrior
    centre: np.ndarray
    root: np.ndarray
    """A position is u, with beta = centre + root @ u, and then ln phi or ln kappa."""


def target_of(model: Regression, centre: np.ndarray, root: np.ndarray) -> Target:
    data, has_dispersion = model.data, model.data.family.has_dispersion
    rows = likelihood_of(data, model.family, model.link, math.inf, model.columns)
    zero_part = model.zero_columns, data.designs[-1].offset
    weights, constant = np.unique(data.weights, return_counts=True), families.saturated_constant(data)
    root = np.ascontiguousarray(root)
    context = PosteriorTerms(rows, has_dispersion, *zero_part, weights, constant, model.prior, centre, root)
    return Target(_log_density, context, len(model.names) + bool(model.extra))


def regression_log_posterior(model: Regression, draws: Mapping[str, Any]) -> np.ndarray:
    """The hand-written log posterior of a regression: ln prior + ln likelihood, with no Jacobian.

    Parameters
    ----------
    model
        The regression, with its data and prior.
    draws
        `beta`, and the family's `sigma2`, `phi` or `kappa`. They may have leading axes, as in a run.

    Returns
    -------
    numpy.ndarray
        A value for each draw, constants included; -inf outside the support.

    Examples
    --------
    >>> from handwritten import regression_log_posterior
    >>> from ppl_mixture import Regression
    >>> model = Regression("n ~ 1", {"n": [0, 1]}, "poisson", prior_mean=0, prior_precision=1)
    >>> regression_log_posterior(model, {"beta": [[0.0], [1.0]]}).round(3)
    array([-2.919, -5.856])
    """
    require_regression(model)
    k, needed = len(model.names), ["beta", *filter(None, [model.extra])]
    if any(name not in draws for name in needed) or np.shape(draws["beta"])[-1:] != (k,):
        raise InputError(f"The draws need {' and '.join(needed)}, with {k} coefficients on beta's last axis.")
    beta, target = np.asarray(draws["beta"], dtype=float), target_of(model, np.zeros(k), np.eye(k))
    if not model.extra:
        return target.evaluate(beta.reshape(-1, k)).reshape(beta.shape[:-1])
    with np.errstate(all="ignore"):
        log_extra = np.log(np.broadcast_to(draws[model.extra], beta.shape[:-1])).ravel()
        values = target.evaluate(np.column_stack([beta.reshape(-1, k), log_extra])) - log_extra
    return np.where(np.isnan(values), -np.inf, values).reshape(beta.shape[:-1])


@compiled
def _log_density(position: np.ndarray, c: PosteriorTerms) -> tuple[float, float]:
    beta = c.centre.copy()
    for j in range(len(beta)):
        beta[j] += dot(c.root[j], position)
    phi = math.exp(position[-1]) if c.has_dispersion else 1.0
    kappa = math.exp(position[-1]) if c.rows.family == NEGATIVE_BINOMIAL else math.inf

    log_prior = _log_prior_of_beta(beta, phi, c.prior)
    if c.has_dispersion:  # The density of ln phi: the inverse-gamma's, times the Jacobian phi.
        shape, rate = c.prior.dof / 2, c.prior.scale / 2
        log_prior += shape * math.log(rate / phi) - rate / phi - math.lgamma(shape)
    elif c.rows.family == NEGATIVE_BINOMIAL:
        standard = (position[-1] - c.prior.log_kappa_mean) / c.prior.log_kappa_sd
        log_prior -= (standard**2 + _LOG_2_PI) / 2 + math.log(c.prior.log_kappa_sd)
    return log_prior, _saturated(phi, kappa, c) - _deviance(beta, kappa, c) / (2 * phi)


@compiled
def _log_prior_of_beta(beta: np.ndarray, phi: float, prior: RegressionPrior) -> float:
    total = 0.0
    for j in range(len(beta)):
        precision = prior.precision[j] / phi
        total += math.log(precision) - _LOG_2_PI - precision * (beta[j] - prior.mean[j]) ** 2
    return total / 2


@compiled
def _saturated(phi: float, kappa: float, c: PosteriorTerms) -> float:
    """The log likelihood with every mean at its response."""
    total = c.constant
    if c.rows.family == GAMMA:
        for weight, count in zip(*c.distinct_weights):  # noqa: B905 (Numba's zip has no strict)
            total += count * _gamma_peak(weight / phi)
    elif c.has_dispersion:
        total -= len(c.rows.y) * math.log(phi) / 2
    elif c.rows.family == NEGATIVE_BINOMIAL:
        total += saturated_gains(c.rows.y, c.rows.weights, kappa)
    return total


@compiled
def _gamma_peak(shape: float) -> float:
    """a ln a - a - ln Gamma(a). For a large shape these terms cancel, and Stirling's series does not."""
    if shape > _LARGE_SHAPE:
        return (math.log(shape) - _LOG_2_PI) / 2 - 1 / (12 * shape)
    return shape * math.log(shape) - shape - math.lgamma(shape)


@compiled
def _deviance(beta: np.ndarray, kappa: float, c: PosteriorTerms) -> float:
    """NaN if a mean is outside the family's range."""
    (family, link, _, x, offset, all_y, all_weights), total = c.rows, 0.0
    for start in range(0, len(all_y), BLOCK):
        eta, y, weights = linear_predictor(x, offset, beta, start), all_y[start:], all_weights[start:]
        if len(c.z):
            zeta = linear_predictor(c.z, c.zero_offset, beta[len(x) :], start)
            for i in range(len(eta)):
                total += weights[i] * inflated_row(y[i], eta[i], zeta[i])[0]
        elif family == NEGATIVE_BINOMIAL:
            for i in range(len(eta)):
                total += weights[i] * unit_deviance(family, y[i], inverse_link(link, eta[i])[0], 0.0, kappa)
        else:
            for i in range(len(eta)):
                total += weights[i] * row_terms(family, link, kappa, y[i], eta[i], False)[0]
    return total
