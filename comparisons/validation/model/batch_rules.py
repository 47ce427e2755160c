"""How common PyTensor operations act on arrays whose last axis holds many points."""

from collections.abc import Callable, Sequence
from functools import reduce, singledispatch
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile.ops import TypeCastingOp, ViewOp
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import CategoricalRV, DirichletRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape
from pytensor.tensor.utils import import_func_from_string
from scipy.special import softmax


class Batch:
    """One evaluation: its number of points, its generator, and the points at which something raised."""

    def __init__(self, size: int, rng: np.random.Generator | None) -> None:
        self.size = size
        self.rng = rng
        self.failed = np.zeros(size, dtype=bool)


class CannotBatch(Exception):
    """The points cannot share arrays, as when a length depends on a random variable."""


type Rule = Callable[..., Any]
"""Takes the batch and a node's inputs. Gives its output, a list of them, or NotImplemented."""


def points_in(arguments: Sequence[Any]) -> int:
    return max((value.shape[-1] for value in arguments if isinstance(value, np.ndarray)), default=1)


def _common(lengths: np.ndarray) -> np.ndarray:
    if (lengths != lengths[..., :1]).any():
        raise CannotBatch
    return lengths[..., 0]


def for_each(value: np.ndarray, points: int) -> np.ndarray:
    return np.broadcast_to(value, (*value.shape[:-1], points))


@singledispatch
def rule_for(op: Any, node: Any) -> Rule | None:
    return None


_UFUNCS: dict[type, Any] = {
    ps.Add: lambda *terms: reduce(np.add, terms),
    ps.Mul: lambda *factors: reduce(np.multiply, factors),
    ps.Cast: lambda x: x,
    ps.Identity: lambda x: x,
    # Not np.clip: where the bounds cross, as in a distribution censored on one side, the lower one wins.
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.minimum(x, high)),
    ps.Second: lambda template, x: np.broadcast_arrays(template, x)[1],
    ps.Softplus: lambda x: np.logaddexp(0.0, x),
}


@rule_for.register(Elemwise)
def _elemwise(op: Any, node: Any) -> Rule | None:
    if len(node.outputs) > 1:
        return None
    function = _UFUNCS.get(type(op.scalar_op))
    if function is None and (spec := getattr(op.scalar_op, "nfunc_spec", None)):
        function = import_func_from_string(spec[0])
    function = function or np.frompyfunc(op.scalar_op.impl, len(node.inputs), 1)
    dtype = np.dtype(node.outputs[0].dtype)
    # NumPy would take the logarithm of an int8 in half precision.
    widen = dtype.kind == "f" and not any(value.dtype == dtype.name for value in node.inputs)

    def apply(_: Batch, *arguments: np.ndarray) -> np.ndarray:
        return np.asarray(function(*([x.astype(dtype) for x in arguments] if widen else arguments)), dtype)

    return apply


@rule_for.register(DimShuffle)
def _dimshuffle(op: Any, node: Any) -> Rule:
    order = (*op.shuffle, *op.drop, op.input_ndim)

    def apply(_: Batch, x: np.ndarray) -> np.ndarray:
        shape = [1 if axis == "x" else x.shape[axis] for axis in op.new_order]
        return x.transpose(order).reshape(*shape, x.shape[-1])

    return apply


@rule_for.register(CAReduce)
def _reduction(op: Any, node: Any) -> Rule:
    axes = tuple(range(node.inputs[0].ndim) if op.axis is None else op.axis)
    return lambda _, x: op.ufunc.reduce(x, axis=axes, dtype=node.outputs[0].dtype)


@rule_for.register(Shape)
def _shape(op: Any, node: Any) -> Rule:
    return lambda _, x: np.array(x.shape[:-1], dtype=np.int64)[:, None]


@rule_for.register(SpecifyShape | ViewOp | TypeCastingOp | basic.ScalarFromTensor | basic.TensorFromScalar)
def _unchanged(op: Any, node: Any) -> Rule:
    return lambda _, x, *shape: x


@rule_for.register(Reshape)
def _reshape(op: Any, node: Any) -> Rule:
    return lambda _, x, shape: x.reshape(*_common(shape), x.shape[-1])


@rule_for.register(basic.Alloc)
def _alloc(op: Any, node: Any) -> Rule:
    return lambda _, x, *shape: np.broadcast_to(x, (*(int(_common(length)) for length in shape), x.shape[-1]))


@rule_for.register(basic.Join)
def _join(op: Any, node: Any) -> Rule:
    def apply(_: Batch, *parts: np.ndarray) -> np.ndarray:
        return np.concatenate([for_each(part, points_in(parts)) for part in parts], axis=op.axis)

    return apply


@rule_for.register(CumOp)
def _cumulative(op: Any, node: Any) -> Rule:
    return lambda _, x: (np.cumsum if op.mode == "add" else np.cumprod)(x, axis=op.axis)


@rule_for.register(basic.ExtractDiag)
def _diagonal(op: Any, node: Any) -> Rule:
    return lambda _, x: np.swapaxes(np.diagonal(x, op.offset, op.axis1, op.axis2), -1, -2)


@rule_for.register(basic.Split)
def _split(op: Any, node: Any) -> Rule:
    return lambda _, x, lengths: np.split(x, np.cumsum(_common(lengths)[:-1]), axis=op.axis % (x.ndim - 1))


