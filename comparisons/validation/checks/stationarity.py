"""The main check, for a transition or a loop that starts where it is told to."""

import math
from dataclasses import replace

import numpy as np

from comparisons.validation.checks.explaining import SMALLEST_AIM, explain_failure, passed
from comparisons.validation.checks.invariance import SUSPICIOUS, Pool
from comparisons.validation.checks.movement import Mixing, watch
from comparisons.validation.checks.probes import extra_entries, refuse_a_fixed_seed
from comparisons.validation.checks.trial import Trial
from comparisons.validation.results import Validation
from comparisons.validation.user.loop import Loop
from comparisons.verdict import Verdict

# Length and replicates. Most mistakes are gross, and show here within a few dozen transitions.
_SHORT_RUNS = ((1, 64), (4, 96))
_WATCHED_CHAINS = ((64, 24), (256, 24), (1024, 16), (4096, 12))
# A z cannot exceed the root of the number of replicates, so fewer would miss even a gross drift.
_LONG_RUNS = ((64, 128), (1024, 32))
# A shift is very likely found once it is expected to give this z.
_SURE_Z = 5.0
# Sampling stops at the first of these shifts that it can see, once it has made that many transitions.
_AIMS = ((0.04, 0), (0.06, 40_000), (0.1, 120_000))
_TRANSITIONS = 500_000


class TooSlow(Exception):
    """The sampler does not mix on the simulated data sets. Its steps may suit the observed one."""


class _Rejected(Exception):
    def __init__(self, pool: Pool) -> None:
        self.pool = pool


class Stationarity:
    def __init__(self, trial: Trial, *, warmup: int = 0, impatient: bool = False) -> None:
        self.trial, self._warmup, self._impatient = trial, warmup, impatient
        self._mixing: Mixing | None = None
        # A loop whose every call is long gets the replicates that a verdict needs, within reason.
        self.budget = trial.settings.max_transitions or int(
            np.clip(3_000 * trial.sampler.cost(1 + warmup), _TRANSITIONS, 6 * _TRANSITIONS)
        )

    def result(self) -> Validation:
        if isinstance(self.trial.sampler, Loop):
            refuse_a_fixed_seed(self.trial)
        try:
            return self._examine(self._warmup)
        except _Rejected as rejected:
            pool = rejected.pool
        if isinstance(self.trial.sampler, Loop) and self.trial.sampler.takes_draws:
            return self._after_a_burn_in(pool)
        return explain_failure(pool)

    def _after_a_burn_in(self, early: Pool) -> Validation:
        """Many loops set part of their own start. That spoils the first rows only, and is no mistake."""
        self._impatient = False
        mixing = self._watch()
        warmup = max(20, 10 * mixing.lag)
        if self.trial.sampler.cost(early.length) >= warmup and mixing.mixes:
            return explain_failure(early)
        try:
            result = self._examine(warmup, at_least=4 * early.size)
        except _Rejected as rejected:
            return explain_failure(rejected.pool)
        note = (
            f"Its first rows do not follow the posterior, but rows after the first {warmup:,} "
            "showed no fault. "
            "That happens when a loop sets part of its own start, or adapts: drop those rows as a burn-in."
        )
        return replace(result, notes=(note, *result.notes))

    def _examine(self, warmup: int, at_least: int = 0) -> Validation:
        trial, cheap = self.trial, self.trial.sampler.cost(1 + warmup) <= 16
        for length, replicates in _SHORT_RUNS if cheap else ():
            self._fill(Pool(trial, warmup + length), replicates)
        main = Pool(trial, warmup + 2)
        if not cheap:
            self._fill(main, 24)
        mixing = self._watch()
        # A replicate gains most in its first transitions, so many short ones see more than few long ones.
        # Where each call has a cost of its own, as with a burn-in, it pays to run on until they decorrelate.
        length = warmup + max(2, math.ceil(mixing.lag / 4) if cheap else mixing.lag)
        if trial.sampler.cost(length) > 1.5 * trial.sampler.cost(main.length):
            main = Pool(trial, length)
        main.length = length
        for length, replicates in self._long_runs():
            if trial.sampler.cost(length) > 4 * trial.sampler.cost(main.length):
                self._fill(Pool(trial, length), replicates)
        while (main.size < at_least or not self._enough(main, mixing)) and self._add(main):
            pass
        result = passed(main, mixing, self._detectable(main, mixing))
        if main.size < at_least and result.verdict == Verdict.AGREE:
            advice = "Start every variable of the loop at `start`, or raise max_transitions."
            reason = (
                "the loop's first rows are wrong, and there were too few long runs to clear the later ones."
            )
            return replace(result, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=advice)
        return result

    def _long_runs(self) -> tuple[tuple[int, int], ...]:
        """Only what carries more than the model's state from sweep to sweep can go wrong late."""
        if isinstance(self.trial.sampler, Loop):
            return _LONG_RUNS
        return _LONG_RUNS[:1] if extra_entries(self.trial) else ()

    def _watch(self) -> Mixing:
        if self._mixing:
            return self._mixing
        sampler = self.trial.sampler
        for length, chains in _WATCHED_CHAINS:
            if self._mixing and (
                chains > self._affordable(length) // 3 or sampler.cost(length) == sampler.cost(1)
            ):
                break
            if self._mixing and self._impatient and length > 1024:
                raise TooSlow
            self._mixing = watch(self.trial, chains, length)
            if self._mixing.mixes:
                break
        assert self._mixing
        return self._mixing

    def _affordable(self, length: int) -> int:
        left = (self.budget - self.trial.transitions) // self.trial.sampler.cost(length)
        return int(min(left, self.trial.starts.available))

    def _add(self, pool: Pool, most: float = math.inf) -> bool:
        size = int(min(pool.next_round(), self._affordable(pool.length), most))
        if size > 0:
            pool.test(size)
        if pool.rejected:
            raise _Rejected(pool)
        return size > 0

    def _fill(self, pool: Pool, replicates: int) -> None:
        replicates = min(replicates, self._affordable(pool.length) // 8)
        while pool.size < replicates * (4 if pool.worst > SUSPICIOUS else 1):
            if not self._add(pool, replicates):
                break

    def _detectable(self, pool: Pool, mixing: Mixing) -> float:
        """A sampler whose law is off by d sd moves a score by d * (1 - r), with noise sqrt(2 * (1 - r))."""
        if pool.size == 0 or not mixing.mixes:
            return math.inf
        variables, features = self.trial.target.variables, self.trial.quantities.features
        continuous = {name for name, variable in variables.items() if not variable.discrete}
        local = [feature.aspect == "location" and feature.variable in continuous for feature in features]
        persistence = pool.persistence[np.array(local) & (pool.variance > 1e-3)].max(initial=0)
        forgetting = max(1e-6, 1 - max(persistence, mixing.correlation ** (pool.length / mixing.lag)))
        return (_SURE_Z / math.sqrt(pool.size) + self.trial.starts.slack) * math.sqrt(2 / forgetting)

    def _enough(self, pool: Pool, mixing: Mixing) -> bool:
        detectable = self._detectable(pool, mixing)
        if pool.worst > SUSPICIOUS or detectable > self.trial.settings.tolerance:
            return False
        # Go on until a dropped prior would show, where the budget allows that.
        weakest = min((pull for pull in mixing.prior_pull.values() if pull >= SMALLEST_AIM), default=1.0)
        if weakest < detectable and pool.size * ((detectable / weakest) ** 2 - 1) < self._affordable(
            pool.length
        ):
            return False
        return any(detectable <= aim and self.trial.transitions >= spent for aim, spent in _AIMS)
