"""Gibbs sampling. Component k's points have count n_k, sum S_k, mean m_k and centred squares Q_k."""

import numpy as np

from handwritten.textbook.posterior import Array, LabPrior, Pair, Rng, Theta, allocation_probabilities


def draw_z(x: Array, theta: Theta, rng: Rng) -> Array:
    p = allocation_probabilities(x, theta)
    u = rng.random(len(x))
    return (u > p.cumsum(axis=0)[:-1]).sum(axis=0)  # the slice that u falls in


def draw_mu(n: Array, S: Array, sigma2: Array, prior: LabPrior, rng: Rng) -> Array:
    P = prior.lam + n / sigma2
    return rng.normal((prior.lam * prior.alpha + S / sigma2) / P, np.sqrt(1 / P))


def draw_sigma2_then_mu(n: Array, m: Array, Q: Array, prior: LabPrior, rng: Rng) -> Pair:
    alpha, lam, nu, beta = prior.alpha, prior.lam, prior.nu, prior.beta
    B = beta + Q + lam * n / (lam + n) * (m - alpha) ** 2
    sigma2 = (B / 2) / rng.gamma((nu + n) / 2)  # IG(a, b) is b / Gamma(a, 1)
    mu = rng.normal((lam * alpha + n * m) / (lam + n), np.sqrt(sigma2 / (lam + n)))
    return sigma2, mu


def sweep(x: Array, theta: Theta, prior: LabPrior, rng: Rng) -> Theta:
    w, mu, sigma2 = theta
    z = draw_z(x, theta, rng)
    n = np.bincount(z, minlength=len(mu))
    S = np.bincount(z, weights=x, minlength=len(mu))
    if prior.unknown_weights:
        w = rng.dirichlet(prior.gamma + n)
    if prior.unknown_variances:
        m = S / np.maximum(n, 1)  # where n is 0, m has no effect
        Q = np.bincount(z, weights=(x - m[z]) ** 2, minlength=len(mu))
        sigma2, mu = draw_sigma2_then_mu(n, m, Q, prior, rng)
    else:
        mu = draw_mu(n, S, sigma2, prior, rng)
    return Theta(w, mu, sigma2)
