"""Runs a sampler from fresh starts, stops at any fault, and keeps count."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from comparisons.validation.invariance.impossible_values import first_impossible, traced
from comparisons.validation.model.labels import Labels
from comparisons.validation.model.quantities import Quantities
from comparisons.validation.model.starts import Starts
from comparisons.validation.results import Validation
from comparisons.validation.samplers.parallel import run_tasks
from comparisons.validation.samplers.protocol import Fault, Task, UserSampler
from comparisons.validation.samplers.rows import DROPPED_ROWS
from comparisons.validation.settings import CheckSettings
from comparisons.validation.values import Values, count, join, only, row_count, spread_out, take, unmoved
from comparisons.verdict import Verdict

TRANSITIONS_A_TASK = 128
"""Fixed, so that a seed gives one result on any number of workers."""
# Arrays of this size are quick in NumPy, and small in memory.
_NUMBERS_AT_ONCE = 1_000_000
# Of a long chain of a large model, only some rows are held against the support, but at least these.
_FEWEST_ROWS, _NUMBERS_A_CHAIN = 32, _NUMBERS_AT_ONCE // 16


class LeftTransform(Exception):
    """The sampler does not keep to a transform, such as `ordered`, that changes the posterior."""


class TooWeak(Exception):
    """Simulated data cannot give the power in time, and the observed may. The message says why."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outcome(Validation):
    """A result that later checks may still overturn, with the trial that gave it."""

    trial: "Trial"
    fault: Fault | None = None
    ran: bool = True
    """False: there were no starts to run from."""

    @property
    def agrees(self) -> bool:
        return self.verdict == Verdict.AGREE

    @property
    def disagrees(self) -> bool:
        return self.verdict == Verdict.DISAGREE

    def undecided(self, reason: str, advice: str) -> Self:
        return replace(self, verdict=Verdict.INCONCLUSIVE, reason=reason, advice=advice)

    def excused(self, because: str, advice: str = "") -> Self:
        reason = f"{self.reason} That may be no mistake, because {because}."
        return self.undecided(reason, f"{advice} {self.advice}".strip())

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def covering(self, more: pd.DataFrame) -> Self:
        return replace(self, coverage=pd.concat([self.coverage, more], ignore_index=True))


