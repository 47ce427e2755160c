"""Components whose labels mean nothing: sort them, or shuffle them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from comparisons.validation.model.target import TargetModel
from comparisons.validation.values import Values, count, flat, join, only, take
from ppl_mixture.reference.symmetry import Symmetry, find_symmetry


@dataclass(frozen=True)
class Labels:
    symmetry: Symmetry

    @staticmethod
    def find(target: TargetModel, sample: Values, *, only_there: bool = False) -> "Labels | None":
        """None unless every labelling has the same density.

        Clusters of equal size can make it so at the points of `sample` and nowhere else. That counts only
        if `only_there`.
        """
        points = take(sample, slice(16))
        if not only_there:
            elsewhere = target.arbitrary_points()
            elsewhere = take(elsewhere, np.isfinite(target.log_density(elsewhere)))
            points = join([target.typed(only(points, elsewhere)), target.typed(elsewhere)])
        free = only(points, target.variables)
        symmetry = find_symmetry(target.model, lambda moved: target.log_density({**points, **moved}), free)
        return Labels(symmetry) if symmetry else None

    def keys(self, values: Values) -> Values:
        """The variables by which components can be sorted, each shaped (point, component)."""
        symmetry = self.symmetry
        keys = {
            name: np.moveaxis(values[name], axis, 1).reshape(count(values), symmetry.components, -1)[..., 0]
            for name, axis in symmetry.axes.items()
            if name in values
        }
        families = [family for family in symmetry.families if set(family) <= values.keys()]
        return keys | {family[0]: np.column_stack([values[name] for name in family]) for family in families}

    def sorted_keys(self, values: Values) -> list[str]:
        """The keys that rise at every point, or fall at every point."""
        steps = {name: np.diff(key, axis=1) for name, key in self.keys(values).items()}
        return [name for name, step in steps.items() if (step > 0).all() or (step < 0).all()]

    def sorted_by(self, key: str, values: Values) -> Values:
        return self.symmetry.permute(values, np.argsort(self.keys(values)[key], axis=1))

    def clearest_key(self, values: Values) -> str | None:
        """The stored variable in which the components lie farthest apart."""
        ranked = {name: np.sort(key, axis=1) for name, key in self.keys(values).items()}
        gaps = {k: np.diff(x.mean(axis=0)).min() / (x.std(axis=0).max() + 1e-300) for k, x in ranked.items()}
        return max(gaps, key=gaps.__getitem__, default=None)

    def set_aside(self, values: Values) -> Values:
        """The same for every labelling of a point."""
        if key := self.clearest_key(values):
            return self.sorted_by(key, values)
        return by_first_appearance(values.keys() & self.symmetry.allocations, values)

    def shuffled(self, values: Values, rng: np.random.Generator) -> Values:
        orders = np.argsort(rng.random((count(values), self.symmetry.components)), axis=1)
        return self.symmetry.permute(values, orders)


def by_first_appearance(names: Iterable[str], values: Values) -> Values:
    """With each point's allocations `names` renumbered from 0, in the order in which they first occur."""
    for name in names:
        labels = flat(values[name] - values[name].min()).astype(int)
        firsts = np.full((len(labels), labels.max() + 1), labels.shape[1])
        np.minimum.at(firsts, (np.arange(len(labels))[:, None], labels), np.arange(labels.shape[1]))
        renumbered = np.take_along_axis(firsts.argsort(axis=1).argsort(axis=1), labels, axis=1)
        values = values | {name: renumbered.reshape(values[name].shape)}
    return values
