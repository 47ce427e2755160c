"""The test quantities: fixed, bounded functions of a state and its data.

Any such function has one mean before and after a right transition. These are chosen so that the usual
mistakes move one of them a lot, and so that the one that moved says what the mistake is.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any, Literal

import numpy as np

from comparisons.validation.model.conditionals import Neighbours, Pieces, StoredDensity, totals
from comparisons.validation.model.moves import Completion
from comparisons.validation.model.scores import (
    MarginalScores,
    NormalScores,
    RegressionScores,
    conditional_scores,
)
from comparisons.validation.model.target import MAX_UNKNOWNS, TargetModel, Variable
from comparisons.validation.settings import OwnQuantities
from comparisons.validation.values import ROUNDING, Values, count, flat, only, points_and_data, spread_out
from ppl_mixture.support.errors import InputError

type Aspect = Literal[
    "location",  # The first four say where a value lies within its full conditional,
    "spread",
    "pull",
    "uneven spread",
    "value",  # the next two where it lies among all replicates,
    "size",
    "place",  # and the next two where it lies within its posterior.
    "width",
    "term",
    "term spread",
    "own",
    "own spread",
    "dependence",
]

_ELEMENT_ASPECTS: tuple[Aspect, ...] = ("location", "spread", "pull", "uneven spread", "value", "size")
# Products of pairs grow as the square of this.
_MOST_PAIRED = 8
# Each conditional score costs two more densities. Elements take turns where those would touch more numbers
# than this at one point, and the bound that is shown pays for it.
_NUMBERS_A_POINT, _FEWEST_TURNS = 20_000, 4
# A covariance is estimated from at least this many points for each of its columns.
_POINTS_A_COLUMN = 10


@dataclass(frozen=True)
class Feature:
    """One tested number."""

    aspect: Aspect
    quantity: str
    variable: str | None
    pair: tuple[str, ...] = ()
    """The two elements of a dependence."""

    @property
    def of_a_term(self) -> bool:
        return self.aspect in ("term", "term spread")


def own_quantities(target: TargetModel, quantities: OwnQuantities, values: Values) -> Values:
    """The user's quantities, an entry per element."""
    results: Values = {}
    if not quantities:
        return results
    state = target.typed({name: array for name, array in values.items() if name not in target.observed})
    data = target.data(values)
    for name, function in quantities.items():
        pairs = points_and_data(state, data)
        try:
            table = np.array([function(*pair) for pair in pairs], dtype=float)
        except Exception as error:
            raise InputError(
                f"The quantity `{name}` failed with {error!r}. It is called as function(state, data), where "
                f"state has {', '.join(state)}, and must return a number or an array of a fixed shape."
            ) from error
        shape = Variable(name, table.shape[1:], "real")
        if shape.size > MAX_UNKNOWNS:
            raise InputError(f"The quantity `{name}` has {shape.size:,} elements: over {MAX_UNKNOWNS:,}.")
        results |= {shape.element(i): flat(table)[:, i] for i in range(shape.size)}
    return results