@dataclass(eq=False)
class Trial:
    sampler: UserSampler
    starts: Starts
    settings: CheckSettings
    free: bool = False
    """The starts ignore the model's transforms, so the sampler may too."""
    view: Callable[[Values], Values] | None = None
    """Sets aside part of every state before it is looked at."""
    impatient: bool = False
    """Raise TooWeak rather than end without the power."""
    replicates: int = 0
    work: float = 0.0
    """About how many numbers the features have touched."""
    lag: int = 1
    """The transitions after which a state is mostly forgotten, once chains have been watched."""
    prior_pull: dict[str, float] = field(default_factory=dict)
    """For each variable, how far its prior term moves the posterior, in sd."""

    def __post_init__(self) -> None:
        self.target, self.effort = self.starts.target, self.settings.effort
        self.sorted_by: str | None = None
        """Components are compared in the order of this variable."""

    def conclude(self, verdict: Verdict, reason: str, advice: str = "", **details: Any) -> Outcome:
        details = {"method": self.sampler.method, "replicates": self.replicates, "trial": self} | details
        seed, rate = self.settings.seed, self.settings.false_alarm_rate
        return Outcome(verdict, reason, advice, seed=seed, false_alarm_rate=rate, **details)

    @cached_property
    def labels(self) -> Labels | None:
        return Labels.find(self.target, self.starts.sample)

    @cached_property
    def quantities(self) -> Quantities:
        sample = self.in_order(self._with_derived(self.starts.sample))
        return Quantities(self.target, self.sampler.stored, sample, self.settings.quantities)

    def features(self, values: Values) -> np.ndarray:
        self.work += count(values) * self.quantities.work
        return self.quantities(values)

    def _with_derived(self, points: Values) -> Values:
        stores_derived = not set(self.sampler.stored) <= points.keys()
        return points | self.target.deterministics(points) if stores_derived else points

    def as_stored(self, points: Values) -> Values:
        """Starts, as the sampler's rows would show them."""
        points = self._with_derived(points)
        return self.in_order(only(points, [*self.sampler.stored, *self.target.observed]))

    def draw(self, size: int, used: int = 0) -> Values:
        """`used`: the starts that this test has had before."""
        return self.starts.draw(size, self.settings.next_rng(), used)

    def task(self, points: Values, length: int, *, kept: int = 1) -> Task:
        starts = self.sampler.start_at(self.target, points)
        return Task(starts, self.target.data(points), length, self.settings.next_seed(), kept)

    def pairs(self, points: Values, length: int, sampler: UserSampler | None = None) -> tuple[Values, Values]:
        """The starts, and where the sampler took them. Each has its data."""
        before, rows = self.chains(points, length, sampler, kept=1)
        after = before | take(rows, np.s_[:, 0])
        for name in rows:  # Rounding is no move.
            after[name] = np.where(unmoved(after[name], before[name]), before[name], after[name])
        return before, after

    def chains(
        self, points: Values, length: int, sampler: UserSampler | None = None, *, kept: int = 0
    ) -> tuple[Values, Values]:
        """The starts, and rows shaped (replicate, row, ...), both with only what the sampler stores."""
        sampler = sampler or self.sampler
        whole = self.task(points, length, kept=kept)
        tasks = whole.split(max(1, TRANSITIONS_A_TASK // sampler.cost(length)))
        done: list[Values] = []
        for task, result in zip(tasks, run_tasks(sampler, tasks, self.settings.executor), strict=True):
            replicates = result.replicate + 1 if isinstance(result, Fault) else count(result)
            self.replicates += replicates
            self.effort.transitions += replicates * sampler.cost(length) * sampler.share
            if isinstance(result, Fault):
                raise traced(self.target, sampler, task, result)
            done.append(result)
        if len({row_count(rows) for rows in done}) > 1:
            raise Fault("returned different numbers of rows for the same number of draws", DROPPED_ROWS)
        rows = join(done)
        self._refuse_impossible(sampler, points, tasks, rows)
        before = only(whole.starts, rows) | only(points, self.target.observed)
        return self._aligned(before, rows)

    def _refuse_impossible(
        self, sampler: UserSampler, points: Values, tasks: list[Task], rows: Values
    ) -> None:
        # A loop's first row is often its start, filled in only in part.
        first_row = min(1, row_count(rows) - 1)
        most = max(_FEWEST_ROWS, _NUMBERS_A_CHAIN // self.target.size)
        rows = take(rows, np.s_[:, first_row + spread_out(row_count(rows) - first_row, most)])
        at_once = max(1, _NUMBERS_AT_ONCE // (row_count(rows) * self.target.size))
        for first in range(0, count(rows), at_once):
            part = slice(first, first + at_once)
            if fault := first_impossible(self.target, self.row_by_row(take(points, part), take(rows, part))):
                number, index = divmod(first + fault.replicate // row_count(rows), count(tasks[0].starts))
                task = tasks[number]
                raise traced(self.target, sampler, task, fault.at(task.starts, task.data, index))

    def row_by_row(self, points: Values, rows: Values) -> Values:
        """Every row as a point of its own, with its replicate's data."""
        length = row_count(rows)
        values = {name: array.reshape(-1, *array.shape[2:]) for name, array in rows.items()}
        if self.starts.one_data_set:
            return self.target.with_observed(values)
        return values | {name: np.repeat(points[name], length, axis=0) for name in self.target.observed}

    def _aligned(self, before: Values, rows: Values) -> tuple[Values, Values]:
        """Where labels mean nothing, a sampler may sort them and the model not, or the other way round."""
        last = before | take(rows, np.s_[:, -1])
        if self.sorted_by is None:
            self.sorted_by = self._sorting_needed(before, last)
        if self.sorted_by is None and self.view is None:
            return before, rows
        states = self.in_order(self.row_by_row(before, rows))
        return self.in_order(before), {name: states[name].reshape(rows[name].shape) for name in rows}

    def _sorting_needed(self, before: Values, after: Values) -> str | None:
        left = not self.free and not self.target.within_transforms(after).all()
        first_round = self.replicates == count(before)
        if not (left or first_round):
            return None
        was, now = (self.labels.sorted_keys(values) if self.labels else [] for values in (before, after))
        if not left:
            return next((key for key in now if key not in was), None)
        if len(self.target.constrained) > 1 or self.target.constrained[0] not in was:
            raise LeftTransform
        return self.target.constrained[0]

    def in_order(self, values: Values) -> Values:
        values = self.view(values) if self.view else values
        return self.labels.sorted_by(self.sorted_by, values) if self.labels and self.sorted_by else values
