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


def ridge(rng, ess=4000, shift=0.0, width=1.0):
    """An intercept and a slope on a far-off predictor. `shift` and `width` act across the ridge."""
    z = normals(rng, ess, correlation=0.0)
    return {"slope": z[..., 0], "intercept": -300 * z[..., 0] + shift + width * z[..., 1], "other": z[..., 2]}


def funnel(rng, ess=4000, link=1.0):
    """The sd of x follows v with the correlation `link`. Whatever that is, the margins are the same."""
    z = normals(rng, ess, correlation=0.0)
    return {"v": z[..., 0], "x": np.exp(link * z[..., 0] + np.sqrt(1 - link**2) * z[..., 1]) * z[..., 2]}


def _student(rng, ess=4000, shared=True):
    """Student's t with 4 degrees of freedom, whose elements share one scale or have one each."""
    z = normals(rng, ess, correlation=0.0, lag_one=0.0)
    return {"q": z / np.sqrt(rng.chisquare(4, (*z.shape[:2], 1 if shared else 3)) / 4)}


def long_vector(rng, ess=4000, size=200, common=0.05):
    """Each pair has the small correlation `common`, which the sum feels `size` times over."""
    z = rng.normal(size=(CHAINS, ess // CHAINS, size + 1))
    return {"q": np.sqrt(common) * z[..., :1] + np.sqrt(1 - common) * z[..., 1:]}


def _stored(rng):
    """Effects that sum to zero, and weights that sum to one, as a file or single precision keeps them."""
    z, logits = normals(rng, lag_one=0.3), normals(rng, lag_one=0.3)
    store = [lambda x: x, lambda x: x.round(2), lambda x: x.round(5), np.float32][rng.integers(4)]
    weights = special.softmax(logits, axis=-1)
    return {"effect": store(z - z.mean(axis=-1, keepdims=True)), "weight": store(weights)}


def _spikes(rng):
    """Indicators, most of them seldom on, and effects that are a hundred times as wide when they are."""
    on = rng.random((CHAINS, 1500, 6)) < [0.5, 0.1, 0.03, 0.01, 0.003, 0.002]
    return {"on": on, "effect": rng.normal(0, np.where(on, 1, 0.01))}


def resampled(rng, shift=0.0, particles=12_000):
    """Importance resampling from a law three times as wide, so that copies of a state lie apart."""
    z = rng.normal(0, 3, (particles, 2))
    weights = special.softmax((z**2 / 18 - (z - shift) ** 2 / 2).sum(axis=1))
    return {"q": rng.choice(z, (1, 12_000), p=weights)}


def shuffled(rng, shift=0.0):
    """A slow chain with rejections, at an ESS of about 400, merged and in random order."""
    z = autocorrelated(rng, (CHAINS, 4000), 0.95)
    stays = rng.geometric(0.8, z.size)
    return {"q": shift + rng.permutation(np.repeat(z.ravel(), stays))[None]}


def on_a_grid(rng, points, law=None):
    """Each point is drawn in proportion to its density under `law`, by default the standard normal."""
    weights = (law or stats.norm).pdf(points)
    return {"q": rng.choice(points, (1, 10_000), p=weights / weights.sum())}


def _independent(rng):
    return {"q": rng.normal(size=(CHAINS, 2500))}


RIGHT = {
    "normal": lambda rng: {"q": normals(rng)},
    "slowly mixing": lambda rng: {"q": normals(rng, 2500, lag_one=0.85)},
    "heavy-tailed": lambda rng: {"q": stats.cauchy.ppf(special.ndtr(normals(rng)))},
    "skewed": lambda rng: {"q": np.exp(2 * normals(rng))},
    "discrete": lambda rng: {"q": np.round(normals(rng))},
    "with rejections": _with_rejections,
    "ridge": ridge,
    "funnel": funnel,
    "shared scale": _student,
    "constrained and rounded": _stored,
    "rare indicators": _spikes,
    "200 quantities": long_vector,
    "resampled": lambda rng: resampled(rng, particles=40_000),
    "each on its own grid": lambda rng: on_a_grid(rng, np.linspace(-5, 5, rng.integers(40, 200))),
}
# Their rows do not show their Monte Carlo error, so "inconclusive" is a right verdict too.
RIGHT_BUT_UNORDERED = {"shuffled": lambda rng: {"a": shuffled(rng), "b": _independent(rng)}}


def _defect(change, correlation=0.5):
    def pair(rng, ess=4000):
        wrong = normals(rng, ess, correlation)
        wrong[..., 2] = change(wrong[..., 2])
        return {"wrong": {"q": wrong}, "right": {"q": normals(rng, ess)}}

    return pair


def _changed(make, **changes):
    return lambda rng, ess=4000: {"wrong": make(rng, ess, **changes), "right": make(rng, ess)}


def _wild(rng, ess=4000):
    runs = _defect(lambda z: z)(rng, ess)
    q = runs["wrong"]["q"]
    q[rng.random(q.shape[:2]) < 0.005, 2] = 1e6
    return runs


def _one_of_many(rng, ess=4000):
    runs = _changed(long_vector)(rng, ess)
    runs["wrong"]["q"][..., rng.integers(200)] += 0.25
    return runs


DEFECTS = {
    "shift": _defect(lambda z: z + 0.15),
    "spread": _defect(lambda z: 1.15 * z),
    "correlation": _defect(lambda z: z, correlation=0.0),
    "shift across a ridge": _changed(ridge, shift=0.2),
    "width of a ridge": _changed(ridge, width=1.2),
    "funnel half lost": _changed(funnel, link=0.5),
    "shared scale lost": _changed(_student, shared=False),
    "wild draws": _wild,
    "one of 200 shifted": _one_of_many,
    "slight correlation of 200 lost": _changed(long_vector, common=0.0),
    "shuffled, and shifted by 0.6": lambda rng: {"wrong": shuffled(rng, 0.6), "right": _independent(rng)},
    "on a grid, and shifted": lambda rng: {
        "wrong": on_a_grid(rng, np.linspace(-5, 5, 60), stats.norm(0.15)),
        "right": _independent(rng),
    },
}
