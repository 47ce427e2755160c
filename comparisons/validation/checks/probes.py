"""Small experiments on a sampler, which repeat one call with one thing changed."""

from dataclasses import replace

import numpy as np

from comparisons.validation.checks.faults import Fault
from comparisons.validation.checks.trial import Trial
from comparisons.validation.model.batching import Values
from comparisons.validation.model.target import take
from comparisons.validation.user.loop import Loop, moves
from comparisons.validation.user.sweep import Sweep
from comparisons.validation.user.tasks import Sampler, Stopped, Task

FIXED_SEED = (
    "Take np.random.seed(...) or default_rng(...) with a constant out of the function: seed once outside it, "
    "or draw from the `rng` or `seed` that it is given."
)


def _task(trial: Trial, replicates: int, length: int) -> Task:
    return trial.task(take(trial.starts.sample, slice(replicates)), length, every_row=True)


def _same(first: Values | Stopped, second: Values | Stopped) -> bool:
    if isinstance(first, Stopped) or isinstance(second, Stopped):
        return False
    return all(np.array_equal(first[name], second[name]) for name in first)


def refuse_a_fixed_seed(trial: Trial) -> None:
    task = _task(trial, 1, 32)
    rows = trial.sampler(task)
    trial.transitions += 2 * trial.sampler.cost(task.length)
    other = trial.sampler(replace(task, seed=trial.settings.next_seed()))
    if not isinstance(rows, Stopped) and _same(rows, other) and moves(rows):
        raise Fault("gives the same draws whatever the seed, so all its chains are copies of one", FIXED_SEED)


def extra_entries(trial: Trial) -> list[str]:
    """What the sampler returns besides the model's variables."""
    if isinstance(trial.sampler, Loop):
        return trial.sampler.unmatched
    assert isinstance(trial.sampler, Sweep)
    trail = trial.sampler.trail(_task(trial, 1, 8), 0)
    return [str(name) for name in trail[-1][1] if name not in trial.target.variables]


def observations(trial: Trial, sampler: Sampler, changed: set[str]) -> list[str]:
    """Sentences that narrow down the cause of a failure."""
    target = trial.target
    task = _task(trial, 8, 4 if sampler.cost(4) > 100 else 16)
    rows = sampler(task)
    if isinstance(rows, Stopped):
        return []
    if not _same(rows, sampler(task)):
        return [
            "The same seed gave it different draws, so the seed will not repeat this run. Either it makes an "
            "unseeded generator, or it remembers something between calls. Calls alternate between unrelated "
            "data sets: keep any memory in the state that it returns."
        ]
    found = []
    if _same(rows, sampler(replace(task, seed=trial.settings.next_seed()))):
        found.append(f"Another seed gave the same draws. If it does draw at random: {FIXED_SEED}")
    others = target.data(take(trial.starts.sample, slice(8, 16)))
    informed = any(changed & target.depends[name] for name in target.observed)
    differ = any(not np.array_equal(others[name], task.data[name]) for name in target.observed)
    if informed and differ and _same(rows, sampler(replace(task, data=others))):
        found.append(
            "It ignores `data`: other data gave the same draws. Read the observations from "
            "`data`, not from a "
            "global variable, since each replicate has its own."
        )
    return found
