"""Every check of a sampler, in order. Each takes the outcome so far, and may overturn it.

The main ones hand a sampler its start, and data of PyMC's types. Its user may do neither, so both are tried.
"""

from collections.abc import Callable
from dataclasses import fields, replace

import numpy as np

from comparisons.validation.fewer_observations import with_fewer_observations
from comparisons.validation.invariance.probes import same_rows
from comparisons.validation.invariance.trial import Outcome, Trial
from comparisons.validation.model.target import TargetModel
from comparisons.validation.results import Validation
from comparisons.validation.samplers.protocol import Fault, UserSampler
from comparisons.validation.settings import CheckSettings
from comparisons.validation.strategy import Strategy, on_own_data
from comparisons.validation.values import take
from comparisons.verdict import Verdict


def check_sampler(
    target: TargetModel, sampler_for: Callable[[TargetModel], UserSampler], settings: CheckSettings
) -> Validation:
    """`sampler_for` adapts the user's code to a model: this one, or the same for fewer observations."""
    whole = Strategy(target, sampler_for(target), settings).outcome()
    outcome = _with_its_default_start(with_fewer_observations(whole, sampler_for))
    outcome = _whatever_the_types(outcome, whole.trial)
    result = Validation(**{field.name: getattr(outcome, field.name) for field in fields(Validation)})
    spent, to_explain = round(settings.effort.transitions), round(settings.effort.to_explain)
    return replace(result, transitions=spent - to_explain, locating_transitions=to_explain)


def _with_its_default_start(result: Outcome) -> Outcome:
    """A loop whose start is optional has code of its own for going without one."""
    checked, own = result.trial, result.trial.sampler.without_its_start()
    if not result.agrees or own is None or checked.target.placeholder_data:
        return result
    try:
        own.try_out(checked.target, checked.target.with_observed(checked.starts.sample), checked.settings)
    except Fault:
        return result  # The default is not meant to be used.
    trial = Trial(own, checked.starts, checked.settings, free=True, lag=checked.lag)
    _, found = on_own_data(trial, "the loop chose its own start")
    if found is None or found.agrees or not found.ran:
        return result
    advice = "From a start that it is given it showed no fault, so look at how it sets its own."
    return replace(found, reason=f"from its default start, {found.reason}", advice=f"{advice} {found.advice}")


def _whatever_the_types(result: Outcome, trial: Trial) -> Outcome:
    """PyMC forgets whether the data were integers or booleans. A verdict that depends on it is none."""
    target = trial.target
    if result.verdict == Verdict.INCONCLUSIVE or target.placeholder_data or not trial.sampler.stored:
        return result
    points = target.with_observed(take(trial.starts.sample, slice(8)))
    for name, values in (target.observed | target.covariates).items():
        if kind := _may_have_been(values, result.agrees):
            task = trial.task(points, 4)
            retyped = replace(task, data=task.data | {name: task.data[name].astype(kind)})
            first, repeated, other = map(trial.sampler.attempt, (task, task, retyped))
            if other and same_rows(first, repeated, np.allclose) and not same_rows(first, other, np.allclose):
                got = f'"{result.verdict}": {result.reason}'
                reason = (
                    f"{trial.sampler.noun} gives other draws if `{name}` holds {kind.__name__} values, as "
                    f"yours may. It was checked with {values.dtype}, and got {got}"
                )
                advice = f"Convert it first, with np.asarray({name}, dtype=...), and validate again."
                return result.undecided(reason, advice)
    return result


def _may_have_been(values: np.ndarray, passed: bool) -> type | None:
    """Integers can spoil code that is right on floats, and booleans mend code that is wrong on integers."""
    if passed:
        return int if values.dtype.kind == "f" and not (values % 1).any() else None
    return bool if values.dtype.kind != "b" and np.isin(values, (0, 1)).all() else None
