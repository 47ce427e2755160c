"""A mixture of two normals, by Gibbs sampling: named blocks, with the allocations among them.

    ppl-mixture validate examples/mixture.py

To see a failure, drop `- np.log(sigma2) / 2` from `draw_z`.
"""

import numpy as np
import pymc as pm

K = 2
CONCENTRATION = 2.0
PRIOR_SD = 3.0  # of each mean
SHAPE, SCALE = 3.0, 2.0  # of the inverse-gamma prior on each variance

y = np.array([-2.9, -2.1, -1.4, -2.4, 1.2, 2.6, 1.9, 3.1, 2.2, 0.8])

with pm.Model() as model:
    weight = pm.Dirichlet("weight", np.full(K, CONCENTRATION))
    mu = pm.Normal("mu", 0, PRIOR_SD, shape=K)
    sigma2 = pm.InverseGamma("sigma2", SHAPE, SCALE, shape=K)
    z = pm.Categorical("z", weight, shape=len(y))  # labels count from 0
    pm.Normal("y", mu[z], pm.math.sqrt(sigma2[z]), observed=y)


def draw_z(state, data, rng):
    weight, mu, sigma2 = state["weight"], state["mu"], state["sigma2"]
    log_p = np.log(weight) - np.log(sigma2) / 2 - (data["y"][:, None] - mu) ** 2 / (2 * sigma2)
    # The largest of the log probabilities plus Gumbel noise is a draw from those probabilities.
    return {"z": np.argmax(log_p + rng.gumbel(size=log_p.shape), axis=1)}


def draw_weight(state, data, rng):
    counts = np.bincount(state["z"], minlength=K)
    return {"weight": rng.dirichlet(CONCENTRATION + counts)}


def draw_mu(state, data, rng):
    counts = np.bincount(state["z"], minlength=K)
    sums = np.bincount(state["z"], weights=data["y"], minlength=K)
    precision = 1 / PRIOR_SD**2 + counts / state["sigma2"]
    mean = sums / state["sigma2"] / precision
    return {"mu": mean + rng.normal(size=K) / np.sqrt(precision)}


def draw_sigma2(state, data, rng):
    z = state["z"]
    counts = np.bincount(z, minlength=K)
    squares = np.bincount(z, weights=(data["y"] - state["mu"][z]) ** 2, minlength=K)
    return {"sigma2": (SCALE + squares / 2) / rng.gamma(SHAPE + counts / 2)}


blocks = {"z": draw_z, "weight": draw_weight, "mu": draw_mu, "sigma2": draw_sigma2}

if __name__ == "__main__":
    from comparisons import validate

    print(validate(model, blocks))
