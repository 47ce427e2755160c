"""Proposals for whole particles, from a mixture of t distributions that is fitted to other particles.

The fit is the one that `metropolis` uses. The draws and the density are deliberately not: a poor fit only
costs acceptances, but a wrong Hastings term in both would make the two samplers wrong alike.
"""

import math

import numpy as np

from handwritten.mcmc.student import Bumps, combined, refit, student_mixture
from handwritten.mixture.normal.smc.component_moves import ComponentMoves, free_coordinates, normalise_weights
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN

# Tails heavy enough to cover a target that is not quite normal.
_DOF = 7.0
# A bump needs this many particles to a dimension for its covariance. More bumps or steps of EM gain little.
_MAX_BUMPS, _PARTICLES_TO_A_DIMENSION, _ITERATIONS = 6, 12, 6
_SHARE_OF_MODES = 0.15
# The range of the log of a walk's length, which is drawn at random since no one length suits all particles.
_LOG_LENGTHS = -0.7, 1.0


class PopulationMoves:
    """Like components must be in the order of their means, in `others` and `modes` too.

    EM's `modes` are proposed as well, since one that is narrow may gain its mass late and all at once.
    """

    def __init__(self, others: np.ndarray, modes: np.ndarray, moves: ComponentMoves) -> None:
        self._model, self._rng, kinds = moves.model, moves.rng, moves.kinds
        by_kind = np.argsort(kinds, kind="stable")
        like = np.diff(kinds[by_kind]) == 0
        self._lower, self._upper = by_kind[:-1][like], by_kind[1:][like]

        fitted = self._fit(free_coordinates(others, self._model).T)
        self._proposal = student_mixture(combined(fitted, _around(modes, moves), _SHARE_OF_MODES), _DOF)
        self._inverse_roots = np.linalg.inv(self._proposal.roots)
        self._walk_shares = fitted.shares / fitted.shares.sum()

    def jump(self, population: np.ndarray) -> np.ndarray:
        """A proposal that is independent of the particle."""
        proposal, old = self._proposal, free_coordinates(population, self._model)
        count = old.shape[1]
        new = self._rng.standard_normal(old.shape) * np.sqrt(_DOF / self._rng.chisquare(_DOF, count))
        chosen = self._rng.choice(len(proposal.shares), count, p=proposal.shares)
        for bump, (centre, root) in enumerate(zip(proposal.centres, proposal.roots, strict=True)):
            new[:, chosen == bump] = centre[:, None] + root @ new[:, chosen == bump]
        return np.asarray(self._place(new, population) + self._log_density(old) - self._log_density(new))

    def walk(self, population: np.ndarray) -> np.ndarray:
        """A random walk with the correlations of one of the fitted bumps."""
        old = free_coordinates(population, self._model)
        root = self._proposal.roots[self._rng.choice(len(self._walk_shares), p=self._walk_shares)]
        lengths = np.exp(self._rng.uniform(*_LOG_LENGTHS, old.shape[1])) / math.sqrt(len(old))
        return self._place(old + lengths * (root @ self._rng.standard_normal(old.shape)), population)

    def _place(self, coordinates: np.ndarray, population: np.ndarray) -> np.ndarray:
        """Write the coordinates, and refuse those that are out of order."""
        model, size = self._model, self._model.components
        population[MEAN] = coordinates[:size]
        if model.unknown_variances:
            population[LOG_VARIANCE] = coordinates[size : size + (1 if model.shared_variance else size)]
        if model.unknown_weights:
            centred = coordinates[1 - size :]
            population[LOG_WEIGHT] = np.vstack([centred, -centred.sum(axis=0)])
            normalise_weights(population)
        return np.where((coordinates[self._lower] <= coordinates[self._upper]).all(axis=0), 0.0, -np.inf)

    def _fit(self, points: np.ndarray) -> Bumps:
        """From bumps at random particles, each as wide as the middle half of them all."""
        count = min(max(len(points) // (_PARTICLES_TO_A_DIMENSION * points.shape[1]), 1), _MAX_BUMPS)
        spread = np.subtract(*np.quantile(points, [0.75, 0.25], axis=0))
        covariances = np.tile(np.diag(np.where(spread > 0, spread, 1.0) ** 2), (count, 1, 1))
        first = Bumps(np.full(count, 1 / count), self._rng.choice(points, count), covariances)
        return refit(first, points, _ITERATIONS, _DOF)

    def _log_density(self, points: np.ndarray) -> np.ndarray:
        """Of the proposal, up to a constant."""
        shares, centres, roots = self._proposal[:3]
        z = self._inverse_roots @ (points - centres[..., None])
        log_heights = np.log(shares) - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        falls = (_DOF + len(points)) / 2 * np.log1p(np.einsum("bdp,bdp->bp", z, z) / _DOF)
        terms = log_heights[:, None] - falls
        peak = terms.max(axis=0)
        return np.asarray(peak + np.log(np.exp(terms - peak).sum(axis=0)))


def _around(modes: np.ndarray, moves: ComponentMoves) -> Bumps:
    """A bump at each mode, as wide as the posterior would be if the allocations were known."""
    size, count = modes.shape[1:]
    scales = moves.scales(modes, np.arange(size)[:, None])
    # How far each coordinate moves when one parameter moves by its scale.
    steps = np.eye(3 * size).reshape(3, size, -1)
    spreads = np.array([free_coordinates(steps * scales[..., [m]], moves.model) for m in range(count)])
    return Bumps(np.full(count, 1 / count), free_coordinates(modes, moves.model).T, spreads @ spreads.mT)
