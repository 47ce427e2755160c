"""The exact posterior of two unknown means, on a grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from handwritten.mixture.density import log_posterior_of
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.state import MEAN
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import InputError, whole_number
from ppl_mixture.support.seeds import resolve_seed

MAX_POINTS = 3000
# The grid is finest within this many rough posterior sd of a mode.
_REACH = 9.0


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """Arrays are indexed [i, j] for mu[0] = axes[0][i] and mu[1] = axes[1][j].

    The axes are unevenly spaced.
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
        edges = [_edges(axis) for axis in self.axes]
        return {
            "mu": np.stack([rng.uniform(e[i], e[i + 1]) for e, i in zip(edges, cells, strict=True)], axis=-1)
        }


def grid_posterior(model: Mixture, x: ArrayLike, *, points: int = 500) -> Grid:
    """`points` along each axis are spread over the whole prior, but gather at the modes."""
    problem, points = Problem.of(model, x), whole_number("points", points, 20, MAX_POINTS)
    if problem.model.components != 2 or problem.model.unknowns != ["mu"]:
        raise InputError(
            "A grid needs two components with known weights and variances, "
            "so that only two means are unknown."
        )
    axis = _axis(problem, points)
    means = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
    # Far from the modes the kinks of the likelihood defeat compression, so only the cells that matter check
    # it.
    log_posterior = log_posterior_of(problem, {"mu": means}, compress=True, near=problem.modes)
    widths = np.log(np.diff(_edges(axis)))
    log_mass = log_posterior + widths + widths[:, None]
    log_evidence = float(logsumexp(log_mass))
    mass = np.exp(log_mass - log_evidence)
    return Grid((axis, axis), log_posterior, mass / mass.sum(), log_evidence)


def _axis(problem: Problem, points: int) -> np.ndarray:
    """Quantiles of a smooth density that has a bump on each mode, on the data, and on each prior."""
    model, (low, high) = problem.model, problem.panels.values[[0, -1]]
    centres = [*problem.modes[:, MEAN].ravel()]
    widths = [*np.ravel([4 * problem.scales(mode)[MEAN] for mode in problem.modes])]
    shares = [0.6 / len(centres)] * len(centres) + [0.25, 0.075, 0.075]
    centres += [(low + high) / 2, *model.array("prior_mean")]
    widths += [
        (high - low) / 2 + np.sqrt(model.array("variances").max()),
        *(2 * model.array("prior_precision") ** -0.5),
    ]
    fine = np.unique(
        np.array(centres)[:, None] + np.array(widths)[:, None] * np.linspace(-_REACH / 3, _REACH / 3, 4001)
    )
    # Logistic tails, so that the spacing changes gradually.
    cumulative: Any = sum(
        s * np.tanh((fine - c) / (2 * w)) for s, c, w in zip(shares, centres, widths, strict=True)
    )
    return np.asarray(np.interp(np.linspace(cumulative[0], cumulative[-1], points), cumulative, fine))


def _edges(axis: np.ndarray) -> np.ndarray:
    return np.concatenate([axis[:1], (axis[1:] + axis[:-1]) / 2, axis[-1:]])
