"""Small experiments on a sampler, which repeat one call with one thing changed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from comparisons.validation.invariance.trial import Trial
from comparisons.validation.samplers.loop import varied
from comparisons.validation.samplers.protocol import Fault, Task, UserSampler
from comparisons.validation.samplers.users_code import jumps_taken
from comparisons.validation.values import Values, flat, take

_FIXED_SEED = (
    "Take np.random.seed(...) or default_rng(...) with a constant out of the function: seed once outside it, "
    "or draw from the `rng` or `seed` that it is given."
)
# A loop is checked for at least this many iterations: usual burn-ins and tuning phases end before half of it.
_LATE = 1_024
# One run of about this length is followed, to find code that is reached only late.
_SHORTEST_FOLLOWED, _LONGEST_FOLLOWED = 6_000, 32_768
# Where a loop is stopped and started again, and for how long. A stale value shows only at some such places.
_RESTARTS = [(length, 32) for length in (3, 5, 8, 13, 21, 34, 55, 89, 144, 377)]
# A call of more transitions than this has a burn-in of its own, and is asked for few rows.
_COSTLY_CALL = 100
# A value rounds to exactly 0 far more rarely than this.
_TOO_MANY_ZEROS = 0.02


def first_rows(trial: Trial, replicates: int, length: int) -> Task:
    return trial.task(take(trial.starts.sample, slice(replicates)), length, kept=0)


def same_rows(first: Values, second: Values, equal: Callable[..., Any] = np.array_equal) -> bool:
    """False if either attempt failed."""
    return bool(first and second) and all(equal(first[name], second[name]) for name in first)


def refuse_a_fixed_seed(trial: Trial) -> None:
    task = first_rows(trial, 1, 32)
    trial.effort.transitions += 2 * trial.sampler.cost(task.length)
    rows, other = map(trial.sampler.attempt, (task, replace(task, seed=trial.settings.next_seed())))
    if same_rows(rows, other) and varied(rows):
        excuse = "It cannot be checked so, and several chains of it would be copies of one."
        raise Fault("gives the same draws whatever the seed", _FIXED_SEED, excuse=excuse)


def counts_from_one(trial: Trial, name: str) -> bool:
    variable = trial.target.variables.get(name)
    if not (variable and variable.discrete and trial.sampler.stores_rows):
        return False
    drawn, own = trial.sampler.attempt(first_rows(trial, 16, 32)).get(name), trial.starts.sample[name]
    return drawn is not None and own.min() == 0 < drawn[:, 1:].min() and drawn[:, 1:].max() == own.max() + 1


def extra_entries(trial: Trial) -> list[str]:
    """What the sampler returns besides the model's variables."""
    last = trial.sampler.trail(first_rows(trial, 1, 8), 0)[-1][1] if trial.sampler.blocks else {}
    return [str(name) for name in (*trial.sampler.unmatched, *last) if name not in trial.target.variables]


def _followed(trial: Trial) -> int:
    affordable = (trial.settings.max_transitions or math.inf) / 4
    return int(min(max(trial.sampler.usual_draws, _SHORTEST_FOLLOWED), _LONGEST_FOLLOWED, affordable))


def same_throughout(trial: Trial) -> int:
    """Up to how many iterations a loop was shown to repeat its first transition exactly. 0: it was not."""
    loop, followed = trial.sampler, _followed(trial)
    if not (loop.stores_rows and loop.takes_draws):
        return 0
    for index, (length, more) in enumerate([*_RESTARTS, (followed, 256)]):
        trial.effort.transitions += 2 * (loop.as_tuned().cost(length) + loop.cost(more))
        if not loop.carries_on(trial.task(take(trial.starts.sample, [index]), length), more):
            return 0
    return followed


def late_length(trial: Trial, warmup: int, replicates: int) -> int:
    """How long the late check's runs are. 0 for a step that carries nothing but the model's state."""
    sampler, budget = trial.sampler.as_tuned(), trial.settings.max_transitions
    if not (sampler.stores_rows or _remembers(trial)):
        return 0
    longest = 4 * max(warmup, _LONGEST_FOLLOWED)
    if budget:
        # A call may make several chains, or thin them.
        each = max(1, (sampler.cost(128) - sampler.cost(64)) // 64)
        longest = max(2 * warmup, 16, budget // (2 * replicates * each) - sampler.cost(1))
    if longest <= _LATE or not sampler.takes_draws:
        return int(min(longest, max(_LATE, 2 * warmup)))
    point, seed = take(trial.starts.sample, slice(1)), np.random.SeedSequence(trial.settings.seed)
    task = Task(sampler.start_at(trial.target, point), trial.target.data(point), 1, seed)

    def reached(iterations: int) -> set[Any]:
        return set(jumps_taken(partial(sampler.run_once, replace(task, length=iterations))))

    # The second half must come after all the code that a long run reaches.
    followed, length = _followed(trial), _LATE
    everything = reached(followed)
    while length < 2 * followed and not everything <= reached(length // 2):
        length *= 2
    trial.effort.transitions += sampler.cost(followed) + sampler.cost(length)
    return int(min(longest, max(length, 2 * warmup)))


def _remembers(trial: Trial) -> bool:
    """Does anything that it adds to the state pass from one sweep to the next?"""
    if not extra_entries(trial):
        return False
    task = first_rows(trial, 1, 16)
    whole, forgetful = (trial.sampler.trail(task, 0, forgetful=drop)[-1][1] for drop in (False, True))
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
        rows, other = map(sampler.attempt, (task, replace(task, data=target.data(take(sample, [index + 1])))))
        if not (rows and other):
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
    other = replace(task, data=trial.target.data(reversed_))
    return not same_rows(trial.sampler.attempt(task), trial.sampler.attempt(other), np.allclose)


def observations(trial: Trial, sampler: UserSampler, changed: set[str]) -> Iterator[str]:
    """Sentences that narrow down the cause of a failure."""
    target, task = trial.target, first_rows(trial, 8, 4 if sampler.cost(4) > _COSTLY_CALL else 16)
    if not (rows := sampler.attempt(task)):
        return
    for name in (name for name in rows if name in target.variables and target.variables[name].bounded):
        if (share := (rows[name] == 0).mean()) > _TOO_MANY_ZEROS + (trial.starts.sample[name] == 0).mean():
            yield (
                f"{share:.0%} of the values of `{name}` are exactly 0, at or past the edge of its support. "
                "Usual cause: rows that are never filled in, as when only an accepted proposal is stored."
            )
    if not same_rows(rows, sampler.attempt(task)):
        yield (
            "The same seed gave it different draws, so the seed will not repeat this run. Either it makes an "
            "unseeded generator, or it remembers something between calls. Calls alternate between unrelated "
            "data sets: keep any memory in the state that it returns."
        )
        return
    if same_rows(rows, sampler.attempt(replace(task, seed=trial.settings.next_seed()))):
        yield f"Another seed gave the same draws. If it does draw at random: {_FIXED_SEED}"
    others = target.data(take(trial.starts.sample, slice(8, 16)))
    informed = any(changed & target.depends[name] for name in target.observed)
    differ = any(not np.array_equal(others[name], task.data[name]) for name in target.observed)
    if informed and differ and same_rows(rows, sampler.attempt(replace(task, data=others))):
        yield (
            "It ignores `data`: other data gave the same draws. Read the observations from "
            "`data`, not from a global variable, since each replicate has its own."
        )
