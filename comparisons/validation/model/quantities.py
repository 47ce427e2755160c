"""The test quantities: fixed, bounded functions of a state and its data.

Any such function has one mean before and after a right transition. These are chosen so that the usual
mistakes move one of them a lot, and so that the one that moved says what the mistake is.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from comparisons.validation.model.batching import Values
from comparisons.validation.model.conditional import ConditionalScores, RegressionScores
from comparisons.validation.model.stored import StoredDensity
from comparisons.validation.model.target import Target, Variable, count, flat
from comparisons.validation.settings import Quantity
from ppl_mixture.spec.errors import InputError

type Aspect = Literal[
    "location",  # The first four say where a value lies within its full conditional,
    "spread",
    "pull",
    "uneven spread",
    "value",  # and the next two where it lies among all replicates.
    "size",
    "term",
    "term spread",
    "own",
    "own spread",
    "dependence",
]

_ELEMENT_ASPECTS: tuple[Aspect, ...] = ("location", "spread", "pull", "uneven spread", "value", "size")
_WHOLE_ASPECTS: tuple[tuple[Aspect, Aspect], ...] = (("own", "term"), ("own spread", "term spread"))
_MOST_ELEMENTS = 24
_MOST_PAIRED = 8
_KNOTS = (np.arange(256) + 0.5) / 256


@dataclass(frozen=True)
class Feature:
    """One tested number."""

    aspect: Aspect
    quantity: str
    variable: str | None
    shown: int | None = None
    """The feature that holds this one's plain score, for a figure."""


class NormalScores:
    """Maps each column to the normal score of its mid-rank in a sample."""

    def __init__(self, sample: np.ndarray) -> None:
        self._knots = []
        for column in np.sort(np.nan_to_num(sample), axis=0).T:
            knots, repeats = np.unique(column[(_KNOTS * len(column)).astype(int)], return_counts=True)
            # A column that varies only by rounding says nothing.
            varies = knots[-1] - knots[0] > 1e-9 * np.abs(knots).max()
            self._knots.append((knots, varies * ndtri((np.cumsum(repeats) - repeats / 2) / len(_KNOTS))))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scores = np.empty(values.shape)
        for index, (knots, knot_scores) in enumerate(self._knots):
            scores[:, index] = np.interp(values[:, index], knots, knot_scores)
        return np.nan_to_num(scores)


def spread_out(size: int, most: int) -> np.ndarray:
    """At most `most` indices, with both ends: loops go wrong at their ends."""
    return np.unique(np.linspace(0, size - 1, min(size, most)).round().astype(int))


def points_and_data(states: Values, data: Values) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Two dicts per point, of NumPy scalars and of arrays that the receiver may change."""
    return zip(_points(states), _points(data) if data else iter(dict, None), strict=False)


def _points(values: Values) -> Iterator[dict[str, Any]]:
    columns = [np.array(array, order="C") for array in values.values()]
    return (dict(zip(values, row, strict=True)) for row in zip(*columns, strict=True))


def own_quantities(target: Target, quantities: Mapping[str, Quantity], values: Values) -> Values:
    """The user's quantities, an entry per element."""
    results: Values = {}
    state = {name: array for name, array in values.items() if name not in target.observed}
    data = target.data(values)
    for name, function in quantities.items():
        pairs = points_and_data(state, data)
        try:
            with np.errstate(all="ignore"):
                table = np.array([function(*pair) for pair in pairs], dtype=float)
        except Exception as error:
            raise InputError(
                f"The quantity `{name}` failed with {error!r}. It is called as function(state, data), where "
                f"state has {', '.join(state)}, and must return a number or an array of a fixed shape."
            ) from error
        shape = Variable(name, table.shape[1:], "real")
        results |= {shape.element(i): flat(table)[:, i] for i in spread_out(shape.size, _MOST_ELEMENTS)}
    return results


class _Elements:
    """The watched elements of one variable, and their three scores."""

    def __init__(self, variable: Variable, density: StoredDensity, sample: Values, large: bool) -> None:
        self.variable = variable
        self.watched = spread_out(variable.size, 4 if variable.discrete else _MOST_ELEMENTS)
        self.names = [variable.element(index) for index in self.watched]
        self._scores = NormalScores(flat(sample[variable.name])[:, self.watched])
        # Each conditional score costs two more densities, so the elements of a long variable take turns.
        costly = large or density.sums_out(variable.name)
        self.at_once = min(len(self.watched), 1 if variable.discrete else 2 if costly else 4)
        known = density.touching(variable.name) and density.knows_conditional(variable.name)
        self.conditional = ConditionalScores(density, variable, sample) if known else None
        self.regression: RegressionScores | None = None

    def values(self, values: Values) -> np.ndarray:
        return self._scores(flat(values[self.variable.name])[:, self.watched])

    def __call__(self, values: Values, terms: Values, data_scores: np.ndarray) -> tuple[np.ndarray, ...]:
        value = self.values(values)
        if self.regression:
            return value, *self.regression(value, data_scores)
        height, distance, points = np.zeros_like(value), np.zeros_like(value), np.arange(len(value))
        for turn in range(self.at_once if self.conditional else 0):
            assert self.conditional
            at = (points + turn) % len(self.watched)
            height[points, at], distance[points, at] = self.conditional(values, self.watched[at], terms)
        return value, height, distance


