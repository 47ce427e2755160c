"""Bugs that live in the loop, and that a rewrite as a transition would remove."""

import numpy as np

from benchmarks.bugs import logistic, mixture
from benchmarks.bugs.case import cases


def metropolis_loop(bug):
    def chain(y, beta, draws, rng):
        current, rows = logistic.log_posterior(beta, y), []
        while len(rows) < draws:
            proposal = beta + rng.normal(0, 0.9, size=2)
            proposed = logistic.log_posterior(proposal, y)
            accepted = np.log(rng.random()) < proposed - current
            if accepted:
                beta[:] = proposal
            if accepted or bug == "density updated on rejection":
                current = proposed
            if bug == "proposal stored":
                rows.append(proposal)
            elif accepted or bug != "only accepted draws kept":
                rows.append(beta if bug == "state stored without a copy" else beta.copy())
        return np.array(rows)

    def loop(data, start, draws, rng):
        seeds = [7, 7] if bug == "one seed for all chains" else rng.integers(2**32, size=2)
        return {
            "beta": [chain(data["y"], start["beta"].copy(), draws, np.random.default_rng(s)) for s in seeds]
        }

    return loop


def gibbs_loop(bug):
    blocks = mixture.blocks("")

    def loop(data, start, draws, rng):
        state, rows, counts = dict(start), [], np.zeros(mixture.K)
        for _ in range(draws):
            state |= blocks["z"](state, data, rng)
            if bug != "counts pile up":
                counts[:] = 0
            counts += np.bincount(state["z"], minlength=mixture.K)
            state["weight"] = rng.dirichlet(mixture.CONCENTRATION + counts)
            state |= blocks["mu"](state, data, rng)
            state |= blocks["sigma2"](state, data, rng)
            stored = np.sqrt(state["sigma2"]) if bug == "sd stored as the variance" else state["sigma2"]
            rows.append({"weight": state["weight"], "mu": state["mu"], "sigma2": stored})
        return rows

    return loop


_METROPOLIS_BUGS = [
    "density updated on rejection",
    "proposal stored",
    "only accepted draws kept",
    "state stored without a copy",
    "one seed for all chains",
]
_GIBBS_BUGS = ["counts pile up", "sd stored as the variance"]
CASES = [
    *cases(
        "Metropolis loop",
        dict.fromkeys(_METROPOLIS_BUGS),
        logistic.model,
        logistic.first_state,
        loop=metropolis_loop,
    ),
    *cases("Gibbs loop", dict.fromkeys(_GIBBS_BUGS), mixture.model, mixture.first_state, loop=gibbs_loop),
]
