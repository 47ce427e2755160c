"""Failures that need no statistics: exceptions, wrong shapes, and values that the model rules out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, Variable, flat
from comparisons.validation.samplers.protocol import Stopped, Trail
from comparisons.validation.samplers.sweep import as_shaped
from comparisons.wording import show

_NOT_FINITE = (
    "Usual causes: the mean of an empty group; the root or logarithm of a negative number; probabilities "
    "that all underflow (subtract the largest log weight before exp); a value that grows at every sweep "
    "until it overflows."
)
_OUTSIDE = (
    "Usual causes: a proposal outside the bounds that is not rejected, perhaps because its log density is "
    "NaN; a value left on the log or logit scale; rows that were never filled in."
)
_NO_KEY = (
    "It was handed a NumPy Generator, and may expect something else. For a JAX key, wrap it and pass "
    "jax.random.key(rng.integers(2**31))."
)
_LABELS = "PyMC counts labels from 0. Usual causes: 1-based labels; a range that is one too long."


@dataclass(eq=False)
class Fault(Exception):
    problem: str
    """Completes a sentence about the sampler or block: "gave `mu[1]` the value nan"."""
    advice: str
    variable: str | None = None
    block: str | None = None
    state: Mapping[str, Any] | None = None
    data: Mapping[str, Any] | None = None
    traceback: str | None = None
    certain: bool = True
    """No data set and no prior, however extreme, would excuse it."""
    extreme_start: bool = False
    excuse: str = ""
    """Why this is a slip in how it was handed over, which leaves open whether it is right."""

    @property
    def numerical(self) -> bool:
        return not self.certain and self.state is not None


def fault_of(stop: Stopped, state: Mapping[str, Any], data: Mapping[str, Any]) -> Fault:
    advice = stop.advice
    if stop.traceback:
        advice = (
            f"It is called with dicts: the state has {', '.join(state)}, and data has "
            f"{', '.join(data) or 'nothing'}. `result.state` and `result.data` repeat the error."
        )
    fault = Fault(stop.problem, advice, stop.variable, None, state, data, stop.traceback, not stop.numerical)
    return replace(fault, excuse=_NO_KEY * stop.miscalled)


def first_impossible(target: TargetModel, values: Values) -> tuple[int, Fault] | None:
    """The first point that the model rules out. Terms that need an absent variable are skipped."""
    found = None
    for bad, describe in _impossibilities(target, values):
        if bad.any() and (found is None or bad.argmax() < found[0]):
            found = int(bad.argmax()), describe(int(bad.argmax()))
    return found


def _impossibilities(target: TargetModel, values: Values) -> Iterator[tuple[np.ndarray, Any]]:
    """Causes come before their effects. Each describer is called, if at all, before the next is made."""
    present = [variable for name, variable in target.variables.items() if name in values]
    for variable in present:
        yield from _elementwise(variable, ~np.isfinite(values[variable.name]), values, "", _NOT_FINITE)
    for variable in present:
        x = values[variable.name]
        if variable.discrete:
            advice = "Draw it from its distribution; do not take a mean."
            yield from _elementwise(variable, x % 1 != 0, values, ", which is not a whole number", advice)
        elif variable.kind != "real":
            yield from _elementwise(variable, x < 0, values, ", outside its support", _OUTSIDE)
        if variable.kind == "simplex":
            off = (np.abs(flat(x.sum(axis=-1)) - 1) > 1e-6).any(axis=1)
            yield off, lambda i, v=variable: _ruled_out(v, values[v.name][i], "which does not sum to 1")
    names = [term for term, needs in target.depends.items() if needs <= values.keys()]
    for name, term in target.terms(values, names).items():
        yield ~(term > -np.inf), lambda i, n=name: _zero(target, n, values, i)


def _elementwise(
    variable: Variable, bad: np.ndarray, values: Values, why: str, advice: str
) -> Iterator[tuple[np.ndarray, Any]]:
    def describe(point: int) -> Fault:
        element = int(flat(bad)[point].argmax())
        value = flat(values[variable.name])[point, element]
        problem = f"gave `{variable.element(element)}` the value {value:.6g}{why}"
        return Fault(problem, advice, variable.name, certain=bool(why))

    yield flat(bad).any(axis=1), describe


def _ruled_out(variable: Variable, value: np.ndarray, why: str = "outside its support") -> Fault:
    shown = show(value.astype(int) if variable.discrete else value)
    advice = _LABELS if variable.discrete else _OUTSIDE
    return Fault(f"gave `{variable.name}` the value {shown}, {why}", advice, variable.name)


def _zero(target: TargetModel, term: str, values: Values, point: int) -> Fault:
    inputs = [name for name in target.variables if name in target.depends[term]]
    for name in inputs:
        size = np.abs(values[name][point])
        if size.max() > 1e100 or (target.variables[name].kind == "positive" and size.min() < 1e-100):
            problem = f"drove `{name}` to {show(values[name][point])}, where the density overflows"
            return Fault(problem, _NOT_FINITE, name, certain=False)
    if term in target.variables:
        return _ruled_out(target.variables[term], values[term][point])
    state = ", ".join(f"{name} = {show(values[name][point])}" for name in inputs)
    return Fault(f"gave a state under which `{term}` is impossible ({state})", _OUTSIDE, certain=False)


def first_bad_state(target: TargetModel, trail: Trail, data: Mapping[str, Any]) -> Fault | None:
    """Find the block after which a replicate first went wrong."""
    shaped: dict[str, list[np.ndarray]] = {name: [] for name in target.variables}
    fault, position = None, len(trail)
    for index, (_, state) in enumerate(trail):
        if fault := _misshapen(target, state):
            position = index
            break
        for name, variable in target.variables.items():
            shaped[name].append(np.reshape(np.asarray(state[name], dtype=float), variable.shape))
    values = {name: np.array(column) for name, column in shaped.items()}
    values |= {name: np.broadcast_to(data[name], (position, *y.shape)) for name, y in target.observed.items()}
    if found := first_impossible(target, values):
        position, fault = found
    if fault is None or position == 0:
        return None
    return replace(fault, block=trail[position][0], state=trail[position - 1][1], data=data)


def _misshapen(target: TargetModel, state: Mapping[str, Any]) -> Fault | None:
    for name, variable in target.variables.items():
        if as_shaped(state.get(name), variable.shape) is None:
            value = state.get(name)
            got = (
                f"shape {np.shape(value)}"
                if isinstance(value, np.ndarray | float | int)
                else f"the value {value!r}"
            )
            return Fault(
                f"gave `{name}` {got}, where the model has numbers of shape {variable.shape}",
                "Usual causes: a missing or extra size=; np.bincount without minlength; a sum over "
                "the wrong axis.",
                name,
            )
    return None
