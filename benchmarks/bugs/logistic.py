"""Random-walk Metropolis for a logistic regression."""

from functools import cache

import numpy as np
import pymc as pm

from benchmarks.bugs.case import cases

N, PRIOR_SD = 15, 1.5
X = np.column_stack([np.ones(N), np.linspace(-2, 2, N)])


@cache
def model():
    with pm.Model() as declared:
        beta = pm.Normal("beta", 0, PRIOR_SD, shape=2)
        pm.Bernoulli("y", logit_p=X @ beta, observed=np.zeros(N, dtype=int))
    return declared


def first_state(data, rng):
    return {"beta": np.zeros(2)}


def log_posterior(beta, y, prior_variance=PRIOR_SD**2):
    eta = X @ beta
    return y @ eta - np.logaddexp(0, eta).sum() - beta @ beta / (2 * prior_variance)


def blocks(bug):
    def draw_beta(state, data, rng):
        beta, y = state["beta"], data["y"]
        variance = PRIOR_SD if bug == "the prior's sd for its variance" else PRIOR_SD**2
        proposal = beta + rng.normal(0, 0.9, size=None if bug == "one step for the whole vector" else 2)
        if bug == "Hastings factor missing":
            proposal = rng.normal(0, 2, size=2)
        log_ratio = log_posterior(proposal, y, variance) - log_posterior(beta, y, variance)
        threshold = rng.random() if bug == "log ratio compared with u" else np.log(rng.random())
        return {"beta": proposal if threshold < log_ratio else beta}

    return {"beta": draw_beta}


CASES = cases(
    "logistic",
    dict.fromkeys(
        [
            "the prior's sd for its variance",
            "one step for the whole vector",
            "Hastings factor missing",
            "log ratio compared with u",
        ]
    ),
    model,
    first_state,
    blocks=blocks,
)
