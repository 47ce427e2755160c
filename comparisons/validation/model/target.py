"""What `validate` needs of a PyMC model: its names, its log-density terms, and forward simulation."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from types import NoneType
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.distributions.distribution import support_point
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pymc.util import UNSET
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import TensorType

from comparisons.draws.names import element_name
from comparisons.validation.model.batching import AllPointsFailed, BatchedGraph, PointwiseGraph
from comparisons.validation.values import ROUNDING, Values, count, flat, only
from ppl_mixture.support.errors import InputError

type Kind = Literal["real", "positive", "probability", "simplex", "discrete"]

_TINY = 1e-300  # about the smallest normal float
# A transform there and back may change a value by this share of it.
_ROUND_TRIP = 1e-6
# Past these sizes one replicate takes too long for the thousands that a verdict needs.
MAX_UNKNOWNS, MAX_OBSERVATIONS = 5_000, 200_000
# A wrong batching rule shows at nearly every point, and PyMC's own evaluation is slow.
_CHECKED_POINTS = 8
# By name, since `pymc.dims` has classes of its own.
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

    @property
    def bounded(self) -> bool:
        """It is continuous, and its support ends at 0."""
        return self.kind not in ("real", "discrete")

    def element(self, flat_index: int) -> str:
        return element_name(self.name, [int(i) for i in np.unravel_index(flat_index, self.shape)])

    def off_the_edge(self, values: np.ndarray) -> np.ndarray:
        """A right draw can round onto the edge of the support. Move it just inside."""
        if not self.bounded:
            return values
        values = np.where(values == 0, _TINY, values)
        return np.where(values == 1, 1 - 2**-53, values) if self.kind == "probability" else values


class TargetModel:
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
        _refuse_above(MAX_UNKNOWNS, self.unknowns, "unknown numbers")
        _refuse_above(MAX_OBSERVATIONS, self.observations, "observations")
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
        self._inputs = {value.name: value for value in self._placeholders.values()}
        declared = self._declared_terms()
        rewrites = ("lower_xtensor", "canonicalize", "stabilize", "local_check_parameter_to_ninf_switch")
        rewritten = rewrite_graph(list(declared.values()), include=rewrites)
        self._terms = dict(zip(declared, rewritten, strict=True))
        self._graphs = {name: self._function({name: term}) for name, term in self._terms.items()}
        self._pieces = {k: self._function(dict(enumerate(_summands(x)))) for k, x in self._terms.items()}
        derived = self._given_values({value.name: value for value in model.deterministics})
        self._derived = {name: self._function({name: value}) for name, value in derived.items()}
        self._forward = BatchedGraph({}, {rv.name: rv for rv in model.basic_RVs})
        self.depends = {name: graph.needs for name, graph in self._graphs.items()}
        """For each term of the log density, the variables in it. Parents come before their children."""
        self.made_of = {name: graph.needs for name, graph in self._derived.items()}
        """For each Deterministic, the variables in it."""
        self.likelihood = [name for name in self._terms if name not in self.variables]
        self._hold_against_pymc(declared | derived)

    @property
    def size(self) -> int:
        """About how many numbers one evaluation of the density touches."""
        return self.unknowns + self.observations

    @cached_property
    def placeholder_data(self) -> bool:
        """Were the observations given only for their shape, as in `observed=np.zeros(10)`?"""
        arrays = self.observed.values()
        return bool(arrays) and all(np.ptp(y) == 0 and (y.size > 1 or not y.any()) for y in arrays if y.size)

    def arbitrary_points(self) -> Values:
        """A few, always the same, with the observed data: from the prior, or else around its centre."""
        rng = np.random.default_rng(0)
        try:
            return self._inside(self.with_observed(self.simulate(_CHECKED_POINTS, rng, free_only=True)))
        except (NotImplementedError, AllPointsFailed):
            free = {name: rng.normal(size=(_CHECKED_POINTS, *s)) for name, s in self.free_shapes.items()}
            free |= {name: x.round() for name, x in free.items() if self.variables[name].discrete}
            return self.with_observed(self.from_free(free))

    def _hold_against_pymc(self, declared: dict[str, Any]) -> None:
        """Batching is a shortcut. Wherever it differs from PyMC's own result, PyMC's is used instead."""
        points = self.arbitrary_points()
        try:
            expected = PointwiseGraph(self._inputs, declared, compiled=False)(points, _CHECKED_POINTS)
        except AllPointsFailed:
            return
        for name, right in expected.items():
            graph = (self._graphs | self._derived)[name]
            if not graph.matches(points, name, right):
                for doubted in (graph, self._pieces.get(name, graph), self._forward):
                    doubted.stop_batching()

    def _declared_terms(self) -> dict[str, Any]:
        model = self.model
        try:
            terms = {value.name: term for value, term in conditional_logp(self._placeholders).items()}
        except (NotImplementedError, RuntimeError, TypeError) as error:
            raise InputError(f"PyMC cannot give the log density of this model: {error}") from None
        terms = {rv.name: terms[rv.name] for rv in model.basic_RVs}
        return terms | self._given_values({potential.name: potential for potential in model.potentials})

    def _given_values(self, expressions: dict[str, Any]) -> dict[str, Any]:
        replaced = replace_rvs_by_values(list(expressions.values()), rvs_to_values=self._placeholders)
        return dict(zip(expressions, replaced, strict=True))

    def _function(self, outputs: dict[Any, Any]) -> BatchedGraph:
        return BatchedGraph(self._inputs, outputs)

    def _inside(self, values: Values) -> Values:
        present = values.keys() & self.variables
        return values | {name: self.variables[name].off_the_edge(values[name]) for name in present}

    def elementwise_terms(self, values: Values, names: Iterable[str]) -> Values:
        inside = self._inside(values)
        return {name: _evaluated(self._graphs[name], inside)[0] for name in names}

    def pieces(self, values: Values, name: str) -> list[np.ndarray]:
        """One term as the summands that it is made of, each with a row per point."""
        return [flat(piece) for piece in _evaluated(self._pieces[name], self._inside(values))]

    def terms(self, values: Values, names: Iterable[str] | None = None) -> Values:
        """The terms of the log density, each summed to one number a point."""
        terms = self.elementwise_terms(values, self._terms if names is None else names)
        return {name: x.sum(axis=tuple(range(1, x.ndim)), dtype=float) for name, x in terms.items()}

    def log_density(self, values: Values) -> np.ndarray:
        return np.sum(list(self.terms(values).values()), axis=0)

    def deterministics(self, values: Values) -> Values:
        return {name: graph(values, count(values))[name] for name, graph in self._derived.items()}

    def simulate(self, size: int, rng: np.random.Generator, *, free_only: bool = False) -> Values:
        """Parameters and data from the joint law, as `pm.draw` gives them: transforms play no part."""
        graph = BatchedGraph({}, {rv.name: rv for rv in self.model.free_RVs}) if free_only else self._forward
        with warnings.catch_warnings(action="ignore"):
            return graph({}, size, rng)

    @cached_property
    def unlike_its_simulation(self) -> str | None:
        """Why simulating the model would not give draws from its density, as far as its graph shows."""
        model = self.model
        operations = [rv.owner.op for rv in model.basic_RVs]
        if model.potentials or any(isinstance(op, MinibatchRandomVariable) for op in operations):
            return "the model has a Potential or a total_size, which simulation ignores"
        observations = ancestors([model.rvs_to_values[rv] for rv in model.observed_RVs])
        if any(source.name in self.covariates.keys() - self.containers for source in observations):
            return "the observations are computed from other data"
        sources = {model[name] for name in self.containers}
        readers = (node.op for node in toposort(list(self._terms.values())) if sources & {*node.inputs})
        if not all(isinstance(op, Shape | Shape_i) for op in readers):
            return "the model is itself computed from the observed data"
        return None

    def constants(self, term: str) -> list[np.ndarray]:
        """The numbers that the user wrote into a variable's distribution."""
        rv = self.model[term]
        others = [other for other in self.model.basic_RVs if other is not rv]
        leaves = [leaf for leaf in ancestors([rv], blockers=others) if leaf.owner is None]
        return [_value_of(leaf, "float64") for leaf in leaves if isinstance(leaf.type, TensorType)]

    @cached_property
    def constrained(self) -> list[str]:
        """The variables with a transform of the user's choosing, such as `ordered`."""
        chosen = {rv: type(self.model.rvs_to_transforms[rv]) for rv in self.model.free_RVs}
        return [rv.name for rv, kind in chosen.items() if kind not in (NoneType, _usual_transform(rv))]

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
                within &= (np.abs(flat(again - values[name])) <= _ROUND_TRIP * scale + ROUNDING).all(axis=1)
        return within

    def allows(self, values: Values) -> np.ndarray:
        return np.isfinite(self.log_density(values)) & self.within_transforms(values)

    @cached_property
    def free_shapes(self) -> dict[str, tuple[int, ...]]:
        """Each variable's shape on the scale on which PyMC samples it."""
        values = self.model.rvs_to_values
        return {rv.name: tuple(self._shapes[values[rv].name]) for rv in self.model.free_RVs}

    def obeys_an_equation(self, name: str) -> bool:
        """Such as a sum of zero or a symmetry, which one element cannot keep. A simplex is rescaled."""
        variable = self.variables[name]
        return variable.kind != "simplex" and math.prod(self.free_shapes[name]) < variable.size

    @cached_property
    def _backward(self) -> dict[str, BatchedGraph]:
        graphs = {}
        for rv in self.model.free_RVs:
            free, transform = self.model.rvs_to_values[rv].type(), self.model.rvs_to_transforms[rv]
            natural = transform.backward(free, *rv.owner.inputs) if transform else free + support_point(rv)
            graphs[rv.name] = BatchedGraph(self._inputs | {"": free}, self._given_values({rv.name: natural}))
        return graphs

    def from_free(self, free: Values) -> Values:
        """Natural values from unconstrained ones, where 0 is a central point."""
        values = self.with_observed({"": free[next(iter(free))]})
        for name, graph in self._backward.items():
            values |= graph(values | {"": free[name]}, count(free))
        return only(values, self.variables)

    def with_observed(self, values: Values) -> Values:
        """The same points, each with the model's own data."""
        size = count(values)
        return values | {name: np.broadcast_to(y, (size, *y.shape)) for name, y in self.observed.items()}

    def typed(self, values: Values) -> Values:
        """The model's variables in the types that users' code expects."""
        named = [*self.model.basic_RVs, *self.model.deterministics]
        whole = {value.name for value in named if np.dtype(value.dtype).kind != "f"}
        return {name: array.astype(np.int64 if name in whole else float) for name, array in values.items()}

    def data(self, values: Values) -> Values:
        """What a user's code gets as `data`: the observed variables, and every `pm.Data`."""
        size = count(values)
        data = {name: np.broadcast_to(x, (size, *x.shape)) for name, x in self.covariates.items()}
        data |= {container: values[name] for container, name in self.containers.items()}
        return data | only(values, self.observed)


