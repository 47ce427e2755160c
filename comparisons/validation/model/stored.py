"""The model's density, as far as it can be computed from the variables that a loop stores."""

from collections.abc import Collection

import numpy as np

from comparisons.validation.model.batching import Values
from comparisons.validation.model.target import Target, count, flat

_MOST_LABELS = 50


class StoredDensity:
    """Terms whose variables are all stored, and terms from which unstored allocations can be summed out."""

    def __init__(self, target: Target, stored: Collection[str], sample: Values) -> None:
        self._target = target
        self.missing = [name for name in target.variables if name not in stored]
        self.depends = {
            term: needs for term, needs in target.depends.items() if needs.isdisjoint(self.missing)
        }
        self._summed: dict[str, tuple[str, list[str], np.ndarray]] = {}
        for name in self.missing:
            self._sum_out(name, sample)
        covered = {*self.depends, *(term for _, terms, _ in self._summed.values() for term in terms)}
        self._lost = [needs for term, needs in target.depends.items() if term not in covered]
        self.likelihood = [term for term in self.depends if term in target.likelihood]

    def _sum_out(self, name: str, sample: Values) -> None:
        target, variable = self._target, self._target.variables[name]
        terms = [term for term, needs in target.depends.items() if name in needs]
        needs = frozenset().union(*(target.depends[term] for term in terms)) - {name}
        labels = np.unique(sample[name])
        if not variable.discrete or len(labels) > _MOST_LABELS or not needs.isdisjoint(self.missing):
            return
        shapes = {term.shape[1:] for term in target.elementwise_terms(sample, terms).values()}
        if not variable.shape or shapes == {variable.shape}:
            self._summed[terms[-1]] = name, terms, labels
            self.depends[terms[-1]] = needs

    def touching(self, name: str) -> list[str]:
        return [term for term, needs in self.depends.items() if name in needs]

    def sums_out(self, name: str) -> bool:
        return any(term in self._summed for term in self.touching(name))

    def knows_conditional(self, name: str) -> bool:
        return not any(name in needs for needs in self._lost)

    def terms(self, values: Values, names: Collection[str] | None = None) -> Values:
        names = self.depends if names is None else names
        plain = self._target.terms(values, [name for name in names if name not in self._summed])
        return {name: plain[name] if name in plain else self._marginal(name, values) for name in names}

    def _marginal(self, term: str, values: Values) -> np.ndarray:
        name, terms, labels = self._summed[term]
        shape = self._target.variables[name].shape
        evaluate = self._target.elementwise_terms if shape else self._target.terms
        joint = [
            sum(evaluate(values | {name: np.full((count(values), *shape), label)}, terms).values())
            for label in labels
        ]
        with np.errstate(all="ignore"):
            top = np.nan_to_num(np.max(joint, axis=0))
            return flat(top + np.log(sum(np.exp(part - top) for part in joint))).sum(axis=1)
