"""Proposals for whole particles, from a mixture of t distributions that is fitted to other particles."""

import math

import numpy as np

from ppl_mixture.prepare.state import LOG_VARIANCE, LOG_WEIGHT, MEAN
from ppl_mixture.reference.mixture.particle_moves import ComponentMoves, normalise_weights

_DOF = 7.0
_MAX_CLUSTERS, _PARTICLES_TO_A_DIMENSION, _ITERATIONS = 6, 12, 6
_SHARE_OF_MODES = 0.15


def free_coordinates(population: np.ndarray, moves: ComponentMoves) -> np.ndarray:
    """The means, log variances and centred log weights that are unknown, shaped (coordinate, particle)."""
    model, parts = moves.model, [population[MEAN]]
    if model.unknown_variances:
        parts.append(population[LOG_VARIANCE, : 1 if model.shared_variance else None])
    if model.unknown_weights:
        parts.append((population[LOG_WEIGHT] - population[LOG_WEIGHT].mean(axis=0))[:-1])
    return np.concatenate(parts)


class PopulationMoves:
    """Like components must be in the order of their means, in `others` and `modes` too.

    EM's `modes` are proposed as well, since one that is narrow may gain its mass late and all at once.
    """

    def __init__(self, others: np.ndarray, modes: np.ndarray, moves: ComponentMoves) -> None:
        self._moves, self._rng = moves, moves.rng
        kinds = moves.model.kinds()
        by_kind = np.argsort(kinds, kind="stable")
        like = np.diff(kinds[by_kind]) == 0
        self._lower, self._upper = by_kind[:-1][like], by_kind[1:][like]

        self._fit(free_coordinates(others, moves))
        self._walks = self._roots[self._rng.choice(len(self._shares), 16, p=self._shares)]
        scales = moves.scales(modes, np.arange(len(kinds))[:, None])
        # How far each coordinate moves when one parameter moves by its scale.
        steps = np.eye(3 * len(kinds)).reshape(3, len(kinds), -1)
        spreads = [free_coordinates(steps * scale[..., None], moves) for scale in scales.transpose(2, 0, 1)]
        count = len(spreads)
        self._set(
            np.append(self._shares * (1 - _SHARE_OF_MODES), np.full(count, _SHARE_OF_MODES / count)),
            np.concatenate([self._centres, free_coordinates(modes, moves).T]),
            np.concatenate([self._roots, [_root(spread @ spread.T) for spread in spreads]]),
        )

    def jump(self, population: np.ndarray) -> np.ndarray:
        """A proposal that is independent of the particle."""
        old = free_coordinates(population, self._moves)
        count = old.shape[1]
        new = self._rng.standard_normal(old.shape) * np.sqrt(_DOF / self._rng.chisquare(_DOF, count))
        chosen = self._rng.choice(len(self._shares), count, p=self._shares)
        for cluster, (centre, root) in enumerate(zip(self._centres, self._roots, strict=True)):
            new[:, chosen == cluster] = centre[:, None] + root @ new[:, chosen == cluster]
        return np.asarray(self._place(new, population) + self._log_density(old) - self._log_density(new))

    def walk(self, population: np.ndarray) -> np.ndarray:
        """A random walk with the correlations of one of the clusters."""
        old = free_coordinates(population, self._moves)
        lengths = np.exp(self._rng.uniform(-0.7, 1.0, old.shape[1])) / math.sqrt(len(old))
        steps = self._rng.choice(self._walks) @ self._rng.standard_normal(old.shape)
        return self._place(old + lengths * steps, population)

    def _place(self, coordinates: np.ndarray, population: np.ndarray) -> np.ndarray:
        """Write the coordinates, and refuse those that are out of order."""
        model, size = self._moves.model, self._moves.model.components
        population[MEAN] = coordinates[:size]
        if model.unknown_variances:
            population[LOG_VARIANCE] = coordinates[size : size + (1 if model.shared_variance else size)]
        if model.unknown_weights:
            centred = coordinates[1 - size :]
            population[LOG_WEIGHT] = np.vstack([centred, -centred.sum(axis=0)])
            normalise_weights(population)
        return np.where((coordinates[self._lower] <= coordinates[self._upper]).all(axis=0), 0.0, -np.inf)

    def _fit(self, points: np.ndarray) -> None:
        """A few steps of EM for t distributions, from random particles."""
        d, count = points.shape
        clusters = min(max(count // (_PARTICLES_TO_A_DIMENSION * d), 1), _MAX_CLUSTERS)
        spread = np.subtract(*np.quantile(points, [0.75, 0.25], axis=1)) + 1e-12
        centres = points[:, self._rng.integers(count, size=clusters)].T
        self._set(np.full(clusters, 1 / clusters), centres, np.tile(np.diag(spread), (clusters, 1, 1)))
        for _ in range(_ITERATIONS):
            terms, distances = self._terms(points)
            shares = np.exp(terms - terms.max(axis=0))
            shares /= shares.sum(axis=0)
            kept = shares.sum(axis=1) >= min(d + 2, count / clusters / 2)
            shares, pulls = shares[kept], (shares * (_DOF + d) / (_DOF + distances))[kept]
            centres = pulls @ points.T / pulls.sum(axis=1, keepdims=True)
            roots = []
            for pull, centre in zip(pulls, centres, strict=True):
                deviations = points - centre[:, None]
                covariance = (deviations * pull) @ deviations.T / pull.sum()
                lean = min(1.0, 0.3 * d / pull.sum())
                diagonal = np.diag(lean * np.diag(covariance) + 1e-12 * spread**2)
                roots.append(_root((1 - lean) * covariance + diagonal))
            self._set(shares.sum(axis=1) / shares.sum(), centres, np.array(roots))

    def _set(self, shares: np.ndarray, centres: np.ndarray, roots: np.ndarray) -> None:
        self._shares, self._centres, self._roots = shares, centres, roots
        self._inverse_roots = np.linalg.inv(roots)
        self._log_heights = np.log(shares) - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)

    def _terms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = self._inverse_roots @ (points - self._centres[..., None])
        distances = np.einsum("cdp,cdp->cp", z, z)
        return self._log_heights[:, None] - (_DOF + len(points)) / 2 * np.log1p(distances / _DOF), distances

    def _log_density(self, points: np.ndarray) -> np.ndarray:
        terms = self._terms(points)[0]
        peak = terms.max(axis=0)
        return np.asarray(peak + np.log(np.exp(terms - peak).sum(axis=0)))


def _root(covariance: np.ndarray) -> np.ndarray:
    """A Cholesky factor, through the correlations, so that very unequal scales keep their digits."""
    sd = np.sqrt(np.diag(covariance))
    return np.asarray(
        sd[:, None] * np.linalg.cholesky(covariance / np.outer(sd, sd) + 1e-9 * np.eye(len(sd)))
    )
