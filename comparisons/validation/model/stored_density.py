"""The model's density, as far as it can be computed from the variables that a loop stores."""

from collections.abc import Collection

import numpy as np

from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, count, flat

# Summing out takes a density for each label. With more, a climb is quicker.
_MOST_LABELS = 50


class StoredDensity:
    """The model's terms, with unstored allocations summed out. Other unstored variables must be filled in."""

    def __init__(self, target: TargetModel, stored: Collection[str], sample: Values) -> None:
        self.target = target
        self.depends = dict(target.depends)
        self.missing = [name for name in target.variables if name not in stored]
        self._summed: dict[str, tuple[str, list[str], np.ndarray]] = {}
        self.to_fill = [name for name in self.missing if not self._sum_out(name, sample)]

    def _sum_out(self, name: str, sample: Values) -> bool:
        target, variable = self.target, self.target.variables[name]
        terms = self.touching(name)
        if not variable.discrete or self._summed.keys() & terms:
            return False
        labels = np.unique(sample[name])
        shapes = {term.shape[1:] for term in target.elementwise_terms(sample, terms).values()}
        if len(labels) > _MOST_LABELS or (variable.shape and shapes != {variable.shape}):
            return False
        self._summed[terms[-1]] = name, terms, labels
        self.depends[terms[-1]] = frozenset().union(*map(self.depends.pop, terms)) - {name}
        return True

    def touching(self, name: str) -> list[str]:
        return [term for term, needs in self.depends.items() if name in needs]

    def knows_conditional(self, name: str) -> bool:
        """Is this variable's full conditional free of anything that must be filled in?"""
        terms = self.touching(name)
        return bool(terms) and all(self.depends[term].isdisjoint(self.to_fill) for term in terms)

    def pieces(self, values: Values, names: Collection[str] | None = None) -> dict[str, list[np.ndarray]]:
        """Each term as the summands that it is made of."""
        return {
            name: [self._marginal(name, values)] if name in self._summed else self.target.pieces(values, name)
            for name in (self.depends if names is None else names)
        }

    def terms(self, values: Values, names: Collection[str] | None = None) -> Values:
        return totals(self.pieces(values, names))

    def _marginal(self, term: str, values: Values) -> np.ndarray:
        name, terms, labels = self._summed[term]
        shape = self.target.variables[name].shape
        evaluate = self.target.elementwise_terms if shape else self.target.terms
        with np.errstate(all="ignore"):
            settings = (np.broadcast_to(label, (count(values), *shape)) for label in labels)
            joint = [sum(evaluate(values | {name: setting}, terms).values()) for setting in settings]
            top = np.nan_to_num(np.max(joint, axis=0))
            return flat(top + np.log(sum(np.exp(part - top) for part in joint)))


def totals(pieces: dict[str, list[np.ndarray]]) -> Values:
    with np.errstate(all="ignore"):
        return {name: np.sum([part.sum(axis=1) for part in parts], axis=0) for name, parts in pieces.items()}