class Elements:
    """Every element of one stored variable, and its three scores."""

    def __init__(self, variable: Variable, density: StoredDensity, sample: Values) -> None:
        self.variable = variable
        self.names = [variable.element(index) for index in range(variable.size)]
        own = flat(sample[variable.name])
        self.varies = np.ptp(own, axis=0) > ROUNDING * np.abs(own).max(axis=0)
        """Some elements are constant by construction, such as the diagonal of a correlation matrix."""
        self._scores = NormalScores(own)
        self.near = Neighbours(density, variable, sample) if density.touching(variable.name) else None
        affordable = max(_FEWEST_TURNS, _NUMBERS_A_POINT // density.target.size)
        self.turns = 0 if self.near is None else self.near.turns
        if self.near and not self.near.groups:
            self.turns = min(self.turns, affordable)
        self.regression: RegressionScores | None = None
        self.subjects = [(label, variable.name) for label in self.names]

    def values(self, values: Values) -> np.ndarray:
        return self._scores(flat(values[self.variable.name]))

    def __call__(self, values: Values, here: Pieces, data_scores: np.ndarray) -> tuple[np.ndarray, ...]:
        value = self.values(values)
        if self.near:
            return value, *conditional_scores(self.near, values, here, self.turns)
        assert self.regression
        return value, *self.regression(value, data_scores)


type _Scores = dict[Elements, tuple[np.ndarray, ...]]
type _Table = tuple[Aspect, Sequence[tuple[Any, ...]], np.ndarray]
"""Features of one aspect: the other fields of each, and a column of values for each."""


class Quantities:
    def __init__(
        self, target: TargetModel, stored: Collection[str], sample: Values, own: OwnQuantities
    ) -> None:
        self._target, self._own = target, own
        self._given = [*stored, *target.observed]
        self.density = StoredDensity(target, stored, sample)
        self.completed = Completion(self.density, sample)
        variables = [target.variables.get(name) or _derived(name, sample[name]) for name in stored]
        self.elements = {v.name: Elements(v, self.density, sample) for v in variables if v.size}
        derived = [elements for elements in self.elements.values() if not elements.near]
        self._data_scores = NormalScores(self._data(sample)) if derived else None
        for elements in derived:
            elements.regression = RegressionScores(elements.values(sample), self._scored_data(sample))
        always_scored = (e for e in self.elements.values() if e.near and e.turns == e.near.turns)
        self._whitened = [e for e in always_scored if not e.variable.discrete]
        if not 2 <= sum(e.variable.size for e in self._whitened) <= count(sample) // _POINTS_A_COLUMN:
            self._whitened = []
        scores, terms, own_values = self._scores(sample)
        self._marginal = MarginalScores(self._heights(scores)) if self._whitened else None
        self._whole_scores = NormalScores(np.column_stack([*terms.values(), *own_values.values()]))
        # The first elements of every variable, then the second ones, as far as there is room.
        slots = [(e, i) for i in range(3) for e in self.elements.values() if i < e.variable.size]
        self._paired = slots[:_MOST_PAIRED]
        slots_named = [elements.subjects[index] for elements, index in self._paired]
        self._pairs = [(f"{a} with {b}", of, (a, b)) for (a, of), (b, _) in permutations(slots_named, 2)]
        tables = self._tables(scores, terms, own_values)
        self.features = [Feature(aspect, *subject) for aspect, subjects, _ in tables for subject in subjects]
        self.column = {(f.aspect, f.quantity): index for index, f in enumerate(self.features)}

    @property
    def work(self) -> int:
        """About how many numbers the features of one point touch."""
        turns = sum(elements.turns for elements in self.elements.values())
        return self._target.size * (1 + 2 * turns + self.completed.evaluations) + len(self.features)

    def height(self, values: Values) -> np.ndarray:
        """The log density, from what is stored alone."""
        given = only(values, values.keys() & self._given)
        return np.sum(list(self.density.terms(self.completed(given)).values()), axis=0)

    def _data(self, values: Values) -> np.ndarray:
        observed = (flat(values[name]) for name in self._target.observed)
        table = np.column_stack([np.empty((count(values), 0)), *observed])
        return table[:, spread_out(table.shape[1], 100)]

    def _scored_data(self, values: Values) -> np.ndarray:
        return self._data_scores(self._data(values)) if self._data_scores else np.empty(0)

    def _scores(self, values: Values) -> tuple[_Scores, Values, Values]:
        """Each variable's scores, the terms of the density, and the user's own quantities."""
        given = only(values, self._given)
        values = self.completed({name: _points_adjacent(array) for name, array in given.items()})
        here, data_scores = self.density.pieces(values), self._scored_data(values)
        scores = {elements: elements(values, here, data_scores) for elements in self.elements.values()}
        return scores, totals(here), own_quantities(self._target, self._own, given)

    def _heights(self, scores: _Scores) -> np.ndarray:
        return np.hstack([scores[elements][1] for elements in self._whitened])

    def __call__(self, values: Values) -> np.ndarray:
        """A row per point and a column per feature."""
        tables = [table for _, _, table in self._tables(*self._scores(values))]
        return np.concatenate(tables, axis=1, dtype=np.float32)

    def _tables(self, scores: _Scores, terms: Values, own: Values) -> Iterator[_Table]:
        for elements, (value, height, distance) in scores.items():
            tables = height, distance, height * value, distance * value, value, value**2 - 1
            for aspect, table in zip(_ELEMENT_ASPECTS, tables, strict=True):
                yield aspect, elements.subjects, table
                if elements.variable.size > 1:
                    yield aspect, [(elements.variable.name,) * 2], table.mean(axis=1, keepdims=True)
        if self._marginal:
            places = self._marginal(self._heights(scores))
            subjects = [subject for elements in self._whitened for subject in elements.subjects]
            yield "place", subjects, places
            yield "width", subjects, places**2 - 1
        whole = self._whole_scores(np.column_stack([*terms.values(), *own.values()]))
        of_terms, of_own = (
            [(f"log density of {name}", name) for name in terms],
            [(name, None) for name in own],
        )
        yield "term", of_terms, whole[:, : len(terms)]
        yield "own", of_own, whole[:, len(terms) :]
        yield "term spread", of_terms, whole[:, : len(terms)] ** 2 - 1
        yield "own spread", of_own, whole[:, len(terms) :] ** 2 - 1
        if self._pairs:
            value, height, distance = np.stack([[x[:, i] for x in scores[e]] for e, i in self._paired], -1)
            first, second = np.array(list(permutations(range(len(self._paired)), 2))).T
            for a, b in product((height, distance), (height, value)):
                yield "dependence", self._pairs, a[:, first] * b[:, second]


def _derived(name: str, sample: np.ndarray) -> Variable:
    return Variable(name, sample.shape[1:], "real" if sample.dtype.kind == "f" else "discrete")


def _points_adjacent(array: np.ndarray) -> np.ndarray:
    """Laid out in memory as batching wants it, so that each of many evaluations need not copy it."""
    if array.strides[0] == 0:
        return array
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 0, -1)), -1, 0)