def _refuse_above(limit: int, size: int, what: str) -> None:
    if size > limit:
        raise InputError(
            f"The model has {size:,} {what}, and validate takes at most {limit:,}. Declare the "
            "same model with 5 to 20 observations: mistakes show best there."
        )


def _evaluated(graph: BatchedGraph, values: Values) -> list[np.ndarray]:
    try:
        return list(graph(values, count(values)).values())
    except AllPointsFailed:
        return [np.full(count(values), np.nan)]


def _usual_transform(rv: Any) -> type:
    scratch = pm.Model(model=None)
    scratch.create_value_var(rv, default_transform=UNSET, transform=UNSET)
    return type(scratch.rvs_to_transforms[rv])


def _describe(rv: Any, shape: Iterable[int]) -> Variable:
    kind = _KINDS.get(_usual_transform(rv).__name__, "real") if np.dtype(rv.dtype).kind == "f" else "discrete"
    return Variable(rv.name, tuple(int(length) for length in shape), kind)


def _value_of(data: Any, dtype: str) -> np.ndarray:
    # PyMC narrows integers, whose squares would then overflow in code that is right on the user's own.
    widest = "int64" if np.dtype(dtype).kind in "iu" else dtype
    return np.array(BatchedGraph({}, {"value": data})({}, 1)["value"][0], dtype=widest)


def _summands(term: Any) -> Iterator[Any]:
    """Arrays whose elements, all together, add up to the term.

    PyMC gives a time series one number. Its summands show that each value meets only its neighbours.
    """
    op, parts = (term.owner.op, term.owner.inputs) if term.owner else (None, [])
    adds = isinstance(getattr(op, "scalar_op", None), ps.Add) and term.ndim == 0
    if isinstance(op, Sum) or adds:
        for part in parts:
            yield from _summands(part)
    else:
        yield term
