"""Gibbs for a linear regression, in precisions and with NumPy's global generator."""

from functools import cache

import numpy as np
import pymc as pm

from benchmarks.bugs.case import cases

N, PRIOR_PRECISION, SHAPE, RATE = 12, 0.5, 3.0, 2.0
X = np.column_stack([np.ones(N), np.linspace(-1, 2, N), np.cos(np.arange(N))])


@cache
def model():
    with pm.Model() as declared:
        x = pm.Data("X", X)
        beta = pm.Normal("beta", 0, tau=PRIOR_PRECISION, shape=3)
        tau = pm.Gamma("tau", SHAPE, RATE)
        pm.Deterministic("sigma2", 1 / tau)
        pm.Normal("y", x @ beta, tau=tau, observed=np.zeros(N))
    return declared


def first_state(data, rng):
    return {"beta": np.zeros(3), "tau": 1.0}


def blocks(bug):
    def draw_beta(state, data, rng):
        x, tau = data["X"], state["tau"]
        if bug == "data ignored":
            return {"beta": np.random.normal(0, PRIOR_PRECISION**-0.5, 3)}
        prior = 0 if bug == "prior term dropped" else PRIOR_PRECISION
        covariance = np.linalg.inv(tau * x.T @ x + prior * np.eye(3))
        root = np.linalg.cholesky(covariance)
        if bug == "Cholesky factor transposed":
            root = root.T
        if bug == "covariances ignored":
            root = np.diag(np.sqrt(np.diag(covariance)))
        return {"beta": covariance @ (tau * x.T @ data["y"]) + root @ np.random.normal(size=3)}

    def draw_tau(state, data, rng):
        x, y = data["X"], data["y"]
        beta = np.linalg.lstsq(x, y)[0] if bug == "residuals of least squares" else state["beta"]
        count = {"n for n / 2": N, "n - 1 for n": (N - 1) / 2}.get(bug, N / 2)
        rate = RATE + ((y - x @ beta) ** 2).sum() / 2
        return {"tau": np.random.gamma(SHAPE + count, rate if bug == "rate for scale" else 1 / rate)}

    def draw_both_from_the_old_state(state, data, rng):
        return draw_beta(state, data, rng) | draw_tau(state, data, rng)

    if bug == "stale value":
        return {"both": draw_both_from_the_old_state}
    return {"beta": draw_beta, "tau": draw_tau}


CASES = cases(
    "regression",
    {
        "data ignored": "beta",
        "prior term dropped": "beta",
        "Cholesky factor transposed": "beta",
        "covariances ignored": "beta",
        "residuals of least squares": "tau",
        "n for n / 2": "tau",
        "n - 1 for n": "tau",
        "rate for scale": "tau",
        "stale value": None,
    },
    model,
    first_state,
    blocks=blocks,
)
