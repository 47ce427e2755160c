"""Metropolis within Gibbs for group means with known standard errors."""

from functools import cache

import numpy as np
import pymc as pm

from benchmarks.bugs.case import cases

ERRORS = np.array([0.5, 0.8, 1.0, 1.0, 1.5, 2.0])
GROUPS, PRIOR_SD, TAU_SCALE = len(ERRORS), 2.0, 1.5


@cache
def model():
    with pm.Model() as declared:
        mu = pm.Normal("mu", 0, PRIOR_SD)
        tau = pm.Gamma("tau", 3, 3 / TAU_SCALE)
        theta = pm.Normal("theta", mu, tau, shape=GROUPS)
        pm.Normal("y", theta, ERRORS, observed=np.zeros(GROUPS))
    return declared


def first_state(data, rng):
    return {"mu": data["y"].mean(), "tau": 1.0, "theta": data["y"].copy()}


def blocks(bug):
    def draw_theta(state, data, rng):
        variances = ERRORS if bug == "standard errors not squared" else ERRORS**2
        precision = 1 / variances + 1 / state["tau"] ** 2
        mean = (data["y"] / variances + state["mu"] / state["tau"] ** 2) / precision
        return {"theta": rng.normal(mean, precision**-0.5)}

    def draw_mu(state, data, rng):
        values = data["y"] if bug == "the data for the group means" else state["theta"]
        precision = GROUPS / state["tau"] ** 2 + 1 / PRIOR_SD**2
        return {"mu": rng.normal(values.sum() / state["tau"] ** 2 / precision, precision**-0.5)}

    def log_density(tau, state):
        prior = 2 * np.log(tau) - 3 * tau / TAU_SCALE
        return prior - GROUPS * np.log(tau) - ((state["theta"] - state["mu"]) ** 2).sum() / (2 * tau**2)

    def draw_tau(state, data, rng):
        tau = state["tau"]
        if bug == "proposal redrawn until in bounds":
            while (proposal := tau + rng.normal(0, 1.0)) <= 0:
                pass
            correction = 0.0
        else:
            proposal = tau * np.exp(rng.normal(0, 0.06 if bug == "tiny step with a wrong ratio" else 0.6))
            correction = (
                0.0 if bug in ("Jacobian missing", "tiny step with a wrong ratio") else np.log(proposal / tau)
            )
        current = state.get("cached") if bug == "density cached across sweeps" else None
        current = log_density(tau, state) if current is None else current
        proposed = log_density(proposal, state)
        if np.log(rng.random()) < proposed - current + correction:
            return {"tau": proposal, "cached": proposed}
        return {"cached": current}

    return {"theta": draw_theta, "mu": draw_mu, "tau": draw_tau}


CASES = cases(
    "hierarchical",
    {
        "standard errors not squared": "theta",
        "the data for the group means": "mu",
        "Jacobian missing": "tau",
        "proposal redrawn until in bounds": "tau",
        "tiny step with a wrong ratio": "tau",
        "density cached across sweeps": None,
    },
    model,
    first_state,
    blocks=blocks,
)
