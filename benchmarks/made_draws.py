"""Runs whose distribution and autocorrelation are known, right and wrong."""

import numpy as np
from scipy import signal, special, stats

CHAINS = 4


def autocorrelated(rng, shape, lag_one):
    """Standard normal chains, whose ESS per draw is (1 - lag_one) / (1 + lag_one)."""
    noise = rng.normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - lag_one**2)
    return signal.lfilter([1], [1, -lag_one], noise, axis=1)


def normals(rng, ess=4000, correlation=0.5, lag_one=None):
    """Three quantities, of which the first two are correlated. Each run has its own autocorrelation."""
    lag_one = rng.choice([0.0, 0.3, 0.6]) if lag_one is None else lag_one
    z = autocorrelated(rng, (CHAINS, round(ess / CHAINS * (1 + lag_one) / (1 - lag_one)), 3), lag_one)
    z[..., 1] = correlation * z[..., 0] + np.sqrt(1 - correlation**2) * z[..., 1]
    return z


def _with_rejections(rng):
    """Like a Metropolis chain, it repeats its state, and for longer in the tails."""
    z = normals(rng, 12_000, lag_one=0.0)
    for step in range(1, z.shape[1]):
        ratio = np.exp(0.25 * ((z[:, step - 1] ** 2).sum(axis=1) - (z[:, step] ** 2).sum(axis=1)))
        stays = rng.random(CHAINS) > ratio
        z[stays, step] = z[stays, step - 1]
    return {"q": z[:, 100:]}


RIGHT = {
    "normal": lambda rng: {"q": normals(rng)},
    "slowly mixing": lambda rng: {"q": normals(rng, 2500, lag_one=0.85)},
    "heavy-tailed": lambda rng: {"q": stats.cauchy.ppf(special.ndtr(normals(rng)))},
    "skewed": lambda rng: {"q": np.exp(2 * normals(rng))},
    "discrete": lambda rng: {"q": np.round(normals(rng))},
    "with rejections": _with_rejections,
}


def _defect(change, correlation=0.5):
    def pair(rng, ess=4000):
        wrong = normals(rng, ess, correlation)
        wrong[..., 2] = change(wrong[..., 2])
        return {"wrong": {"q": wrong}, "right": {"q": normals(rng, ess)}}

    return pair


DEFECTS = {
    "shift": _defect(lambda z: z + 0.15),
    "spread": _defect(lambda z: 1.15 * z),
    "correlation": _defect(lambda z: z, correlation=0.0),
}
