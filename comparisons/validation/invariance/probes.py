"""Small experiments on a sampler, which repeat one call with one thing changed."""

from dataclasses import replace

import numpy as np

from comparisons.validation.invariance.impossible_values import Fault
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.values import Values, flat, take
from comparisons.validation.samplers.loop import Loop, moves
from comparisons.validation.samplers.protocol import Sampler, Stopped, Task
from comparisons.validation.samplers.sweep import Sweep
from comparisons.validation.samplers.tracing import LATE, settled_length

FIXED_SEED = (
    "Take np.random.seed(...) or default_rng(...) with a constant out of the function: seed once outside it, "
    "or draw from the `rng` or `seed` that it is given."
)
# One run of about this length is followed, to find code that is reached only late.
_SHORTEST_FOLLOWED, _LONGEST_FOLLOWED = 6_000, 32_768
# Where a loop is stopped and started again, and for how long. A stale value shows only at some such places.
_RESTARTS = [(length, 32) for length in (3, 5, 8, 13, 21, 34, 55, 89, 144, 377)]
# A value rounds to exactly 0 far more rarely than this.
_TOO_MANY_ZEROS = 0.02


def first_rows(trial: Trial, replicates: int, length: int) -> Task:
    return trial.task(take(trial.starts.sample, slice(replicates)), length, kept=0)


def same_rows(first: Values | Stopped, second: Values | Stopped) -> bool:
    if isinstance(first, Stopped) or isinstance(second, Stopped):
        return False
    return all(np.array_equal(first[name], second[name]) for name in first)


def refuse_a_fixed_seed(trial: Trial) -> None:
    task = first_rows(trial, 1, 32)
    rows = trial.sampler(task)
    trial.transitions += 2 * trial.sampler.cost(task.length)
    other = trial.sampler(replace(task, seed=trial.settings.next_seed()))
    if not isinstance(rows, Stopped) and same_rows(rows, other) and moves(rows):
        excuse = "It cannot be checked so, and several chains of it would be copies of one."
        raise Fault("gives the same draws whatever the seed", FIXED_SEED, excuse=excuse)


def extra_entries(trial: Trial) -> list[str]:
    """What the sampler returns besides the model's variables."""
    if isinstance(trial.sampler, Loop):
        return trial.sampler.unmatched
    assert isinstance(trial.sampler, Sweep)
    trail = trial.sampler.trail(first_rows(trial, 1, 8), 0)
    return [str(name) for name in trail[-1][1] if name not in trial.target.variables]


