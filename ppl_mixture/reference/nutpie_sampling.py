"""Compiling a density for nutpie and running it. All use of nutpie's private parts is here.

They save its own compilation, of several seconds in every process, and give each chain its own start.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from nutpie.compile_pymc import CompiledPyMCModel
from pymc.pytensorf import join_nonshared_inputs
from pytensor.compile import Mode, SharedVariable
from pytensor.graph import clone_replace, graph_inputs, rewrite_graph

from ppl_mixture.reference import machine_code
from ppl_mixture.support.cores import usable_cores
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.progress import progress

# nutpie's names for its statistics, and ArviZ's.
_STATS = {
    "diverging": "diverging",
    "mean_tree_accept": "acceptance_rate",
    "n_steps": "n_steps",
    "energy": "energy",
}
# Between two looks at the running chains: short enough for Ctrl-C and for quick runs.
_POLL_SECONDS = 0.005


@dataclass(frozen=True, eq=False)
class NutpieModel:
    shapes: dict[str, tuple[int, ...]]
    """Of what each draw keeps: the value variables, such as `sigma_log__`, then the model's own."""
    dimension: int
    functions: tuple[Any, Any]
    data: dict[str, np.ndarray]

    def with_data(self, **values: ArrayLike) -> "NutpieModel":
        """The same code for other values of the `pm.Data` that were named as `changing`."""
        return replace(
            self, data={name: np.asarray(values.get(name, old)) for name, old in self.data.items()}
        )

    def log_densities(self, positions: np.ndarray) -> np.ndarray:
        """At each row of `positions`. Minus infinity where it, or its gradient, is not finite."""
        positions, data = np.ascontiguousarray(positions, dtype=float), self._data_vector()
        found, density = np.full((len(positions), 1 + self.dimension), np.nan), self.functions[0]
        for row, position in enumerate(positions):
            # Such as a matrix that is not positive definite. NUTS rejects these points too.
            with suppress(ArithmeticError, ValueError):
                found[row] = density(position, data)[0]
        return np.where(np.isfinite(found).all(axis=1), found[:, 0], -np.inf)

    def _data_vector(self) -> np.ndarray:
        parts = [part for values in self.data.values() for part in (values.shape, values.ravel())]
        return np.concatenate([[], *parts], dtype=float)

    def starting_at(self, start: np.ndarray) -> CompiledPyMCModel:
        """What `nutpie.sample` takes. `start` is an unconstrained vector."""
        data = self._data_vector()
        addresses = (*map(machine_code.address_of, self.functions), data.ctypes.data, data.size)
        return CompiledPyMCModel(
            compiled_logp_func=machine_code.log_density,
            compiled_expand_func=machine_code.expand,
            initial_point_func=lambda _: np.array(start, dtype=float),
            user_data=np.array([addresses], machine_code.LAYOUT),
            # These three keep alive what the addresses point to.
            shared_data={"data": data},
            logp_func=self.functions[0],
            expand_func=self.functions[1],
            shared_var_keys={},
            n_expanded=sum(map(math.prod, self.shapes.values())),
            shape_info=(list(self.shapes), None, list(self.shapes.values())),
            _n_dim=self.dimension,
            _shapes=self.shapes,
            _coords=None,
            dims=None,
        )


def compile_model(model: pm.Model, changing: Sequence[str] = ()) -> NutpieModel:
    """`changing` names the `pm.Data` that `with_data` may replace; the others are fixed as they are now."""
    kept = {variable.name: variable for variable in [*model.value_vars, *model.unobserved_value_vars]}
    shared = {name: model[name] for name in changing}
    point = model.initial_point(0)
    return compile_graph(model.value_vars, point, model.logp(), kept, shared, model.check_bounds)


def compile_graph(
    values: Sequence[Any],
    point: Mapping[str, np.ndarray],
    log_density: Any,
    kept: Mapping[str, Any],
    changing: Mapping[str, SharedVariable],
    check_bounds: bool = True,
) -> NutpieModel:
    """Compile a density that was derived from a model.

    values    the named inputs of `log_density` and of `kept`, in their order within a position
    point     a value for each of them, which shows its shape
    kept      what each draw stores, by name
    changing  the shared variables that `with_data` may replace, by name
    """
    with progress("Compiling the PyMC model"):
        outputs = [
            log_density,
            *(pt.as_tensor(variable, allow_xtensor_conversion=True) for variable in kept.values()),
        ]
        outputs, position = join_nonshared_inputs(point, outputs, values)
        # Through NumPy: a single call does not repay a compilation.
        measure = pytensor.function(
            [position],
            [output.shape for output in outputs[1:]],
            mode=Mode("py", "fast_compile"),
            on_unused_input="ignore",
        )
        flat = np.concatenate([np.ravel(point[value.name]) for value in values], dtype=float)
        shapes = {name: tuple(size.tolist()) for name, size in zip(kept, measure(flat), strict=True)}
        data = pt.dvector("data")
        log_density, *expanded = clone_replace(outputs, _data_from(data, changing, outputs))
        rewrites = ["canonicalize", "stabilize"] + ["local_remove_check_parameter"] * (not check_bounds)
        log_density = rewrite_graph(log_density, include=rewrites)
        with pm.Model(check_bounds=check_bounds, model=None):
            density, expand = (
                pm.compile(
                    [position, data],
                    [pt.concatenate([part.ravel().astype("float64") for part in parts])],
                    mode="NUMBA",
                    trust_input=True,
                    on_unused_input="ignore",
                )
                for parts in (
                    [log_density, pt.grad(log_density, position, disconnected_inputs="ignore")],
                    expanded,
                )
            )
        for function in (density, expand):
            machine_code.address_of(function)  # compiles here, and not while a run is being timed

    current = {name: variable.get_value() for name, variable in changing.items()}
    return NutpieModel(shapes, len(flat), (density, expand), current)


