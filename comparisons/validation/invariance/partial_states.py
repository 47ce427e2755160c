"""Samplers whose state is not quite the model's: collapsed, label-free, or with unused values at zero.

Such a sampler fails the check, and yet may be right. What it does not mean is set aside, and the
check is made again. Failing that too is "disagree". Passing it is no "agree": what it means is our guess.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from comparisons.validation.invariance.probes import first_rows, same_rows
from comparisons.validation.invariance.trial import LeftTransform, Trial
from comparisons.validation.model.labels import by_first_appearance
from comparisons.validation.model.target import TargetModel
from comparisons.validation.samplers.protocol import Fault, UserSampler
from comparisons.validation.values import Values, flat, quoted, take

# Finding the unused elements of a variable takes one density for each.
_MOST_ELEMENTS = 200
_NEEDS_NO_LABELS = (
    "Labels that mean nothing, as in a Dirichlet process, cannot be checked. Return what needs none, such "
    "as which points share a cluster, and declare that as a Deterministic."
)


@dataclass(frozen=True)
class PartialState:
    sampler: UserSampler
    reason: str
    advice: str
    view: Callable[[Values], Values] | None = None


def partial_state(trial: Trial) -> PartialState | None:
    with suppress(Fault, LeftTransform), trial.effort.explaining():
        starts, rows = trial.chains(take(trial.starts.sample, slice(16)), 16)
        return _collapsed(trial, starts, rows) or _unused_at_zero(trial, starts, rows) or _label_free(trial)
    return None


def _collapsed(trial: Trial, starts: Values, rows: Values) -> PartialState | None:
    """The step neither changes some variables nor reads them."""
    still = [name for name, x in rows.items() if (x == starts[name][:, None]).all()]
    if trial.sampler.stores_rows or len(still) in (0, len(rows)):
        return None
    part, task = copy.copy(trial.sampler), first_rows(trial, 8, 8)
    part.stored = [name for name in rows if name not in still]
    others = {name: np.roll(task.starts[name], 1, axis=0) for name in still}
    if not same_rows(part.attempt(task), part.attempt(replace(task, starts=task.starts | others))):
        return None
    reason = f"the step neither reads nor changes {quoted(still)}, like a collapsed sampler."
    advice = "If they are integrated out, hand it over as a loop that returns only what it draws: run=."
    return PartialState(part, f"{reason} What it does draw showed no fault.", advice)


def _unused_at_zero(trial: Trial, starts: Values, rows: Values) -> PartialState | None:
    """Continuous values are exactly 0 wherever nothing else depends on them."""
    target = trial.target
    if trial.quantities.density.missing:
        return None
    last = starts | take(rows, np.s_[:, -1])
    names = [
        name
        for name, variable in target.variables.items()
        if variable.kind == "real"
        and variable.size <= _MOST_ELEMENTS
        and (zero := flat(last[name]) == 0).any()
        and _unused(target, name, last)[zero].all()
    ]

    if not names:
        return None

    def view(values: Values) -> Values:
        zeroed = {name: np.where(_unused(target, name, values), 0, flat(values[name])) for name in names}
        return values | {name: x.reshape(values[name].shape) for name, x in zeroed.items()}

    reason = f"{quoted(names)} is left at 0 where it is unused, as in a reversible jump."
    advice = "The model gives an unused value its prior. Draw it from that, after everything else."
    return PartialState(trial.sampler, f"{reason} The rest showed no fault.", advice, view)


def _unused(target: TargetModel, name: str, values: Values) -> np.ndarray:
    children = [term for term, needs in target.depends.items() if name in needs and term != name]
    here, x = target.terms(values, children), values[name]
    steps = np.eye(x[0].size).reshape(-1, *x.shape[1:])
    moved = (target.terms(values | {name: x + step}, children) for step in steps)
    return np.column_stack([sum(abs(there[term] - here[term]) for term in children) == 0 for there in moved])


def _label_free(trial: Trial) -> PartialState | None:
    """Allocations come back without the components that they point to."""
    target, stored = trial.target, set(trial.sampler.stored)
    for name in stored & target.variables.keys():
        if target.model[name].owner.op.name != "categorical" or not target.variables[name].shape:
            continue
        met = {other for needs in target.depends.values() if name in needs for other in needs}
        components = met & target.variables.keys() - {name}
        if components and components.isdisjoint(stored):
            reason = f"the partition that `{name}` makes showed no fault, but its labels are not the model's."
            return PartialState(trial.sampler, reason, _NEEDS_NO_LABELS, partial(by_first_appearance, [name]))
    return None
