"""One sample, or one series."""

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import gammaln

from benchmarks.ordinary.case import case, log_walk, normal_by_precision, walk


def normal_sample(source, n, scale):
    with pm.Model() as model:
        mu = pm.Flat("mu") if scale == "flat" else pm.Normal("mu", 0, 100)
        if scale == "gamma":
            sigma = pm.Gamma("tau", 0.001, 0.001) ** -0.5
        elif scale == "cauchy":
            sigma = pm.HalfCauchy("sigma", 2.5)
        else:
            sigma = pm.HalfFlat("sigma") if scale == "flat" else pm.Uniform("sigma", 0, 100)
        pm.Normal("y", mu, sigma, observed=source.normal(12, 3, n))

    def step(state, data, rng):
        y = data["y"]
        tau = state["tau"] if scale == "gamma" else state["sigma"] ** -2
        precision = len(y) * tau + 1e-4 * (scale != "flat")
        mu = rng.normal(tau * y.sum() / precision, precision**-0.5)
        squares = ((y - mu) ** 2).sum()
        if scale == "gamma":
            return {"mu": mu, "tau": rng.gamma(0.001 + len(y) / 2, 1 / (0.001 + squares / 2))}

        def log_density(s):
            prior = {"cauchy": -np.log1p((s / 2.5) ** 2), "flat": 0, "uniform": 0 if s < 100 else -np.inf}
            return prior[scale] - len(y) * np.log(s) - squares / (2 * s**2)

        return {"mu": mu, "sigma": log_walk(log_density, state["sigma"], 1.7 / len(y) ** 0.5, rng)}

    return model, step, {"mu": 0.0, "tau" if scale == "gamma" else "sigma": 3.0}


def poisson_rate(source, n):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 0.001, 0.001), observed=source.poisson(3.2, n))
    return model, lambda s, d, rng: {"rate": rng.gamma(0.001 + d["y"].sum(), 1 / (0.001 + n))}, {"rate": 1.0}


def gamma_sample(source, n):
    with pm.Model() as model:
        shape, rate = pm.Exponential("shape", 0.1), pm.Gamma("rate", 1, 0.1)
        pm.Gamma("y", shape, rate, observed=source.gamma(2.5, 2, n))

    def step(state, data, rng):
        y = data["y"]
        logs, total = np.log(y).sum(), 0.1 + y.sum()

        def without_the_rate(a):
            return -0.1 * a + a * logs - n * gammaln(a) + gammaln(1 + n * a) - n * a * np.log(total)

        shape = log_walk(without_the_rate, state["shape"], 3 / n**0.5, rng)
        return {"shape": shape, "rate": rng.gamma(1 + n * shape, 1 / total)}

    return model, step, {"shape": 1.0, "rate": 1.0}


def cauchy_location_by_slices(source, n):
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("mu", 0, 100), 1, observed=4 + source.standard_cauchy(n))

    def step(state, data, rng):
        def log_density(mu):
            return -(mu**2) / 2e4 - np.log1p((data["y"] - mu) ** 2).sum()

        x = state["mu"]
        level, low = log_density(x) - rng.exponential(), x - rng.random()
        high = low + 1
        while log_density(new := rng.uniform(low, high)) < level:
            low, high = (new, high) if new < x else (low, new)
        return {"mu": new}

    return model, step, {"mu": 3.0}


def shares(source, n):
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", np.ones(6)), observed=source.integers(6, size=n))

    def step(state, data, rng):
        return {"p": rng.dirichlet(1 + np.bincount(data["y"], minlength=6))}

    return model, step, {"p": np.full(6, 1 / 6)}


def bivariate_normal(source, n):
    with pm.Model() as model:
        mu, omega = pm.Normal("mu", 0, 100, shape=2), pm.Wishart("omega", nu=3, V=np.eye(2))
        pm.MvNormal("y", mu, tau=omega, observed=source.multivariate_normal([1, 5], [[1, 0.6], [0.6, 2]], n))

    def step(state, data, rng):
        y, omega = data["y"], state["omega"]
        mu = normal_by_precision(len(y) * omega + np.eye(2) / 1e4, omega @ y.sum(axis=0), rng)
        scale = np.linalg.inv(np.eye(2) + (y - mu).T @ (y - mu))
        return {"mu": mu, "omega": stats.wishart.rvs(3 + len(y), scale, random_state=rng)}

    return model, step, {"mu": np.zeros(2), "omega": np.eye(2)}


def autoregression(source, n):
    series = np.zeros(n + 1)
    for t in range(n):
        series[t + 1] = 0.7 * series[t] + source.normal()
    past = series[:-1]
    with pm.Model() as model:
        phi, tau = pm.Uniform("phi", -1, 1), pm.Gamma("tau", 0.01, 0.01)
        pm.Normal("y", phi * past, tau=tau, observed=series[1:])

    def step(state, data, rng):
        def log_density(phi):
            return -state["tau"] * ((data["y"] - phi * past) ** 2).sum() / 2 if abs(phi) < 1 else -np.inf

        phi = walk(log_density, state["phi"], 1.7 / n**0.5, rng)
        return {
            "phi": phi,
            "tau": rng.gamma(0.01 + n / 2, 1 / (0.01 + ((data["y"] - phi * past) ** 2).sum() / 2)),
        }

    return model, step, {"phi": 0.0, "tau": 1.0}


def local_level(source, n):
    with pm.Model() as model:
        q, h = pm.Gamma("q", 2, 0.5), pm.Gamma("h", 2, 1)
        level = pm.GaussianRandomWalk("level", sigma=q**-0.5, init_dist=pm.Normal.dist(0, 10), shape=n)
        pm.Normal("y", level, tau=h, observed=source.normal(0, 0.5, n).cumsum() + source.normal(0, 0.7, n))
    differences = np.diff(np.eye(n), axis=0)
    roughness, anchor = differences.T @ differences, np.diag(np.eye(n)[0]) / 100

    def step(state, data, rng):
        y = data["y"]
        level = normal_by_precision(
            state["q"] * roughness + anchor + state["h"] * np.eye(n), state["h"] * y, rng
        )
        q = rng.gamma(2 + (n - 1) / 2, 1 / (0.5 + (np.diff(level) ** 2).sum() / 2))
        return {"level": level, "q": q, "h": rng.gamma(2 + n / 2, 1 / (1 + ((y - level) ** 2).sum() / 2))}

    return model, step, {"level": np.zeros(n), "q": 1.0, "h": 1.0}


CASES = [
    case(normal_sample, n=5_000, scale="gamma"),
    case(normal_sample, "own start", n=200, scale="gamma"),
    case(normal_sample, n=500, scale="cauchy"),
    case(normal_sample, "loop", n=2_000, scale="cauchy"),
    case(normal_sample, "loop", n=500, scale="uniform"),
    case(normal_sample, n=300, scale="flat"),
    case(poisson_rate, "loop", n=1_000),
    case(gamma_sample, n=400),
    case(cauchy_location_by_slices, n=300),
    case(shares, "own start", n=600),
    case(bivariate_normal, n=150),
    case(autoregression, n=500),
    case(local_level, n=50),
]
