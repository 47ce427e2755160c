"""Does a hand-written density give mass to states that the model rules out?"""

from collections.abc import Iterator

import numpy as np

from comparisons.validation.model.labels import Labels
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, flat, join, spread_out, take

# A missing bound shows at any point and element, so a few of each are moved.
_POINTS, _ELEMENTS = 16, 8
# From just past a bound to far beyond it, in units of the element's own spread.
_DISTANCES = 2.0 ** np.arange(-3, 5)


def outside_the_support(target: TargetModel, points: Values, name: str) -> tuple[Values, Values] | None:
    """Pairs that differ in one element of `name`: the model allows the first, and not the second."""
    is_a_label = target.model[name].owner.op.name in ("categorical", "bernoulli")
    # No sampler proposes a label that does not exist, or leaves an equation such as a sum of zero.
    if is_a_label or target.obeys_an_equation(name):
        return None
    usable = np.flatnonzero(target.allows(points))
    if not len(usable):
        return None
    inside = take(points, usable[spread_out(len(usable), _POINTS)])
    # An ordering that only picks one of equal labellings rules out nothing that matters.
    confined = name in target.constrained and Labels.find(target, inside) is None
    pairs = []
    for moved in _moved(target, inside[name], name):
        beyond = inside | {name: moved}
        ruled_out = ~(target.log_density(beyond) > -np.inf) | (confined & ~target.within_transforms(beyond))
        if ruled_out.any():
            pairs.append((take(inside, ruled_out), take(beyond, ruled_out)))
    return (join(first for first, _ in pairs), join(second for _, second in pairs)) if pairs else None


def _moved(target: TargetModel, values: np.ndarray, name: str) -> Iterator[np.ndarray]:
    variable, table = target.variables[name], flat(values)
    for element in spread_out(variable.size, _ELEMENTS):
        low, high = np.quantile(table[:, element], [0.25, 0.75])
        for distance in (*_DISTANCES, *-_DISTANCES):
            step = distance * ((high - low) or 1.0)
            moved = table.copy()
            moved[:, element] += int(np.sign(step) * np.ceil(abs(step))) if variable.discrete else step
            if variable.kind == "simplex":  # Its neighbour gives what it takes.
                moved[:, element - 1 if element % variable.shape[-1] else element + 1] -= step
            yield moved.reshape(values.shape)