class Quantities:
    def __init__(
        self, target: Target, stored: Collection[str], sample: Values, own: Mapping[str, Quantity]
    ) -> None:
        self._target, self._own = target, own
        self.density = StoredDensity(target, stored, sample)
        sample = {name: array for name, array in sample.items() if name in stored or name in target.observed}
        variables = [
            target.variables.get(name) or Variable(name, sample[name].shape[1:], "real") for name in stored
        ]
        large = target.unknowns + target.observations > 500
        self.elements = {v.name: _Elements(v, self.density, sample, large) for v in variables if v.size}
        unknown = [e for name, e in self.elements.items() if name in target.variables and not e.conditional]
        self._data_scores = NormalScores(self._data(sample)) if unknown else None
        for elements in unknown:
            elements.regression = RegressionScores(elements.values(sample), self._scored_data(sample))
        whole = self._whole(sample, self.density.terms(sample))
        self._whole_scores = NormalScores(np.column_stack([np.empty((count(sample), 0)), *whole.values()]))
        # The first elements of every variable, then the second ones, as far as there is room.
        slots = [(e, i) for i in range(3) for e in self.elements.values() if i < e.at_once]
        self._paired = slots[:_MOST_PAIRED]
        self.features = self._describe(whole)

    def _data(self, values: Values) -> np.ndarray:
        observed = (flat(values[name]) for name in self._target.observed)
        table = np.column_stack([np.empty((count(values), 0)), *observed])
        return table[:, spread_out(table.shape[1], 100)]

    def _scored_data(self, values: Values) -> np.ndarray:
        return self._data_scores(self._data(values)) if self._data_scores else np.empty(0)

    def _whole(self, values: Values, terms: Values) -> dict[tuple[bool, str], np.ndarray]:
        own = own_quantities(self._target, self._own, values)
        return {(False, name): term for name, term in terms.items()} | {
            (True, name): x for name, x in own.items()
        }

    def __call__(self, values: Values) -> np.ndarray:
        """A row per point and a column per feature, in the order of `_describe`."""
        terms, data_scores = self.density.terms(values), self._scored_data(values)
        scores = {e: e(values, terms, data_scores) for e in self.elements.values()}
        columns = []
        for value, height, distance in scores.values():
            table = np.stack(
                [height, distance, height * value, distance * value, value, value**2 - 1], axis=1
            )
            if value.shape[1] > 1:
                table = np.concatenate([table, table.mean(axis=2, keepdims=True)], axis=2)
            columns.append(flat(table))
        whole = np.column_stack([np.empty((count(values), 0)), *self._whole(values, terms).values()])
        whole = self._whole_scores(whole)
        columns += [whole, whole**2 - 1]
        if len(self._paired) > 1:
            value, height, distance = (
                np.column_stack([scores[e][k][:, i] for e, i in self._paired]) for k in range(3)
            )
            first, second = np.array(list(permutations(range(len(self._paired)), 2))).T
            columns += [a[:, first] * b[:, second] for a in (height, distance) for b in (height, value)]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def _describe(self, whole: Collection[tuple[bool, str]]) -> list[Feature]:
        features: list[Feature] = []
        for name, elements in self.elements.items():
            labels, first = elements.names + [name] * (len(elements.names) > 1), len(features)
            for aspect in _ELEMENT_ASPECTS:
                plain = first + len(labels) * 4 * (aspect in ("value", "size"))
                features += [Feature(aspect, label, name, shown=plain + i) for i, label in enumerate(labels)]
        first = len(features)
        for own_aspect, term_aspect in _WHOLE_ASPECTS:
            features += [
                Feature(own_aspect, name, None, shown=first + i)
                if own
                else Feature(term_aspect, f"log density of {name}", name, shown=first + i)
                for i, (own, name) in enumerate(whole)
            ]
        pairs = [
            Feature("dependence", f"{a.names[i]} with {b.names[j]}", a.variable.name)
            for (a, i), (b, j) in permutations(self._paired, 2)
        ]
        return features + 4 * pairs