def _data_from(data: Any, changing: Mapping[str, SharedVariable], outputs: list[Any]) -> dict[Any, Any]:
    """For each shared variable, its part of the vector `data` (its shape, then its values), or a constant."""
    shared = [variable for variable in graph_inputs(outputs) if isinstance(variable, SharedVariable)]
    parts = {variable: variable.type.make_constant(variable.get_value()) for variable in shared}
    start = 0
    for variable in changing.values():
        shape = [data[start + axis].astype("int64") for axis in range(variable.ndim)]
        begin = start + variable.ndim
        start = begin + math.prod(shape)
        parts[variable] = data[begin:start].reshape(shape).astype(variable.dtype)
    return {variable: parts[variable] for variable in shared}


class NutpieDraws(NamedTuple):
    """Arrays shaped (chain, draw, ...)."""

    variables: dict[str, np.ndarray]
    """The value variables, such as `sigma_log__`, and all that the model was compiled to keep."""
    stats: dict[str, np.ndarray]


def run_nutpie(
    compiled: NutpieModel,
    starts: Sequence[np.ndarray],
    draws: int,
    warmup: int,
    rng: np.random.Generator,
    thin: int = 1,
    walled: bool = False,
    **settings: Any,
) -> NutpieDraws:
    """A chain per start, which is an unconstrained vector.

    Each chain is a sampler of its own, because nutpie cannot give chains different starts.
    `walled`: the support has an edge that no transform removes. A path that crosses it is rejected, as it
    should be, so only a path whose energy goes astray counts as a divergence.
    """
    seeds = rng.integers(2**63, size=len(starts)).tolist()
    settings = {"draws": draws * thin, "tune": max(warmup, 1), "chains": 1, "cores": 1, **settings}
    # When it blocks, nutpie swallows Ctrl-C and returns the draws so far as if they were the whole run.
    settings |= {"blocking": False, "progress_bar": False, "return_raw_trace": True}
    running: dict[int, Any] = {}
    finished: dict[int, NutpieDraws] = {}
    with progress("NUTS", len(starts)) as advance:
        try:
            while len(finished) < len(starts):
                chain = len(finished) + len(running)
                if chain < len(starts) and len(running) < usable_cores():
                    running[chain] = nutpie.sample(
                        compiled.starting_at(starts[chain]), seed=seeds[chain], **settings
                    )
                    continue
                for chain, sampler in list(running.items()):
                    try:
                        trace = sampler.wait(timeout=_POLL_SECONDS)
                    except TimeoutError:
                        continue
                    del running[chain]
                    finished[chain] = _arrays(trace, compiled.shapes, draws, thin, walled)
                    advance(1)
        except RuntimeError as error:
            running.pop(chain, None)
            raise InputError(f"NUTS could not sample this model: {str(error).splitlines()[0]}") from error
        finally:
            for sampler in running.values():
                sampler.cancel()
    chains = [finished[chain] for chain in range(len(starts))]
    return NutpieDraws(
        *(
            {name: np.stack([part[name] for part in parts]) for name in parts[0]}
            for parts in zip(*chains, strict=True)
        )
    )


def _arrays(
    trace: Any, shapes: dict[str, tuple[int, ...]], draws: int, thin: int, walled: bool
) -> NutpieDraws:
    values, stats = (pyarrow.record_batch(batches[0]) for batches in trace.get_arrow_trace())

    def kept(batch: Any, name: str, shape: tuple[int, ...] = ()) -> np.ndarray:
        column = batch.column(name)[-draws * thin :]
        column = column.flatten() if hasattr(column, "flatten") else column
        return np.array(column.to_numpy(zero_copy_only=False).reshape(draws * thin, *shape))

    # A divergence between two kept draws still counts.
    gathered = {ours: kept(stats, theirs).reshape(draws, thin) for theirs, ours in _STATS.items()}
    if walled:
        gathered["diverging"] &= np.isfinite(kept(stats, "divergence_energy_error").reshape(draws, thin))
    return NutpieDraws(
        {name: kept(values, name, shape)[thin - 1 :: thin].copy() for name, shape in shapes.items()},
        {
            "diverging": gathered["diverging"].any(axis=1),
            "divergent_share": gathered["diverging"].mean(axis=1),
            "acceptance_rate": gathered["acceptance_rate"].mean(axis=1),
            "n_steps": gathered["n_steps"].sum(axis=1).astype(np.int64),
            "energy": gathered["energy"][:, -1],
        },
    )
