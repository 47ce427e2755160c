"""Many observations swamp a prior, a Jacobian or a count that is off by one. So check again on a few."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from comparisons.validation.invariance.early_and_late import SMALLEST_AIM
from comparisons.validation.invariance.excuses import in_the_model
from comparisons.validation.invariance.trial import Outcome
from comparisons.validation.model.rough_starts import RoughStarts
from comparisons.validation.model.shrinking import few_rows, row_count_of, shrunk
from comparisons.validation.model.target import TargetModel
from comparisons.validation.samplers.protocol import Fault, Task, UserSampler
from comparisons.validation.settings import CheckSettings
from comparisons.validation.strategy import Strategy
from comparisons.validation.values import quoted, take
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


def with_fewer_observations(whole: Outcome, sampler_for: Callable[[TargetModel], UserSampler]) -> Outcome:
    """`whole` is the check of the model as it was declared."""
    trial, target, settings = whole.trial, whole.trial.target, whole.trial.settings
    n, few = row_count_of(target), few_rows(target)
    if not whole.agrees or n < _LEAST_FACTOR * few:
        return whole
    budget = settings.max_transitions or _TRANSITIONS[trial.sampler.takes_start]
    quick = replace(settings, max_transitions=budget, reference=None)

    def on(size: int, settings: CheckSettings) -> Outcome | None:
        small = shrunk(target, size, trial.starts.sample)
        if small is None or not _runs(sampler_for(small), small, settings):
            return None
        found = Strategy(small, sampler_for(small), settings, whole=False).outcome()
        return None if found.fault else found  # Right code may need more data than this.

    if (found := on(few, quick)) is None:
        return _swamped(whole)
    size = row_count_of(found.trial.target)
    these = f"{size} of the {n:,} observations"
    if found.agrees:
        coverage = found.coverage.assign(check=found.coverage["check"] + f", on {size} observations")
        note = f"On {these}, where a mistake in a prior weighs more, it showed no fault either."
        return whole.covering(coverage).noting(note)
    if not found.disagrees:
        return _swamped(whole, f"A check on {size} of the observations settled nothing: {found.reason}")
    half = on(n // 2, replace(quick, tolerance=_GROSS, sharp=False))
    if half is None or not half.agrees:
        return _swamped(whole)
    bound = whole.detectable or settings.tolerance
    note = f"On all of them the mistake moves the posterior by less than {bound:.2g} sd."
    failure = replace(found, reason=f"on {these}, {found.reason}", notes=(note, *found.notes))
    if _prior_counts_rows(target, n) or any(in_the_model(trial)):
        return failure.excused("a prior may be computed from all the data")
    return failure


def _runs(sampler: UserSampler, target: TargetModel, settings: CheckSettings) -> bool:
    """One call shows whether it has a covariate of the old length, before anything is fitted."""
    point = take(RoughStarts(target, settings.next_rng()).sample, [0])
    with suppress(Fault, InputError):
        sampler.as_tuned().try_out(target, point, settings)
        if not sampler.stores_rows:  # Trying a loop out is a call already.
            sampler(Task(sampler.start_at(target, point), target.data(point), 2, settings.next_seed()))
        return True
    return False


def _prior_counts_rows(target: TargetModel, n: int) -> bool:
    """As a g-prior does. A right sampler for it may count the rows, which the smaller model does not."""
    numbers = np.concatenate([[], *(x.ravel() for name in target.variables for x in target.constants(name))])
    return bool(np.isclose(numbers[:, None], float(n) ** np.array([1, -1, 0.5, -0.5])).any())


def _swamped(whole: Outcome, note: str = _KEEPS_ITS_SIZE) -> Outcome:
    """With data of its own the bound on them stands. The number of placeholders is free to choose."""
    target, pulls = whole.trial.target, whole.trial.prior_pull
    least = SMALLEST_AIM / math.sqrt(row_count_of(target) / few_rows(target))
    hidden = [name for name, pull in pulls.items() if least <= pull < (whole.detectable or 0)]
    if hidden and target.placeholder_data and target.observations > _CROWDED * target.unknowns:
        reason = (
            f"no fault showed, but {target.observations:,} observations swamp the prior of "
            f"{quoted(hidden)}, so that a mistake in its term would hide."
        )
        advice = (
            "Declare the model with 5 to 20 observations, or let the sampler take their number from `data`."
        )
        return whole.undecided(reason, advice)
    return whole.noting(note)
