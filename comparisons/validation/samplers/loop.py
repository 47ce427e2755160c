"""The adapter for a whole loop, with or without a start. It is passed what its parameters ask for."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from inspect import Parameter
from typing import Any

import numpy as np

from comparisons.validation.model.target import TargetModel
from comparisons.validation.samplers.protocol import Fault, Task, UserSampler
from comparisons.validation.samplers.rows import DROPPED_ROWS, RowReader, recover
from comparisons.validation.samplers.signatures import parameters_of, required
from comparisons.validation.samplers.users_code import jumps_taken, seeded_and_quiet
from comparisons.validation.settings import CheckSettings
from comparisons.validation.values import Point, Values, count, points_and_data, row_count, take
from ppl_mixture.support.errors import InputError

_START = "start|init|initial"
_ROLES = {
    "data": "data",
    "start": rf"({_START}|starting)s?(_?(state|val(ue)?s?|point|params))?|state",
    "draws": r"(n|num|no|number_of|total)?_?(draws?|iter(ation)?s?|samples|steps|sweeps|sims?|mcmc)",
    "warmup": r"(n|num)?_?(burn(_?in)?|warm_?up|tune)",
    "rng": "rng|generator",
    "seed": "seed|random_seed|random_state",
}
# A loop may drop a burn-in, or fail when short. It is asked for up to so many draws, in each case,
# and for so many to a row.
_LONGEST_REQUEST, _LONGEST_FAILING, _MOST_THINNING = 2**15, 2_048, 64
# What a loop gets that wants a warm-up and has no default for it.
_WARMUP = 500
# Fewer unstored iterations than this may be only the lines that set the loop up.
_SHORTEST_BURN_IN = 50
# Two chains do not match by chance in more than this many real values, or whole numbers.
_REALS, _WHOLE_NUMBERS = 3, 20


class Loop(UserSampler):
    noun, stores_rows = "the loop", True

    def __init__(self, run: Any, target: TargetModel, names: Sequence[str] | None) -> None:
        self.functions, self._names = [run], names
        self._defaults = {parameter.name: parameter.default for parameter in parameters_of(run, "run")}
        self._pass(_roles(run, target))

    def _pass(self, roles: dict[str, tuple[str, str | None]]) -> None:
        """Call it with these parameters from now on."""
        self._roles, asked = roles, {role: self._defaults[name] for name, (role, _) in roles.items()}
        self.takes_start, self.takes_draws = "start" in asked, "draws" in asked
        self.method = "loop" if self.takes_start else "calibration"
        self.usual_draws = asked["draws"] if isinstance(asked.get("draws"), int) else 0
        self._usual_warmup = _WARMUP if asked.get("warmup") is Parameter.empty else asked.get("warmup", 0)
        # From its own start a loop needs its own burn-in.
        self._warmup = 0 if self.takes_start or asked.get("warmup") is Parameter.empty else self._usual_warmup
        self._tuned: Loop | None = None
        self._requests: dict[int, tuple[int, int]] = {}
        self._unstored_iterations = 0
        self._recovered: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {}

    def start_at(self, target: TargetModel, points: Values) -> Values:
        return super().start_at(target, points) | target.deterministics(points)

    def try_out(self, target: TargetModel, sample: Values, settings: CheckSettings) -> None:
        """Learn what the loop returns, and what a call costs."""
        free, starts, self._tuned = list(target.variables), self.start_at(target, sample), None
        shapes = {name: values.shape[1:] for name, values in starts.items()}
        self._read = RowReader(shapes, self._names, free[0] if len(free) == 1 else None)
        self._probe = Task(
            take(starts, slice(1)), take(target.data(sample), slice(1)), 0, settings.next_seed()
        )
        _, rows = self._shortest_call(2)
        if isinstance(rows, Fault):
            raise rows.at(self._probe.starts, self._probe.data, 0)
        derived = {name: starts[name] for name in rows if name not in free}
        for name in free:
            if name not in rows and (how := recover(sample[name], derived)):
                self._recovered[name] = how
        direct = rows.keys() - {source for source, _ in self._recovered.values()}
        self.stored = [name for name in shapes if name in direct or name in self._recovered]
        self._unstored_iterations = self._count_unstored_iterations()

    def as_tuned(self) -> "Loop":
        """From a start in the posterior no warm-up is needed. But the code after it may differ."""
        if self._warmup == self._usual_warmup:
            return self
        if self._tuned is None:
            tuned = self._tuned = copy.copy(self)
            tuned._warmup, tuned._requests = self._usual_warmup, {}
            if self.stored:
                tuned._unstored_iterations = tuned._count_unstored_iterations()
        return self._tuned

    def without_its_start(self) -> "Loop | None":
        starts = {name for name, (role, _) in self._roles.items() if role == "start"}
        if not starts or any(self._defaults[name] is Parameter.empty for name in starts):
            return None
        own = copy.copy(self)
        own._pass({name: role for name, role in self._roles.items() if name not in starts})
        own._warmup = own._usual_warmup
        return own

    @property
    def unmatched(self) -> Mapping[str, tuple[int, ...] | None]:
        return self._read.unmatched

    def run_once(self, task: Task) -> None:
        self._probe_once(task, self._request(1)[0] + task.length)

    def _probe_once(self, task: Task, draws: int) -> Values | Fault:
        try:
            with seeded_and_quiet(self.functions, task.seed) as rng:
                return self._call(*next(points_and_data(task.starts, task.data)), draws, rng)
        except Fault as fault:
            return fault

    def _shortest_call(self, rows: int) -> tuple[int, Values | Fault]:
        """Ask for more until enough rows come back: a loop may drop a burn-in, thin, or fail when short."""
        draws, longest = rows, max(_LONGEST_REQUEST, _MOST_THINNING * rows)
        while True:
            made = self._probe_once(self._probe, draws)
            if isinstance(made, Fault):
                if not self.takes_draws or draws >= _LONGEST_FAILING:
                    return draws, made
            elif row_count(made) >= rows or not self.takes_draws or draws >= longest:
                return draws, made if row_count(made) else Fault("returned no rows", DROPPED_ROWS)
            draws *= 2

    def _count_unstored_iterations(self, more: int = 64) -> int:
        """A burn-in that is written into the loop costs time, so it counts toward the budget.

        Its length shows in the lines of Python that a short and a longer call execute.
        """
        short, tasks = self._request(1)[0], (self._probe, replace(self._probe, length=more))
        lines = [jumps_taken(partial(self.run_once, task)).total() for task in tasks]
        per_iteration = (lines[1] - lines[0]) / more
        unstored = lines[0] / per_iteration - short if per_iteration >= 2 else 0
        return int(unstored) if unstored >= _SHORTEST_BURN_IN else 0

    def _request(self, length: int) -> tuple[int, int]:
        """What to ask for so that `length` rows follow the first, and the iterations that this takes."""
        if length not in self._requests:
            draws, rows = self._shortest_call(length + 1)
            chains, made = (1, 0) if isinstance(rows, Fault) else (count(rows), row_count(rows))
            self._requests[length] = draws, chains * (max(draws, made) if self.takes_draws else made)
        return self._requests[length]

    def cost(self, length: int) -> int:
        return max(1, self._request(length)[1]) + self._unstored_iterations

    def __call__(self, task: Task) -> Values:
        draws, kept, lengths = self._request(task.length)[0], [], set()
        with seeded_and_quiet(self.functions, task.seed) as rng:
            for index, (start, data) in enumerate(points_and_data(task.starts, task.data)):
                try:
                    rows = self._call(start, data, draws, rng)
                    lengths.add(row_count(rows))
                    _refuse_unusable(rows, lengths)
                except Fault as fault:
                    raise fault.at(task.starts, task.data, index) from None
                chain = rng.integers(count(rows)) if count(rows) > 1 else 0
                kept.append(take(rows, (chain, task.picks(row_count(rows)))))
        return self._as_stored({name: np.array([rows[name] for rows in kept]) for name in kept[0]})

    def _as_stored(self, values: Values) -> Values:
        with np.errstate(all="ignore"):
            values = values | {name: undo(values[source]) for name, (source, undo) in self._recovered.items()}
        return {name: values[name] for name in self.stored}

    def carries_on(self, task: Task, more: int) -> bool:
        tuned = self.as_tuned()
        first, second = tuned._request(task.length)[0], self._request(more)[0]

        def run(loop: Loop, starts: Values, draws: int, rng: np.random.Generator) -> Values:
            with suppress(Fault):
                if count(rows := loop._call(*next(points_and_data(starts, task.data)), draws, rng)) == 1:
                    return take(self._as_stored(rows), 0)
            return {}

        with seeded_and_quiet(self.functions, task.seed) as rng:
            whole = run(tuned, task.starts, first + second, rng)
        with seeded_and_quiet(self.functions, task.seed) as rng:
            begun = run(tuned, task.starts, first, rng)
            ends = {name: x[-1:].astype(task.starts[name].dtype) for name, x in begun.items()}
            rest = run(self, task.starts | ends, second, rng)
        if not (whole and rest) or count(whole) < count(rest) + 2:
            return False
        # A loop whose first row is its start makes one transition fewer in each call.
        ends_of_whole = (slice(-count(rest) + 1 - late, count(whole) - late) for late in range(3))
        return any(
            all(np.allclose(whole[name][end], rows[1:], 1e-9, 0) for name, rows in rest.items())
            for end in ends_of_whole
        )

    def _call(self, start: Point, data: Point, draws: int, rng: np.random.Generator) -> Values:
        offered: Point = {"data": data, "start": start, "draws": draws, "rng": rng, "warmup": self._warmup}
        arguments = {}
        for parameter, (role, name) in self._roles.items():
            value: Any = int(rng.integers(2**31 - 2**20)) if role == "seed" else offered[role]
            arguments[parameter] = value[name] if name else value
        try:
            returned = self.functions[0](**arguments)
        except (Exception, SystemExit) as error:
            raise Fault.from_error(error) from None
        return self._read(returned)


def varied(rows: Values) -> bool:
    """Are there enough different values that two chains cannot match by chance?"""
    return any(
        len(np.unique(x[0], axis=0)) > (_REALS if (x % 1).any() else _WHOLE_NUMBERS) for x in rows.values()
    )


def _refuse_unusable(rows: Values, lengths: set[int]) -> None:
    if len(lengths) > 1 or 0 in lengths:
        counts = " and ".join(f"{length:,}" for length in sorted(lengths))
        raise Fault(f"returned {counts} rows when asked for the same number of draws", DROPPED_ROWS)
    if count(rows) > 1 and all(np.array_equal(x[0], x[1]) for x in rows.values()) and varied(rows):
        advice = "Give each chain a seed of its own, or seed once before the loop over chains."
        raise Fault("returned chains that are copies of each other", advice)


def _roles(run: Callable[..., Any], target: TargetModel) -> dict[str, tuple[str, str | None]]:
    """For each parameter that we can fill: its role, and the variable that it stands for, if one."""
    data_names = [*target.observed, *target.covariates]
    start_names = [*target.variables, *(value.name for value in target.model.deterministics)]
    roles: dict[str, tuple[str, str | None]] = {}
    for parameter in parameters_of(run, "run"):
        name = parameter.name
        of = re.sub(rf"^({_START})_|_({_START})$", "", name)
        if name in data_names:
            roles[name] = "data", name
        elif of in start_names and (of != name or required(parameter)):
            roles[name] = "start", of
        elif fitting := [role for role, pattern in _ROLES.items() if re.fullmatch(pattern, name.lower())]:
            roles[name] = fitting[0], None
        elif required(parameter):
            raise InputError(
                f"validate does not know what to pass for `{name}` in run. It fills in data, start, draws, "
                f"rng, seed and the model's data ({', '.join(data_names)}). If `{name}` is a covariate, "
                f"declare it as pm.Data({name!r}, ...). Otherwise give it a value: "
                f"run=functools.partial(your_function, {name}=...)."
            )
    if target.observed and all(role != "data" for role, _ in roles.values()):
        raise InputError(
            f"run takes no data, but validate must try it on data sets of its own. Give it a parameter "
            f"`data`, a dict with {', '.join(data_names)}."
        )
    return roles
