"""Gibbs for a normal sample, under priors that have no joint law, or none that can be simulated."""

from functools import cache, partial

import numpy as np
import pymc as pm

from benchmarks.bugs.case import cases

Y = np.array([4.1, 6.3, 5.2, 3.4, 7.9, 5.5, 4.8, 6.6, 2.7, 5.9])
# Each gives the prior's mean and precision for mu, and its shape and rate for tau.
SETTINGS = {
    "vague priors": lambda y: (0.0, 1e-6, 0.001, 0.001),
    "flat prior and Potential": lambda y: (4.0, 1.0, 2.0, 2.0),
    "prior from the data": lambda y: (y.mean(), 4 / y.var(), 2.0, y.var()),
}


@cache
def model(kind):
    centre, precision, shape, rate = SETTINGS[kind](Y)
    with pm.Model() as declared:
        if "Potential" in kind:
            mu = pm.Flat("mu")
            pm.Potential("pull", -precision * (mu - centre) ** 2 / 2)
        else:
            mu = pm.Normal("mu", centre, tau=precision)
        pm.Normal("y", mu, tau=pm.Gamma("tau", shape, rate), observed=Y)
    return declared


def first_state(data, rng):
    return {"mu": data["y"].mean(), "tau": 1.0}


def blocks(kind, bug):
    def draw_mu(state, data, rng):
        centre, prior, _, _ = SETTINGS[kind](data["y"])
        prior *= bug != "prior term dropped"
        precision = prior + len(Y) * state["tau"]
        return {
            "mu": rng.normal((prior * centre + state["tau"] * data["y"].sum()) / precision, precision**-0.5)
        }

    def draw_tau(state, data, rng):
        _, _, shape, rate = SETTINGS[kind](data["y"])
        residuals = data["y"] - (data["y"].mean() if bug == "the sample mean for mu" else state["mu"])
        return {"tau": rng.gamma(shape + len(Y) / 2, 1 / (rate + residuals @ residuals / 2))}

    return {"mu": draw_mu, "tau": draw_tau}


_BUGS = {
    "vague priors": {"the sample mean for mu": "tau"},
    "flat prior and Potential": {"prior term dropped": "mu"},
    "prior from the data": {"prior term dropped": "mu"},
}
CASES = [
    case
    for kind, bugs in _BUGS.items()
    for case in cases(kind, bugs, partial(model, kind), first_state, blocks=partial(blocks, kind))
]