def _followed(trial: Trial, loop: Loop) -> int:
    longest = min(_LONGEST_FOLLOWED, (trial.settings.max_transitions or 10**9) // 4)
    return int(min(max(loop.usual_draws, _SHORTEST_FOLLOWED), longest))


def same_throughout(trial: Trial) -> int:
    """Up to how many iterations a loop was shown to repeat its first transition exactly. 0: it was not."""
    loop = trial.sampler
    if not (isinstance(loop, Loop) and loop.takes_draws):
        return 0
    followed = _followed(trial, loop)
    for index, (length, more) in enumerate([*_RESTARTS, (followed, 256)]):
        trial.transitions += 2 * (loop.as_tuned().cost(length) + loop.cost(more))
        if not loop.carries_on(trial.task(take(trial.starts.sample, [index]), length), more):
            return 0
    return followed


def late_length(trial: Trial, warmup: int, replicates: int) -> int:
    """How long the late check's runs are. 0 for a step that carries nothing but the model's state."""
    sampler, budget = trial.sampler.as_tuned(), trial.settings.max_transitions
    if isinstance(sampler, Sweep) and not _remembers(trial, sampler):
        return 0
    longest = 4 * max(warmup, _LONGEST_FOLLOWED)
    if budget:
        # A call may make several chains, or thin them.
        each = max(1, (sampler.cost(128) - sampler.cost(64)) // 64)
        longest = max(2 * warmup, 16, budget // (2 * replicates * each) - sampler.cost(1))
    if longest <= LATE or (isinstance(sampler, Loop) and not sampler.takes_draws):
        return int(min(longest, max(LATE, 2 * warmup)))
    if isinstance(sampler, Loop):
        followed = _followed(trial, sampler)
        length = settled_length(sampler.run_once, followed)
    else:
        task, followed = trial.task(take(trial.starts.sample, slice(1)), 1), _SHORTEST_FOLLOWED
        length = settled_length(lambda sweeps: sampler(replace(task, length=sweeps)), followed)
    trial.transitions += sampler.cost(followed) + sampler.cost(length)
    return int(min(longest, max(length, 2 * warmup)))


def _remembers(trial: Trial, sweep: Sweep) -> bool:
    """Does anything that it adds to the state pass from one sweep to the next?"""
    if not extra_entries(trial):
        return False
    task = first_rows(trial, 1, 16)
    whole, forgetful = (version.trail(task, 0)[-1][1] for version in (sweep, sweep.without_memory()))
    try:
        np.testing.assert_equal(whole, forgetful)
    except (AssertionError, TypeError, ValueError):
        return True
    return False


def blind_to_the_data(trial: Trial) -> tuple[list[str], list[str]]:
    """The variables whose first draw is the same on other data; and all whose conditional holds data."""
    target, sampler, sample = trial.target, trial.sampler, trial.starts.sample
    informed = [name for name in sampler.stored if any(name in target.depends[y] for y in target.observed)]
    moved, reads = set(), set()
    for index in range(0, 32, 2):
        task = trial.task(take(sample, [index]), 1, kept=0)
        rows, other = sampler(task), sampler(replace(task, data=target.data(take(sample, [index + 1]))))
        if isinstance(rows, Stopped) or isinstance(other, Stopped):
            return [], informed
        for name in informed:
            both = np.stack([flat(side[name][0]) for side in (rows, other)])
            left = (both != flat(task.starts[name])).any(axis=(0, 2))
            if left.any():
                moved.add(name)
                reads |= {name} if np.ptp(both[:, left.argmax()], axis=0).any() else set()
    return [name for name in informed if name in moved - reads], informed


def minds_the_order(trial: Trial, name: str) -> bool:
    """Does it draw otherwise when the observations `name` are reversed, where the model does not mind?"""
    points = take(trial.starts.sample, slice(8))
    reversed_ = points | {name: points[name][:, ::-1]}
    if not np.allclose(trial.target.log_density(points), trial.target.log_density(reversed_)):
        return False
    task = trial.task(points, 2)
    first, second = trial.sampler(task), trial.sampler(replace(task, data=trial.target.data(reversed_)))
    if isinstance(first, Stopped) or isinstance(second, Stopped):
        return True
    return not all(np.allclose(first[stored], second[stored]) for stored in first)


def observations(trial: Trial, sampler: Sampler, changed: set[str]) -> list[str]:
    """Sentences that narrow down the cause of a failure."""
    target = trial.target
    task = first_rows(trial, 8, 4 if sampler.cost(4) > 100 else 16)
    rows = sampler(task)
    if isinstance(rows, Stopped):
        return []
    found = [
        f"{share:.0%} of the values of `{name}` are exactly 0, on or outside the edge of its support. Usual "
        "cause: rows that are never filled in, as when only an accepted proposal is stored."
        for name, variable in target.variables.items()
        if name in rows
        and variable.kind in ("positive", "probability", "simplex")
        and (share := (rows[name] == 0).mean()) > _TOO_MANY_ZEROS + (trial.starts.sample[name] == 0).mean()
    ]
    if not same_rows(rows, sampler(task)):
        return [
            *found,
            "The same seed gave it different draws, so the seed will not repeat this run. Either it makes an "
            "unseeded generator, or it remembers something between calls. Calls alternate between unrelated "
            "data sets: keep any memory in the state that it returns.",
        ]
    if same_rows(rows, sampler(replace(task, seed=trial.settings.next_seed()))):
        found.append(f"Another seed gave the same draws. If it does draw at random: {FIXED_SEED}")
    others = target.data(take(trial.starts.sample, slice(8, 16)))
    informed = any(changed & target.depends[name] for name in target.observed)
    differ = any(not np.array_equal(others[name], task.data[name]) for name in target.observed)
    if informed and differ and same_rows(rows, sampler(replace(task, data=others))):
        found.append(
            "It ignores `data`: other data gave the same draws. Read the observations from "
            "`data`, not from a global variable, since each replicate has its own."
        )
    return found
