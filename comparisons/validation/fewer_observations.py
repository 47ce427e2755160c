"""Many observations swamp a prior, a Jacobian or a count that is off by one. So check again on a few."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from comparisons.validation.invariance.data_dependence import in_the_model
from comparisons.validation.invariance.examining import Outcome
from comparisons.validation.invariance.explaining import SMALLEST_AIM
from comparisons.validation.model.rough_starts import RoughStarts
from comparisons.validation.model.shrinking import few_rows, row_count_of, shrunk
from comparisons.validation.model.starts import placeholder_data
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import take
from comparisons.validation.results import Validation
from comparisons.validation.samplers.loop import Loop
from comparisons.validation.samplers.protocol import Sampler, Stopped, Task
from comparisons.validation.settings import CheckSettings
from comparisons.validation.strategy import Strategy
from comparisons.verdict import Verdict
from ppl_mixture.support.errors import InputError

# Shrinking pays where it removes at least this much of the data.
_LEAST_FACTOR = 3
# The budget, for a sampler that takes a start and for one that must converge in every replicate.
_TRANSITIONS = {True: 150_000, False: 400_000}
# A sampler that holds the number of observations is off by about this much, in sd, on half of them.
_GROSS = 0.3
# Fewer observations help only where there are this many for each unknown.
_CROWDED = 10
_KEEPS_ITS_SIZE = (
    "It could not be checked on fewer observations, where a mistake in a prior weighs more. That needs a "
    "sampler that takes their number, and every covariate, from `data`."
)


def with_fewer_observations(
    whole: Outcome, sampler_for: Callable[[TargetModel], Sampler], warmup: int | None
) -> Validation:
    """`whole` is the check of the model as it was declared, which found no fault."""
    result, trial = whole.result, whole.trial
    target, settings = trial.target, trial.settings
    n, few = row_count_of(target), few_rows(target)
    if result.verdict != Verdict.AGREE or n < _LEAST_FACTOR * few:
        return result
    quick = replace(
        settings, max_transitions=settings.max_transitions or _TRANSITIONS[trial.sampler.takes_start]
    )

    def on(size: int, settings: CheckSettings) -> Outcome | None:
        small = shrunk(target, size, trial.starts.sample)
        if small is None or not _runs(sampler_for(small), small, settings):
            return None
        found = Strategy(small, sampler_for(small), settings, warmup, whole=False).outcome()
        return None if found.fault else found  # Right code may need more data than this.

    small = on(few, quick)
    if small is None:
        return _swamped(whole)
    found, size = small.result, row_count_of(small.trial.target)
    spent = result.transitions + found.transitions
    if found.verdict == Verdict.DISAGREE:
        half = on(n // 2, replace(quick, tolerance=_GROSS, sharp=False))
        if half is None or half.result.verdict != Verdict.AGREE:
            return replace(_swamped(whole), transitions=spent)
        reason = f"on {size} of the {n:,} observations, {found.reason}"
        note = (
            "On all of them the mistake moves the posterior by less than "
            f"{result.detectable or settings.tolerance:.2g} sd."
        )
        failure = replace(
            found, reason=reason, notes=(note, *found.notes), transitions=spent + half.result.transitions
        )
        if not (_prior_counts_rows(target, n) or in_the_model(trial)):
            return failure
        reason += " That may be no mistake, because a prior may be computed from all the data."
        return replace(failure, verdict=Verdict.INCONCLUSIVE, reason=reason)
    if found.verdict != Verdict.AGREE:
        unsettled = f"A check on {size} of the observations settled nothing: {found.reason}"
        return replace(_swamped(whole, unsettled), transitions=spent)
    coverage = found.coverage.assign(check=found.coverage["check"] + f", on {size} observations")
    note = (
        f"On {size} of the {n:,} observations, where a mistake in a prior weighs "
        "more, it showed no fault either."
    )
    return replace(
        result,
        coverage=pd.concat([result.coverage, coverage], ignore_index=True),
        notes=(*result.notes, note),
        transitions=spent,
    )


def _runs(sampler: Sampler, target: TargetModel, settings: CheckSettings) -> bool:
    """One call shows whether it has a covariate of the old length, before anything is fitted."""
    point = take(RoughStarts(target, settings.next_rng()).sample, [0])
    try:
        if isinstance(sampler, Loop):
            return sampler.as_tuned().try_out(target, point, settings.next_seed()) is None
        state = {name: point[name] for name in target.variables}
        return not isinstance(sampler(Task(state, target.data(point), 2, settings.next_seed())), Stopped)
    except InputError:
        return False


def _prior_counts_rows(target: TargetModel, n: int) -> bool:
    """As a g-prior does. A right sampler for it may count the rows, which the smaller model does not."""
    numbers = np.concatenate([[], *(x.ravel() for name in target.variables for x in target.constants(name))])
    return bool(np.isclose(numbers[:, None], float(n) ** np.array([1, -1, 0.5, -0.5])).any())


def _swamped(whole: Outcome, note: str = _KEEPS_ITS_SIZE) -> Validation:
    """With data of its own the bound on them stands. The number of placeholders is free to choose."""
    result, target = whole.result, whole.trial.target
    gain = math.sqrt(row_count_of(target) / few_rows(target))
    pulls = whole.trial.prior_pull.items()
    hidden = [f"`{name}`" for name, pull in pulls if SMALLEST_AIM / gain <= pull < (result.detectable or 0)]
    if hidden and placeholder_data(target) and target.observations > _CROWDED * target.unknowns:
        reason = (
            f"no fault showed, but {target.observations:,} observations swamp the prior of "
            f"{', '.join(hidden)}, so that a mistake in its term would hide."
        )
        advice = (
            "Declare the model with 5 to 20 observations, or let the sampler take their number from `data`."
        )
        return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=advice)
    return replace(result, notes=(*result.notes, note))
