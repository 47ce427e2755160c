"""Samplers whose state is not quite the model's: collapsed, label-free, or with unused values at zero.

Such a sampler fails the check, and yet may be right. Each reading sets aside what it does not mean, and the
check is made again. Failing that too is "disagree". Passing it is no "agree": the reading is our guess.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from comparisons.validation.invariance.impossible_values import Fault
from comparisons.validation.invariance.probes import first_rows, same_rows
from comparisons.validation.invariance.trial import LeftTransform, Trial
from comparisons.validation.model.labels import by_first_appearance
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, flat, take
from comparisons.validation.samplers.protocol import Sampler, Stopped
from comparisons.validation.samplers.sweep import Sweep
from comparisons.wording import listing

_MOST_ELEMENTS = 200


@dataclass(frozen=True)
class Reading:
    sampler: Sampler
    reason: str
    advice: str
    view: Callable[[Values], Values] | None = None


def other_reading(trial: Trial) -> Reading | None:
    with suppress(Fault, LeftTransform):
        starts, rows = trial.chains(take(trial.starts.sample, slice(16)), 16)
        return _collapsed(trial, starts, rows) or _unused_at_zero(trial, starts, rows) or _label_free(trial)
    return None


def _named(names: list[str]) -> str:
    return listing([f"`{name}`" for name in names])


def _collapsed(trial: Trial, starts: Values, rows: Values) -> Reading | None:
    """The step neither changes some variables nor reads them."""
    sweep = trial.sampler
    still = [name for name, x in rows.items() if (x == starts[name][:, None]).all()]
    if not isinstance(sweep, Sweep) or len(still) in (0, len(rows)):
        return None
    part = sweep.storing([name for name in rows if name not in still])
    task = first_rows(trial, 8, 8)
    others = {name: np.roll(task.starts[name], 1, axis=0) for name in still}
    made = part(task)
    if isinstance(made, Stopped) or not same_rows(made, part(replace(task, starts=task.starts | others))):
        return None
    return Reading(
        part,
        f"the step neither reads nor changes {_named(still)}, like a collapsed sampler. What it does draw "
        "showed no fault.",
        "If they are integrated out, hand it over as a loop that returns only what it draws: run=.",
    )


def _unused_at_zero(trial: Trial, starts: Values, rows: Values) -> Reading | None:
    """Continuous values are exactly 0 wherever nothing else depends on them."""
    target = trial.target
    if trial.quantities.density.missing:
        return None
    last = starts | {name: x[:, -1] for name, x in rows.items()}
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

    reason = (
        f"{_named(names)} is left at 0 where it is unused, as in a reversible jump. The rest showed no fault."
    )
    advice = "The model gives an unused value its prior. Draw it from that, after everything else."
    return Reading(trial.sampler, reason, advice, view)


def _unused(target: TargetModel, name: str, values: Values) -> np.ndarray:
    children = [term for term, needs in target.depends.items() if name in needs and term != name]
    here, x = target.terms(values, children), values[name]
    moved = (
        target.terms(values | {name: x + step.reshape(x.shape[1:])}, children) for step in np.eye(x[0].size)
    )
    return np.column_stack([sum(abs(there[term] - here[term]) for term in children) == 0 for there in moved])


def _label_free(trial: Trial) -> Reading | None:
    """Allocations come back without the components that they point to."""
    target, stored = trial.target, set(trial.sampler.stored)
    for name in stored & target.variables.keys():
        if target.model[name].owner.op.name != "categorical" or not target.variables[name].shape:
            continue
        met = {other for needs in target.depends.values() if name in needs for other in needs}
        components = met & target.variables.keys() - {name}
        if components and components.isdisjoint(stored):
            return Reading(
                trial.sampler,
                f"the partition that `{name}` makes showed no fault, but its labels are not the model's.",
                "Labels that mean nothing, as in a Dirichlet process, cannot be checked. Return "
                "what needs none, such as which points share a cluster, and declare that as a Deterministic.",
                lambda values, name=name: values | {name: by_first_appearance(values[name])},  # type: ignore[misc]
            )
    return None
