"""Turn what a trial found into a verdict with its reason."""

import math
from contextlib import suppress
from typing import Any

import pandas as pd

from comparisons.validation.invariance import patterns
from comparisons.validation.invariance.betting import Pool
from comparisons.validation.invariance.impossible_values import Fault
from comparisons.validation.invariance.locating import locate
from comparisons.validation.invariance.mixing import Mixing
from comparisons.validation.invariance.power import Bound
from comparisons.validation.invariance.probes import extra_entries, first_rows, observations
from comparisons.validation.invariance.trial import LeftTransform, Trial
from comparisons.validation.results import Method, Validation
from comparisons.validation.samplers.loop import Loop
from comparisons.validation.samplers.protocol import Stopped
from comparisons.validation.samplers.sweep import Sweep
from comparisons.verdict import Verdict
from comparisons.wording import listing, near_matches

SMALLEST_AIM = 0.03
"""No default run tries to see a smaller shift than this, in posterior sd."""
# The verdict may rest on two dozen replicates. Saying what is wrong takes more.
_ENOUGH_TO_DESCRIBE = 400
# An error that is this many times as large late as early grows with the iterations.
_GROWTH = 2.0
_GROWS = (
    "The error grows as the loop runs. Usual causes: counts or sums that pile up, because they are not reset "
    "in each iteration; a chain that drifts away."
)
_ONLY_LATE = "Its first transitions showed no fault, so look at what changes after tuning, or piles up."


def result_of(trial: Trial, verdict: Verdict, reason: str, advice: str = "", **details: Any) -> Validation:
    sampler = trial.sampler
    method: Method = "transition"
    if isinstance(sampler, Loop):
        method = "loop" if sampler.takes_start else "calibration"
    counts = {"replicates": trial.replicates, "transitions": round(trial.transitions)}
    return trial.settings.result(verdict, reason, advice, method, **(counts | details))


def explain_fault(trial: Trial, fault: Fault) -> Validation:
    block, notes = fault.block, []
    if fault.state is None and fault.variable:
        sampler = trial.sampler
        if isinstance(sampler, Sweep):
            block = _block_that_sets(trial, sampler, fault.variable)
        if extras := extra_entries(trial):
            close = near_matches(fault.variable, extras) or extras
            notes.append(
                f"It returns {_listed(close)}, which the model does not sample. Is `{fault.variable}` meant?"
            )
    subject = trial.sampler.noun if block is None else f"block `{block}`"
    details = {"state": fault.state, "data": fault.data, "traceback": fault.traceback, "notes": tuple(notes)}
    verdict, reason = Verdict.DISAGREE, f"{subject} {fault.problem.rstrip('.')}."
    if slip := _slip(trial, fault):
        verdict, reason = Verdict.INCONCLUSIVE, f"{reason} {slip}"
    return result_of(trial, verdict, reason, fault.advice, block=block, variable=fault.variable, **details)


def _slip(trial: Trial, fault: Fault) -> str | None:
    """A sampler that is called wrongly, or that numbers its labels from 1, is not thereby wrong."""
    if fault.excuse:
        return fault.excuse
    variable = trial.target.variables.get(fault.variable or "")
    if not (isinstance(trial.sampler, Loop) and variable and variable.discrete):
        return None
    rows, own = trial.sampler(first_rows(trial, 16, 32)), trial.starts.sample[variable.name]
    drawn = own if isinstance(rows, Stopped) else rows[variable.name][:, 1:]
    if own.min() == 0 and drawn.min() >= 1 and drawn.max() == own.max() + 1:
        return (
            f"It seems to count `{variable.name}` from 1, as R and JAGS do. Subtract 1, and validate again."
        )
    return None


def _block_that_sets(trial: Trial, sweep: Sweep, variable: str) -> str | None:
    for name in sweep.blocks:
        pool = Pool(trial, 8, sweep.only([name]))
        with suppress(Fault, LeftTransform):
            pool.grow(8)
        if variable in pool.changed:
            return name
    return variable if variable in sweep.blocks else None


