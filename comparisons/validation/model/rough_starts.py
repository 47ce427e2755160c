"""Plausible points for the observed data, for any model and without a fit. They follow no particular law."""

import numpy as np

from comparisons.validation.model.starts import Starts
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values

_CLIMBS = 40


class RoughStarts(Starts):
    def __init__(self, target: TargetModel, rng: np.random.Generator) -> None:
        self.target = target
        self.sample = self.draw(64, rng)

    def draw(self, size: int, rng: np.random.Generator, used: int = 0) -> Values:
        """Climb the density at random for a while, so that the data are not absurdly unlikely."""
        target = self.target
        free = {name: np.zeros((size, *shape)) for name, shape in target.free_shapes.items()}
        height = self._height(free)
        for climb in range(_CLIMBS + 3):
            for name in free:
                proposal = free | {name: self._moved(name, free[name], rng, far=climb < _CLIMBS)}
                reached = self._height(proposal)
                # The last moves need only be possible, which sets the points apart again.
                better = reached >= height if climb < _CLIMBS else np.isfinite(reached)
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
        scale = (
            10 ** rng.uniform(-1, 0 if bounded else reach, (len(free), *[1] * (free.ndim - 1)))
            if far
            else 0.2
        )
        step = scale * rng.normal(size=free.shape)
        if self.target.variables[name].discrete:
            few = rng.random(free.shape) < 2 / free[0].size
            return free + few * np.sign(step) * np.ceil(np.abs(step))
        return np.clip(free + step, -6, 20) if bounded else free + step
