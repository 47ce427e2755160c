"""After a failure: which block is to blame, what it does wrong, and what usually causes that."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from comparisons.validation.invariance.betting import Pool
from comparisons.validation.invariance.patterns import COMBINATION_CAUSES, Pattern, clearest, evidence_in
from comparisons.validation.invariance.probes import counts_from_one, extra_entries, observations
from comparisons.validation.invariance.trial import Outcome, Trial
from comparisons.validation.samplers.protocol import Fault
from comparisons.validation.values import quoted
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
# The verdict is in, so a large z will do to blame a block. So many times its replicates clear one.
_CLEAR, _TO_CLEAR = 5.0, 8


def explain_fault(trial: Trial, fault: Fault) -> Outcome:
    notes, variable = [], fault.variable
    if fault.state is None and variable:
        fault = replace(fault, block=_block_that_sets(trial, variable))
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
        location = _locate(trial, failed) if located else _Location({}, {})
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


@dataclass(frozen=True)
class _Location:
    faulty: dict[str, Pool]
    """The blocks that are wrong on their own, the clearest first."""
    findings: dict[str, str]
    """What each of the others showed."""
    together: tuple[str, ...] = ()
    """Blocks that the faulty one cannot be run without, and that may hold the fault as well."""


def _locate(trial: Trial, failed: Pool) -> _Location:
    """Try each block alone, until one fails clearly."""
    sweep, names, helpers = trial.sampler, list(trial.sampler.blocks), _helpers(trial)
    pools = {
        name: Pool(trial, failed.length, sweep.only([h for h in names[:index] if h in helpers] + [name]))
        for index, name in enumerate(names)
        if name not in helpers
    }
    findings = {str(name): "changes no variable of the model, so it runs with the others" for name in helpers}
    most = max(1_000, _TO_CLEAR * failed.size)
    faulty: dict[str, Pool] = {}
    while pools and not faulty and (size := max(pool.size for pool in pools.values())) < most:
        for name, pool in list(pools.items()):
            if not pool.try_to_grow(max(40, size)):
                findings[str(name)] = "cannot run alone"
                del pools[name]
        for name in sorted(pools, key=lambda name: -pools[name].worst):
            if pools[name].worst >= _CLEAR:
                pool = pools.pop(name)
                if mender := _mended_by(trial, name, pool, max(pool.size, failed.size)):
                    findings[str(name)] = f"right together with `{mender}`, like a collapsed draw"
                else:
                    faulty[str(name)] = pool
    findings |= {str(name): f"no fault in {pool.size:,} replicates" for name, pool in pools.items()}
    if not (helpers and faulty) or any(_reads_helpers(trial, name) for name in pools):
        return _Location(faulty, findings)
    # No other block vouches for the helpers. If several fail after them, they are the common cause.
    first, pool = next(iter(faulty.items()))
    if len(faulty) > 1:
        return _Location({str(helpers[0]): pool}, dict.fromkeys(faulty, "fails after it"))
    return _Location(faulty, findings, tuple(map(str, helpers)) if _reads_helpers(trial, first) else ())


def _reads_helpers(trial: Trial, name: str | None) -> bool:
    return not trial.sampler.only([name]).attempt(trial.task(trial.draw(1), 1))


def _helpers(trial: Trial) -> list[str | None]:
    """Blocks that only set entries of their own, such as allocations that the model sums out."""
    trail = trial.sampler.trail(trial.task(trial.draw(1), 1), 0)
    adders = [name for (_, old), (name, new) in pairwise(trail) if new.keys() - old.keys()]
    helpers: list[str | None] = []
    for name in adders:
        pool = Pool(trial, 4, trial.sampler.only([*helpers, name]))
        if pool.try_to_grow(16) and not pool.changed:
            helpers.append(name)
    return helpers


def _mended_by(trial: Trial, name: str | None, alone: Pool, size: int) -> str | None:
    """A collapsed draw is wrong alone, and right with the redraw of what it integrated out."""
    names, group = trial.sampler.blocks, list(alone.sampler.blocks)
    for follower in names[names.index(name) + 1 :]:
        group.append(follower)
        if len(group) == len(names):
            break
        pool = Pool(trial, alone.length, trial.sampler.only(group))
        while pool.size < _TO_CLEAR * size and pool.worst < _CLEAR:
            if not pool.try_to_grow(max(size, pool.size)):
                return None
        if pool.worst < _CLEAR - 1:
            return follower
    return None


def _block_that_sets(trial: Trial, variable: str) -> str | None:
    for name in trial.sampler.blocks:
        pool = Pool(trial, 8, trial.sampler.only([name]))
        if pool.try_to_grow(8) and variable in pool.changed:
            return name
    return variable if variable in trial.sampler.blocks else None
