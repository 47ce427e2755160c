"""A first guess at a distribution's shape: Newton's method to a mode, and the curvature there."""

from collections.abc import Callable
from functools import partial

import numpy as np

from handwritten.mcmc.student import Bumps
from handwritten.mcmc.target import Target

type Evaluate = Callable[[np.ndarray], np.ndarray]

# Newton's method stops after so many steps, or once a step would gain about half this much log density.
_NEWTON_STEPS, _LEAST_GAIN = 12, 0.05
# A scale is found once the log density bends by between these. So many doublings span 1e-60 to 1e60.
_LEAST_BEND, _MOST_BEND, _DOUBLINGS = 0.2, 1, 200
# A smaller curvature is rounding, and the direction keeps its rough scale.
_FLAT = 1e-12
# The masses are rough, so every mode is proposed at least this often, relative to the heaviest.
_LEAST_SHARE = 0.02
# The Hessian takes d^2 evaluations. Past this, the warm-up learns the correlations.
_MAX_DIMENSION = 80


def bumps_at(
    target: Target, starts: np.ndarray, power: float = 1.0, scales: np.ndarray | None = None
) -> Bumps:
    """A normal approximation to the target at a `power`, near each start and with that start's labels.

    `scales` are rough standard deviations for each start; they are searched for if not given.
    """

    def evaluate(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
        return target.evaluate(np.hstack([points, np.tile(labels, (len(points), 1))]), power)

    fits = []
    for index, start in enumerate(starts):
        near, point = partial(evaluate, start[target.dimension :]), start[: target.dimension]
        rough = find_scales(near, point) if scales is None else scales[index]
        fits.append(_normal_approximation(near, point, rough))
    centres, covariances, log_masses = map(np.array, zip(*fits, strict=True))
    shares = np.exp(0.5 * (log_masses - log_masses.max())) + _LEAST_SHARE
    return Bumps(shares / shares.sum(), centres, covariances)


def find_scales(evaluate: Evaluate, point: np.ndarray) -> np.ndarray:
    """Along each axis, the distance over which the log density bends by about one half."""
    d = len(point)
    height = evaluate(point[None])[0]
    scales, direction = np.ones(d), np.zeros(d)
    searching = np.ones(d, bool)
    for _ in range(_DOUBLINGS):
        steps = np.diag(scales)[searching]
        ahead, behind = evaluate(point + steps) - height, evaluate(point - steps) - height
        # At a boundary only one side can be seen.
        bend = np.where(
            np.isfinite(ahead + behind), np.abs(ahead + behind) / 2, np.abs(np.maximum(ahead, behind))
        )
        wanted = np.zeros(d)
        wanted[searching] = np.where(bend > _MOST_BEND, -1, np.where(bend < _LEAST_BEND, 1, 0))
        searching &= (wanted != 0) & (wanted * direction >= 0)
        if not searching.any():
            break
        direction = wanted
        scales[searching] *= 2.0 ** wanted[searching]
    return np.where(searching, 1.0, scales)


def _normal_approximation(
    evaluate: Evaluate, point: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    d = len(point)
    # Everything is measured in `scales`, in which the covariance is not far from the identity.
    covariance, height = np.eye(d), evaluate(point[None])[0]
    for _ in range(_NEWTON_STEPS if d <= _MAX_DIMENSION else 0):
        gradient, hessian = _derivatives(evaluate, point, scales)
        if not np.isfinite(hessian).all():
            break
        curvatures, axes = np.linalg.eigh(-hessian)
        covariance = (axes / np.where(curvatures > _FLAT, curvatures, 1.0)) @ axes.T
        step = covariance @ gradient
        if step @ gradient < _LEAST_GAIN:
            break
        candidates = point + np.outer(0.5 ** np.arange(10), step * scales)
        heights = evaluate(candidates)
        if heights.max() <= height:
            break
        point, height = candidates[heights.argmax()], heights.max()
    log_mass = height + 0.5 * np.linalg.slogdet(covariance)[1] + np.log(scales).sum()
    return point, covariance * np.outer(scales, scales), float(log_mass)


def _derivatives(evaluate: Evaluate, point: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and Hessian, in units of `scales`, by central differences."""
    d, h = len(point), 0.1
    rows, columns = np.triu_indices(d, 1)
    axes = np.diag(h * scales)
    steps = np.concatenate([np.zeros((1, d)), axes, axes[rows] + axes[columns]])
    ahead, behind = evaluate(np.concatenate([point + steps, point - steps])).reshape(2, -1)
    with np.errstate(invalid="ignore"):
        bends = (ahead + behind - 2 * ahead[0]) / h**2
        along = bends[1 : d + 1]
        hessian = np.diag(along)
        hessian[rows, columns] = hessian[columns, rows] = (bends[d + 1 :] - along[rows] - along[columns]) / 2
        return (ahead - behind)[1 : d + 1] / (2 * h), hessian
