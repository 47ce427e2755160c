"""Evaluate a PyTensor graph one point at a time, by PyTensor itself. Slow, and right for every graph."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.compile import Mode

from comparisons.validation.model.values import Values

BAD_POINT = (ValueError, IndexError, ArithmeticError, AssertionError)


class AllPointsFailed(Exception):
    """An operation raised at every point, so that not even the shape of its result is known."""


class PointwiseGraph:
    """Named outputs as a function of named inputs. Unless `compiled`, it is quick to make and slow to run."""

    def __init__(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any], *, compiled: bool = True
    ) -> None:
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
                reseed_rngs(find_rng_nodes(function.get_shared()), int(rng.integers(2**31)))
            for point in range(size):
                try:
                    results[point] = function(*(column[point, ...] for column in columns))
                except BAD_POINT:
                    continue
        if not results:
            raise AllPointsFailed
        failed = [np.full(np.shape(result), np.nan) for result in next(iter(results.values()))]
        rows = zip(*(results.get(point, failed) for point in range(size)), strict=True)
        return dict(zip(self._outputs, map(np.array, rows), strict=True))
