"""Gibbs sampling for the linear model: the coefficients given the variance, then the variance given them.

    y | beta, sigma2 ~ N(X beta, sigma2 I),  beta_j | sigma2 ~ N(m_j, sigma2 / lambda_j),
    sigma2 ~ IG(nu / 2, scale / 2).

The prior on beta acts as k more rows of data, sqrt(lambda_j) beta_j = sqrt(lambda_j) m_j. So one QR of the
real and the extra rows gives both conditionals, and a sweep costs the same at any n.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from handwritten.regression import qr
from ppl_mixture.spec.regression.model import Regression, require_linear
from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed


class Conditionals(NamedTuple):
    triangle: np.ndarray
    """R, with R'R = X'X + diag(lambda)."""
    root: np.ndarray
    """R^-1."""
    mean: np.ndarray
    """Of beta, whatever sigma2 is."""
    least_squares: float
    """scale + |y - X beta|^2 + sum lambda_j (beta_j - m_j)^2, at beta = mean."""
    dof: float
    """nu + n + k."""


def conditionals_of(model: Regression, y: np.ndarray) -> Conditionals:
    data, prior, k = model.data, model.prior, len(model.names)
    zeros = np.zeros(k + 1)
    real_rows = qr.factorise(model.columns, y - data.design.offset, data.weights, zeros)
    prior_rows = np.vstack([np.eye(k), prior.mean]) * np.sqrt(prior.precision)
    factor = qr.stacked(real_rows, prior_rows)
    mean, root, _, _, squares = qr.solve(qr.Triangle(factor, zeros, zeros))  # With a prior, none is aliased.
    return Conditionals(factor[:k, :k].T, root, mean, prior.scale + squares, prior.dof + len(y) + k)


def draw_beta(given: Conditionals, sigma2: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """beta | sigma2, y ~ N(mean, sigma2 (R'R)^-1). A row for each chain."""
    z = rng.standard_normal((len(sigma2), len(given.mean)))
    return given.mean + np.sqrt(sigma2)[:, None] * (z @ given.root.T)


def draw_sigma2(given: Conditionals, beta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """sigma2 | beta, y ~ IG((nu + n + k) / 2, squares / 2): the squares over a chi-square."""
    away = (beta - given.mean) @ given.triangle.T
    squares = given.least_squares + np.vecdot(away, away)
    return squares / rng.chisquare(given.dof, len(beta))


def sweep(given: Conditionals, sigma2: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    beta = draw_beta(given, sigma2, rng)
    return beta, draw_sigma2(given, beta, rng)


def regression_gibbs(
    model: Regression,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
) -> xr.DataTree:
    """Sample the posterior of a linear model by Gibbs.

    Parameters
    ----------
    model
        A `Regression` of the gaussian family, with the identity link.
    draws, warmup, chains
        The draws kept from each chain, the sweeps discarded before them, and the number of chains.
    seed
        None picks one, which the run records.

    Returns
    -------
    xarray.DataTree
        The draws of `beta` and `sigma2`.

    Examples
    --------
    >>> from handwritten import regression_gibbs
    >>> from ppl_mixture import Regression
    >>> model = Regression("y ~ x", {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 5, 4, 8, 9]})
    >>> regression_gibbs(model, draws=100, chains=2, seed=1)["posterior"]["beta"].shape
    (2, 100, 2)
    """
    require_linear(model, "The Gibbs sampler")
    began, seed, k = cpu_seconds(), resolve_seed(seed), len(model.names)
    size, rng = RunSize(draws, warmup, chains).require_room(k + 1), np.random.default_rng([seed, *b"gibbs"])
    given, sigma2 = conditionals_of(model, model.data.y), np.exp(model.starts(size.chains, rng)[:, -1])

    for _ in range(size.warmup):
        _, sigma2 = sweep(given, sigma2, rng)
    betas, variances = np.empty((size.chains, size.draws, k)), np.empty((size.chains, size.draws))
    for draw in range(size.draws):
        betas[:, draw], sigma2 = sweep(given, sigma2, rng)
        variances[:, draw] = sigma2
    seconds = cpu_seconds() - began
    return model.to_tree(betas, variances, size, sampler="gibbs", seed=seed, cpu_seconds=seconds)


def regression_step(model: Regression) -> Callable[..., dict[str, Any]]:
    """Make one sweep of the linear model's Gibbs sampler, for `validate(regression_model(model), step)`.

    Parameters
    ----------
    model
        A `Regression` of the gaussian family, with the identity link.

    Returns
    -------
    callable
        `step(state, data, rng)`, which returns the next `beta` and `sigma2`.

    Examples
    --------
    >>> import numpy as np
    >>> from handwritten import regression_step
    >>> from ppl_mixture import Regression
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 5, 4, 8, 9]}
    >>> step = regression_step(Regression("y ~ x", data))
    >>> sorted(step({"sigma2": 1.0}, data, np.random.default_rng(1)))
    ['beta', 'sigma2']
    """
    require_linear(model, "The Gibbs sampler")

    def step(state: Mapping[str, Any], data: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
        given = conditionals_of(model, np.asarray(data["y"], dtype=float))
        beta, sigma2 = sweep(given, np.array([state["sigma2"]], dtype=float), rng)
        return {"beta": beta[0], "sigma2": sigma2[0]}

    return step
