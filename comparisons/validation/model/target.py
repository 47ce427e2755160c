"""What `validate` needs of a PyMC model: its names, its log-density terms, and forward simulation."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pymc as pm
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import TensorType

from comparisons.agreement.names import element_name
from comparisons.validation.model.batching import AllPointsFailed, BatchedGraph, Values
from ppl_mixture.spec.errors import InputError

MAX_UNKNOWNS = 5_000
MAX_OBSERVATIONS = 200_000
_TINY = 1e-300

type Kind = Literal["real", "positive", "probability", "simplex", "discrete"]
_KINDS: dict[str, Kind] = {
    "LogTransform": "positive",
    "LogOddsTransform": "probability",
    "SimplexTransform": "simplex",
}


@dataclass(frozen=True)
class Variable:
    name: str
    shape: tuple[int, ...]
    kind: Kind

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def discrete(self) -> bool:
        return self.kind == "discrete"

    def element(self, flat_index: int) -> str:
        return element_name(self.name, [int(i) for i in np.unravel_index(flat_index, self.shape)])

    def off_the_edge(self, values: np.ndarray) -> np.ndarray:
        """A right draw can round onto the edge of the support. Move it just inside."""
        if self.kind in ("real", "discrete"):
            return values
        values = np.where(values == 0, _TINY, values)
        return np.where(values == 1, 1 - 2**-53, values) if self.kind == "probability" else values


def count(values: Values) -> int:
    return len(next(iter(values.values())))


def row_count(rows: Values) -> int:
    """The length of chains that are shaped (chain, row, ...)."""
    return int(next(iter(rows.values())).shape[1])


def take(values: Values, points: Any) -> Values:
    return {name: array[points] for name, array in values.items()}


def join(parts: Iterable[Values]) -> Values:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def flat(array: np.ndarray) -> np.ndarray:
    """A row per point."""
    return array.reshape(len(array), math.prod(array.shape[1:]))


class Target:
    """A PyMC model on its natural scale: no transforms, and no Jacobians."""

    def __init__(self, model: pm.Model) -> None:
        if not model.free_RVs:
            raise InputError("The model has no unknown variable, so there is nothing to sample.")
        self.model = model
        shapes = self._shapes = model.eval_rv_shapes()
        self.variables = {rv.name: _describe(rv, shapes[rv.name]) for rv in model.free_RVs}
        self.observed = {rv.name: _value_of(model.rvs_to_values[rv], rv.dtype) for rv in model.observed_RVs}
        self.unknowns = sum(variable.size for variable in self.variables.values())
        self.observations = sum(array.size for array in self.observed.values())
        self._check_size()
        self.covariates = {data.name: _value_of(data, data.dtype) for data in model.data_vars}
        self.containers = {
            source.name: rv.name
            for rv in model.observed_RVs
            for source in ancestors([model.rvs_to_values[rv]])
            if source.name in self.covariates
            and np.array_equal(self.covariates[source.name], self.observed[rv.name])
        }
        """The observed variable that each `pm.Data` holds, for those that hold one."""
        self._placeholders = {rv: rv.type(rv.name) for rv in model.basic_RVs}
        self._terms = self._log_density_terms()
        self._graphs: dict[tuple[str, ...], BatchedGraph] = {}
        self.depends = {name: self._graph((name,)).needs for name in self._terms}
        """For each term of the log density, the variables in it. Parents come before their children."""
        self.likelihood = [name for name in self._terms if name not in self.variables]

    def _check_size(self) -> None:
        for size, limit, what in (
            (self.unknowns, MAX_UNKNOWNS, "unknown numbers"),
            (self.observations, MAX_OBSERVATIONS, "observations"),
        ):
            if size > limit:
                raise InputError(
                    f"The model has {size:,} {what}, and validate takes at most {limit:,}. Declare the "
                    "same model with 5 to 20 observations: mistakes show best there."
                )

    def _log_density_terms(self) -> dict[str, Any]:
        model = self.model
        try:
            terms = {value.name: term for value, term in conditional_logp(self._placeholders).items()}
        except (NotImplementedError, RuntimeError, TypeError) as error:
            raise InputError(f"PyMC cannot give the log density of this model: {error}") from None
        terms = {rv.name: terms[rv.name] for rv in model.basic_RVs}
        terms |= self._given_values({potential.name: potential for potential in model.potentials})
        rewrites = ("canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")
        return dict(zip(terms, rewrite_graph(list(terms.values()), include=rewrites), strict=True))

    def _given_values(self, expressions: dict[str, Any]) -> dict[str, Any]:
        if not expressions:
            return {}
        replaced = replace_rvs_by_values(list(expressions.values()), rvs_to_values=self._placeholders)
        return dict(zip(expressions, replaced, strict=True))

    def _function(self, outputs: dict[str, Any]) -> BatchedGraph:
        return BatchedGraph({value.name: value for value in self._placeholders.values()}, outputs)

    def _graph(self, names: tuple[str, ...]) -> BatchedGraph:
        if names not in self._graphs:
            self._graphs[names] = self._function({name: self._terms[name] for name in names})
        return self._graphs[names]

    def _inside(self, values: Values) -> Values:
        return values | {
            name: variable.off_the_edge(values[name])
            for name, variable in self.variables.items()
            if name in values
        }

    def elementwise_terms(self, values: Values, names: Iterable[str]) -> Values:
        names, size = tuple(names), count(values)
        try:
            return self._graph(names)(self._inside(values), size)
        except AllPointsFailed:
            return {name: np.full(size, np.nan) for name in names}

    def terms(self, values: Values, names: Iterable[str] | None = None) -> Values:
        """The terms of the log density, each summed to one number a point."""
        terms = self.elementwise_terms(values, self._terms if names is None else names)
        with np.errstate(all="ignore"):
            return {
                name: term.sum(axis=tuple(range(1, term.ndim)), dtype=float) for name, term in terms.items()
            }

    def log_density(self, values: Values) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.sum(list(self.terms(values).values()), axis=0)

    @cached_property
    def _deterministics(self) -> BatchedGraph:
        return self._function(self._given_values({value.name: value for value in self.model.deterministics}))

    def deterministics(self, values: Values) -> Values:
        return self._deterministics(values, count(values))

    @cached_property
    def _forward(self) -> BatchedGraph:
        return BatchedGraph({}, {rv.name: rv for rv in self.model.basic_RVs})

    def simulate(self, size: int, rng: np.random.Generator, *, free_only: bool = False) -> Values:
        """Parameters and data from the joint law, as `pm.draw` gives them: transforms play no part."""
        graph = BatchedGraph({}, {rv.name: rv for rv in self.model.free_RVs}) if free_only else self._forward
        with warnings.catch_warnings(action="ignore"):
            return graph({}, size, rng)

    @cached_property
    def data_in_graph(self) -> bool:
        """Does the density read the `pm.Data` behind an observed variable, other than for its shape?"""
        sources = {self.model[name] for name in self.containers}
        return any(
            sources.intersection(node.inputs) and not isinstance(node.op, Shape | Shape_i)
            for node in toposort(list(self._terms.values()))
        )

    def constants(self, term: str) -> list[np.ndarray]:
        """The numbers that the user wrote into a variable's distribution."""
        rv = self.model[term]
        others = [other for other in self.model.basic_RVs if other is not rv]
        leaves = [leaf for leaf in ancestors([rv], blockers=others) if leaf.owner is None]
        return [_value_of(leaf, "float64") for leaf in leaves if isinstance(leaf.type, TensorType)]

    @cached_property
    def constrained(self) -> list[str]:
        """The variables with a transform of the user's choosing, such as `ordered`."""
        transforms = self.model.rvs_to_transforms
        return [
            rv.name
            for rv in self.model.free_RVs
            if transforms[rv] is not None
            and type(transforms[rv]) is not type(_default_transform(rv.owner.op, rv))
        ]

    @cached_property
    def _round_trip(self) -> BatchedGraph:
        trips = {}
        for name in self.constrained:
            rv = self.model[name]
            transform, inputs = self.model.rvs_to_transforms[rv], rv.owner.inputs
            trips[name] = transform.backward(transform.forward(rv, *inputs), *inputs)
        return self._function(self._given_values(trips))

    def within_transforms(self, values: Values) -> np.ndarray:
        """Which points could PyMC's own samplers reach?"""
        within = np.ones(count(values), dtype=bool)
        if self.constrained and self._round_trip.needs <= values.keys():
            values = self._inside(values)
            for name, again in self._round_trip(values, count(values)).items():
                scale = np.abs(flat(values[name])).max(axis=1, keepdims=True)
                within &= (np.abs(flat(again - values[name])) <= 1e-6 * scale + 1e-12).all(axis=1)
        return within

    @cached_property
    def free_shapes(self) -> dict[str, tuple[int, ...]]:
        """Each variable's shape on the scale on which PyMC samples it."""
        values = self.model.rvs_to_values
        return {rv.name: tuple(self._shapes[values[rv].name]) for rv in self.model.free_RVs}

    @cached_property
    def _backward(self) -> dict[str, BatchedGraph]:
        graphs = {}
        for rv in self.model.free_RVs:
            free, transform = self.model.rvs_to_values[rv].type(), self.model.rvs_to_transforms[rv]
            natural = (
                free + support_point(rv) if transform is None else transform.backward(free, *rv.owner.inputs)
            )
            inputs = {value.name: value for value in self._placeholders.values()} | {"": free}
            graphs[rv.name] = BatchedGraph(inputs, self._given_values({rv.name: natural}))
        return graphs

    def from_free(self, free: Values) -> Values:
        """Natural values from unconstrained ones, where 0 is a central point."""
        values = self.with_observed({"": free[next(iter(free))]})
        for name, graph in self._backward.items():
            values |= graph(values | {"": free[name]}, count(free))
        return {name: values[name] for name in self.variables}

    def with_observed(self, values: Values) -> Values:
        """The same points, each with the model's own data."""
        size = count(values)
        return values | {name: np.broadcast_to(y, (size, *y.shape)) for name, y in self.observed.items()}

    def typed(self, values: Values) -> Values:
        """Free and observed variables in the types that users' code expects."""
        whole = {rv.name for rv in self.model.basic_RVs if np.dtype(rv.dtype).kind != "f"}
        return {name: array.astype(np.int64 if name in whole else float) for name, array in values.items()}

    def data(self, values: Values) -> Values:
        """What a user's code gets as `data`: the observed variables, and every `pm.Data`."""
        size = count(values)
        data = {name: np.broadcast_to(x, (size, *x.shape)) for name, x in self.covariates.items()}
        data |= {container: values[name] for container, name in self.containers.items()}
        return data | {name: values[name] for name in self.observed}


def _describe(rv: Any, shape: Iterable[int]) -> Variable:
    transform = type(_default_transform(rv.owner.op, rv)).__name__
    kind = _KINDS.get(transform, "real") if np.dtype(rv.dtype).kind == "f" else "discrete"
    return Variable(rv.name, tuple(int(length) for length in shape), kind)


def _value_of(data: Any, dtype: str) -> np.ndarray:
    return np.array(BatchedGraph({}, {"value": data})({}, 1)["value"][0], dtype=dtype)
