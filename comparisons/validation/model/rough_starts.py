"""Plausible points for one data set, for any model and without a fit. They follow no particular law."""

import numpy as np

from comparisons.validation.model.moves import Moves
from comparisons.validation.model.scores import ranked
from comparisons.validation.model.starts import Starts
from comparisons.validation.model.target import TargetModel
from comparisons.validation.values import Values, count, flat, spread_out, take, where_points

NEGLIGIBLE = 7.0
"""A region with this much less log mass than the best holds under a thousandth of the posterior."""
# Random moves that must gain, then small ones that need not; and the sweeps that settle a point.
_TRIES, _JITTERS, _SWEEPS = 40, 3, 6
# Starts of unreturned variables are set off by this many of their own sd, or by up to this on the log scale.
_FAR, _FAR_IN_LOGS = 10.0, 1.0


class RoughStarts(Starts):
    def __init__(self, target: TargetModel, rng: np.random.Generator) -> None:
        self.target = target
        self.sample = self.draw(64, rng)

    def draw(self, size: int, rng: np.random.Generator, used: int = 0) -> Values:
        """Climb the density at random for a while, so that the data are not absurdly unlikely."""
        target = self.target
        free = {name: np.zeros((size, *shape)) for name, shape in target.free_shapes.items()}
        height = self._height(free)
        for climb in range(_TRIES + _JITTERS):
            for name in free:
                proposal = free | {name: self._moved(name, free[name], rng, far=climb < _TRIES)}
                reached = self._height(proposal)
                # The last moves need only be possible, which sets the points apart again.
                better = reached >= height if climb < _TRIES else np.isfinite(reached)
                free[name][better], height[better] = proposal[name][better], reached[better]
        return target.typed(self._natural(free))

    def _natural(self, free: Values) -> Values:
        return self.target.with_observed(self.target.from_free(free))

    def _height(self, free: Values) -> np.ndarray:
        height = self.target.log_density(self._natural(free))
        return np.where(np.isfinite(height), height, -np.inf)

    def _moved(self, name: str, free: np.ndarray, rng: np.random.Generator, far: bool) -> np.ndarray:
        bounded = self.target.model.rvs_to_transforms[self.target.model[name]] is not None
        reach = np.log10(max([10.0, *(np.abs(y).max(initial=0) for y in self.target.observed.values())]))
        shape = len(free), *[1] * (free.ndim - 1)
        scale = 10 ** rng.uniform(-1, 0 if bounded else reach, shape) if far else 0.2
        step = scale * rng.normal(size=free.shape)
        if self.target.variables[name].discrete:
            few = rng.random(free.shape) < 2 / free[0].size
            return free + few * np.sign(step) * np.ceil(np.abs(step))
        return np.clip(free + step, -6, 20) if bounded else free + step


def settled(moves: Moves, points: Values, rng: np.random.Generator) -> Values:
    """Take each point to the nearest part of its posterior, roughly."""
    for _ in range(_SWEEPS):
        points = moves.metropolis(moves.climb(points), rng)
    return moves.metropolis(points, rng, _SWEEPS)


def far_apart(target: TargetModel, points: Values, most: int, heights: np.ndarray | None = None) -> Values:
    """Each next one is the farthest from those before. Points whose `heights` are far down come last."""
    table = np.hstack([flat(points[name]) for name in target.variables]).astype(float)
    table = ranked(table[:, spread_out(table.shape[1], 200)], axis=0)
    heights = np.zeros(count(points)) if heights is None else np.nan_to_num(heights, nan=-np.inf)
    plausible = heights >= heights.max() - NEGLIGIBLE - target.unknowns / 2 - 2 * np.sqrt(target.unknowns)
    chosen, distances = [int(heights.argmax())], np.where(plausible, np.inf, -1)
    while len(chosen) < min(most, plausible.sum()):
        distances = np.minimum(distances, ((table - table[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(distances.argmax()))
    rest = [int(index) for index in np.argsort(-heights) if not plausible[index]]
    return take(points, np.resize([*chosen, *rest], most))


def set_off(moves: Moves, points: Values, missing: list[str], rng: np.random.Generator) -> Values:
    """A variable that is neither returned nor updated shows only if its start is far from its posterior."""
    for name in missing:
        near = moves.neighbours.get(name)
        if near and not near.variable.discrete:
            own = flat(points[name])
            reach = _FAR * own.std(axis=0) if near.variable.kind == "real" else _FAR_IN_LOGS
            moved = points | {name: near.moved(points[name], reach * rng.uniform(-1, 1, own.shape))[0]}
            points = points | {name: where_points(moves.target.allows(moved), moved[name], points[name])}
    return points
