"""The scale on which Metropolis moves: a point u holds mu, then log sigma2, then log(w_k / w_K).

What is known is left out, and is taken from `known`.
"""

import numpy as np

from handwritten.textbook.posterior import Array, LabPrior, Theta, log_posterior


def to_point(theta: Theta, prior: LabPrior) -> Array:
    w, mu, sigma2 = theta
    return _unknown_parts(mu, np.log(sigma2), np.log(w / w[-1]), prior)


def to_theta(u: Array, known: Theta, prior: LabPrior) -> Theta:
    K = len(known.mu)
    w, mu, sigma2 = known.w, u[:K], known.sigma2
    if prior.unknown_variances:
        sigma2 = np.exp(u[K : 2 * K])
    if prior.unknown_weights:
        odds = np.exp(np.append(u[1 - K :], 0))
        w = odds / odds.sum()
    return Theta(w, mu, sigma2)


def log_density(u: Array, x: Array, known: Theta, prior: LabPrior) -> float:
    """The posterior of u: that of theta, times the Jacobian."""
    theta = to_theta(u, known, prior)
    total = log_posterior(x, theta, prior)
    if prior.unknown_variances:
        total += np.log(theta.sigma2).sum()
    if prior.unknown_weights:
        total += np.log(theta.w).sum()
    return total


def rough_sd(size: int, theta: Theta, prior: LabPrior) -> Array:
    """About the posterior sd of each entry of u near theta, were all `size` allocations known."""
    n = size * theta.w
    precision = (prior.lam + n) / theta.sigma2 if prior.unknown_variances else prior.lam + n / theta.sigma2
    of_log_weights = 1 / (prior.gamma + n)
    return np.sqrt(
        _unknown_parts(1 / precision, 2 / (prior.nu + n), of_log_weights + of_log_weights[-1], prior)
    )


def _unknown_parts(of_mu: Array, of_sigma2: Array, of_w: Array, prior: LabPrior) -> Array:
    parts = [of_mu] + [of_sigma2] * prior.unknown_variances + [of_w[:-1]] * prior.unknown_weights
    return np.concatenate(parts)
