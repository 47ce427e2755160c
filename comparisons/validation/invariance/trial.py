"""Runs a sampler from fresh starts, stops at any fault, and keeps count."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from comparisons.validation.invariance.impossible_values import (
    Fault,
    fault_of,
    first_bad_state,
    first_impossible,
)
from comparisons.validation.model.labels import Labels
from comparisons.validation.model.quantities import Quantities
from comparisons.validation.model.starts import Starts, extreme
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import (
    Values,
    count,
    join,
    points_and_data,
    row_count,
    spread_out,
    take,
)
from comparisons.validation.samplers.loop import DROPPED_ROWS, Loop
from comparisons.validation.samplers.parallel import run_tasks
from comparisons.validation.samplers.protocol import Sampler, Stopped, Task
from comparisons.validation.samplers.sweep import Sweep
from comparisons.validation.settings import CheckSettings

TRANSITIONS_A_TASK = 128
"""Fixed, so that a seed gives one result on any number of workers."""
_NUMBERS_AT_ONCE = 1_000_000
# Of a long chain of a large model, only some rows are held against the support, but at least these.
_FEWEST_ROWS = 32


class LeftTransform(Exception):
    """The sampler does not keep to a transform, such as `ordered`, that changes the posterior."""


class Trial:
    def __init__(
        self,
        target: TargetModel,
        sampler: Sampler,
        starts: Starts,
        settings: CheckSettings,
        *,
        free: bool = False,
        view: Callable[[Values], Values] | None = None,
    ) -> None:
        """`free`: the starts ignore the model's transforms, so the sampler may too.

        `view` sets aside part of every state before it is looked at.
        """
        self.target, self.sampler, self.starts, self.settings = target, sampler, starts, settings
        self.free, self.view = free, view
        self._keeps_transforms = bool(target.constrained) and not free
        self.transitions = 0.0
        self.replicates = 0
        self.work = 0.0
        """About how many numbers the features have touched."""
        self.lag = 1
        """The transitions after which a state is mostly forgotten, once chains have been watched."""
        self.prior_pull: dict[str, float] = {}
        self.sorted_by: str | None = None
        """Components are compared in the order of this variable."""

    @cached_property
    def labels(self) -> Labels | None:
        return Labels.find(self.target, self.starts.sample)

    @cached_property
    def quantities(self) -> Quantities:
        sample = self.in_order(self._with_derived(self.starts.sample))
        return Quantities(self.target, self.sampler.stored, sample, self.settings.quantities)

    def with_sampler(self, sampler: Sampler, view: Callable[[Values], Values] | None = None) -> "Trial":
        other = Trial(
            self.target, sampler, self.starts, self.settings, free=self.free, view=view or self.view
        )
        other.transitions, other.replicates = self.transitions, self.replicates
        return other

    def features(self, values: Values) -> np.ndarray:
        self.work += count(values) * self.quantities.work
        return self.quantities(values)

    def _with_derived(self, points: Values) -> Values:
        stores_derived = not set(self.sampler.stored) <= points.keys()
        return points | self.target.deterministics(points) if stores_derived else points

    def as_stored(self, points: Values) -> Values:
        """Starts, as the sampler's rows would show them."""
        points = self._with_derived(points)
        return self.in_order({name: points[name] for name in (*self.sampler.stored, *self.target.observed)})

    def draw(self, size: int, used: int = 0) -> Values:
        """`used`: the starts that this test has had before."""
        return self.starts.draw(size, self.settings.next_rng(), used)

    def task(self, points: Values, length: int, *, kept: int = 1) -> Task:
        starts = {name: points[name] for name in self.target.variables}
        if isinstance(self.sampler, Loop):
            starts |= self.target.deterministics(points)
        return Task(starts, self.target.data(points), length, self.settings.next_seed(), kept)

    def pairs(self, points: Values, length: int, sampler: Sampler | None = None) -> tuple[Values, Values]:
        """The starts, and where the sampler took them. Each has its data."""
        before, rows = self.chains(points, length, sampler, kept=1)
        after = before | {name: array[:, 0] for name, array in rows.items()}
        for name in rows:  # Rounding is no move.
            after[name] = np.where(np.isclose(after[name], before[name], 1e-12, 0), before[name], after[name])
        return before, after

    def chains(
        self, points: Values, length: int, sampler: Sampler | None = None, *, kept: int = 0
    ) -> tuple[Values, Values]:
        """The starts, and rows shaped (replicate, row, ...), both with only what the sampler stores."""
        sampler = sampler or self.sampler
        whole = self.task(points, length, kept=kept)
        tasks = whole.split(max(1, TRANSITIONS_A_TASK // sampler.cost(length)))
        done: list[Values] = []
        for task, result in zip(tasks, run_tasks(sampler, tasks, self.settings.executor), strict=True):
            if isinstance(result, Stopped):
                self._charge(sampler, result.index + 1, length)
                fault = fault_of(result, *_point(task, result.index))
                raise self._examined(fault, sampler, task, result.index)
            self._charge(sampler, count(result), length)
            done.append(result)
        if len({row_count(rows) for rows in done}) > 1:
            raise Fault("returned different numbers of rows for the same number of draws", DROPPED_ROWS)
        starts, rows = whole.starts, join(done)
        self._refuse_impossible_rows(sampler, points, tasks, rows)
        before = {name: starts[name] for name in rows} | {name: points[name] for name in self.target.observed}
        return self._aligned(before, rows)

    def _charge(self, sampler: Sampler, replicates: int, length: int) -> None:
        share = 1.0
        if isinstance(sampler, Sweep) and isinstance(self.sampler, Sweep):
            share = len(sampler.blocks) / len(self.sampler.blocks)
        self.replicates += replicates
        self.transitions += replicates * sampler.cost(length) * share

    def _refuse_impossible_rows(
        self, sampler: Sampler, points: Values, tasks: list[Task], rows: Values
    ) -> None:
        # A loop's first row is often its start, filled in only in part.
        first_row = min(1, row_count(rows) - 1)
        looked_at = first_row + spread_out(
            row_count(rows) - first_row, max(_FEWEST_ROWS, _NUMBERS_AT_ONCE // self.target.size // 16)
        )
        rows = {name: array[:, looked_at] for name, array in rows.items()}
        at_once = max(1, _NUMBERS_AT_ONCE // (row_count(rows) * self.target.size))
        for first in range(0, count(rows), at_once):
            part = slice(first, first + at_once)
            if found := first_impossible(self.target, self.row_by_row(take(points, part), take(rows, part))):
                number, index = divmod(first + found[0] // row_count(rows), count(tasks[0].starts))
                state, data = _point(tasks[number], index)
                raise self._examined(replace(found[1], state=state, data=data), sampler, tasks[number], index)

    def _examined(self, fault: Fault, sampler: Sampler, task: Task, index: int) -> Fault:
        """Add the block that went wrong, and whether the start could have broken right code too."""
        if isinstance(sampler, Sweep):
            fault = self._traced(sampler, task, index, fault)
        start = take(task.starts | task.data, [index])
        fault.extreme_start = bool(extreme(self.target, start, certainty=1e-9)[0])
        return fault

    def _traced(self, sweep: Sweep, task: Task, index: int, fault: Fault) -> Fault:
        """An exception is often the effect of an impossible value that an earlier block left."""
        trail = sweep.trail(task, index)
        if not trail or fault.data is None:
            return fault
        if cause := first_bad_state(self.target, trail, fault.data):
            return replace(cause, traceback=fault.traceback)
        names = list(sweep.blocks)
        if fault.traceback and len(trail) <= task.length * len(names):
            return replace(fault, block=names[(len(trail) - 1) % len(names)], state=trail[-1][1])
        return fault

    def row_by_row(self, points: Values, rows: Values) -> Values:
        """Every row as a point of its own, with its replicate's data."""
        length = row_count(rows)
        values = {name: array.reshape(-1, *array.shape[2:]) for name, array in rows.items()}
        if self.starts.one_data_set:
            return self.target.with_observed(values)
        return values | {name: np.repeat(points[name], length, axis=0) for name in self.target.observed}

    def _aligned(self, before: Values, rows: Values) -> tuple[Values, Values]:
        """Where labels mean nothing, a sampler may sort them and the model not, or the other way round."""
        last = before | {name: array[:, -1] for name, array in rows.items()}
        if self.sorted_by is None:
            self.sorted_by = self._sorting_needed(before, last)
        if self.sorted_by is None and self.view is None:
            return before, rows
        states = self.in_order(self.row_by_row(before, rows))
        return self.in_order(before), {name: states[name].reshape(rows[name].shape) for name in rows}

    def _sorting_needed(self, before: Values, after: Values) -> str | None:
        left = self._keeps_transforms and not self.target.within_transforms(after).all()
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


def _point(task: Task, index: int) -> tuple[dict[str, Any], dict[str, Any]]:
    return next(points_and_data(take(task.starts, [index]), take(task.data, [index])))
