"""The model: x_i ~ sum_k w_k N(mu_k, sigma2_k), where N(m, v) has variance v.

unknown weights    w ~ Dirichlet(gamma)
known variances    mu_k ~ N(alpha_k, 1 / lam_k)
unknown variances  sigma2_k ~ IG(nu_k / 2, beta_k / 2), mu_k ~ N(alpha_k, sigma2_k / lam_k)
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

type Array = np.ndarray
type Pair = tuple[Array, Array]
type Rng = np.random.Generator


class Theta(NamedTuple):
    """The parameters, known ones too. Each has an entry per component."""

    w: Array
    mu: Array
    sigma2: Array


class LabPrior(NamedTuple):
    """The hyperparameters, each with an entry per component, and what is unknown."""

    gamma: Array
    alpha: Array
    lam: Array
    nu: Array
    beta: Array
    unknown_weights: bool
    unknown_variances: bool


def log_normal(x: Array, m: Array, v: Array) -> Array:
    return -np.log(2 * np.pi * v) / 2 - (x - m) ** 2 / (2 * v)


def log_inverse_gamma(s: float, a: float, b: float) -> float:
    return a * np.log(b) - lgamma(a) - (a + 1) * np.log(s) - b / s


def log_dirichlet(w: Array, gamma: Array) -> float:
    return lgamma(gamma.sum()) - sum(map(lgamma, gamma)) + (gamma - 1) @ np.log(w)


def log_terms(x: Array, theta: Theta) -> Array:
    """log w_k N(x_i; mu_k, sigma2_k), in row k and column i."""
    components = zip(*theta, strict=True)
    return np.array([np.log(w) + log_normal(x, m, v) for w, m, v in components])


def allocation_probabilities(x: Array, theta: Theta) -> Array:
    """P(z_i = k), in row k and column i."""
    terms = log_terms(x, theta)
    odds = np.exp(terms - terms.max(axis=0))  # scaled, or all could be 0
    return odds / odds.sum(axis=0)


def log_likelihood(x: Array, theta: Theta) -> float:
    return np.logaddexp.reduce(log_terms(x, theta), axis=0).sum()


def log_prior(theta: Theta, prior: LabPrior) -> float:
    w, mu, sigma2 = theta
    total = log_dirichlet(w, prior.gamma) if prior.unknown_weights else 0.0
    if not prior.unknown_variances:
        return total + log_normal(mu, prior.alpha, 1 / prior.lam).sum()
    total += sum(map(log_inverse_gamma, sigma2, prior.nu / 2, prior.beta / 2))
    return total + log_normal(mu, prior.alpha, sigma2 / prior.lam).sum()


def log_posterior(x: Array, theta: Theta, prior: LabPrior) -> float:
    return log_likelihood(x, theta) + log_prior(theta, prior)
