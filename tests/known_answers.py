"""Small problems whose answers are known, and a test of draws against a known probability."""

import numpy as np
from arviz_stats.base import array_stats

from ppl_mixture import Mixture

ELEVEN_POINTS = np.array([-4.4, -3.1, -4.9, -3.8, -4.2, 3.6, 4.7, 3.2, 4.1, 5.0, 3.9])
TWO_LABELLINGS = Mixture(2, weights=[0.4, 0.6], variances=1, prior_mean=[-0.3, 0.4], prior_precision=0.1)
# A right sampler fails one such test about once in 150,000.
Z_LIMIT = 4.5


def z_score(series, expected):
    """How many Monte Carlo errors the mean of a series shaped (chain, draw) lies from `expected`."""
    series = np.asarray(series, dtype=float)
    error = array_stats.mcse(series, method="mean", chain_axis=0, draw_axis=1)
    return float((series.mean() - expected) / error) if error > 0 else np.inf


def draws_of(run):
    return {name: values.values for name, values in run["posterior"].data_vars.items()}


def worst_z(draws, exact):
    """Over the distribution function of every parameter, near its 15%, 50% and 85% points."""
    scores, components = [], range(exact.model.components)
    for name, reference in exact.sample(200, seed=0).items():
        values = draws[name].reshape(*draws[name].shape[:2], -1)
        reference = reference.reshape(-1, values.shape[2])
        # The draws of an exchangeable model come ordered, so there the components are taken together.
        groups = [list(components)] if exact.model.exchangeable else [[k] for k in components]
        for group in groups if values.shape[2] > 1 else [[0]]:
            for cut in np.quantile(reference[:, group], [0.15, 0.5, 0.85]):
                expected = np.mean([exact.cdf(name, k, cut) for k in group])
                below = (values[..., group] <= cut).mean(axis=-1)
                if below.std() > 0.05 or abs(below.mean() - expected) > 0.02:
                    scores.append(abs(z_score(below, expected)))
    return max(scores)
