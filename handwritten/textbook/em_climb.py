"""EM for the posterior mode. With gamma = 1, lam = beta = 0 and nu = -3, it maximises the likelihood."""

from collections.abc import Iterator

from handwritten.textbook.posterior import Array, LabPrior, Theta, allocation_probabilities


def e_step(x: Array, theta: Theta) -> Array:
    """r[k, i] is the share of point i that component k takes."""
    return allocation_probabilities(x, theta)


def m_step(x: Array, r: Array, theta: Theta, prior: LabPrior) -> Theta:
    gamma, alpha, lam = prior.gamma, prior.alpha, prior.lam
    w, mu, sigma2 = theta
    n, S = r.sum(axis=1), r @ x
    if prior.unknown_weights:
        w = (gamma - 1 + n) / (gamma - 1 + n).sum()
    if prior.unknown_variances:
        mu = (lam * alpha + S) / (lam + n)
        Q = (r * (x - mu[:, None]) ** 2).sum(axis=1)
        sigma2 = (prior.beta + Q + lam * (mu - alpha) ** 2) / (prior.nu + n + 3)
    else:
        mu = (lam * alpha + S / sigma2) / (lam + n / sigma2)
    return Theta(w, mu, sigma2)


def climb(x: Array, theta: Theta, prior: LabPrior) -> Iterator[Theta]:
    """Yield theta after each iteration."""
    while True:
        r = e_step(x, theta)
        theta = m_step(x, r, theta, prior)
        yield theta
