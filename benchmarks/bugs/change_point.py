"""Gibbs for Poisson counts whose rate changes once. The first k counts have the early rate."""

from functools import cache

import numpy as np
import pymc as pm
from scipy.special import gammaln

from benchmarks.bugs.case import cases

N, SHAPE, RATE = 12, 2.0, 0.5
CANDIDATES = np.arange(1, N)


@cache
def model():
    with pm.Model() as declared:
        k = pm.DiscreteUniform("k", 1, N - 1)
        early = pm.Gamma("early", SHAPE, RATE)
        late = pm.Gamma("late", SHAPE, RATE)
        pm.Poisson("y", pm.math.switch(np.arange(N) < k, early, late), observed=np.zeros(N, dtype=int))
    return declared


def first_state(data, rng):
    return {"k": N // 2, "early": data["y"].mean() + 0.1, "late": data["y"].mean() + 0.1}


def blocks(bug):
    def draw_early(state, data, rng):
        k = state["k"]
        total = data["y"][: k + (bug == "one count too many")].sum()
        return {"early": rng.gamma(SHAPE + total, 1 / (RATE + k))}

    def draw_late(state, data, rng):
        k = state["k"]
        count = k if bug == "k for n - k" else N - k
        prior = 1 / RATE if bug == "the prior's scale for its rate" else RATE
        return {"late": rng.gamma(SHAPE + data["y"][k:].sum(), 1 / (prior + count))}

    def draw_k(state, data, rng):
        before, early, late = np.cumsum(data["y"])[:-1], state["early"], state["late"]
        log_p = before * np.log(early / late) - CANDIDATES * (early - late)
        if bug == "last candidate left out":
            log_p[-1] = -np.inf
        index = np.argmax(log_p + rng.gumbel(size=N - 1))
        return {"k": max(1, index) if bug == "index for the candidate" else CANDIDATES[index]}

    def draw_k_with_the_rates_integrated_out(state, data, rng):
        before = np.cumsum(data["y"])[:-1]
        sides = (SHAPE + before, RATE + CANDIDATES), (SHAPE + data["y"].sum() - before, RATE + N - CANDIDATES)
        log_p = sum(gammaln(shape) - shape * np.log(rate) for shape, rate in sides)
        return {"k": CANDIDATES[np.argmax(log_p + rng.gumbel(size=N - 1))]}

    if bug == "collapsed step out of order":
        return {"early": draw_early, "late": draw_late, "k": draw_k_with_the_rates_integrated_out}
    if bug == "k for n - k":  # Beside a collapsed step that is right, and must not get the blame.
        return {"k": draw_k_with_the_rates_integrated_out, "early": draw_early, "late": draw_late}
    return {"early": draw_early, "late": draw_late, "k": draw_k}


CASES = cases(
    "change point",
    {
        "one count too many": "early",
        "k for n - k": "late",
        "the prior's scale for its rate": "late",
        "last candidate left out": "k",
        "index for the candidate": "k",
        "collapsed step out of order": None,
    },
    model,
    first_state,
    blocks=blocks,
)
