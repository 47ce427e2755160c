"""The log posterior of a regression of any family, constants included.

Each log likelihood is that of the saturated model, less half the scaled deviance. So the sampler's density is
built from the same unit deviances as the maximum-likelihood fit, and PyMC checks both.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from handwritten.mcmc.target import Target
from handwritten.regression.families import (
    FAMILIES,
    GAMMA,
    NEGATIVE_BINOMIAL,
    row_terms,
    saturated_binomial,
    saturated_poisson,
    unit_deviance,
)
from handwritten.regression.links import LINKS, inverse_link
from handwritten.regression.negative_binomial import saturated_gain, stirling_table
from handwritten.regression.products import linear_predictor
from handwritten.regression.qr import dot
from handwritten.regression.zero_inflated import inflated_row
from ppl_mixture.spec.regression.model import Prior, Regression, require_regression
from ppl_mixture.spec.regression.pieces import BLOCK
from ppl_mixture.support.compiling import compiled
from ppl_mixture.support.errors import InputError

_LOG_2_PI = math.log(2 * math.pi)


class Context(NamedTuple):
    family: int
    link: int
    has_dispersion: bool
    x: np.ndarray
    offset: np.ndarray
    z: np.ndarray
    """The columns of the zero part: none, unless the model is zero-inflated."""
    zero_offset: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    distinct_weights: np.ndarray
    weight_counts: np.ndarray
    constant: float
    """The part of the saturated log likelihood that holds no parameter."""
    prior: Prior
    centre: np.ndarray
    root: np.ndarray
    """A position is u, with beta = centre + root @ u, and then ln phi or ln kappa."""


def target_of(model: Regression, centre: np.ndarray, root: np.ndarray) -> Target:
    data = model.data
    distinct, counts = np.unique(data.weights, return_counts=True)
    context = Context(
        FAMILIES["poisson" if data.zero_design else model.family].code,
        LINKS[model.link].code,
        data.family.has_dispersion,
        model.columns,
        data.design.offset,
        model.zero_columns,
        (data.zero_design or data.design).offset,
        data.y,
        data.weights,
        distinct,
        counts,
        _constant(model),
        model.prior,
        centre,
        np.ascontiguousarray(root),
    )
    return Target(_log_density, context, len(model.names) + bool(model.extra))


def regression_log_posterior(model: Regression, draws: Mapping[str, Any]) -> np.ndarray:
    """ln prior + ln likelihood at `beta` and the family's `sigma2`, `phi` or `kappa`, with no Jacobian.

    `draws` may have leading axes, as a run's posterior does. Outside the support the result is -inf.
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


def _constant(model: Regression) -> float:
    y, weights = model.data.y, model.data.weights
    if model.family == "binomial":
        return saturated_binomial(y, weights, model.data.trials)
    if model.data.family.counts:
        return saturated_poisson(y, weights)
    if model.family == "gamma":
        return -float(np.log(y).sum())
    normal = float(np.log(weights).sum() - len(y) * _LOG_2_PI) / 2
    return normal if model.family == "gaussian" else normal - 1.5 * float(np.log(y).sum())


@compiled
def _log_density(position: np.ndarray, c: Context) -> tuple[float, float]:
    beta = c.centre.copy()
    for j in range(len(beta)):
        beta[j] += dot(c.root[j], position)
    phi = math.exp(position[-1]) if c.has_dispersion else 1.0
    kappa = math.exp(position[-1]) if c.family == NEGATIVE_BINOMIAL else math.inf

    log_prior = _log_prior_of_beta(beta, phi, c.prior)
    if c.has_dispersion:  # The density of ln phi: the inverse-gamma's, times the Jacobian phi.
        shape, rate = c.prior.dof / 2, c.prior.scale / 2
        log_prior += shape * math.log(rate / phi) - rate / phi - math.lgamma(shape)
    elif c.family == NEGATIVE_BINOMIAL:
        standard = (position[-1] - c.prior.log_kappa_mean) / c.prior.log_kappa_sd
        log_prior -= (standard**2 + _LOG_2_PI) / 2 + math.log(c.prior.log_kappa_sd)
    return log_prior, _saturated(phi, kappa, c) - _deviance(beta, kappa, c) / (2 * phi)


@compiled
def _log_prior_of_beta(beta: np.ndarray, phi: float, prior: Prior) -> float:
    total = 0.0
    for j in range(len(beta)):
        precision = prior.precision[j] / phi
        total += math.log(precision) - _LOG_2_PI - precision * (beta[j] - prior.mean[j]) ** 2
    return total / 2


@compiled
def _saturated(phi: float, kappa: float, c: Context) -> float:
    """The log likelihood with every mean at its response."""
    total = c.constant
    if c.family == GAMMA:
        for i in range(len(c.distinct_weights)):
            shape = c.distinct_weights[i] / phi
            total += c.weight_counts[i] * _gamma_peak(shape)
    elif c.has_dispersion:
        total -= len(c.y) * math.log(phi) / 2
    elif c.family == NEGATIVE_BINOMIAL:
        table = stirling_table(kappa)
        for i in range(len(c.y)):
            total += c.weights[i] * saturated_gain(c.y[i], kappa, table)[0]
    return total


@compiled
def _gamma_peak(shape: float) -> float:
    """a ln a - a - ln Gamma(a). For a large shape these terms cancel, and Stirling's series does not."""
    if shape > 1e4:
        return (math.log(shape) - _LOG_2_PI) / 2 - 1 / (12 * shape)
    return shape * math.log(shape) - shape - math.lgamma(shape)


@compiled
def _deviance(beta: np.ndarray, kappa: float, c: Context) -> float:
    """NaN if a mean is outside the family's range."""
    total = 0.0
    for start in range(0, len(c.y), BLOCK):
        eta, y, weights = linear_predictor(c.x, c.offset, beta, start), c.y[start:], c.weights[start:]
        if len(c.z):
            zeta = linear_predictor(c.z, c.zero_offset, beta[len(c.x) :], start)
            for i in range(len(eta)):
                total += weights[i] * inflated_row(y[i], eta[i], zeta[i])[0]
        elif c.family == NEGATIVE_BINOMIAL:
            for i in range(len(eta)):
                total += weights[i] * unit_deviance(
                    c.family, y[i], inverse_link(c.link, eta[i])[0], 0.0, kappa
                )
        else:
            for i in range(len(eta)):
                total += weights[i] * row_terms(c.family, c.link, kappa, y[i], eta[i], False)[0]
    return total
