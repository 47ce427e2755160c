"""Gamma data with unknown shape and rate: Gibbs for the rate, and a gamma proposal for the shape."""

from functools import cache
from math import lgamma, log

import numpy as np
import pymc as pm

from benchmarks.bugs.case import cases

N, TUNING = 8, 12.0


@cache
def model():
    with pm.Model() as declared:
        shape = pm.Gamma("shape", 6, 2)
        rate = pm.Gamma("rate", 3, 2)
        pm.Gamma("y", shape, rate, observed=np.ones(N))
    return declared


def first_state(data, rng):
    return {"shape": 3.0, "rate": 3.0 / data["y"].mean()}


def log_gamma_density(x, shape, rate):
    return shape * log(rate) - lgamma(shape) + (shape - 1) * log(x) - rate * x


def blocks(bug):
    def draw_rate(state, data, rng):
        total = data["y"].mean() if bug == "mean for sum" else data["y"].sum()
        return {"rate": rng.gamma(3 + N * state["shape"], 1 / (2 + total))}

    def draw_shape(state, data, rng):
        logs = np.log(data["y"]).sum()

        def log_density(shape):
            return (
                log_gamma_density(shape, 6, 2)
                + N * (shape * log(state["rate"]) - lgamma(shape))
                + shape * logs
            )

        old = state["shape"]
        new = rng.gamma(TUNING, old / TUNING)
        hastings = log_gamma_density(old, TUNING, TUNING / new) - log_gamma_density(new, TUNING, TUNING / old)
        if bug == "Hastings factor upside down":
            hastings = -hastings
        accepted = log(rng.random()) < log_density(new) - log_density(old) + hastings
        return {"Shape" if bug == "returned under another name" else "shape": new if accepted else old}

    return {"rate": draw_rate, "shape": draw_shape}


CASES = cases(
    "shape and rate",
    {"mean for sum": "rate", "Hastings factor upside down": "shape", "returned under another name": "shape"},
    model,
    first_state,
    blocks=blocks,
)
