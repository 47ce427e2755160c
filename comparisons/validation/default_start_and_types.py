"""The checks hand a sampler its start, and data of PyMC's types. Its user may do neither."""

from dataclasses import replace

import numpy as np

from comparisons.validation.invariance.own_data import TOLERANCES, is_quick, look_at_own_data
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.starts import placeholder_data
from comparisons.validation.model.values import take
from comparisons.validation.results import Validation
from comparisons.validation.samplers.loop import Loop
from comparisons.validation.samplers.protocol import Stopped
from comparisons.validation.strategy import Strategy
from comparisons.verdict import Verdict


def with_its_default_start(strategy: Strategy, checked: Trial, result: Validation) -> Validation:
    """A loop whose start is optional has code of its own for going without one."""
    target, settings, loop = checked.target, checked.settings, checked.sampler
    own = loop.without_its_start() if isinstance(loop, Loop) else None
    if result.verdict != Verdict.AGREE or own is None or placeholder_data(target):
        return result
    if own.try_out(target, target.with_observed(checked.starts.sample), settings.next_seed()):
        return result  # The default is not meant to be used.
    trial = Trial(target, own, checked.starts, settings, free=True)
    trial.lag = checked.lag
    if not (is_quick(trial) and look_at_own_data(trial).clears(settings.tolerance)):
        coarse = replace(settings, tolerance=TOLERANCES * settings.tolerance)
        again = replace(strategy, sampler=own, settings=coarse)
        found = again.on_observed_data("the loop chose its own start", result.transitions + trial.transitions)
        if found.ran and found.result.verdict != Verdict.AGREE:
            advice = "From a start that it is given it showed no fault, so look at how it sets its own."
            reason = f"from its default start, {found.result.reason}"
            return replace(found.result, reason=reason, advice=f"{advice} {found.result.advice}")
    return replace(result, transitions=result.transitions + round(trial.transitions))


def whatever_the_types(trial: Trial, result: Validation) -> Validation:
    """PyMC forgets whether the data were integers or booleans. A verdict that depends on it is none."""
    target, passed = trial.target, result.verdict == Verdict.AGREE
    if result.verdict == Verdict.INCONCLUSIVE or placeholder_data(target):
        return result
    points = target.with_observed(take(trial.starts.sample, slice(8)))
    for name, values in (target.observed | target.covariates).items():
        kind = _may_have_been(values, passed)
        if kind is None or not trial.sampler.stored:
            continue
        task = trial.task(points, 4)
        retyped = replace(task, data=task.data | {name: task.data[name].astype(kind)})
        first, repeated, other = map(trial.sampler, (task, task, retyped))
        if isinstance(first, Stopped) or isinstance(repeated, Stopped) or isinstance(other, Stopped):
            continue
        if all(np.allclose(first[k], repeated[k]) for k in first) and not all(
            np.allclose(first[k], other[k]) for k in first
        ):
            reason = (
                f"{trial.sampler.noun} gives other draws if `{name}` holds {kind.__name__} "
                "values, as yours may. "
                f'It was checked with {values.dtype}, and got "{result.verdict}": {result.reason}'
            )
            advice = f"Convert it first, with np.asarray({name}, dtype=...), and validate again."
            return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=advice)
    return result


def _may_have_been(values: np.ndarray, passed: bool) -> type | None:
    """Integers can spoil code that is right on floats, and booleans mend code that is wrong on integers."""
    if passed:
        return int if values.dtype.kind == "f" and not (values % 1).any() else None
    return bool if values.dtype.kind != "b" and np.isin(values, (0, 1)).all() else None
