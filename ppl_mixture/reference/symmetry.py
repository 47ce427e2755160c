"""Is a user's PyMC model a mixture, and what does exchanging its labels do to its variables?

Shapes and names suggest permutations. One counts as a symmetry only if the model's own log density
respects it.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pymc as pm

from ppl_mixture.reference.densities import LogDensity
from ppl_mixture.support.labels import moved_along_last

type Draws = dict[str, np.ndarray]

# A longer axis is taken for groups or observations. So is a variable with more elements to a component.
_MAX_COMPONENTS, _MAX_KEYS = 20, 50
# A relative change in the log density that rounding alone can cause.
_ROUNDING = 1e-9
# How many variables may have an axis as long as the components' by coincidence.
_MAX_BYSTANDERS = 2
_NUMBERED = re.compile(r"(.*?)(\d+|_[a-z])")


@dataclass(frozen=True)
class Symmetry:
    components: int
    axes: dict[str, int]
    """Variables that have a component axis, counted from the end."""
    families: list[list[str]]
    """Variables such as mu1 and mu2, one per component."""
    complemented: list[str] = field(default_factory=list)
    """With two components: probabilities that become one minus themselves."""
    allocations: list[str] = field(default_factory=list)
    unpredictable: list[str] = field(default_factory=list)
    """Deterministics that depend on the labels in some other way."""

    def permute(self, draws: Mapping[str, np.ndarray], orders: np.ndarray) -> Draws:
        """Label k goes to component orders[..., k]. `orders` has the draws' leading axes."""
        lead, moved = orders.shape[:-1], dict(draws)

        def along(axis: int, values: np.ndarray) -> np.ndarray:
            return np.moveaxis(moved_along_last(np.moveaxis(values, axis, -1), orders), -1, axis)

        for name in self.axes.keys() & draws.keys():
            moved[name] = along(self.axes[name], draws[name])
        for family in self.families:
            if all(name in draws for name in family):
                moved.update(zip(family, along(0, np.stack([draws[name] for name in family])), strict=True))
        for name in draws.keys() & self.complemented:
            moved[name] = np.where(orders[..., 0] == 0, draws[name], 1 - draws[name])
        for name in draws.keys() & self.allocations:
            old = draws[name].reshape(*lead, -1).astype(int)
            moved[name] = np.take_along_axis(np.argsort(orders, axis=-1), old, axis=-1).reshape(
                draws[name].shape
            )
        return moved

    def parameters(self, draws: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """What tells the components apart, each shaped (chain, draw, component)."""
        blocks = [np.moveaxis(draws[name], axis, -1) for name, axis in self.axes.items() if name in draws]
        blocks += [
            np.stack([draws[name] for name in family], -1)
            for family in self.families
            if set(family) <= set(draws)
        ]
        blocks += [
            np.stack([draws[name], 1 - draws[name]], -1) for name in self.complemented if name in draws
        ]
        rows = [block.reshape(*block.shape[:2], -1, self.components) for block in blocks]
        return [
            row[:, :, index] for row in rows if row.shape[2] <= _MAX_KEYS for index in range(row.shape[2])
        ]


def may_have_components(model: pm.Model) -> bool:
    """Does the model declare a mixture distribution, or allocations? A reason to look, and no more."""
    operations = [getattr(rv.owner.op, "core_op", rv.owner.op) for rv in model.basic_RVs]
    return any("Mixture" in type(operation).__name__ for operation in operations) or any(
        getattr(operation, "name", None) in ("categorical", "bernoulli") and rv.ndim
        for rv, operation in zip(model.free_RVs, operations, strict=False)
    )


def find_symmetry(model: pm.Model, log_density: LogDensity, points: Draws) -> Symmetry | None:
    """The exchange of labels that leaves the density as it is, or None if there is none.

    `points` are a few posterior draws of the free variables, along one axis.
    """
    before, count = log_density(points), len(next(iter(points.values())))
    for guess in guessed_exchanges(points, _MAX_BYSTANDERS if may_have_components(model) else 0):
        afters = (log_density(guess.permute(points, order)) for order in _generators(guess.components, count))
        if all((np.abs(after - before) < _ROUNDING * (1 + np.abs(before))).all() for after in afters):
            return _with_deterministics(guess, model, points)
    return None


def _generators(components: int, count: int) -> list[np.ndarray]:
    """A swap and a rotation, from which every permutation can be built."""
    orders = [1, 0, *range(2, components)], [*range(1, components), 0]
    return [np.tile(order, (count, 1)) for order in orders]


def _families(names: list[str], size: int) -> list[list[str]]:
    by_stem = defaultdict(list)
    for name in sorted(names, key=lambda name: (len(name), name)):
        if match := _NUMBERED.fullmatch(name):
            by_stem[match[1]].append(name)
    return [family for family in by_stem.values() if len(family) == size]


def guessed_exchanges(points: Draws, bystanders: int = 0) -> Iterator[Symmetry]:
    """Ways in which labels might be exchanged, unverified. Each leaves up to `bystanders` variables alone."""
    whole = list(_hypotheses(points))
    for count, guess in itertools.product(range(bystanders + 1), whole):
        for still in itertools.combinations([*guess.axes, *guess.allocations], count):
            axes = {name: axis for name, axis in guess.axes.items() if name not in still}
            if axes or guess.families:
                yield replace(guess, axes=axes, allocations=[z for z in guess.allocations if z not in still])


def _hypotheses(points: Draws) -> Iterator[Symmetry]:
    continuous = {name: values for name, values in points.items() if values.dtype.kind == "f"}
    for size in range(2, _MAX_COMPONENTS + 1):
        axes = {
            name: v.shape[1:].index(size) + 1 - v.ndim
            for name, v in continuous.items()
            if size in v.shape[1:]
        }
        families = _families([name for name, v in continuous.items() if v.ndim == 1], size)
        if not axes and not families:
            continue
        labels = [
            name
            for name, v in points.items()
            if name not in continuous and v.ndim > 1 and 0 <= v.min() <= v.max() < size
        ]
        grouped = set(itertools.chain(*families))
        shares = [
            name
            for name, v in continuous.items()
            if size == 2 and v.ndim == 1 and 0 < v.min() <= v.max() < 1 and name not in grouped
        ]
        for complemented in [[], *([name] for name in shares)]:
            yield Symmetry(size, axes, families, complemented, labels)


def _with_deterministics(symmetry: Symmetry, model: pm.Model, points: Draws) -> Symmetry:
    """See how each Deterministic moves when the free variables do."""
    if not model.deterministics:
        return symmetry
    compute = pm.compile(model.free_RVs, model.deterministics, mode="FAST_COMPILE", on_unused_input="ignore")
    names = [variable.name for variable in model.deterministics]

    def values_at(draws: Draws) -> Draws:
        rows = [
            compute(*(draws[rv.name][i].astype(rv.dtype) for rv in model.free_RVs))
            for i in range(len(orders))
        ]
        return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))

    size = symmetry.components
    orders = _generators(size, len(next(iter(points.values()))))[1]
    before, after = values_at(points), values_at(symmetry.permute(points, orders))
    families = _families([name for name in names if before[name].ndim == 1], size)
    for name in names:
        shape = before[name].shape[1:]
        guesses = [
            symmetry,
            *(
                replace(symmetry, axes=symmetry.axes | {name: axis})
                for axis in range(-len(shape), 0)
                if shape[axis] == size
            ),
        ]
        guesses += [
            replace(symmetry, families=[*symmetry.families, family]) for family in families if name in family
        ]
        guesses += [replace(symmetry, complemented=[*symmetry.complemented, name])] * (
            size == 2 and not shape
        )
        right = (
            guess
            for guess in guesses
            if np.allclose(guess.permute(before, orders)[name], after[name], rtol=1e-7, atol=0)
        )
        symmetry = next(right, replace(symmetry, unpredictable=[*symmetry.unpredictable, name]))
    return symmetry