@rule_for.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
def _set_part(op: Any, node: Any) -> Rule:
    def apply(_: Batch, x: np.ndarray, y: np.ndarray, *indices: np.ndarray) -> Any:
        if points_in(indices) > 1:
            return NotImplemented
        result, where = for_each(x, points_in([x, y])).copy(), _shared_index(op, indices)
        if op.set_instead_of_inc:
            result[where] = y
        elif getattr(op, "ignore_duplicates", True):
            result[where] += y
        else:
            np.add.at(result, where, y)
        return result

    return apply


def _shared_index(op: Any, indices: Sequence[np.ndarray]) -> Any:
    return subtensor.indices_from_subtensor([index[..., 0][()] for index in indices], op.idx_list)


@rule_for.register(CheckAndRaise)
def _check(op: Any, node: Any) -> Rule:
    def apply(batch: Batch, x: np.ndarray, *conditions: np.ndarray) -> np.ndarray:
        for condition in conditions:
            batch.failed |= ~condition.astype(bool)
        return x

    return apply


@rule_for.register(basic.MakeVector)
def _make_vector(op: Any, node: Any) -> Rule:
    return lambda _, *scalars: np.stack(np.broadcast_arrays(*scalars)).astype(op.dtype)


@rule_for.register(subtensor.Subtensor | subtensor.AdvancedSubtensor)
def _indexing(op: Any, node: Any) -> Rule:
    def apply(batch: Batch, x: np.ndarray, *indices: np.ndarray) -> Any:
        if points_in(indices) == 1:
            return x[_shared_index(op, indices)]
        if any(isinstance(entry, slice) for entry in op.idx_list) or any(i.dtype == bool for i in indices):
            return NotImplemented
        # Each point has indices of its own, as in mu[z]. They take the leading axes.
        rank = max(index.ndim for index in indices)
        inside = [np.clip(index, -n, n - 1) for index, n in zip(indices, x.shape, strict=False)]
        for index, clipped in zip(indices, inside, strict=True):
            batch.failed |= (index != clipped).any(axis=tuple(range(index.ndim - 1)))
        picked = np.moveaxis(x, -1, len(indices))[(*inside, np.arange(x.shape[-1]))]
        return np.moveaxis(picked, rank - 1, -1)

    return apply


@rule_for.register(Dot)
def _dot(op: Any, node: Any) -> Rule | None:
    return _on_stacks(np.matmul) if all(value.ndim == 2 for value in node.inputs) else None


@rule_for.register(Blockwise)
def _linear_algebra(op: Any, node: Any) -> Rule | None:
    core, kind = op.core_op, type(op.core_op).__name__
    if kind == "Dot" and op.signature.count(",") == 4:
        return _on_stacks(np.matmul)
    if kind == "MatrixInverse":
        return _on_stacks(np.linalg.inv)
    if kind == "Cholesky" and core.lower:
        return _on_stacks(np.linalg.cholesky)
    if kind == "SolveTriangular" and core.b_ndim == 1 and not core.unit_diagonal:
        triangle = np.tril if core.lower else np.triu
        return _on_stacks(lambda a, b: np.matvec(np.linalg.inv(triangle(a)), b))
    return None


def _on_stacks(function: Callable[..., np.ndarray]) -> Rule:
    """NumPy's linear algebra wants the points first."""
    return lambda _, *arrays: np.moveaxis(function(*(np.moveaxis(x, -1, 0) for x in arrays)), 0, -1)


def _categorical(rng: np.random.Generator, p: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    if np.isnan(p).any():
        raise ValueError("The probabilities are not numbers.")
    return (p.cumsum(axis=-1)[..., :-1] <= rng.random(size)[..., None]).sum(axis=-1)


def _dirichlet(rng: np.random.Generator, alpha: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Gamma(a) is Gamma(a + 1) * U^(1 / a), whose logarithm does not underflow for a small a."""
    shape = (*size, alpha.shape[-1])
    return softmax(np.log(rng.gamma(alpha + 1.0, size=shape)) - rng.exponential(size=shape) / alpha, axis=-1)


# PyTensor draws these in a Python loop.
_QUICKER_DRAWS: dict[type, Callable[..., np.ndarray]] = {CategoricalRV: _categorical, DirichletRV: _dirichlet}


@rule_for.register(RandomVariable)
def _random(op: Any, node: Any) -> Rule | None:
    # The function behind a user's own distribution need not accept another axis.
    if not type(op).rng_fn.__module__.startswith(("pytensor.", "pymc.")) or "Custom" in type(op).__name__:
        return None

    def apply(batch: Batch, _: Any, size: np.ndarray | None, *arguments: np.ndarray) -> list[Any]:
        cores = zip(arguments, op.ndims_params, strict=True)
        shapes = [x.shape[: x.ndim - 1 - core] for x, core in cores]
        shape = np.broadcast_shapes(*shapes) if size is None else tuple(_common(size))
        parameters = [
            np.expand_dims(np.moveaxis(x, -1, 0), tuple(range(1, 1 + len(shape) - len(own))))
            for x, own in zip(arguments, shapes, strict=True)
        ]
        drawn = _QUICKER_DRAWS.get(type(op), op.rng_fn)(batch.rng, *parameters, (batch.size, *shape))
        return [None, np.moveaxis(np.asarray(drawn, dtype=node.outputs[1].dtype), 0, -1)]

    return apply
