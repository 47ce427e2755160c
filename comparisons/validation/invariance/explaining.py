"""The words of a failure: what went wrong, in which block, and what usually causes that."""

from dataclasses import replace
from typing import Any

from comparisons.validation.invariance.betting import Pool
from comparisons.validation.invariance.locating import Location, block_that_sets, locate
from comparisons.validation.invariance.patterns import COMBINATION_CAUSES, Pattern, clearest, evidence_in
from comparisons.validation.invariance.probes import counts_from_one, extra_entries, observations
from comparisons.validation.invariance.trial import Outcome, Trial
from comparisons.validation.model.values import quoted
from comparisons.validation.samplers.protocol import Fault
from comparisons.verdict import Verdict
from comparisons.wording import near_matches

# The verdict may rest on two dozen replicates. Saying what is wrong takes more, within so many transitions.
_ENOUGH_TO_DESCRIBE, _MOST_TRANSITIONS = 400, 20_000
# An error that is this many times as large late as early grows with the iterations.
_GROWTH = 2.0
_GROWS = (
    "The error grows as the loop runs. Usual causes: counts or sums that pile up, because they are not reset "
    "in each iteration; a chain that drifts away."
)
_ONLY_LATE = "Its first transitions showed no fault, so look at what changes after tuning, or piles up."
_NOT_CONVERGED = "A burn-in that is too short, or a chain stuck in one mode, can do this too."


def explain_fault(trial: Trial, fault: Fault) -> Outcome:
    notes, variable = [], fault.variable
    if fault.state is None and variable:
        fault = replace(fault, block=block_that_sets(trial, variable))
        if extras := extra_entries(trial):
            close = quoted(near_matches(variable, extras) or extras)
            notes.append(f"It returns {close}, which the model does not sample. Is `{variable}` meant?")
    subject = trial.sampler.noun if fault.block is None else f"block `{fault.block}`"
    result = trial.conclude(Verdict.DISAGREE, notes=tuple(notes), fault=fault, **fault.told_of(subject))
    # A sampler that is called wrongly, or that numbers its labels from 1, is not thereby wrong.
    slip = fault.excuse
    if variable and counts_from_one(trial, variable):
        slip = f"It seems to count `{variable}` from 1, as R and JAGS do. Subtract 1, and validate again."
    return result.undecided(f"{result.reason} {slip}", result.advice) if slip else result


def describe(pool: Pool) -> None:
    affordable = _MOST_TRANSITIONS // pool.sampler.cost(pool.length)
    pool.try_to_grow(min(_ENOUGH_TO_DESCRIBE // pool.rows - pool.size, affordable))


def explain_failure(failed: Pool, late: Pool | None = None, *, only_late: bool = False) -> Outcome:
    """`late`: the long runs in which the same fault showed again."""
    trial, sampler = failed.trial, failed.trial.sampler
    replicates, located = trial.replicates, len(sampler.blocks) > 1 and not only_late
    with trial.settings.effort.explaining():
        location = locate(trial, failed) if located else Location({}, {})
        lone_block = sampler.blocks[0] if len(sampler.blocks) == 1 else None
        block, pool = next(iter(location.faulty.items()), (lone_block, failed))
        describe(pool)
    findings = location.findings | {name: clearest(own).words() for name, own in location.faulty.items()}
    pattern = clearest(pool)
    reason, advice = f"{pattern.words()}.", pattern.causes
    if block is not None and location.together:
        reason = f"blocks {quoted([*location.together, block])} together: {reason}"
        block = " and ".join([*location.together, block])
    elif block is not None:
        reason = f"block `{block}`: {pattern.words(block)}."
    elif located:
        reason, advice = f"no block fails on its own, but after a whole sweep {reason}", COMBINATION_CAUSES
    if only_late:
        reason, advice = f"late in a run of {pool.length:,} iterations, {reason}", f"{_ONLY_LATE} {advice}"
    elif late and sampler.stores_rows and abs(late.sizes).max() > _GROWTH * abs(failed.sizes).max():
        advice = f"{advice} {_GROWS}"
    blocks = {str(name): findings.get(str(name), "") for name in sampler.blocks if located}
    result = trial.conclude(Verdict.DISAGREE, reason, advice, replicates=replicates, **evidence_in(pool))
    notes = observations(trial, pool.sampler, pool.changed)
    return replace(result, block=block, variable=pattern.variable, blocks=blocks, notes=tuple(notes))


def explain_ranks(trial: Trial, pattern: Pattern, **details: Any) -> Outcome:
    """Calibration has failed, with chains that converge."""
    reason, advice = f"{pattern.words()}.", f"{pattern.causes} {_NOT_CONVERGED}"
    notes = tuple(observations(trial, trial.sampler, set(trial.sampler.stored)))
    return trial.conclude(Verdict.DISAGREE, reason, advice, variable=pattern.variable, notes=notes, **details)
