"""The main check: does the sampler keep the posterior, in its first transitions and late in a long run?"""

import math
from functools import cached_property

import numpy as np

from comparisons.validation.invariance.betting import LatePool, Pool
from comparisons.validation.invariance.explaining import describe, explain_failure
from comparisons.validation.invariance.mixing import Mixing, watch
from comparisons.validation.invariance.passing import Findings, passed
from comparisons.validation.invariance.patterns import clearest, evidence_in
from comparisons.validation.invariance.power import Bound, PlantedFaults
from comparisons.validation.invariance.probes import late_length, refuse_a_fixed_seed, same_throughout
from comparisons.validation.invariance.trial import Outcome, TooWeak, Trial
from comparisons.validation.results import FIRST_TRANSITIONS, coverage_table

SMALLEST_AIM = 0.03
"""No default run tries to see a smaller shift than this, in posterior sd."""
# Length and replicates. Most mistakes are gross, and show here within a few dozen transitions.
_SHORT_RUNS = ((1, 64), (4, 96))
# A call that costs more transitions than this has a burn-in of its own, and only long runs pay.
_CHEAP_CALL = 16
# Chains and their length. Past the two lengths below, a warm-up or the observed data are the better way.
_WATCHED_CHAINS = ((24, 64), (24, 256), (16, 1024), (12, 4096), (8, 16_384))
_LONGEST_UNTUNED, _LONGEST_IMPATIENT = 256, 1024
# A z cannot exceed the root of the number of replicates, so fewer would miss even a gross drift.
_FEWEST_REPLICATES = 32
# The rows of each long replicate that are looked at; and all rows, to know each feature's noise.
_FEWEST_ROWS, _MOST_ROWS, _ENOUGH_FOR_THE_NOISE = 64, 256, 256
# A fault that the first rows have proved is still there later if it shows again with this z, in one of so
# many features, whose own z was at least this share of the worst.
_SEEN_AGAIN, _SUSPECTS, _AS_CLEAR = 4.0, 6, 0.7
# Sampling stops at the first of these shifts that it can see, once it has spent that many transitions.
_AIMS = ((0.04, 0), (0.075, 40_000), (0.1, 120_000), (1.0, 400_000))
# The default budget, and the larger one for a sampler that it would bring within the tolerance.
_TRANSITIONS, _MOST_TRANSITIONS = 500_000, 3_000_000
# Our own work, in numbers touched: as much as a transition takes, and the most with and without a way out.
# Features that take ten transitions' worth are costly.
_WORK_A_TRANSITION, _MOST_WORK, _COSTLY = 1_000, {True: 8e8, False: 6e9}, 10_000


class NeedsTuning(Exception):
    """The loop does not mix without its warm-up."""


class _Rejected(Exception):
    """Its argument is the pool that has proved a fault."""


