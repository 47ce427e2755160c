"""The exact posterior of two unknown means, on a grid. Its density is its own, and none of the samplers'."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import log_ndtr, logsumexp

from ppl_mixture.prepare.compression import Checked, Compressed
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import InputError, whole_number
from ppl_mixture.support.seeds import resolve_seed

# Along each axis: fewer points resolve no mode, and more take gigabytes.
MIN_POINTS, MAX_POINTS = 20, 3000
# The shares of an axis that go to the modes, to the data's range, and to each mean's prior.
_ON_MODES, _ON_DATA, _ON_PRIOR = 0.6, 0.25, 0.075
# Each of these is followed for three of its widths either way.
_OFFSETS = np.linspace(-3, 3, 4001)
# Far from the modes the likelihood's kinks defeat compression. Only cells within so many nats check it.
_MATTERS = 20.0
# Terms below this may underflow when they are added, and are added as logs.
_LOG_TINY = -650.0
# Over a step of fewer sds than this a density is level, and a difference of tails would lose its digits.
_LEVEL_STEP = 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """Arrays are indexed [i, j] for mu[0] = axes[0][i] and mu[1] = axes[1][j].

    The two axes are the same, and unevenly spaced.
    """

    axes: tuple[np.ndarray, np.ndarray]
    log_posterior: np.ndarray
    """Log prior plus log likelihood."""
    mass: np.ndarray
    """The posterior probability of each cell."""
    log_evidence: float

    @property
    def mean(self) -> np.ndarray:
        return np.array([self.mass.sum(axis=1) @ self.axes[0], self.mass.sum(axis=0) @ self.axes[1]])

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt([self.mass.sum(axis=1 - k) @ (self.axes[k] - self.mean[k]) ** 2 for k in range(2)])

    @property
    def mass_in_order(self) -> float:
        """P(mu[0] < mu[1]): the mass of one labelling's mode."""
        return float((self.mass * (1 + np.sign(self.axes[1] - self.axes[0][:, None])) / 2).sum())

    def sample(self, draws: int = 2000, chains: int = 4, seed: int | None = None) -> dict[str, np.ndarray]:
        """Independent draws, uniform within a cell, in the form that `compare` takes."""
        rng = np.random.default_rng([resolve_seed(seed), *b"grid"])
        shape = whole_number("chains", chains, 1), whole_number("draws", draws, 1)
        cells = np.unravel_index(rng.choice(self.mass.size, size=shape, p=self.mass.ravel()), self.mass.shape)
        edges, index = _edges(self.axes[0]), np.array(cells)
        return {"mu": np.moveaxis(rng.uniform(edges[index], edges[index + 1]), 0, -1)}


def grid_posterior(model: Mixture, x: ArrayLike, *, points: int = 500) -> Grid:
    """Compute the posterior of two unknown means by quadrature.

    Parameters
    ----------
    model : Mixture
        Of two components, with known weights and variances.
    x : array_like
        One column of numbers, which may be rounded.
    points : int
        Along each axis. They spread over the whole prior, but gather at the modes.

    Returns
    -------
    Grid
        With `mean`, `sd`, `log_evidence`, each cell's `mass`, and `sample` for draws to `compare` with.

    Examples
    --------
    >>> from comparisons import grid_posterior
    >>> from ppl_mixture import Mixture
    >>> model = Mixture(2, weights=[0.7, 0.3], variances=1, prior_mean=0, prior_precision=0.1)
    >>> x = model.simulate(2000, mu=[3, -1], seed=1).x
    >>> grid_posterior(model, x, points=200).mean.round()
    array([ 3., -1.])
    """
    problem, points = Problem.of(model, x), whole_number("points", points, MIN_POINTS, MAX_POINTS)
    if problem.model.components != 2 or problem.model.unknowns != ["mu"]:
        raise InputError(
            "A grid needs two components with known weights and variances, "
            "so that only two means are unknown."
        )
    model, axis = problem.model, _axis(problem, points)
    of_prior = stats.norm.logpdf(axis[:, None], model.prior_mean, model.array("prior_precision") ** -0.5)

    def check(seen: np.ndarray) -> Checked:
        cells = np.argwhere(seen > seen.max() - _MATTERS)
        cells = cells[problem.draws_to_check({"mu": axis[cells]})]
        values, counts = problem.panels[:2]
        exact = [np.logaddexp(*_log_terms(model, values, axis[cell])) @ counts for cell in cells]
        return Checked({"mu": axis[cells]}, seen[*cells.T], np.array(exact))

    probes = problem.probes(np.random.default_rng(0))
    heights, _ = problem.guarded(partial(_log_likelihoods, model, axis), check, probes)
    log_posterior = heights + of_prior[:, :1] + of_prior[:, 1]
    widths = np.log(np.diff(_edges(axis)))
    log_mass = log_posterior + widths + widths[:, None]
    log_evidence = float(logsumexp(log_mass))
    mass = np.exp(log_mass - log_evidence)
    return Grid((axis, axis), log_posterior, mass / mass.sum(), log_evidence)


