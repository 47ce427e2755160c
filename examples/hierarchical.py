"""Group means with known standard errors, by Metropolis within Gibbs: one step function, and its density.

    ppl-mixture validate examples/hierarchical.py
    ppl-mixture validate examples/hierarchical.py --conditionals conditionals

To see a failure, drop `+ log_jacobian` from `step`.
"""

import numpy as np
import pymc as pm

PRIOR_SD = 2.0  # of the overall mean
TAU_SHAPE, TAU_RATE = 3.0, 2.0  # of the gamma prior on the spread between groups
STEP_SIZE = 0.8

estimates = np.array([1.9, 0.4, -0.7, 1.1, 2.8, -0.2])
errors = np.array([0.5, 0.8, 1.0, 1.0, 1.5, 2.0])

with pm.Model() as model:
    mu = pm.Normal("mu", 0, PRIOR_SD)
    tau = pm.Gamma("tau", TAU_SHAPE, TAU_RATE)
    theta = pm.Normal("theta", mu, tau, shape=len(estimates))
    pm.Normal("y", theta, pm.Data("errors", errors), observed=estimates)


def log_p_tau(tau, mu, theta):
    """The full conditional of tau, up to a constant."""
    log_prior = (TAU_SHAPE - 1) * np.log(tau) - TAU_RATE * tau
    return log_prior - len(theta) * np.log(tau) - ((theta - mu) ** 2).sum() / (2 * tau**2)


def step(state, data, rng):
    mu, tau, y, errors = state["mu"], state["tau"], data["y"], data["errors"]

    precision = 1 / errors**2 + 1 / tau**2
    theta = (y / errors**2 + mu / tau**2) / precision + rng.normal(size=len(y)) / np.sqrt(precision)

    precision = len(y) / tau**2 + 1 / PRIOR_SD**2
    mu = rng.normal(theta.sum() / tau**2 / precision, 1 / np.sqrt(precision))

    # A random walk on log(tau), so the ratio needs a Jacobian.
    proposal = tau * np.exp(rng.normal(0, STEP_SIZE))
    log_jacobian = np.log(proposal / tau)
    log_ratio = log_p_tau(proposal, mu, theta) - log_p_tau(tau, mu, theta) + log_jacobian
    if np.log(rng.random()) < log_ratio:
        tau = proposal
    return {"theta": theta, "mu": mu, "tau": tau}


conditionals = {"tau": lambda state, data: log_p_tau(state["tau"], state["mu"], state["theta"])}

if __name__ == "__main__":
    from comparisons import validate

    print(validate(model, conditionals=conditionals))
    print(validate(model, step))