def describe(pool: Pool) -> None:
    more = min(_ENOUGH_TO_DESCRIBE // pool.rows - pool.size, 20_000 // pool.sampler.cost(pool.length))
    with suppress(Fault, LeftTransform):
        if more > 0:
            pool.grow(more)


def explain_failure(failed: Pool, late: Pool | None = None, *, only_late: bool = False) -> Validation:
    """`late`: the long runs in which the same fault showed again."""
    trial, sampler = failed.trial, failed.trial.sampler
    replicates, transitions = trial.replicates, round(trial.transitions)
    pool, block, findings, together = failed, None, {}, []
    if isinstance(sampler, Sweep) and len(sampler.blocks) > 1 and not only_late:
        location = locate(trial, sampler, failed)
        together = list(location.together)
        block, pool = next(iter(location.faulty.items()), (None, failed))
        findings = {name: patterns.clearest(p, p.changed).words for name, p in location.faulty.items()}
        findings = {str(name): (location.findings | findings).get(str(name), "") for name in sampler.blocks}
    elif isinstance(sampler, Sweep) and len(sampler.blocks) == 1:
        (block,) = sampler.blocks
    describe(pool)
    pattern = patterns.clearest(pool, pool.changed)
    reason, advice = f"{pattern.words}.", pattern.causes
    if block is not None:
        reason = f"block `{block}`: {pattern.words.replace(f'draws of `{block}` ', 'draws ')}."
        findings |= {block: pattern.words} if findings else {}
        if together:
            reason = f"blocks {_listed([*together, block])} together: {pattern.words}."
            block = " and ".join([*together, block])
    elif findings:
        reason = f"no block fails on its own, but after a whole sweep {pattern.words}."
        advice = patterns.COMBINATION_CAUSES
    if only_late:
        reason, advice = f"late in a run of {pool.length:,} iterations, {reason}", f"{_ONLY_LATE} {advice}"
    elif late and isinstance(sampler, Loop) and abs(late.sizes).max() > _GROWTH * abs(failed.sizes).max():
        advice = f"{advice} {_GROWS}"
    return result_of(
        trial,
        Verdict.DISAGREE,
        reason,
        advice,
        block=block,
        variable=pattern.variable,
        replicates=replicates,
        transitions=transitions,
        locating_transitions=round(trial.transitions) - transitions,
        evidence=patterns.evidence(pool),
        scores=patterns.scores(pool),
        blocks=findings,
        notes=tuple(observations(trial, pool.sampler, pool.changed)),
    )


def passed(checked: list[tuple[Pool, Bound]], mixing: Mixing, failed: Pool | None) -> Validation:
    """Nothing was confirmed. That is "agree" only if the run would have seen the faults that were planted."""
    pool = max(checked, key=lambda pair: pair[0].doubt if pair[0].size else -math.inf)[0]
    trial, last = pool.trial, checked[-1][0]
    bounds = [bound for _, bound in checked]
    coverage = pd.concat([bound.coverage for bound in bounds], ignore_index=True)
    worst = max(bounds, key=lambda bound: (not bound.within(trial.settings.tolerance), bound.shift))
    details: dict[str, Any] = {"detectable": worst.shift if math.isfinite(worst.shift) else None}
    details["coverage"] = coverage
    if pool.size:
        details |= {"evidence": patterns.evidence(pool), "scores": patterns.scores(pool)}
    if obstacle := _obstacle(pool, mixing, worst, failed) or unmatched_beside_missing(trial):
        return result_of(trial, Verdict.INCONCLUSIVE, *obstacle, **details)
    notes = coverage_notes(trial, mixing.prior_pull, min(bound.shift for bound in bounds))
    if failed:
        notes.insert(
            0,
            "Its first rows do not follow the posterior, but those after the first "
            f"{last.length // 2:,} showed no fault. That happens when a loop sets part of its own "
            "start, or adapts: drop them as a burn-in.",
        )
    return result_of(trial, Verdict.AGREE, claim(trial.sampler.noun, coverage), notes=tuple(notes), **details)


def claim(noun: str, coverage: pd.DataFrame) -> str:
    """The sentence of an "agree": what was covered, and to what bound."""
    sizes = coverage.groupby("variable", sort=False)["elements"].max()
    spread, longest = coverage["spread"].max(), coverage["iterations"].max()
    where = "it" if sizes.sum() == 1 else f"any one of their {sizes.sum():,} elements"
    where = where.replace("their", "its") if len(sizes) == 1 else where
    return (
        f"{noun} showed no fault in {_listed(list(sizes.index))}"
        + (f" over {longest:,} iterations" if (coverage["check"] != "first transitions").any() else "")
        + f", where a shift of {coverage['shift'].max():.2g} posterior sd in {where}"
        + (f", or a spread off by {spread:.0%}," if spread > 0 else "")
        + " would very likely have shown."
    )


def unmatched_beside_missing(trial: Trial) -> tuple[str, str] | None:
    """Draws that no check reached, and that may be one of the model's variables under another name."""
    loop = trial.sampler
    if not isinstance(loop, Loop):
        return None
    for name in (name for name in trial.target.variables if name not in loop.stored):
        if others := loop.might_stand_for(trial.target.variables[name].shape):
            reason = (
                f"the loop returns {_listed(others)}, which the model lacks, and not the model's `{name}`."
            )
            return reason, "Rename it, declare it as a Deterministic of the model, or leave it out."
    return None


def coverage_notes(trial: Trial, prior_pull: dict[str, float], detectable: float) -> list[str]:
    """What an "agree" does not cover."""
    notes = []
    if unseen := [name for name, pull in prior_pull.items() if pull < detectable]:
        notes.append(
            f"With {trial.target.observations:,} observations the prior of {_listed(unseen)} "
            "moves the posterior by less than that, so a mistake in its term could hide."
        )
    if missing := trial.quantities.density.missing:
        notes.append(
            f"The loop does not return {_listed(missing)}: that is checked only through its effects."
        )
    if isinstance(trial.sampler, Loop) and trial.sampler.unmatched:
        notes.append(f"Not in the model, and so not checked: {_listed(trial.sampler.unmatched)}.")
    if trial.sorted_by:
        notes.append(
            f"The components' labels mean nothing, so they were compared in the order of `{trial.sorted_by}`."
        )
    return notes


def _obstacle(pool: Pool, mixing: Mixing, bound: Bound, failed: Pool | None) -> tuple[str, str] | None:
    tolerance = pool.trial.settings.tolerance
    if pool.size and pool.doubt > 0:
        pattern = patterns.clearest(pool, pool.changed)
        reason = (
            f"it looks as if {pattern.words} (z = {pattern.z:.1f}), but the run "
            "ended before that was confirmed."
        )
        return reason, f"Raise max_transitions, or make the sampler mix faster. {pattern.causes}"
    if failed and failed.rejected:
        words = patterns.clearest(failed, failed.changed).words
        reason = f"in the first rows {words}, and there were too few long runs to clear the later ones."
        mend = "Start every variable of the loop at `start`"
        mend = mend if isinstance(pool.sampler, Loop) else "Compute afresh whatever it keeps in the state"
        return reason, f"{mend}, or raise max_transitions."
    if not mixing.mixes:
        reason = (
            f"no fault showed, but `{mixing.slowest}` moves too slowly for one to show: after {mixing.lag:,} "
            f"transitions its correlation with the start is still {mixing.correlation:.2f}."
        )
        if mixing.seldom_moves:
            return (
                reason,
                "Its steps may be far too large, so that nearly every proposal is "
                "rejected. Take smaller ones.",
            )
        return (
            reason,
            "Take larger steps (or smaller ones, if few are accepted), or use 5 to 20 observations.",
        )
    if bound.untied:
        reason = f"no fault showed, but none would have if `{bound.untied}` ignored the data."
        return reason, "Return more of the model's variables, or give the model real observations."
    if not bound.within(tolerance):
        missed = f"an error of up to {bound.shift:.2g} posterior sd"
        missed = missed if bound.shift > tolerance else f"a spread that is off by {bound.spread:.0%}"
        reason = f"no fault showed, but this run could miss {missed} in `{bound.weakest}`"
        advice = f"Raise max_transitions, or take larger steps in `{mixing.slowest}`."
        return f"{reason}, and the tolerance is {tolerance:g}.", advice
    return None


def _listed(names: list[str]) -> str:
    return listing([f"`{name}`" for name in names], 6)
