"""Plausible states for one data set that lie far apart, as starts for chains that should forget them."""

import numpy as np

from comparisons.validation.model.moves import Moves
from comparisons.validation.model.scores import ranked
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, count, flat, spread_out, take

NEGLIGIBLE = 7.0
"""A region with this much less log mass than the best holds under a thousandth of the posterior."""
_CLIMBS, _WALKS = 6, 6
# Starts of unreturned variables are set off by this many of their own sd, or by up to this on the log scale.
_FAR, _FAR_IN_LOGS = 10.0, 1.0


def settled(moves: Moves, points: Values, rng: np.random.Generator) -> Values:
    """Take each point to the nearest part of its posterior, roughly."""
    for _ in range(_CLIMBS):
        points = moves.metropolis(moves.climb(points), rng)
    return moves.metropolis(points, rng, _WALKS)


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


def with_unreturned_set_off(
    moves: Moves, points: Values, missing: list[str], rng: np.random.Generator
) -> Values:
    """A variable that is neither returned nor updated shows only if its start is far from its posterior."""
    for name in missing:
        near = moves.neighbours.get(name)
        if near and not near.variable.discrete:
            own = flat(points[name])
            reach = _FAR * own.std(axis=0) if near.variable.kind == "real" else _FAR_IN_LOGS
            moved = points | {name: near.moved(points[name], reach * rng.uniform(-1, 1, own.shape))[0]}
            possible = np.isfinite(moves.target.log_density(moved)) & moves.target.within_transforms(moved)
            points = points | {
                name: np.where(possible[:, None], flat(moved[name]), own).reshape(points[name].shape)
            }
    return points
