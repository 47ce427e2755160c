"""A linear regression, by Gibbs sampling: the sampler as named blocks.

    ppl-mixture validate examples/regression.py

To see a failure, pass `rate` in place of `1 / rate` in `draw_tau`.
"""

import numpy as np
import pymc as pm

PRIOR_PRECISION = 0.25  # of each coefficient
SHAPE, RATE = 3.0, 2.0  # of the gamma prior on the noise's precision

# A few observations and a proper prior show mistakes best.
x = np.linspace(-1, 2, 12)
y = np.random.default_rng(1).normal(1 + 0.5 * x, 0.8)

with pm.Model() as model:
    X = pm.Data("X", np.column_stack([np.ones(len(x)), x]))
    beta = pm.Normal("beta", 0, tau=PRIOR_PRECISION, shape=2)
    tau = pm.Gamma("tau", SHAPE, RATE)
    pm.Normal("y", X @ beta, tau=tau, observed=y)


# Read the observations from `data`: validate passes many data sets of its own.
def draw_beta(state, data, rng):
    X, y, tau = data["X"], data["y"], state["tau"]
    covariance = np.linalg.inv(tau * X.T @ X + PRIOR_PRECISION * np.eye(2))
    mean = covariance @ (tau * X.T @ y)
    return {"beta": mean + np.linalg.cholesky(covariance) @ rng.normal(size=2)}


def draw_tau(state, data, rng):
    residuals = data["y"] - data["X"] @ state["beta"]
    rate = RATE + residuals @ residuals / 2
    return {"tau": rng.gamma(SHAPE + len(residuals) / 2, 1 / rate)}


blocks = {"beta": draw_beta, "tau": draw_tau}

if __name__ == "__main__":
    from comparisons import validate

    print(validate(model, blocks))
