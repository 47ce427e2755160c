"""Our own moves on the model's density, for many points at once: a right sampler, and a climb."""

from collections.abc import Iterable

import numpy as np

from comparisons.validation.model.conditionals import Neighbours, StoredDensity
from comparisons.validation.values import Values, count, flat, take, where_points

# A sweep gives at most this many turns to one variable, whatever its size.
_MOST_TURNS = 24
# A climb moves a variance, say, by at most this much on the log scale in one step.
_LONGEST_LOG_STEP = 2.0
# A completion need only come near the top: any fixed number of sweeps gives a valid test.
_SWEEPS = 4


class Moves:
    """Changes the variables `names`, given the others."""

    def __init__(self, density: StoredDensity, names: Iterable[str], sample: Values) -> None:
        self.density, self.target = density, density.target
        variables = [self.target.variables[name] for name in names if not self.target.obeys_an_equation(name)]
        self.neighbours = {v.name: Neighbours(density, v, sample) for v in variables if v.size}

    def metropolis(self, values: Values, rng: np.random.Generator, sweeps: int = 1) -> Values:
        """Leaves each point's posterior unchanged. Steps have many sizes, since nothing is tuned."""
        for _ in range(sweeps):
            for near in self.neighbours.values():
                shape = count(values), near.variable.size
                firsts = rng.integers(near.variable.size, size=count(values))
                for turn in range(min(near.turns, _MOST_TURNS)):
                    if near.variable.discrete:
                        reach = max(1.0, float(near.highest - near.lowest))
                        steps = np.floor((reach + 1) ** rng.random(shape)) * rng.choice([-1, 1], shape)
                    else:
                        steps = near.widths * 10 ** rng.uniform(0.5, 2, shape) * rng.normal(size=shape)
                    steps = steps * near.movers(turn, firsts)
                    gain = near.change(values, near.here(values), turn, steps)
                    values = self._taking(values, near, steps, gain > -rng.exponential(size=shape))
        return values

    def climb(self, values: Values, sweeps: int = 1) -> Values:
        """Newton's step in each element, where it gains. No random numbers are used."""
        for sweep in range(sweeps):
            for near in self.neighbours.values():
                turns = min(near.turns, _MOST_TURNS)
                for turn in range(turns):
                    here, movers = near.here(values), near.movers(turn, np.full(count(values), sweep * turns))
                    up, down = near.either_side(values, here, turn, movers)
                    steps = np.where(movers, _uphill(near, up, down) / (1 + 3 * (sweep % 3 == 2)), 0)
                    steps = np.sign(steps) if near.variable.discrete else steps
                    values = self._taking(values, near, steps, near.change(values, here, turn, steps) > 0)
        return values

    def _taking(self, values: Values, near: Neighbours, steps: np.ndarray, taken: np.ndarray) -> Values:
        name, old = near.variable.name, values[near.variable.name]
        new = near.moved(old, np.where(taken, steps, 0))[0]
        new = new.astype(old.dtype if near.variable.discrete else float)
        if name in self.target.constrained:
            within = self.target.within_transforms(values | {name: new})
            new = where_points(within, new, old)
        return values | {name: new}


def _uphill(near: Neighbours, up: np.ndarray, down: np.ndarray) -> np.ndarray:
    if near.variable.discrete:
        return np.where(up > down, 1.0, -1.0)
    steps = np.nan_to_num(near.widths * (up - down) / (2 * np.abs(up + down)), posinf=0, neginf=0)
    return steps if near.variable.kind == "real" else steps.clip(-_LONGEST_LOG_STEP, _LONGEST_LOG_STEP)


class Completion:
    """Fills in what a loop does not return, so that what it does return can be held against the data.

    Any fixed function of the stored values and the data makes a valid test. This one starts the other
    variables at their centres and climbs, which gives about the profile likelihood.
    """

    def __init__(self, density: StoredDensity, sample: Values) -> None:
        self._moves = Moves(density, density.to_fill, sample)
        self._centres = {name: _centre(density, name, sample) for name in density.to_fill}
        self.evaluations = 4 * _SWEEPS * sum(near.turns for near in self._moves.neighbours.values())

    def __call__(self, values: Values) -> Values:
        filled = {name: np.repeat(centre, count(values), axis=0) for name, centre in self._centres.items()}
        return self._moves.climb(values | filled, _SWEEPS)


def _centre(density: StoredDensity, name: str, sample: Values) -> np.ndarray:
    """Each element's median; or a draw, where the medians together leave the support."""
    median = np.quantile(sample[name], 0.5, axis=0, keepdims=True, method="lower")
    if density.target.variables[name].kind == "simplex":
        median = median / median.sum(axis=-1, keepdims=True)
    own_term = density.target.terms(take(sample, [0]) | {name: median}, [name])[name]
    return median if np.isfinite(flat(own_term)).all() else sample[name][:1]