def _log_terms(model: Mixture, x: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """log w_k N(x; mu_k, sigma2_k), shaped (..., component, point). If rounded, its mean over a step."""
    sd, log_weight = np.sqrt(model.array("variances"))[:, None], np.log(model.array("weights"))[:, None]
    z, half = np.abs(x - mu[..., None]) / sd, model.step / sd / 2
    terms = log_weight - np.log(sd * np.sqrt(2 * np.pi)) - z**2 / 2
    if not model.rounded:
        return np.asarray(terms)
    near, far = log_ndtr(half - z), log_ndtr(-half - z)
    with np.errstate(divide="ignore", invalid="ignore"):
        within = log_weight + near + np.log(-np.expm1(far - near) / model.step)
    return np.where((2 * half > _LEVEL_STEP) & (far < near), within, terms)


def _log_likelihoods(model: Mixture, axis: np.ndarray, data: Compressed) -> np.ndarray:
    """At every pair of means. Each point's two terms depend on one mean each."""
    total = np.zeros((len(axis), len(axis)))
    for value, count in zip(data.nodes, data.weights, strict=True):
        first, second = _log_terms(model, value, axis[:, None])[..., 0].T
        with np.errstate(divide="ignore"):
            sums = np.log(np.exp(first)[:, None] + np.exp(second))
        rows, columns = np.ix_(first < _LOG_TINY, second < _LOG_TINY)
        sums[rows, columns] = np.logaddexp(first[rows], second[columns])
        total += count * sums
    return total


def _axis(problem: Problem, points: int) -> np.ndarray:
    """Quantiles of a smooth density that has a bump on each mode, on the data, and on each prior."""
    model, modes, (low, high) = problem.model, problem.modes_by_name["mu"], problem.panels.values[[0, -1]]
    variances, precisions = model.array("variances"), model.array("prior_precision")
    sds = (len(problem.x) * model.array("weights") / variances + precisions) ** -0.5
    shares = np.array([*[_ON_MODES / modes.size] * modes.size, _ON_DATA, _ON_PRIOR, _ON_PRIOR])
    centres = np.array([*modes.flat, (low + high) / 2, *model.array("prior_mean")])[:, None]
    of_data = (high - low) / 2 + np.sqrt(variances.max())
    widths = np.array([*np.tile(4 * sds, len(modes)), of_data, *(2 * precisions**-0.5)])[:, None]
    fine = np.unique(centres + widths * _OFFSETS)
    # Logistic tails, so that the spacing changes gradually.
    cumulative = shares @ np.tanh((fine - centres) / (2 * widths))
    return np.asarray(np.interp(np.linspace(cumulative[0], cumulative[-1], points), cumulative, fine))


def _edges(axis: np.ndarray) -> np.ndarray:
    return np.concatenate([axis[:1], (axis[1:] + axis[:-1]) / 2, axis[-1:]])
