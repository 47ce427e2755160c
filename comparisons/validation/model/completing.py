"""Fill in what a loop does not return, so that what it does return can be held against the data.

Any fixed function of the stored values and the data makes a valid test. This one starts the other variables
at their centres and climbs, which gives about the profile likelihood.
"""

import numpy as np

from comparisons.validation.model.moves import Moves
from comparisons.validation.model.stored_density import StoredDensity
from comparisons.validation.model.values import Values, count, flat, take

_SWEEPS = 4


class Completion:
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
