"""Models with discrete unknowns."""

import numpy as np
import pymc as pm
from scipy.special import expit, gammaln

from benchmarks.ordinary.case import case, normal_by_precision


def _choose(log_weights, rng):
    return np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=-1)


def change_point(source, n, prior):
    times = np.arange(n)
    with pm.Model() as model:
        k, rates = pm.DiscreteUniform("k", 1, n - 1), pm.Gamma("rates", prior, prior, shape=2)
        counts = source.poisson(np.where(times < 0.4 * n, 3, 1))
        pm.Poisson("y", pm.math.switch(times < k, rates[0], rates[1]), observed=counts)

    def step(state, data, rng):
        k, sums = state["k"], data["y"].cumsum()
        counts, lengths = np.array([sums[k - 1], sums[-1] - sums[k - 1]]), np.array([k, n - k])
        first, second = rates = np.maximum(rng.gamma(prior + counts, 1 / (prior + lengths)), 1e-300)
        return {
            "rates": rates,
            "k": 1 + _choose(sums[:-1] * np.log(first / second) - times[1:] * (first - second), rng),
        }

    return model, step, {"k": n // 2, "rates": np.ones(2)}


def mixture(source, n, allocations):
    y = np.where(source.random(n) < 0.35, source.normal(-2, 1, n), source.normal(3, 1.3, n))
    with pm.Model() as model:
        w, mu = pm.Dirichlet("w", np.ones(2)), pm.Normal("mu", 0, 10, shape=2)
        sd = pm.InverseGamma("variance", 2, 2, shape=2) ** 0.5
        if allocations == "summed out":
            pm.NormalMixture("y", w, mu, sd, observed=y)
        else:
            z = pm.Categorical("z", w, shape=n)
            pm.Normal("y", mu[z], sd[z], observed=y)

    def step(state, data, rng):
        y, variance = data["y"], state["variance"]
        z = _choose(
            np.log(state["w"] / variance**0.5) - (y[:, None] - state["mu"]) ** 2 / (2 * variance), rng
        )
        counts = np.bincount(z, minlength=2)
        precision = 0.01 + counts / variance
        mu = rng.normal(np.bincount(z, y, 2) / variance / precision, precision**-0.5)
        variance = (2 + np.bincount(z, (y - mu[z]) ** 2, 2) / 2) / rng.gamma(2 + counts / 2)
        return {"z": z, "w": rng.dirichlet(1 + counts), "mu": mu, "variance": variance}

    return model, step, {"w": np.full(2, 0.5), "mu": np.array([-1.0, 1.0]), "variance": np.ones(2)}


def selection(source, n, p):
    x = source.normal(size=(n, p))
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, pm.math.switch(pm.Bernoulli("on", 0.5, shape=p), 2, 0.1), shape=p)
        pm.Normal(
            "y", x @ beta, tau=pm.Gamma("tau", 1, 1), observed=x[:, :2] @ [1, -0.4] + source.normal(size=n)
        )

    def step(state, data, rng):
        y, tau = data["y"], state["tau"]
        beta = normal_by_precision(
            tau * x.T @ x + np.diag(np.where(state["on"], 0.25, 100)), tau * x.T @ y, rng
        )
        on = rng.random(p) < expit(np.log(0.05) + beta**2 * (100 - 0.25) / 2)
        return {
            "beta": beta,
            "on": on * 1,
            "tau": rng.gamma(1 + n / 2, 1 / (1 + ((y - x @ beta) ** 2).sum() / 2)),
        }

    return model, step, {"beta": np.zeros(p), "on": np.ones(p, int), "tau": 1.0}


def zero_inflated(source, n):
    with pm.Model() as model:
        psi, rate = pm.Beta("psi", 1, 1), pm.Gamma("rate", 0.01, 0.01)
        pm.ZeroInflatedPoisson("y", psi, rate, observed=source.poisson(2.5, n) * (source.random(n) < 0.7))

    def step(state, data, rng):
        y, silent = data["y"], state["psi"] * np.exp(-state["rate"])
        present = (y > 0).sum() + rng.binomial((y == 0).sum(), silent / (silent + 1 - state["psi"]))
        return {
            "psi": rng.beta(1 + present, 1 + len(y) - present),
            "rate": rng.gamma(0.01 + y.sum(), 1 / (0.01 + present)),
        }

    return model, step, {"psi": 0.5, "rate": 1.0}


def population_size(source, visits):
    sizes = np.arange(1, 201)
    with pm.Model() as model:
        size, p = pm.DiscreteUniform("size", 1, 200), pm.Beta("p", 4, 6)
        pm.Binomial("y", size, p, observed=source.binomial(60, 0.4, visits))

    def step(state, data, rng):
        y = data["y"]
        possible = sizes[sizes >= y.max()]
        missed = visits * possible - y.sum()
        ways = visits * gammaln(possible + 1) - gammaln(possible[:, None] - y + 1).sum(axis=1)
        index = _choose(ways + gammaln(6 + missed) - gammaln(10 + visits * possible), rng)
        return {"size": possible[index], "p": rng.beta(4 + y.sum(), 6 + missed[index])}

    return model, step, {"size": 200, "p": 0.5}


CASES = [
    case(change_point, n=112, prior=0.001),
    case(change_point, "own start", n=100, prior=1),
    case(mixture, n=300, allocations="declared"),
    case(mixture, "loop", n=1_000, allocations="summed out"),
    case(mixture, "loop", n=200, allocations="not returned"),
    case(selection, n=100, p=6),
    case(zero_inflated, "loop", n=500),
    case(population_size, visits=6),
]
