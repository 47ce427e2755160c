"""Failures that need no statistics: exceptions, wrong shapes, and values that the model rules out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from comparisons.validation.model.starts import extreme
from comparisons.validation.model.target import TargetModel, Variable
from comparisons.validation.samplers.protocol import Fault, Task, Trail, UserSampler
from comparisons.validation.values import HUGE, Point, Values, as_shaped, flat, take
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
_MISSHAPEN = (
    "Usual causes: a missing or extra size=; np.bincount without minlength; a sum over the wrong axis."
)
_LABELS = "PyMC counts labels from 0. Usual causes: 1-based labels; a range that is one too long."


# Shares may miss a sum of 1 by what single precision loses.
_SUM_TO_ONE = 1e-6
# Right code may fail at an observation whose probability is this near to 1.
_NEARLY_CERTAIN = 1e-9


def first_impossible(target: TargetModel, values: Values) -> Fault | None:
    """The first point that the model rules out, as its `replicate`. Terms of absent variables are skipped."""
    return min(_impossibilities(target, values), key=lambda fault: fault.replicate, default=None)


def _impossibilities(target: TargetModel, values: Values) -> Iterator[Fault]:
    """Each kind at its first point. Causes come before their effects."""
    present = [(variable, values[name]) for name, variable in target.variables.items() if name in values]
    for variable, x in present:
        yield from _elementwise(variable, x, ~np.isfinite(x), "", _NOT_FINITE)
    for variable, x in present:
        if variable.discrete:
            advice = "Draw it from its distribution; do not take a mean."
            yield from _elementwise(variable, x, x % 1 != 0, ", which is not a whole number", advice)
        elif variable.kind != "real":
            yield from _elementwise(variable, x, x < 0, ", outside its support", _OUTSIDE)
        if variable.kind == "simplex":
            for point in _first(np.abs(x.sum(axis=-1) - 1) > _SUM_TO_ONE):
                yield replace(_ruled_out(variable, x[point], "which does not sum to 1"), replicate=point)
    names = [term for term, needs in target.depends.items() if needs <= values.keys()]
    for name, term in target.terms(values, names).items():
        for point in _first(~(term > -np.inf)):
            yield replace(_zero(target, name, take(values, point)), replicate=point)


def _first(bad: np.ndarray) -> list[int]:
    """The first point with a bad element, if there is one."""
    return [int(flat(bad).any(axis=1).argmax())] if bad.any() else []


def _elementwise(
    variable: Variable, x: np.ndarray, bad: np.ndarray, why: str, advice: str
) -> Iterator[Fault]:
    for point in _first(bad):
        element = int(bad[point].argmax())
        problem = f"gave `{variable.element(element)}` the value {flat(x)[point, element]:.6g}{why}"
        yield Fault(problem, advice, variable.name, replicate=point, certain=bool(why))


def _ruled_out(variable: Variable, value: np.ndarray, why: str = "outside its support") -> Fault:
    shown = show(value.astype(int) if variable.discrete else value)
    advice = _LABELS if variable.discrete else _OUTSIDE
    return Fault(f"gave `{variable.name}` the value {shown}, {why}", advice, variable.name)


def _zero(target: TargetModel, term: str, point: Point) -> Fault:
    inputs = [name for name in target.variables if name in target.depends[term]]
    for name in inputs:
        size = np.abs(point[name])
        if size.max() > HUGE or (target.variables[name].kind == "positive" and size.min() < 1 / HUGE):
            problem = f"drove `{name}` to {show(point[name])}, where the density overflows"
            return Fault(problem, _NOT_FINITE, name, certain=False)
    if term in target.variables:
        return _ruled_out(target.variables[term], point[term])
    state = ", ".join(f"{name} = {show(point[name])}" for name in inputs)
    return Fault(f"gave a state under which `{term}` is impossible ({state})", _OUTSIDE, certain=False)


def traced(target: TargetModel, sampler: UserSampler, task: Task, fault: Fault) -> Fault:
    """Add the block that went wrong, and whether the start could have broken right code too.

    An exception is often the effect of an impossible value that an earlier block left.
    """
    start, blocks = take(task.starts | task.data, [fault.replicate]), sampler.blocks
    if trail := sampler.trail(task, fault.replicate):
        if (cause := _first_bad_state(target, trail, start)) and (at := cause.replicate):
            block, state = trail[at][0], trail[at - 1][1]
            fault = replace(cause, block=block, state=state, data=fault.data, traceback=fault.traceback)
        elif fault.traceback and len(trail) <= task.length * len(blocks):
            fault = replace(fault, block=blocks[(len(trail) - 1) % len(blocks)], state=trail[-1][1])
    return replace(fault, extreme_start=bool(extreme(target, start, _NEARLY_CERTAIN)[0]))


def _first_bad_state(target: TargetModel, trail: Trail, start: Values) -> Fault | None:
    """Its `replicate` is its place in the trail."""
    misshapen = next(_misshapen(target, trail), None)
    states = [state for _, state in trail[: misshapen.replicate if misshapen else None]]
    values = {name: start[name].repeat(len(states), axis=0) for name in target.observed}
    for name, variable in target.variables.items():
        values[name] = np.array([as_shaped(state[name], variable.shape) for state in states])
    return first_impossible(target, values) or misshapen


def _misshapen(target: TargetModel, trail: Trail) -> Iterator[Fault]:
    for place, (_, state) in enumerate(trail):
        for name, variable in target.variables.items():
            value: Any = state.get(name)
            if as_shaped(value, variable.shape) is None:
                numeric = isinstance(value, np.ndarray | float | int)
                got = f"shape {np.shape(value)}" if numeric else f"the value {value!r}"
                problem = f"gave `{name}` {got}, where the model has numbers of shape {variable.shape}"
                yield Fault(problem, _MISSHAPEN, name, replicate=place)
