"""Turn what a trial found into a verdict with its reason."""

import math
from contextlib import suppress
from typing import Any

from comparisons.agreement.names import near_matches
from comparisons.validation.checks import patterns
from comparisons.validation.checks.faults import Fault
from comparisons.validation.checks.invariance import SUSPICIOUS, Pool
from comparisons.validation.checks.locating import locate
from comparisons.validation.checks.movement import Mixing
from comparisons.validation.checks.probes import extra_entries, observations
from comparisons.validation.checks.trial import LeftTransform, Trial
from comparisons.validation.results import Method, Validation
from comparisons.validation.user.loop import Loop
from comparisons.validation.user.sweep import Sweep
from comparisons.verdict import Verdict

SMALLEST_AIM = 0.03
"""No default run tries to see a smaller shift than this, in posterior sd."""
_FEW_OBSERVATIONS = 5
_MANY_OBSERVATIONS = 50
# The verdict may rest on two dozen replicates. Saying what is wrong takes more.
_ENOUGH_TO_DESCRIBE = 400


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
    reason = f"{subject} {fault.problem.rstrip('.')}."
    return result_of(
        trial, Verdict.DISAGREE, reason, fault.advice, block=block, variable=fault.variable, **details
    )


def _block_that_sets(trial: Trial, sweep: Sweep, variable: str) -> str | None:
    for name in sweep.blocks:
        pool = Pool(trial, 8, sweep.only([name]))
        with suppress(Fault, LeftTransform):
            pool.grow(8)
        if variable in pool.changed:
            return name
    return variable if variable in sweep.blocks else None


def explain_failure(failed: Pool) -> Validation:
    trial, sampler = failed.trial, failed.trial.sampler
    replicates, transitions = trial.replicates, round(trial.transitions)
    pool, block, findings = failed, None, {}
    if isinstance(sampler, Sweep) and len(sampler.blocks) > 1:
        location = locate(trial, sampler, failed)
        block, pool = next(iter(location.faulty.items()), (None, failed))
        findings = {name: patterns.clearest(p, p.changed).words for name, p in location.faulty.items()}
        findings = {str(name): (location.findings | findings).get(str(name), "") for name in sampler.blocks}
    elif isinstance(sampler, Sweep):
        (block,) = sampler.blocks
    with suppress(Fault, LeftTransform):
        if (more := min(_ENOUGH_TO_DESCRIBE - pool.size, 20_000 // sampler.cost(pool.length))) > 0:
            pool.grow(more)
    pattern = patterns.clearest(pool, pool.changed)
    reason, advice = f"{pattern.words}.", pattern.causes
    if block is not None:
        reason = f"block `{block}`: {pattern.words.replace(f'draws of `{block}` ', 'draws ')}."
        findings |= {block: pattern.words} if findings else {}
    elif findings:
        reason = f"no block fails on its own, but after a whole sweep {pattern.words}."
        advice = patterns.COMBINATION_CAUSES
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


def passed(pool: Pool, mixing: Mixing, detectable: float) -> Validation:
    """Nothing was confirmed. That is "agree" only if the run could have seen a mistake."""
    trial, noun = pool.trial, pool.trial.sampler.noun
    details: dict[str, Any] = {"detectable": detectable if math.isfinite(detectable) else None}
    if pool.size:
        details |= {"evidence": patterns.evidence(pool), "scores": patterns.scores(pool)}
    if obstacle := _obstacle(pool, mixing, detectable):
        return result_of(trial, Verdict.INCONCLUSIVE, *obstacle, **details)
    reason = (
        f"{noun} leaves the posterior unchanged, and every variable moves. An error of {detectable:.2g} "
        "posterior sd would very likely have shown."
    )
    notes = tuple(coverage_notes(trial, mixing.prior_pull, detectable))
    return result_of(trial, Verdict.AGREE, reason, notes=notes, **details)


def coverage_notes(trial: Trial, prior_pull: dict[str, float], detectable: float) -> list[str]:
    """What an "agree" does not cover."""
    notes = []
    if unseen := [name for name, pull in prior_pull.items() if pull < detectable]:
        notes.append(
            f"The prior of {_listed(unseen)} moves the posterior by less than that, so a mistake in its term "
            "could hide. To test the term, narrow that prior in both the model and the sampler."
        )
    if missing := [name for name in trial.target.variables if name not in trial.sampler.stored]:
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


def _obstacle(pool: Pool, mixing: Mixing, detectable: float) -> tuple[str, str] | None:
    trial = pool.trial
    if pool.size and pool.worst > SUSPICIOUS:
        pattern = patterns.clearest(pool, pool.changed)
        reason = (
            f"it looks as if {pattern.words} (z = {pattern.z:.1f}), but the run ended before that "
            "was confirmed."
        )
        return reason, f"Raise max_transitions, or make the sampler mix faster. {pattern.causes}"
    if not mixing.mixes:
        reason = (
            f"no fault showed, but `{mixing.slowest}` moves too slowly for one to show: after {mixing.lag:,} "
            f"transitions its correlation with the start is still {mixing.correlation:.2f}."
        )
        return (
            reason,
            "Take larger steps (or smaller ones, if few are accepted), or use 5 to 20 observations.",
        )
    if obstacle := swamped_priors(trial, mixing.prior_pull, min(detectable, trial.settings.tolerance)):
        return obstacle
    if detectable > trial.settings.tolerance:
        reason = (
            f"no fault showed, but {pool.size:,} replicates could miss an error of up to {detectable:.2g} "
            f"posterior sd, and the tolerance is {trial.settings.tolerance:g}."
        )
        advice = f"Raise max_transitions, or take larger steps in `{mixing.slowest}`."
        if trial.sampler.cost(1) > 100:
            advice = "Give the loop a `draws` parameter and no burn-in of its own, or raise max_transitions."
        return reason, advice
    return None


def swamped_priors(trial: Trial, prior_pull: dict[str, float], detectable: float) -> tuple[str, str] | None:
    """Priors that this run cannot see, and that a run with fewer observations could."""
    target = trial.target
    crowded = target.observations > max(_MANY_OBSERVATIONS, 10 * target.unknowns) and trial.simulable
    gain = math.sqrt(target.observations / _FEW_OBSERVATIONS)
    swamped = [name for name, pull in prior_pull.items() if SMALLEST_AIM / gain <= pull < detectable]
    if crowded and swamped:
        reason = (
            f"no fault showed, but {target.observations:,} observations swamp the prior of "
            f"{_listed(swamped)}, "
            "so that a mistake in its term would hide."
        )
        return reason, "Declare the model with 5 to 20 observations."
    return None


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
