"""A declared mixture's log density, derived from its graph: for weighted rows, and many points at once.

It serves any `pm.Model` with one observed variable whose rows are independent. The declaration's numbers
are lifted out of the graph, so that one compilation serves all data and priors of a kind.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.transforms import Transform
from pytensor.compile import SharedVariable
from pytensor.gradient import disconnected_grad
from pytensor.graph import clone_replace, graph_inputs, rewrite_graph, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorConstant
from pytensor.tensor.special import LogSumExp

type Tensor = Any
type Tensors = Mapping[str, Tensor]

# A term this many nats below the largest changes no digit of their sum.
_NEGLIGIBLE = -50.0


@dataclass(frozen=True, eq=False)
class Formula:
    """Graphs of the unknowns' `values`, of one `row` of data and of the declaration's `numbers`."""

    values: Tensors
    row: Tensor
    numbers: SharedVariable
    prior: Tensor
    terms: Tensor
    """The row's log likelihood is the log of the sum of their exponentials."""
    position: Tensor
    """All unknowns as one unconstrained vector. The next two are graphs of it."""
    natural: Tensors
    log_jacobian: Tensor
    position_of_values: Tensor

    def log_prior(self, values: Tensors) -> Tensor:
        """The `values` may have any axes in front of their own."""
        return vectorize_graph(self.prior, {own: values[name] for name, own in self.values.items()})

    def log_likelihood(self, values: Tensors, rows: Tensor, counts: Tensor) -> Tensor:
        """Of `rows` that each stand for so many `counts`. Axes in front broadcast with those of `values`."""
        by_row = {own: pt.expand_dims(values[name], -own.ndim - 1) for name, own in self.values.items()}
        terms = vectorize_graph(self.terms, by_row | {self.row: rows})
        # The rewrite takes this transposition to the inputs, and the inner loops then run over the many rows.
        terms = rewrite_graph(pt.moveaxis(terms, -1, 0))
        # logsumexp, without the terms that underflow. The abs keeps PyTensor from putting its own one back.
        peak = disconnected_grad(terms.max(axis=0))
        total = pt.exp(pt.maximum(terms - peak, _NEGLIGIBLE)).sum(axis=0)
        return (counts * (peak + pt.log(pt.abs(total)))).sum(axis=-1)


_FORMULAS: dict[tuple[Any, ...], Formula] = {}


def log_densities(declared: pm.Model, values: Tensors, rows: Tensor) -> list[Tensor]:
    """PyMC's own graphs of the log prior at `values`, and of the log likelihood of each of the `rows`."""
    (observed,) = declared.observed_RVs
    priors = [pm.logp(declared[name], value, warn_rvs=False) for name, value in values.items()]
    log_prior = sum(term.sum() for term in [*priors, *declared.potentials])
    of_rows = pm.logp(change_dist_size(observed, rows.shape[:1]), rows, warn_rvs=False)
    return list(clone_replace([log_prior, of_rows], {declared[name]: values[name] for name in values}))


class Standardised(Transform):
    """A change of variables to numbers of ordinary size, which PyMC's samplers assume."""

    name, ndim_supp = "standardised", 0

    def __init__(self, centre: ArrayLike, scale: ArrayLike) -> None:
        self.centre, self.scale = pt.constant(centre, "centre"), pt.constant(scale, "scale")

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        return (value - self.centre) / self.scale

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        return self.centre + self.scale * value

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.log(self.scale) + pt.zeros_like(value)


def derive(declared: pm.Model, transforms: Mapping[str, Transform]) -> tuple[Formula, np.ndarray]:
    """The formula, which declarations share if they differ in numbers alone, and this one's numbers.

    `transforms` has each unknown's way to the real line.
    """
    shapes = pytensor.function([], [declared[name].shape for name in transforms], "FAST_COMPILE")()
    values = {
        name: pt.tensor(name, shape=tuple(shape.tolist()))
        for name, shape in zip(transforms, shapes, strict=True)
    }
    row = declared.observed_RVs[0][0].type("row")
    parameters = {name: declared[name].owner.inputs for name in values}
    forward = {name: transforms[name].forward(value, *parameters[name]) for name, value in values.items()}
    free_shapes = {name: part.type.shape for name, part in forward.items()}
    position = pt.tensor("position", shape=(sum(map(math.prod, free_shapes.values())),))
    free = _parts_of(position, free_shapes)
    graphs = [
        *log_densities(declared, values, row[None]),
        sum(transforms[name].log_jac_det(free[name], *parameters[name]).sum() for name in values),
        pt.concatenate([part.ravel() for part in forward.values()]),
        *(transforms[name].backward(free[name], *parameters[name]) for name in values),
    ]

    # The constants of PyMC's own formulas, such as the 2 of a square, stay for the compiler to use.
    units = [
        part for way in transforms.values() if isinstance(way, Standardised) for part in vars(way).values()
    ]
    written = graph_inputs([*declared.basic_RVs, *declared.potentials, *units])
    lifted = {leaf for leaf in written if isinstance(leaf, TensorConstant) and leaf.dtype == "float64"}
    numbers = {
        leaf: leaf.get_value() if isinstance(leaf, SharedVariable) else leaf.data
        for leaf in graph_inputs(graphs)
        if isinstance(leaf, SharedVariable) or leaf in lifted
    }
    vector = np.concatenate([[], *map(np.ravel, numbers.values())])
    sizes = {leaf: np.shape(value) for leaf, value in numbers.items()}
    key = (*values, *sizes.values(), *_structure(graphs, [*values.values(), row, position, *numbers]))
    if key not in _FORMULAS:
        shared = pytensor.shared(vector, "numbers", shape=vector.shape)
        parts = {leaf: part.astype(leaf.dtype) for leaf, part in _parts_of(shared, sizes).items()}
        rewrites = ["canonicalize", "local_remove_check_parameter"]
        prior, of_row, log_jacobian, unconstrained, *natural = rewrite_graph(
            clone_replace(graphs, parts), rewrites
        )
        # Taken apart, the sum over the components can be made for all rows and points in one step.
        terms = of_row.owner.inputs[0][0] if isinstance(of_row.owner.op, LogSumExp) else of_row
        by_name = dict(zip(values, natural, strict=True))
        _FORMULAS[key] = Formula(
            values, row, shared, prior, terms, position, by_name, log_jacobian, unconstrained
        )
    return _FORMULAS[key], vector


def _parts_of[Key](vector: Tensor, shapes: Mapping[Key, tuple[int, ...]]) -> dict[Key, Tensor]:
    edges = itertools.pairwise(itertools.accumulate(map(math.prod, shapes.values()), initial=0))
    return {
        key: vector[start:stop].reshape(shape) if shape else vector[start]
        for (key, shape), (start, stop) in zip(shapes.items(), edges, strict=True)
    }


def _structure(graphs: list[Tensor], inputs: list[Tensor]) -> list[Any]:
    """All that the graphs compute from their `inputs`, in a form that can be compared."""
    places = {variable: place for place, variable in enumerate(inputs)}
    steps = [variable.type for variable in inputs]
    for node in toposort(graphs):
        steps.append(
            (node.op, *(places[part] if part in places else part.signature() for part in node.inputs))
        )
        places.update(zip(node.outputs, itertools.count(len(places))))
    return [*steps, *(places[graph] for graph in graphs)]
