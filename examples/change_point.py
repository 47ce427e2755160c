"""Poisson counts whose rate changes once: a whole loop, with NumPy's global generator and a matrix of draws.

    ppl-mixture validate examples/change_point.py

To see a failure, write `k` for `n - k` in the draw of `late`.
"""

import numpy as np
import pymc as pm

SHAPE, RATE = 2.0, 0.5  # of the gamma prior on each rate

counts = np.array([5, 4, 7, 3, 6, 5, 1, 2, 0, 2, 1, 1])

with pm.Model() as model:
    k = pm.DiscreteUniform("k", 1, len(counts) - 1)  # the first k counts have the early rate
    early = pm.Gamma("early", SHAPE, RATE)
    late = pm.Gamma("late", SHAPE, RATE)
    pm.Poisson("y", pm.math.switch(np.arange(len(counts)) < k, early, late), observed=counts)


def gibbs(y, k, iterations):
    """The sampler as it was written, with no thought of validate."""
    n = len(y)
    candidates, totals = np.arange(1, n), np.cumsum(y)[:-1]
    samples = np.empty((iterations, 3))
    for i in range(iterations):
        early = np.random.gamma(SHAPE + y[:k].sum(), 1 / (RATE + k))
        late = np.random.gamma(SHAPE + y[k:].sum(), 1 / (RATE + n - k))
        log_p = totals * np.log(early / late) - candidates * (early - late)
        p = np.exp(log_p - log_p.max())
        k = np.random.choice(candidates, p=p / p.sum())
        samples[i] = early, late, k
    return samples


# All that validate needs: how to call the loop, and what its columns hold.
def run(data, start, draws):
    return gibbs(data["y"], start["k"], draws)


names = ["early", "late", "k"]

if __name__ == "__main__":
    from comparisons import validate

    print(validate(model, run=run, names=names))
