"""Hierarchies, declared in their centred form."""

import numpy as np
import pymc as pm
from scipy.special import betaln, expit

from benchmarks.ordinary.case import case, log_walk


def one_way(source, groups, each, scale):
    group = np.repeat(np.arange(groups), each)
    with pm.Model() as model:
        mu, noise = pm.Normal("mu", 0, 100), pm.Gamma("noise", 0.001, 0.001)
        between = pm.HalfCauchy("sd", 2.5) if scale == "cauchy" else pm.Gamma("tau", 0.001, 0.001) ** -0.5
        a = pm.Normal("a", mu, between, shape=groups)
        pm.Normal("y", a[group], tau=noise, observed=source.normal(source.normal(5, 1.5, groups)[group]))

    def step(state, data, rng):
        y, tau = data["y"], state["sd"] ** -2 if scale == "cauchy" else state["tau"]
        precision = tau + each * state["noise"]
        a = rng.normal(
            (tau * state["mu"] + state["noise"] * np.bincount(group, y)) / precision, precision**-0.5
        )
        precision = 1e-4 + groups * tau
        mu = rng.normal(tau * a.sum() / precision, precision**-0.5)
        noise = rng.gamma(0.001 + len(y) / 2, 1 / (0.001 + ((y - a[group]) ** 2).sum() / 2))
        squares, new = ((a - mu) ** 2).sum(), {"a": a, "mu": mu, "noise": noise}
        if scale == "gamma":
            return new | {"tau": rng.gamma(0.001 + groups / 2, 1 / (0.001 + squares / 2))}

        def log_density(s):
            return -np.log1p((s / 2.5) ** 2) - groups * np.log(s) - squares / (2 * s**2)

        return new | {"sd": log_walk(log_density, state["sd"], 1.7 / groups**0.5, rng)}

    return (
        model,
        step,
        {"a": np.zeros(groups), "mu": 0.0, "noise": 1.0, "sd" if scale == "cauchy" else "tau": 1.0},
    )


def known_errors(source, studies):
    errors = source.uniform(9, 18, studies)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", pm.Normal("theta", mu, tau, shape=studies), errors, observed=source.normal(8, errors))

    def step(state, data, rng):
        y, mu = data["y"], state["mu"]

        def without_the_effects(tau):
            variances = errors**2 + tau**2
            return -np.log1p(tau**2 / 25) - (np.log(variances) + (y - mu) ** 2 / variances).sum() / 2

        tau = log_walk(without_the_effects, state["tau"], 2.0, rng)
        weights = 1 / (errors**2 + tau**2)
        mu = rng.normal(weights @ y / (weights.sum() + 0.04), (weights.sum() + 0.04) ** -0.5)
        precision = errors**-2 + tau**-2
        return {
            "tau": tau,
            "mu": mu,
            "theta": rng.normal((y / errors**2 + mu / tau**2) / precision, precision**-0.5),
        }

    return model, step, {"tau": 1.0, "mu": 0.0, "theta": np.zeros(studies)}


def failure_rates(source, units):
    hours = source.uniform(2, 100, units)
    with pm.Model() as model:
        rates = pm.Gamma("rates", 1.8, pm.Gamma("beta", 0.01, 1), shape=units)
        pm.Poisson("y", rates * hours, observed=source.poisson(source.gamma(1.8, 0.4, units) * hours))

    def step(state, data, rng):
        rates = rng.gamma(1.8 + data["y"], 1 / (state["beta"] + hours))
        return {"rates": rates, "beta": rng.gamma(0.01 + 1.8 * units, 1 / (1 + rates.sum()))}

    return model, step, {"rates": np.ones(units), "beta": 1.0}


def proportions(source, groups):
    trials = source.integers(10, 50, groups)
    with pm.Model() as model:
        shapes = pm.Exponential("shapes", 0.1, shape=2)
        p = pm.Beta("p", shapes[0], shapes[1], shape=groups)
        pm.Binomial("y", trials, p, observed=source.binomial(trials, source.beta(3, 10, groups)))

    def step(state, data, rng):
        y = data["y"]

        def without_the_shares(ab):
            return (betaln(ab[0] + y, ab[1] + trials - y) - betaln(*ab)).sum() - 0.1 * ab.sum()

        a, b = shapes = log_walk(without_the_shares, state["shapes"], 0.2, rng)
        return {"shapes": shapes, "p": rng.beta(a + y, b + trials - y)}

    return model, step, {"shapes": np.ones(2), "p": np.full(groups, 0.5)}


def random_intercepts_for_odds(source, groups):
    with pm.Model() as model:
        mu, variance = pm.Normal("mu", 0, 10), pm.InverseGamma("variance", 1, 1)
        a = pm.Normal("a", mu, variance**0.5, shape=groups)
        pm.Binomial("y", 25, logit_p=a, observed=source.binomial(25, expit(source.normal(size=groups))))

    def step(state, data, rng):
        def log_densities(a):
            return data["y"] * a - 25 * np.logaddexp(0, a) - (a - state["mu"]) ** 2 / (2 * state["variance"])

        old = state["a"]
        new = old + rng.normal(size=groups)
        a = np.where(-rng.exponential(size=groups) < log_densities(new) - log_densities(old), new, old)
        precision = 0.01 + groups / state["variance"]
        mu = rng.normal(a.sum() / state["variance"] / precision, precision**-0.5)
        return {"a": a, "mu": mu, "variance": (1 + ((a - mu) ** 2).sum() / 2) / rng.gamma(1 + groups / 2)}

    return model, step, {"a": np.zeros(groups), "mu": 0.0, "variance": 1.0}


CASES = [
    case(one_way, groups=8, each=5, scale="gamma"),
    case(one_way, "loop", groups=50, each=20, scale="gamma"),
    case(one_way, "own start", groups=12, each=10, scale="gamma"),
    case(one_way, groups=200, each=25, scale="cauchy"),
    case(one_way, "loop", groups=10, each=8, scale="cauchy"),
    case(known_errors, studies=8),
    case(failure_rates, "loop", units=10),
    case(proportions, groups=70),
    case(random_intercepts_for_odds, groups=30),
]
