"""The posterior of a mixture on rounded data, in plain SciPy, with none of the package's code.

A prior is a dict of the numbers `concentration`, `prior_mean`, `prior_precision`, `variance_dof` and
`variance_scale`. Draws are a dict of `mu`, `sigma2` and `weight`, each shaped (draw, component).
"""

import itertools
import math

import numpy as np
from scipy import optimize, special, stats

# In posterior sd: what "agree" allows, and three times the Monte Carlo error of a quantile here.
ALLOWED = 0.25 + 0.15


def log_likelihood(x, step, mu, sigma2, weight):
    values, counts = np.unique(x, return_counts=True)
    sd = np.sqrt(sigma2)[..., None]
    below = -np.abs(values - mu[..., None])  # by symmetry, in the tail where ndtr keeps its digits
    if step:
        densities = (special.ndtr((below + step / 2) / sd) - special.ndtr((below - step / 2) / sd)) / step
    else:
        densities = np.exp(-((below / sd) ** 2) / 2) / (sd * math.sqrt(2 * math.pi))
    return np.log((weight[..., None] * densities).sum(axis=-2) + 1e-300) @ counts


def _parameters(points):
    """A point holds each component's mean, log variance, and the log of a gamma variable for its weight."""
    mu, log_sigma2, log_gamma = np.split(points, 3, axis=-1)
    return {"mu": mu, "sigma2": np.exp(log_sigma2), "weight": special.softmax(log_gamma, axis=-1)}


def _log_prior(points, prior):
    mu, log_sigma2, log_gamma = np.split(points, 3, axis=-1)
    sd = np.sqrt(np.exp(log_sigma2) / prior["prior_precision"])
    of_variance = stats.loggamma.logpdf(
        np.log(prior["variance_scale"] / 2) - log_sigma2, prior["variance_dof"] / 2
    )
    of_weight = stats.loggamma.logpdf(log_gamma, prior["concentration"])
    return (stats.norm.logpdf(mu, prior["prior_mean"], sd) + of_variance + of_weight).sum(axis=-1)


def _in_order(points):
    parts = points.reshape(len(points), 3, -1)
    return np.take_along_axis(parts, parts[:, :1].argsort(axis=-1), axis=-1).reshape(points.shape)


@np.errstate(all="ignore")
def tempered_draws(x, step, components, prior, rng, particles=2000, moves=12):
    """Particles carried from the prior to the posterior, moved by the differences between other particles."""
    shape = particles, components
    sigma2 = prior["variance_scale"] / rng.chisquare(prior["variance_dof"], shape)
    mu = rng.normal(prior["prior_mean"], np.sqrt(sigma2 / prior["prior_precision"]))
    points = _in_order(np.hstack([mu, np.log(sigma2), np.log(rng.gamma(prior["concentration"], size=shape))]))
    fits, power = log_likelihood(x, step, **_parameters(points)), 0.0
    while power < 1:

        def spare_ess(rise, fits=fits):
            return 1 / (special.softmax(rise * fits) ** 2).sum() - 0.6 * particles

        last = spare_ess(1 - power) > 0
        rise = 1 - power if last else optimize.brentq(spare_ess, 0, 1 - power)
        kept = rng.choice(particles, particles, p=special.softmax(rise * fits))
        points, fits, power = points[kept], fits[kept], 1.0 if last else power + rise
        heights, others = _log_prior(points, prior) + power * fits, points.copy()
        for _ in range(moves * (4 if last else 1)):
            lengths = np.exp(rng.uniform(-3, 0.3, (particles, 1))).clip(max=1)
            moved = rng.random(points.shape) < rng.choice([0.3, 1.0], (particles, 1))
            proposed = points + moved * lengths * (rng.permutation(others) - rng.permutation(others))
            new_fits = log_likelihood(x, step, **_parameters(proposed))
            new_heights = _log_prior(proposed, prior) + power * new_fits
            accepted = np.log(rng.random(particles)) < new_heights - heights
            accepted &= (np.diff(proposed[:, :components]) > 0).all(axis=1)
            points[accepted], fits[accepted] = proposed[accepted], new_fits[accepted]
            heights[accepted] = new_heights[accepted]
    return _parameters(points)


def largest_gap(draws, oracle):
    """How far apart two sets of draws are, in posterior sd, at three quantiles of each ordered parameter."""

    def table(values):
        order = values["mu"].argsort(axis=1)
        names = ["mu", "sigma2"] + ["weight"] * (order.shape[1] > 1)
        return np.hstack([np.take_along_axis(values[name], order, axis=1) for name in names])

    levels = np.array([0.15, 0.5, 0.85])
    below = (table(draws) < np.quantile(table(oracle), levels, axis=0)[:, None]).mean(axis=1)
    return float(np.abs(special.ndtri(below) - special.ndtri(levels)[:, None]).max())


def heaviest_allocation(x, prior):
    """The largest log p(x, z) of the point model with two components, where one holds a stretch of values."""
    gamma, alpha, lam = prior["concentration"], prior["prior_mean"], prior["prior_precision"]
    nu, beta = prior["variance_dof"], prior["variance_scale"]

    def group(y):
        n, mean = len(y), y.sum() / max(len(y), 1)
        squares = beta + ((y - mean) ** 2).sum() + lam * n / (lam + n) * (mean - alpha) ** 2
        of_variance = math.lgamma((nu + n) / 2) - math.lgamma(nu / 2) + nu / 2 * math.log(beta)
        of_variance -= (nu + n) / 2 * math.log(squares) + n / 2 * math.log(math.pi)
        return math.lgamma(gamma + n) - math.lgamma(gamma) + math.log(lam / (lam + n)) / 2 + of_variance

    stretches = itertools.combinations_with_replacement(np.unique(x), 2)
    insides = ((low <= x) & (x <= high) for low, high in stretches)
    best = max(group(x[inside]) + group(x[~inside]) for inside in insides)
    return best + math.lgamma(2 * gamma) - math.lgamma(2 * gamma + len(x))


@np.errstate(all="ignore")
def mass_around(draws, x, prior, rng, count=20_000):
    """The point model's log mass where the `draws` are, in one labelling, by importance sampling."""
    size = draws["mu"].shape[1]
    log_gamma = np.log(draws["weight"] * rng.gamma(size * prior["concentration"], size=(len(draws["mu"]), 1)))
    points = _in_order(np.hstack([draws["mu"], np.log(draws["sigma2"]), log_gamma]))
    centre, root = points.mean(axis=0), np.linalg.cholesky(np.cov(points.T))
    standard = stats.multivariate_t(np.zeros(3 * size), df=5)
    z = standard.rvs(count, random_state=rng)
    proposed = centre + z @ root.T
    ratios = _log_prior(proposed, prior) + log_likelihood(x, 0, **_parameters(proposed)) - standard.logpdf(z)
    return float(
        special.logsumexp(ratios[np.isfinite(ratios)]) - math.log(count) + np.log(root.diagonal()).sum()
    )
