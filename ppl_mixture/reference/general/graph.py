"""A PyMC model as plain tensor expressions of its value variables, such as `sigma_log__`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered
from pymc.initial_point import make_initial_point_fn
from pytensor.graph import ancestors, graph_replace, rewrite_graph

type Point = dict[str, np.ndarray]


class ModelGraph:
    """Hides whether the model was written with `pymc.dims`."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.inputs = {
            value.name: pt.tensor(value.name, dtype=value.dtype, shape=value.type.shape)
            for value in model.value_vars
        }
        self.value_names = {rv.name: model.rvs_to_values[rv].name for rv in model.free_RVs}
        self.discrete = [value.name for value in model.discrete_value_vars]
        self.continuous = [name for name in self.inputs if name not in self.discrete]
        self.ordered = {rv.name: order for rv in model.free_RVs if (order := _ordering(model, rv))}

    def lower(self, expressions: Sequence[Any]) -> list[Any]:
        """Expressions of the model's variables, or of its value variables, as tensors of `inputs`."""
        if not expressions:
            return []
        valued = self.model.replace_rvs_by_values(expressions)
        tensors = [pt.as_tensor(expression, allow_xtensor_conversion=True) for expression in valued]
        plain = {
            value: value.type.filter_variable(self.inputs[value.name]) for value in self.model.value_vars
        }
        return list(rewrite_graph(graph_replace(tensors, plain, strict=False), include=["lower_xtensor"]))

    @cached_property
    def terms(self) -> list[Any]:
        """The log density with its Jacobians, by element: a tensor for each variable or Potential."""
        return self.lower(self.model.logp(sum=False))

    @cached_property
    def natural(self) -> dict[str, Any]:
        """The free variables, on their own scale."""
        return dict(zip(self.value_names, self.lower(self.model.free_RVs), strict=True))

    def depends_on(self, expression: Any, names: Iterable[str]) -> bool:
        return not {self.inputs[name] for name in names}.isdisjoint(ancestors([expression]))

    def function(self, outputs: Sequence[Any], often: bool = False) -> Callable[[Point], list[np.ndarray]]:
        """Evaluates `outputs` at a point. Only what is called `often` repays a compilation."""
        names = [name for name in self.inputs if any(self.depends_on(output, [name]) for output in outputs)]
        inputs = [self.inputs[name] for name in names]
        compiled = pm.compile(inputs, list(outputs), mode=None if often else "FAST_COMPILE")

        def evaluate(point: Point) -> list[np.ndarray]:
            with np.errstate(all="ignore"):
                return list(compiled(*(np.asarray(point[value.name], value.dtype) for value in inputs)))

        return evaluate

    @cached_property
    def jittered_start(self) -> Callable[[int], Point]:
        """PyMC's usual start, from a seed."""
        model = self.model
        increasing = {
            rv: model.rvs_to_transforms[rv].backward(pt.zeros(rv.shape.eval(mode="FAST_COMPILE")))
            for rv in model.free_RVs
            # An ordered variable cannot start at its usual point, where all its elements are equal.
            if rv.name in self.ordered and model.rvs_to_initial_values[rv] is None
        }
        continuous = {rv for rv in model.free_RVs if rv.name not in self.discrete}
        return make_initial_point_fn(model=model, overrides=increasing, jitter_rvs=continuous)

    def to_values(self, natural: Mapping[str, np.ndarray]) -> Point:
        """One point, from the variables' own scale. NaN marks what lies outside a variable's range."""
        arguments = []
        for rv in self.model.free_RVs:
            values = np.asarray(natural[rv.name], rv.dtype)
            if rv.name in self.ordered:
                values = np.sort(values)[..., :: 1 if self.ordered[rv.name].ascending else -1]
            arguments.append(values)
        try:
            with np.errstate(all="ignore"):
                return dict(zip(self.value_names.values(), self._forward(*arguments), strict=True))
        except (IndexError, ValueError):  # such as a matrix that is not positive definite
            usual = self.jittered_start(0)
            return usual | {name: np.full_like(usual[name], np.nan) for name in self.continuous}

    @cached_property
    def _forward(self) -> Any:
        transforms = self.model.rvs_to_transforms
        outputs = [
            rv if transforms[rv] is None else transforms[rv].forward(rv, *rv.owner.inputs)
            for rv in self.model.free_RVs
        ]
        return pm.compile(self.model.free_RVs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


def _ordering(model: pm.Model, rv: Any) -> Ordered | None:
    """On a bounded variable, PyMC chains the ordering to the variable's usual transform."""
    transform = model.rvs_to_transforms[rv]
    parts = getattr(transform, "transform_list", [transform])
    return next((part for part in parts if isinstance(part, Ordered)), None)


def distribution_of(rv: Any) -> tuple[str | None, list[Any]]:
    """PyTensor's name for a variable's distribution, such as "normal", and its parameters."""
    operation = rv.owner.op
    if hasattr(operation, "core_op"):  # pymc.dims: a generator, the sizes of extra dimensions, the parameters
        return getattr(operation.core_op, "name", None), rv.owner.inputs[1 + len(operation.extra_dims) :]
    if not hasattr(operation, "dist_params"):
        return None, []
    return operation.name, list(operation.dist_params(rv.owner))
