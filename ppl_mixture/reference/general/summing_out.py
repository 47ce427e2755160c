"""Summing discrete variables out of a density, so that NUTS can run, and drawing them again exactly.

The discrete elements fall into blocks that are independent given the continuous variables: each element
alone, as allocations are, or all of them together, as for a change point or a few indicators. Row k of a
table of settings gives every block its k-th value, so the model's own terms at all rows give every
block's conditional law.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import graph_replace, vectorize_graph

from ppl_mixture.reference.general.chains import Arrays
from ppl_mixture.reference.general.graph import ModelGraph, Point, distribution_of

# Rows times terms, which each gradient must evaluate. Past this, PyMC's discrete steps are quicker.
_MAX_TABLE = 200_000
# With more rows than this, writing each out takes too long to compile.
_MAX_WRITTEN_OUT = 6
_TRIALS = 8
_BOUNDS: dict[str | None, Callable[..., tuple[Any, Any]]] = {
    "bernoulli": lambda p: (0, 1),
    "categorical": lambda p: (0, p.shape[-1] - 1),
    "discrete_uniform": lambda lower, upper: (lower, upper),
    "binomial": lambda n, p: (0, n),
    "betabinomial": lambda n, alpha, beta: (0, n),
}


@dataclass(frozen=True, eq=False)
class SummedOut:
    graph: ModelGraph
    shapes: dict[str, tuple[int, ...]]
    settings: np.ndarray
    """Shaped (row, discrete element)."""
    repeats: np.ndarray
    """Shaped (row, block): True where a block has run out of values."""
    blocks: np.ndarray
    """The block of each discrete element."""
    owners: np.ndarray
    """The block of each of the terms that depend on a discrete variable."""

    @cached_property
    def table(self) -> Any:
        """The log density of each block's terms, shaped (row, block)."""
        terms, inputs = _dependent_terms(self.graph), self.graph.inputs
        settings = _split(self.settings, self.shapes)

        def given(values: Arrays) -> dict[Any, Any]:
            return {inputs[name]: pt.constant(values[name].astype(inputs[name].dtype)) for name in values}

        if len(self.settings) <= _MAX_WRITTEN_OUT:
            rows = pt.stack(
                [graph_replace(terms, given(_split(row, self.shapes)), strict=False) for row in self.settings]
            )
        else:
            rows = vectorize_graph(terms, given(settings))
        if self.repeats.shape[1] == 1:
            return rows.sum(axis=1, keepdims=True)
        return pt.constant(np.where(self.repeats, -np.inf, 0.0).T)[self.owners].inc(rows.T).T

    @property
    def log_density(self) -> Any:
        graph = self.graph
        rest = [term.sum() for term in graph.terms if not graph.depends_on(term, graph.discrete)]
        top = self.table.max(axis=0)
        return sum(rest) + (top + pt.log(pt.exp(self.table - top).sum(axis=0))).sum()

    @cached_property
    def _table_at(self) -> Callable[[Point], list[np.ndarray]]:
        return self.graph.function([self.table], often=True)

    def redraw(self, variables: Arrays, rng: np.random.Generator) -> Arrays:
        """The discrete variables, given draws of the continuous ones shaped (chain, draw, ...)."""
        shape, elements = variables[self.graph.continuous[0]].shape[:2], np.arange(len(self.blocks))
        drawn = np.empty((*shape, len(elements)), dtype=np.int64)
        for index in np.ndindex(shape):
            (table,) = self._table_at({name: variables[name][index] for name in self.graph.continuous})
            totals = np.exp(table - table.max(axis=0)).cumsum(axis=0)
            rows = (totals < rng.random(table.shape[1]) * totals[-1]).sum(axis=0)
            drawn[index] = self.settings[rows[self.blocks], elements]
        return _split(drawn, self.shapes)


def sum_out(graph: ModelGraph, rng: np.random.Generator) -> SummedOut | None:
    """None if the discrete variables have too many values, or depend on each other in too many ways."""
    points = [graph.jittered_start(int(seed)) for seed in rng.integers(2**31, size=_TRIALS)]
    bounds = [ends.reshape(2, -1) for name in graph.discrete if (ends := bounds_of(graph, name)) is not None]
    transformed = [graph.natural[name] for name, value in graph.value_names.items() if value != name]
    if (
        not graph.continuous
        or len(bounds) < len(graph.discrete)
        or any(graph.depends_on(x, graph.discrete) for x in transformed)
    ):
        return None
    low, high = np.concatenate(bounds, axis=1)
    shapes = {name: points[0][name].shape for name in graph.discrete}
    evaluate = graph.function([_dependent_terms(graph)])

    def terms_at(point: Point, setting: np.ndarray) -> np.ndarray:
        return evaluate(point | _split(setting, shapes))[0]

    count, sizes = len(terms_at(points[0], low)), (high - low + 1).tolist()
    if len(low) > 1 and max(sizes) * count <= _MAX_TABLE:
        unclipped = low + np.arange(max(sizes))[:, None]
        settings = np.minimum(unclipped, high)
        if (owners := _owners(terms_at, points, settings, rng)) is not None:
            return SummedOut(graph, shapes, settings, unclipped > high, np.arange(len(low)), owners)
    if math.prod(sizes) * count > _MAX_TABLE:
        return None
    settings = low + np.array(list(itertools.product(*map(range, sizes))))
    together = np.zeros((len(settings), 1), bool), np.zeros(len(low), int), np.zeros(count, int)
    return SummedOut(graph, shapes, settings, *together)


def bounds_of(graph: ModelGraph, name: str) -> np.ndarray | None:
    """The least and greatest value of each element of a discrete variable, if finite and fixed."""
    family, parameters = distribution_of(graph.model[name])
    if family not in _BOUNDS or (family == "categorical" and hasattr(parameters[0].type, "dims")):
        return None
    pair = [pt.as_tensor(end) for end in _BOUNDS[family](*graph.lower(parameters))]
    if family != "categorical" and any(graph.depends_on(end, graph.inputs) for end in pair):
        return None
    point = graph.jittered_start(0)
    return np.array(
        [np.broadcast_to(end, point[name].shape) for end in graph.function(pair)(point)], np.int64
    )


def _owners(
    terms_at: Callable[[Point, np.ndarray], np.ndarray],
    points: Sequence[Point],
    settings: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """The one discrete element on which each term depends. None if a term depends on several.

    Changing the elements whose number has a certain bit set shows that bit of each term's owner.
    """
    elements = np.arange(settings.shape[1])
    base = terms_at(points[0], settings[0])
    owners = np.zeros(len(base), int)
    for bit, row in itertools.product(2 ** np.arange(len(elements).bit_length()), settings[1:]):
        changed = terms_at(points[0], np.where(elements & bit, row, settings[0]))
        owners |= bit * ~np.isclose(changed, base, rtol=0, atol=0, equal_nan=True)
    if owners.max() >= len(elements):
        return None
    for point in points:
        table = np.array([terms_at(point, row) for row in settings])
        rows = rng.integers(len(settings), size=len(elements))
        expected = table[rows[owners], np.arange(len(owners))]
        if not np.allclose(terms_at(point, settings[rows, elements]), expected, rtol=1e-12, atol=0):
            return None
    return owners


def _dependent_terms(graph: ModelGraph) -> Any:
    return pt.concatenate([term.ravel() for term in graph.terms if graph.depends_on(term, graph.discrete)])


def _split(flat: np.ndarray, shapes: dict[str, tuple[int, ...]]) -> Arrays:
    """From all discrete elements along the last axis to the variables."""
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=-1)
    return {
        name: part.reshape((*flat.shape[:-1], *shape))
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }
