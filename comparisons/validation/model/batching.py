"""Evaluate a PyTensor graph on many points at once, in NumPy, with nothing to compile.

Compiling a model takes longer than a whole validation, and `pytensor.graph.vectorize_graph` neither
batches a root random variable nor survives one bad point. Here every array gets a last axis for the
points, of length 1 where all points share the value. Common operations then work as they stand, and
any other runs point by point, through PyTensor's own implementation. A graph whose shapes differ from point
to point cannot be held so, and is compiled after all.
"""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.pytensorf import reseed_rngs
from pytensor.compile import Mode
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import MethodNotDefined
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from comparisons.validation.model.batch_rules import Batch, CannotBatch, Rule, for_each, points_in, rule_for
from comparisons.validation.values import Values

_BAD_POINT = (ValueError, IndexError, ArithmeticError, AssertionError)


class AllPointsFailed(Exception):
    """An operation raised at every point, so that not even the shape of its result is known."""


class PointwiseGraph:
    """Named outputs as a function of named inputs, by PyTensor itself. Slow, and right for every graph."""

    def __init__(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any], compiled: bool = True) -> None:
        """Unless `compiled`, it is quick to make and slower still to run."""
        self._inputs, self._outputs = inputs, outputs
        self._mode = "NUMBA" if compiled else Mode("py", "fast_compile")

    @cached_property
    def _function(self) -> Any:
        inputs, outputs = list(self._inputs.values()), list(self._outputs.values())
        return pm.compile(inputs, outputs, mode=self._mode, on_unused_input="ignore")

    def __call__(self, values: Values, size: int, rng: np.random.Generator | None = None) -> Values:
        columns = [np.array(values[name], value.dtype, order="C") for name, value in self._inputs.items()]
        results: dict[int, list[np.ndarray]] = {}
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            function = self._function
            if rng is not None:
                # PyMC's own search misses the generators of `pymc.dims`.
                generators = [x for x in function.get_shared() if isinstance(x.type, RandomType)]
                reseed_rngs(generators, int(rng.integers(2**31)))
            for point in range(size):
                with suppress(*_BAD_POINT):
                    results[point] = function(*(column[point, ...] for column in columns))
        if not results:
            raise AllPointsFailed
        failed = [np.full(np.shape(result), np.nan) for result in next(iter(results.values()))]
        rows = zip(*(results.get(point, failed) for point in range(size)), strict=True)
        return dict(zip(self._outputs, map(np.array, rows), strict=True))


class BatchedGraph:
    """Named outputs as a function of named inputs. Random variables on the way are drawn afresh."""

    def __init__(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        self._program = _Program(list(inputs.values()), list(outputs.values()))
        self._inputs = {name: value for name, value in inputs.items() if value in self._program.used}
        self._outputs, self._batching = outputs, True
        self._pointwise = PointwiseGraph(self._inputs, outputs)
        self.needs = frozenset(self._inputs)

    def __call__(self, values: Values, size: int, rng: np.random.Generator | None = None) -> Values:
        """Points at which the graph raises (a negative scale, an index out of range) come back as NaN."""
        if self._batching:
            with suppress(CannotBatch):
                return self._all_at_once(values, size, rng)
        self.stop_batching()
        return self._pointwise(values, size, rng)

    def stop_batching(self) -> None:
        self._batching = False

    def matches(self, values: Values, output: str, expected: np.ndarray) -> bool:
        """Does it give `expected`, wherever that is finite?"""
        try:
            found, finite = self(values, len(expected))[output], np.isfinite(expected)
        except AllPointsFailed:
            return not np.isfinite(expected).any()
        return found.shape == expected.shape and np.allclose(found[finite], expected[finite], 1e-5, 1e-8)

    def _all_at_once(self, values: Values, size: int, rng: np.random.Generator | None) -> Values:
        batch = Batch(size, rng)
        given = {value: _points_last(values[name], value.dtype) for name, value in self._inputs.items()}
        with np.errstate(all="ignore"):
            results = self._program.run(batch, given)
        if batch.failed.any():
            results = [np.where(batch.failed, np.nan, result) for result in results]
        return {k: np.moveaxis(for_each(x, size), -1, 0) for k, x in zip(self._outputs, results, strict=True)}


class _Program:
    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.outputs = outputs
        nodes = list(toposort(outputs, blockers=inputs))
        self.steps = [(node, rule_for(node.op, node), _PointByPoint(node)) for node in nodes]
        self.used = {value for node in nodes for value in node.inputs} | set(outputs)
        self.fixed = {
            value: _shared_by_all(value.data if isinstance(value, Constant) else value.get_value())
            for value in self.used
            if isinstance(value, Constant | SharedVariable)
        }

    def run(self, batch: Batch, given: dict[Any, Any]) -> list[np.ndarray]:
        known = self.fixed | given
        for node, rule, point_by_point in self.steps:
            arguments = [known[value] for value in node.inputs]
            try:
                result = NotImplemented if rule is None else rule(batch, *arguments)
            except _BAD_POINT:
                result = NotImplemented
            if result is NotImplemented:
                result = point_by_point(batch, arguments)
            known.update(zip(node.outputs, result if isinstance(result, list) else [result], strict=True))
        return [known[value] for value in self.outputs]


def _points_last(array: np.ndarray, dtype: str) -> np.ndarray:
    shared = array.strides[0] == 0
    return np.ascontiguousarray(np.moveaxis(array[:1] if shared else array, 0, -1), dtype=dtype)


def _shared_by_all(value: Any) -> Any:
    return np.asarray(value)[..., None] if isinstance(value, np.ndarray | np.generic) else value


def _at(value: Any, point: int) -> Any:
    return value[..., point % value.shape[-1]] if isinstance(value, np.ndarray) else value


class _PointByPoint:
    """The rule that suits every operation."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self.random = [place for place, x in enumerate(node.inputs) if isinstance(x.type, RandomType)]
        self.function: Any = None

    def __call__(self, batch: Batch, arguments: list[Any]) -> list[Any]:
        results: dict[int, list[Any]] = {}
        size = batch.size if self.random else points_in(arguments)
        for point in range(size):
            try:
                results[point] = self._perform(batch, [_at(value, point) for value in arguments])
            except _BAD_POINT as error:
                batch.failed[point if size > 1 else slice(None)] = True
                last_error = error
            except (NotImplementedError, MethodNotDefined) as error:
                if isinstance(self.node.op, RandomVariable):  # An improper prior.
                    raise
                raise CannotBatch from error
        if not results:
            raise AllPointsFailed from last_error
        if len({tuple(getattr(x, "shape", ()) for x in result) for result in results.values()}) > 1:
            raise CannotBatch
        stand_in = next(iter(results.values()))
        columns = zip(*(results.get(point, stand_in) for point in range(size)), strict=True)
        return [np.stack(x, axis=-1) if isinstance(x[0], np.ndarray | np.generic) else x[0] for x in columns]

    def _perform(self, batch: Batch, arguments: list[Any]) -> list[Any]:
        node = self.node
        if isinstance(node.op, RandomVariable):
            _, size, *parameters = arguments
            drawn = node.op.rng_fn(batch.rng, *parameters, None if size is None else tuple(size))
            return [None, np.asarray(drawn, dtype=node.outputs[1].dtype)]
        # PyTensor copies a generator that it is given, so each point needs one of its own.
        for place in self.random:
            arguments[place] = batch.rng.spawn(1)[0] if batch.rng else arguments[place]
        if isinstance(node.op, HasInnerGraph):
            if self.function is None:
                inputs = [value.type() for value in node.inputs]
                outputs = node.op.make_node(*inputs).outputs
                self.function = pytensor.function(inputs, outputs, mode="FAST_COMPILE")
            return list(self.function(*arguments))
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node, arguments, storage)
        return [cell[0] for cell in storage]


@rule_for.register(OpFromGraph)
def _inner_graph(op: Any, node: Any) -> Rule:
    program = _Program(op.inner_inputs, op.inner_outputs)
    return lambda batch, *arguments: program.run(batch, dict(zip(op.inner_inputs, arguments, strict=True)))
