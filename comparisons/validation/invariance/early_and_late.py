"""The main check: does the sampler keep the posterior, in its first transitions and late in a long run?"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.validation.invariance.betting import LatePool, Pool
from comparisons.validation.invariance.explaining import SMALLEST_AIM, describe, explain_failure, passed
from comparisons.validation.invariance.mixing import Mixing, watch
from comparisons.validation.invariance.power import Bound, PlantedFaults
from comparisons.validation.invariance.probes import late_length, refuse_a_fixed_seed, same_throughout
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.results import COVERAGE_COLUMNS, Validation
from comparisons.validation.samplers.loop import Loop

# Length and replicates. Most mistakes are gross, and show here within a few dozen transitions.
_SHORT_RUNS = ((1, 64), (4, 96))
# A call that costs more transitions than this has a burn-in of its own, and only long runs pay.
_CHEAP_CALL = 16
_WATCHED_CHAINS = ((64, 24), (256, 24), (1024, 16), (4096, 12), (16_384, 8))
# A z cannot exceed the root of the number of replicates, so fewer would miss even a gross drift.
_FEWEST_REPLICATES = 32
_FEWEST_ROWS, _MOST_ROWS = 64, 256
# A fault that the first rows have proved is still there later if it shows again with this z.
_SEEN_AGAIN, _SUSPECTS = 4.0, 6
# Sampling stops at the first of these shifts that it can see, once it has spent that many transitions.
_AIMS = ((0.04, 0), (0.075, 40_000), (0.1, 120_000), (1.0, 400_000))
# The default budget, and the larger one for a sampler that it would bring within the tolerance.
_TRANSITIONS, _MOST_TRANSITIONS = 500_000, 3_000_000
# Our own work, in numbers touched: as much as a transition takes, and the most with and without a way out.
_WORK_A_TRANSITION, _MOST_WORK = 1_000, {True: 8e8, False: 6e9}


class TooWeak(Exception):
    """Simulated data cannot give the power in time, and the observed may. The message says why."""


class NeedsTuning(Exception):
    """The loop does not mix without its warm-up."""


class _Rejected(Exception):
    def __init__(self, pool: Pool) -> None:
        self.pool = pool


@dataclass
class _Budget:
    """Each check has one of its own."""

    trial: Trial
    transitions: float
    work: float

    def __post_init__(self) -> None:
        self._began = self.trial.transitions, self.trial.work

    @property
    def effort(self) -> float:
        return (
            self.trial.transitions - self._began[0] + (self.trial.work - self._began[1]) / _WORK_A_TRANSITION
        )

    def calls(self, cost: int, transitions: float | None = None) -> int:
        return int(((transitions or self.transitions) + self._began[0] - self.trial.transitions) // cost)

    def replicates(self, pool: Pool, transitions: float | None = None) -> int:
        trial = self.trial
        each = 2 * pool.rows * trial.quantities.work if pool.size else 1
        by_starts = trial.starts.available / pool.starts_each - pool.size
        by_work = (self.work + self._began[1] - trial.work) / each
        return int(min(self.calls(pool.sampler.cost(pool.length), transitions), by_work, by_starts))


class InvarianceCheck:
    def __init__(self, trial: Trial, *, warmup: int = 0, impatient: bool = False) -> None:
        self.trial, self._warmup, self._impatient = trial, warmup, impatient
        self._budget = self._new_budget()
        self._mixing: Mixing | None = None
        self._throughout = 0

    def _new_budget(self) -> _Budget:
        return _Budget(
            self.trial, self.trial.settings.max_transitions or _TRANSITIONS, _MOST_WORK[self._impatient]
        )

    def result(self) -> Validation:
        trial, sampler = self.trial, self.trial.sampler
        if isinstance(sampler, Loop):
            refuse_a_fixed_seed(trial)
        checked: list[tuple[Pool, Bound]] = []
        failed, cheap = None, sampler.takes_start and sampler.cost(1 + self._warmup) <= _CHEAP_CALL
        self._throughout = same_throughout(trial) if cheap else 0
        try:
            if cheap:
                checked.append(self._first_transitions())
        except _Rejected as rejected:
            failed = rejected.pool
        length = 0 if self._throughout else late_length(trial, self._warmup, _FEWEST_REPLICATES)
        if not length:
            return explain_failure(failed) if failed else passed(checked, self._watch(), None)
        try:
            checked.append(self._late_rows(length, failed, alone=not checked))
        except _Rejected as late:
            return (
                explain_failure(failed, late.pool) if failed else explain_failure(late.pool, only_late=cheap)
            )
        return passed(checked, self._watch(), failed)

    def _first_transitions(self) -> tuple[Pool, Bound]:
        trial = self.trial
        for length, replicates in _SHORT_RUNS:
            self._fill(Pool(trial, self._warmup + length), replicates)
        mixing = self._watch()
        # A replicate gains most in its first transitions, so many short ones see more than few long ones,
        # unless starts are scarce or their features costly.
        costly = trial.quantities.work > 10 * _WORK_A_TRANSITION
        lags = 3 if math.isfinite(trial.starts.available) else 1 if costly else 1 / 4
        self._budget = self._new_budget()
        pool = Pool(trial, self._warmup + max(2, math.ceil(lags * mixing.lag)))
        return pool, self._sharpen(
            pool, "every iteration" if self._throughout else "first transitions", aims=True
        )

    def _late_rows(self, length: int, failed: Pool | None, alone: bool) -> tuple[Pool, Bound]:
        """Many loops set part of their own start, or adapt. That spoils the first rows, and is no mistake."""
        trial, sampler = self.trial, self.trial.sampler
        self._impatient &= failed is None
        self._budget = self._new_budget()
        rows = _FEWEST_ROWS
        if not math.isfinite(trial.starts.available):
            rows = int(np.clip(2_000 * _WORK_A_TRANSITION // trial.quantities.work, _FEWEST_ROWS, _MOST_ROWS))
        pool = LatePool(trial, length, sampler.as_tuned(), rows)
        if failed:
            self._look_again(pool, failed)
        elif not trial.settings.max_transitions:
            pool.length = max(length, 16 * self._watch().lag * self._watch().mixes)
        return pool, self._sharpen(pool, "late rows", aims=alone and sampler.takes_start)

    def _look_again(self, late: Pool, failed: Pool) -> None:
        """Go on until the early fault shows again, or would have at a third of its size."""
        describe(failed)
        order = np.argsort(-np.abs(failed.z))[:_SUSPECTS]
        suspects = order[np.abs(failed.z[order]) >= 0.7 * failed.worst]
        changes = (failed.sizes * np.sqrt(failed.variance))[suspects]
        while not late.size or (late.visible(late.size)[suspects] > np.abs(changes) / 3).all():
            if not self._add(late):
                return
            if (late.z[suspects] * np.sign(changes) > _SEEN_AGAIN).any():
                raise _Rejected(late)
        failed.rejected = False

    def _watch(self) -> Mixing:
        if self._mixing:
            return self._mixing
        sampler = self.trial.sampler
        for length, chains in _WATCHED_CHAINS:
            if self._mixing and length > 256 and sampler.as_tuned() is not sampler:
                raise NeedsTuning
            if self._mixing and length > 1024 and self._impatient:
                raise TooWeak("the sampler mixes too slowly on simulated data")
            cost = sampler.cost(length)
            if self._mixing and (3 * chains > self._budget.calls(cost) or cost == sampler.cost(1)):
                break
            self._mixing = watch(self.trial, chains, length, self._warmup)
            if self._mixing.mixes:
                break
        assert self._mixing
        self.trial.lag, self.trial.prior_pull = self._mixing.lag, self._mixing.prior_pull
        return self._mixing

    def _add(self, pool: Pool, most: float = math.inf) -> bool:
        size = int(min(pool.next_round(), self._budget.replicates(pool), most))
        if size > 0:
            pool.test(size)
        if pool.rejected:
            raise _Rejected(pool)
        return size > 0

    def _fill(self, pool: Pool, replicates: int) -> None:
        replicates = min(replicates, self._budget.replicates(pool) // 8)
        while pool.size < replicates * (4 if pool.doubt > 0 else 1) and self._add(pool, replicates):
            pass

    def _sharpen(self, pool: Pool, check: str, aims: bool) -> Bound:
        """Add replicates until planted faults of the tolerated size would show, or the budget ends."""
        trial, budget, mixing = self.trial, self._budget, self._watch()
        tolerance, extensible = trial.settings.tolerance, not trial.settings.max_transitions
        if extensible:
            budget.transitions = max(
                budget.transitions, 2 * _FEWEST_REPLICATES * pool.sampler.cost(pool.length)
            )
        while pool.size < _FEWEST_REPLICATES and self._add(pool, _FEWEST_REPLICATES - pool.size):
            pass
        if not (pool.size and mixing.mixes):
            while self._add(pool):
                pass
            return Bound(pd.DataFrame(columns=COVERAGE_COLUMNS), mixing.slowest)
        planted = PlantedFaults(trial, mixing.starts, mixing.rows, pool.length)
        while True:
            bound = planted.bound(pool, check, self._throughout or pool.length)
            if pool.doubt <= 0 and bound.within(tolerance):
                if not (aims and trial.settings.sharp) or self._sharp_enough(pool, bound.shift):
                    return bound
            elif pool.size * pool.rows >= 256:  # Enough to know each feature's noise.
                most = pool.size + budget.replicates(pool, _MOST_TRANSITIONS if extensible else None)
                in_reach = planted.bound(pool, check, pool.length, most).within(tolerance)
                if self._impatient and pool.doubt <= 0 and not in_reach:
                    raise TooWeak(f"simulated data would not show a small error in `{bound.weakest}`")
                if extensible and in_reach:
                    budget.transitions = _MOST_TRANSITIONS
            if not self._add(pool):
                return bound

    def _sharp_enough(self, pool: Pool, shift: float) -> bool:
        """Go on until a dropped prior would show, where the budget allows that."""
        weakest = min((pull for pull in self.trial.prior_pull.values() if pull >= SMALLEST_AIM), default=1.0)
        usual = self.trial.settings.max_transitions or _TRANSITIONS
        if weakest < shift and pool.size * ((shift / weakest) ** 2 - 1) < self._budget.replicates(
            pool, usual
        ):
            return False
        return any(shift <= aim and self._budget.effort >= spent for aim, spent in _AIMS)