class _Budget:
    """Each check has one of its own."""

    def __init__(self, trial: Trial, impatient: bool) -> None:
        self._trial, self._began, self._work_before = trial, trial.effort.transitions, trial.work
        self.transitions, self._work = trial.settings.max_transitions or _TRANSITIONS, _MOST_WORK[impatient]

    @property
    def effort(self) -> float:
        own_work = (self._trial.work - self._work_before) / _WORK_A_TRANSITION
        return self._trial.effort.transitions - self._began + own_work

    def calls(self, cost: int, transitions: float | None = None) -> int:
        return int(((transitions or self.transitions) + self._began - self._trial.effort.transitions) // cost)

    def replicates(self, pool: Pool, transitions: float | None = None) -> int:
        trial = self._trial
        each = 2 * pool.rows * trial.quantities.work if pool.size else 1
        by_starts = trial.starts.available / pool.starts_each - pool.size
        by_work = (self._work + self._work_before - trial.work) / each
        return int(min(self.calls(pool.sampler.cost(pool.length), transitions), by_work, by_starts))


class InvarianceCheck:
    def __init__(self, trial: Trial) -> None:
        self.trial, self._warmup, self._impatient = trial, trial.settings.warmup or 0, trial.impatient
        self._budget = _Budget(trial, self._impatient)
        self._throughout = 0

    def result(self) -> Outcome:
        trial, sampler = self.trial, self.trial.sampler
        if sampler.stores_rows:
            refuse_a_fixed_seed(trial)
        checked: dict[Pool, Bound] = {}
        failed, cheap = None, sampler.takes_start and sampler.cost(1 + self._warmup) <= _CHEAP_CALL
        try:
            if cheap:
                self._throughout = same_throughout(trial)
                checked |= self._first_transitions()
        except _Rejected as rejected:
            failed = rejected.args[0]
        try:
            if length := 0 if self._throughout else late_length(trial, self._warmup, _FEWEST_REPLICATES):
                checked |= self._late_rows(length, failed, alone=not checked)
        except _Rejected as late:
            return (
                explain_failure(failed, *late.args)
                if failed
                else explain_failure(*late.args, only_late=cheap)
            )
        return explain_failure(failed) if failed and not length else self._passed(checked, failed)

    def _passed(self, checked: dict[Pool, Bound], failed: Pool | None) -> Outcome:
        pool = max(checked, key=lambda pool: pool.doubt if pool.size else -math.inf)
        suspect = clearest(pool) if pool.size and pool.doubt > 0 else None
        early = clearest(failed) if failed and failed.rejected else None
        burn_in = [*checked][-1].length // 2 if failed else 0
        found = Findings([*checked.values()], suspect, self._mixing, early, burn_in)
        return passed(self.trial, found, **(evidence_in(pool) if pool.size else {}))

    def _first_transitions(self) -> dict[Pool, Bound]:
        trial = self.trial
        for length, replicates in _SHORT_RUNS:
            self._fill(Pool(trial, self._warmup + length), replicates)
        mixing = self._mixing
        # A replicate gains most in its first transitions, so many short ones see more than few long ones,
        # unless starts are scarce or their features costly.
        costly = trial.quantities.work > _COSTLY
        lags = 3 if math.isfinite(trial.starts.available) else 1 if costly else 1 / 4
        self._budget = _Budget(trial, self._impatient)
        pool = Pool(trial, self._warmup + max(2, math.ceil(lags * mixing.lag)))
        check = "every iteration" if self._throughout else FIRST_TRANSITIONS
        return {pool: self._sharpen(pool, check, aims=True)}

    def _late_rows(self, length: int, failed: Pool | None, alone: bool) -> dict[Pool, Bound]:
        """Many loops set part of their own start, or adapt. That spoils the first rows, and is no mistake."""
        trial, sampler = self.trial, self.trial.sampler
        self._impatient &= failed is None
        self._budget = _Budget(trial, self._impatient)
        rows = _FEWEST_ROWS
        if not math.isfinite(trial.starts.available):
            rows = int(np.clip(2_000 * _WORK_A_TRANSITION // trial.quantities.work, _FEWEST_ROWS, _MOST_ROWS))
        pool = LatePool(trial, length, sampler.as_tuned(), rows)
        if failed:
            self._look_again(pool, failed)
        elif not trial.settings.max_transitions:
            pool.length = max(length, 16 * self._mixing.lag * self._mixing.mixes)
        return {pool: self._sharpen(pool, "late rows", aims=alone and sampler.takes_start)}

    def _look_again(self, late: Pool, failed: Pool) -> None:
        """Go on until the early fault shows again, or would have at a third of its size."""
        describe(failed)
        order = np.argsort(-np.abs(failed.z))[:_SUSPECTS]
        suspects = order[np.abs(failed.z[order]) >= _AS_CLEAR * failed.worst]
        changes = (failed.sizes * np.sqrt(failed.variance))[suspects]
        while not late.size or (late.visible(late.size)[suspects] > np.abs(changes) / 3).all():
            if not self._add(late):
                return
            if (late.z[suspects] * np.sign(changes) > _SEEN_AGAIN).any():
                raise _Rejected(late)
        failed.rejected = False

    @cached_property
    def _mixing(self) -> Mixing:
        """Ever longer chains are watched, until they mix."""
        trial, sampler = self.trial, self.trial.sampler
        mixing = watch(trial, *_WATCHED_CHAINS[0], self._warmup)
        for chains, length in _WATCHED_CHAINS[1:]:
            if mixing.mixes:
                break
            if length > _LONGEST_UNTUNED and sampler.as_tuned() is not sampler:
                raise NeedsTuning
            if length > _LONGEST_IMPATIENT and self._impatient:
                raise TooWeak("the sampler mixes too slowly on simulated data")
            if 3 * chains > self._budget.calls(cost := sampler.cost(length)) or cost == sampler.cost(1):
                break
            mixing = watch(trial, chains, length, self._warmup)
        trial.lag = mixing.lag
        return mixing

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
        trial, budget, mixing = self.trial, self._budget, self._mixing
        tolerance, extensible = trial.settings.tolerance, not trial.settings.max_transitions
        if extensible:
            least = 2 * _FEWEST_REPLICATES * pool.sampler.cost(pool.length)
            budget.transitions = max(budget.transitions, least)
        while pool.size < _FEWEST_REPLICATES and self._add(pool, _FEWEST_REPLICATES - pool.size):
            pass
        if not (pool.size and mixing.mixes):
            while self._add(pool):
                pass
            return Bound(coverage_table(), mixing.slowest)
        planted = PlantedFaults(trial, mixing.starts, mixing.rows, pool.length)
        while True:
            bound = planted.bound(pool, check, self._throughout or pool.length)
            if pool.doubt <= 0 and bound.within(tolerance):
                if not (aims and trial.settings.sharp) or self._sharp_enough(pool, bound.shift):
                    return bound
            elif pool.size * pool.rows >= _ENOUGH_FOR_THE_NOISE:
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
        lacking = pool.size * ((shift / weakest) ** 2 - 1)
        if weakest < shift and lacking < self._budget.replicates(pool, usual):
            return False
        return any(shift <= aim and self._budget.effort >= spent for aim, spent in _AIMS)
