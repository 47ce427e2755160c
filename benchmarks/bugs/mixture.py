"""Gibbs for three normal components, with allocations."""

from functools import cache

import numpy as np
import pymc as pm

from benchmarks.bugs.case import cases

K, N = 3, 10
CONCENTRATION, PRIOR_SD, SHAPE, SCALE = 2.0, 2.0, 3.0, 2.0


@cache
def model():
    with pm.Model() as declared:
        weight = pm.Dirichlet("weight", np.full(K, CONCENTRATION))
        mu = pm.Normal("mu", 0, PRIOR_SD, shape=K)
        sigma2 = pm.InverseGamma("sigma2", SHAPE, SCALE, shape=K)
        z = pm.Categorical("z", weight, shape=N)
        pm.Normal("y", mu[z], pm.math.sqrt(sigma2[z]), observed=np.zeros(N))
    return declared


def first_state(data, rng):
    mu = np.quantile(data["y"], [0.2, 0.5, 0.8])
    return {"weight": np.full(K, 1 / K), "mu": mu, "sigma2": np.ones(K), "z": rng.integers(K, size=N)}


def blocks(bug):
    def draw_z(state, data, rng):
        log_p = -((data["y"][:, None] - state["mu"]) ** 2) / (2 * state["sigma2"])
        if bug != "normalising constant dropped":
            log_p -= np.log(state["sigma2"]) / 2
        if bug != "weights left out of the allocation":
            log_p += np.log(state["weight"])
        noise = 0 if bug == "argmax for a draw" else rng.gumbel(size=(N, K))
        z = np.argmax(log_p + noise, axis=1)
        if bug == "last point never reallocated":
            z[-1] = state["z"][-1]
        return {"z": z + (bug == "1-based labels")}

    def draw_weight(state, data, rng):
        counts = np.bincount(state["z"], minlength=K)
        prior = 1 if bug == "flat prior for the weights" else CONCENTRATION
        return {"weight": rng.dirichlet(prior + counts)}

    def draw_mu(state, data, rng):
        counts = np.bincount(state["z"], minlength=K)
        sums = np.bincount(state["z"], data["y"], minlength=K)
        if bug == "mean of an empty component":
            sums = counts * (sums / counts)
        precision = (
            1 / PRIOR_SD**2 + (N if bug == "n for the component's count" else counts) / state["sigma2"]
        )
        spread = 1 / precision if bug == "variance for standard deviation" else precision**-0.5
        noise = rng.normal() if bug == "one random number for all means" else rng.normal(size=K)
        mu = sums / state["sigma2"] / precision + spread * noise
        return {"mu": np.sort(mu) if bug == "only the means sorted" else mu}

    def draw_sigma2(state, data, rng):
        z = state["z"]
        counts = np.bincount(z, minlength=K)
        squares = np.bincount(z, (data["y"] - state["mu"][z]) ** 2, minlength=K)
        sigma2 = (SCALE + squares / 2) / rng.gamma(SHAPE + counts / 2)
        if bug == "empty component skipped":
            sigma2 = np.where(counts > 0, sigma2, 1.0)
        return {"sigma2": sigma2}

    return {"z": draw_z, "weight": draw_weight, "mu": draw_mu, "sigma2": draw_sigma2}


CASES = cases(
    "mixture",
    {
        "normalising constant dropped": "z",
        "weights left out of the allocation": "z",
        "argmax for a draw": "z",
        "last point never reallocated": "z",
        "1-based labels": "z",
        "flat prior for the weights": "weight",
        "mean of an empty component": "mu",
        "n for the component's count": "mu",
        "variance for standard deviation": "mu",
        "one random number for all means": "mu",
        "only the means sorted": "mu",
        "empty component skipped": "sigma2",
    },
    model,
    first_state,
    blocks=blocks,
)
