"""A normal mean with a known posterior, and samplers for it."""

from functools import cache

import numpy as np
import pymc as pm

from comparisons import validate

Y = np.array([0.3, 1.2, -0.4])
SD = 0.5  # of the posterior, whose mean is sum(y) / 4


@cache
def normal_mean():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=Y)
    return model


def exact(shift=0.0, scale=1.0):
    """Independent draws, off by `shift` posterior sd."""
    return lambda state, data, rng: {"mu": rng.normal(data["y"].sum() / 4 + shift * SD, scale * SD)}


def random_walk(size):
    def step(state, data, rng):
        mean, old = data["y"].sum() / 4, state["mu"]
        new = old + size * rng.normal()
        return {"mu": new if -rng.exponential() < 2 * ((old - mean) ** 2 - (new - mean) ** 2) else old}

    return step


def passes(*arguments, max_transitions, **options):
    """Assert "agree" from a short run. If that ends on an open suspicion, run longer, as it advises."""
    result = validate(*arguments, max_transitions=max_transitions, **options)
    if "before that was confirmed" in result.reason:
        result = validate(*arguments, max_transitions=8 * max_transitions, **options)
    assert result.verdict == "agree", result
    return result


QUICK = {"seed": 1, "max_transitions": 10_000}
