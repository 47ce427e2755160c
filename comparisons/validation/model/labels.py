"""Components whose labels mean nothing: sort them, or shuffle them."""

from dataclasses import dataclass

import numpy as np

from comparisons.validation.model.batching import Values
from comparisons.validation.model.target import Target, count, take
from ppl_mixture.reference.symmetry import Symmetry, find_symmetry


@dataclass(frozen=True)
class Labels:
    symmetry: Symmetry

    @staticmethod
    def find(target: Target, sample: Values) -> "Labels | None":
        """None unless every labelling has the same density."""
        points = take(sample, slice(16))
        free = {name: points[name] for name in target.variables}
        with np.errstate(all="ignore"):
            symmetry = find_symmetry(
                target.model, lambda moved: target.log_density({**points, **moved}), free
            )
        return Labels(symmetry) if symmetry and symmetry.exchangeable else None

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

    def shuffled(self, values: Values, rng: np.random.Generator) -> Values:
        orders = np.argsort(rng.random((count(values), self.symmetry.components)), axis=1)
        return self.symmetry.permute(values, orders)
