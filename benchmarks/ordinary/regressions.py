"""Linear and generalised linear models. All but one close over their design."""

import numpy as np
import pymc as pm
from scipy.special import expit, log_ndtr, ndtr, ndtri_exp

from benchmarks.ordinary.case import case, log_walk, normal_by_precision, walk


def _design(source, n, p, centre=0.0):
    x = np.column_stack([np.ones(n), centre + source.normal(size=(n, p - 1))])
    return x, x @ source.normal(0, 0.6, p)


def linear(source, n, p, centre=0.0, scale="gamma"):
    x, mean = _design(source, n, p, centre)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 100, shape=p)
        sigma = (
            pm.HalfCauchy("sigma", 5) if scale == "cauchy" else pm.InverseGamma("sigma2", 0.01, 0.01) ** 0.5
        )
        pm.Normal("y", pm.Data("x", x) @ beta, sigma, observed=mean + source.normal(0, 1.5, n))

    def step(state, data, rng):
        x, y = data["x"], data["y"]
        variance = state["sigma"] ** 2 if scale == "cauchy" else state["sigma2"]
        beta = normal_by_precision(x.T @ x / variance + np.eye(p) / 1e4, x.T @ y / variance, rng)
        squares = ((y - x @ beta) ** 2).sum()
        if scale == "gamma":
            return {"beta": beta, "sigma2": (0.01 + squares / 2) / rng.gamma(0.01 + len(y) / 2)}

        def log_density(s):
            return -np.log1p(s**2 / 25) - len(y) * np.log(s) - squares / (2 * s**2)

        return {"beta": beta, "sigma": log_walk(log_density, state["sigma"], 1.7 / len(y) ** 0.5, rng)}

    return model, step, {"beta": np.zeros(p), "sigma" if scale == "cauchy" else "sigma2": 1.0}


def linear_one_at_a_time(source, n):
    x, mean = _design(source, n, 3, centre=1.0)
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=3)
        pm.Normal("y", x @ beta, tau=pm.Gamma("tau", 0.001, 0.001), observed=mean + source.normal(size=n))

    def step(state, data, rng):
        beta, y = state["beta"].copy(), data["y"]
        for j, column in enumerate(x.T):
            length = column @ column
            beta[j] += rng.normal(column @ (y - x @ beta) / length, (state["tau"] * length) ** -0.5)
        return {"beta": beta, "tau": rng.gamma(0.001 + n / 2, 1 / (0.001 + ((y - x @ beta) ** 2).sum() / 2))}

    return model, step, {"beta": np.zeros(3), "tau": 1.0}


def robust_by_scale_mixture(source, n):
    x, mean = _design(source, n, 3)
    with pm.Model() as model:
        beta, tau = pm.Normal("beta", 0, 100, shape=3), pm.Gamma("tau", 1, 1)
        pm.StudentT("y", 4, mu=x @ beta, lam=tau, observed=mean + source.standard_t(4, n))

    def step(state, data, rng):
        y, tau = data["y"], state["tau"]
        weights = rng.gamma(2.5, 1 / (2 + tau * (y - x @ state["beta"]) ** 2 / 2))
        beta = normal_by_precision(
            tau * (x.T * weights) @ x + np.eye(3) / 1e4, tau * x.T @ (weights * y), rng
        )
        return {"beta": beta, "tau": rng.gamma(1 + n / 2, 1 / (1 + weights @ (y - x @ beta) ** 2 / 2))}

    return model, step, {"beta": np.zeros(3), "tau": 1.0}


def lasso(source, n, p):
    x, mean = _design(source, n, p)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Laplace("beta", 0, 1, shape=p), 1, observed=mean + source.normal(size=n))

    def step(state, data, rng):
        precisions = rng.wald(1 / np.maximum(np.abs(state["beta"]), 1e-8), 1)
        return {"beta": normal_by_precision(x.T @ x + np.diag(precisions), x.T @ data["y"], rng)}

    return model, step, {"beta": np.ones(p)}


def logistic(source, n, method):
    x, mean = _design(source, n, 3)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 100, shape=3)
        pm.Bernoulli("y", logit_p=x @ beta, observed=source.random(n) < expit(mean))

    def step(state, data, rng):
        def log_density(beta):
            return data["y"] @ (x @ beta) - np.logaddexp(0, x @ beta).sum() - beta @ beta / 2e4

        def slope(beta):
            return x.T @ (data["y"] - expit(x @ beta)) - beta / 1e4

        old, size = state["beta"], 1.2 / n**0.5
        if method == "walk":
            return {"beta": walk(log_density, old, 2.5 * size, rng)}
        new, first = old, rng.normal(size=3)
        momentum = first
        for _ in range(3):
            momentum = momentum + size / 2 * slope(new)
            new = new + size * momentum
            momentum = momentum + size / 2 * slope(new)
        gain = log_density(new) - log_density(old) + (first @ first - momentum @ momentum) / 2
        return {"beta": new if -rng.exponential() < gain else old}

    return model, step, {"beta": np.zeros(3)}


def probit(source, n):
    x, mean = _design(source, n, 3)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 10, shape=3)
        pm.Bernoulli("y", pm.math.invprobit(x @ beta), observed=source.random(n) < ndtr(mean))

    def step(state, data, rng):
        side, mean = 2 * data["y"] - 1, x @ state["beta"]
        latent = mean - side * ndtri_exp(log_ndtr(side * mean) - rng.exponential(size=n))
        return {"beta": normal_by_precision(x.T @ x + np.eye(3) / 100, x.T @ latent, rng)}

    return model, step, {"beta": np.zeros(3)}


def poisson(source, n):
    x, mean = _design(source, n, 2)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 100, shape=2)
        pm.Poisson("y", pm.math.exp(x @ beta), observed=source.poisson(np.exp(mean)))

    def step(state, data, rng):
        def log_density(beta):
            return data["y"] @ (x @ beta) - np.exp(x @ beta).sum() - beta @ beta / 2e4

        return {"beta": walk(log_density, state["beta"], 1.3 / n**0.5, rng)}

    return model, step, {"beta": np.zeros(2)}


CASES = [
    case(linear, n=5_000, p=4),
    case(linear, "own start", n=1_000, p=3, centre=10.0),
    case(linear, "loop", n=300, p=20),
    case(linear, n=500, p=3, centre=10.0, scale="cauchy"),
    case(linear_one_at_a_time, "loop", n=400),
    case(robust_by_scale_mixture, n=300),
    case(lasso, n=100, p=10),
    case(logistic, n=500, method="walk"),
    case(logistic, "own start", n=2_000, method="walk"),
    case(logistic, "loop", n=300, method="Hamiltonian"),
    case(probit, n=400),
    case(poisson, "loop", n=800),
]
