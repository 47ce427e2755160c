"""A user's whole loop, called with whatever its parameters ask for."""

import copy
import re
from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter
from typing import Any

import numpy as np

from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, count, points_and_data, row_count, take
from comparisons.validation.samplers.protocol import Stopped, Task
from comparisons.validation.samplers.rows import RowReader, UnevenRows, WrongShape, recover
from comparisons.validation.samplers.signatures import parameters_of, required
from comparisons.validation.samplers.tracing import jumps_taken
from comparisons.validation.samplers.users_code import seeded_and_quiet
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
_LONGEST_REQUEST = 2**15
# What a loop gets that wants a warm-up and has no default for it.
_WARMUP = 500
DROPPED_ROWS = (
    "A rejected proposal must store the current state again, so that there is a row for every iteration. "
    "Keeping only accepted draws gives too little weight to the states that are hard to leave."
)


class Loop:
    noun = "the loop"

    def __init__(self, run: Any, target: TargetModel, names: Sequence[str] | None) -> None:
        self.functions: Sequence[Callable[..., Any]] = [run]
        self._roles = _roles(run, target)
        roles = {role for role, _ in self._roles.values()}
        self.takes_start = bool(roles & {"start", "start of"})
        self.takes_draws = "draws" in roles
        defaults = {p.name: p.default for p in parameters_of(run, "run") if p.name in self._roles}
        asked = {role: defaults[name] for name, (role, _) in self._roles.items()}
        self.usual_draws = asked["draws"] if isinstance(asked.get("draws"), int) else 0
        self._usual_warmup = _WARMUP if asked.get("warmup") is Parameter.empty else asked.get("warmup", 0)
        # From its own start a loop needs its own burn-in.
        self._warmup = 0 if self.takes_start or asked.get("warmup") is Parameter.empty else self._usual_warmup
        self._tuned: Loop | None = None
        self._free = list(target.variables)
        self._names = names
        self._requests: dict[int, tuple[int, int]] = {}
        self._unstored_iterations = 0
        self._recovered: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {}
        self.stored: Sequence[str] = []

    def try_out(self, target: TargetModel, sample: Values, seed: np.random.SeedSequence) -> Stopped | None:
        """Learn what the loop returns and what a call costs, from the first point of `sample`."""
        self._tuned = None
        derived = target.deterministics(sample)
        starts = {name: sample[name] for name in target.variables} | derived
        shapes = {name: values.shape[1:] for name, values in starts.items()}
        self._read = RowReader(shapes, self._names, self._free[0] if len(self._free) == 1 else None)
        self._probe = Task(take(starts, slice(1)), take(target.data(sample), slice(1)), 0, seed)
        _, rows = self._shortest_call(2)
        if isinstance(rows, Stopped):
            return rows
        for name in self._free:
            if name not in rows and (
                how := recover(sample[name], {k: derived[k] for k in rows if k in derived})
            ):
                self._recovered[name] = how
        sources = {source for source, _ in self._recovered.values()}
        self.stored = [
            name for name in shapes if (name in rows and name not in sources) or name in self._recovered
        ]
        self._unstored_iterations = self._count_unstored_iterations()
        return None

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
        """As it runs when it is given none, if it can be. It has yet to be tried out."""
        starts = {name for name, (role, _) in self._roles.items() if role in ("start", "start of")}
        if not starts or any(
            required(p) for p in parameters_of(self.functions[0], "run") if p.name in starts
        ):
            return None
        own = copy.copy(self)
        own._roles = {name: role for name, role in self._roles.items() if name not in starts}
        own.takes_start, own._warmup, own._requests, own._recovered = False, self._usual_warmup, {}, {}
        return own

    @property
    def unmatched(self) -> list[str]:
        return list(self._read.unmatched)

    def might_stand_for(self, shape: tuple[int, ...]) -> list[str]:
        """The names that the model lacks, and whose draws have this shape."""
        return [name for name, found in self._read.unmatched.items() if found == shape]

    def run_once(self, rows: int) -> None:
        self._probe_once(self._request(1)[0] + rows)

    def _shortest_call(self, rows: int) -> tuple[int, Values | Stopped]:
        """Ask for more until enough rows come back: a loop may drop a burn-in, thin, or fail when short."""
        draws, first_failure = rows, None
        while True:
            result = self._probe_once(draws)
            if isinstance(result, Stopped):
                first_failure = first_failure or result
            elif row_count(result) >= rows:
                return draws, result
            if not self.takes_draws or draws >= (
                2048 if isinstance(result, Stopped) else max(_LONGEST_REQUEST, 64 * rows)
            ):
                break
            draws *= 2
        if isinstance(result, Stopped):
            return draws, result
        if row_count(result) == 0:
            return draws, Stopped(0, "returned no rows", DROPPED_ROWS)
        return draws, result

    def _probe_once(self, draws: int) -> Values | Stopped:
        ((start, data),) = points_and_data(self._probe.starts, self._probe.data)
        with seeded_and_quiet(self.functions, self._probe.seed) as rng:
            return self._call(0, start, data, draws, rng)

    def _count_unstored_iterations(self) -> int:
        """A burn-in that is written into the loop costs time, so it counts toward the budget.

        Its length shows in the lines of Python that a short and a longer call execute.
        """
        short = self._request(1)[0]
        lines = [jumps_taken(partial(self.run_once, more)).total() for more in (0, 64)]
        per_iteration = (lines[1] - lines[0]) / 64
        unstored = lines[0] / per_iteration - short if per_iteration >= 2 else 0
        return int(unstored) if unstored >= 50 else 0

    def _request(self, length: int) -> tuple[int, int]:
        """What to ask for so that `length` rows follow the first, and the iterations that this takes."""
        if length not in self._requests:
            draws, rows = self._shortest_call(length + 1)
            made = 0 if isinstance(rows, Stopped) else row_count(rows)
            chains = 1 if isinstance(rows, Stopped) else len(next(iter(rows.values())))
            self._requests[length] = draws, chains * (max(draws, made) if self.takes_draws else made)
        return self._requests[length]

    def cost(self, length: int) -> int:
        return max(1, self._request(length)[1]) + self._unstored_iterations

    def __call__(self, task: Task) -> Values | Stopped:
        draws, kept, lengths = self._request(task.length)[0], [], set()
        with seeded_and_quiet(self.functions, task.seed) as rng:
            for index, (start, data) in enumerate(points_and_data(task.starts, task.data)):
                rows = self._call(index, start, data, draws, rng)
                if isinstance(rows, Stopped):
                    return rows
                lengths.add(row_count(rows))
                if stop := _unusable(index, rows, lengths):
                    return stop
                chain = rng.integers(count(rows)) if count(rows) > 1 else 0
                picks = task.picks(row_count(rows))
                kept.append({name: x[chain, picks] for name, x in rows.items()})
        return self._as_stored({name: np.array([rows[name] for rows in kept]) for name in kept[0]})

    def _as_stored(self, values: Values) -> Values:
        with np.errstate(all="ignore"):
            values = values | {name: undo(values[source]) for name, (source, undo) in self._recovered.items()}
        return {name: values[name] for name in self.stored}

    def carries_on(self, task: Task, more: int) -> bool:
        """Stopped after `task.length` rows and started again, does it make the very rows of a longer run?

        Then it holds nothing but what it returns, and does late exactly what it does first.
        """
        tuned = self.as_tuned()
        first, second = tuned._request(task.length)[0], self._request(more)[0]

        def run(loop: Loop, starts: Values, draws: int, rng: np.random.Generator) -> Values:
            rows = loop._call(0, *next(points_and_data(starts, task.data)), draws, rng)
            return {} if isinstance(rows, Stopped) or count(rows) > 1 else take(self._as_stored(rows), 0)

        with seeded_and_quiet(self.functions, task.seed) as rng:
            whole = run(tuned, task.starts, first + second, rng)
        with seeded_and_quiet(self.functions, task.seed) as rng:
            ends = {
                name: x[-1:].astype(task.starts[name].dtype)
                for name, x in run(tuned, task.starts, first, rng).items()
            }
            rest = run(self, task.starts | ends, second, rng)
        if not (whole and rest) or count(whole) < count(rest) + 2:
            return False
        # A loop whose first row is its start makes one transition fewer in each call.
        ends_of_whole = (slice(-count(rest) + 1 - late, count(whole) - late) for late in range(3))
        return any(
            all(np.allclose(whole[name][end], rows[1:], 1e-9, 0) for name, rows in rest.items())
            for end in ends_of_whole
        )

    def _call(
        self, index: int, start: dict[str, Any], data: dict[str, Any], draws: int, rng: np.random.Generator
    ) -> Values | Stopped:
        offered = {"data": data, "start": start, "draws": draws, "rng": rng, "warmup": self._warmup}
        arguments = {}
        for parameter, (role, name) in self._roles.items():
            if name:
                arguments[parameter] = (start if role == "start of" else data)[name]
            else:
                arguments[parameter] = int(rng.integers(2**31 - 2**20)) if role == "seed" else offered[role]
        try:
            returned = self.functions[0](**arguments)
        except (Exception, SystemExit) as error:
            return Stopped.by(error, index)
        try:
            return self._read(returned)
        except UnevenRows as uneven:
            return Stopped(index, f"returned {uneven}", DROPPED_ROWS)
        except WrongShape as wrong:
            advice = "Return a row per draw, with the model's shape after it."
            return Stopped(index, wrong.args[1], advice, variable=wrong.args[0])


def moves(rows: Values) -> bool:
    """Are there enough different values that two chains cannot match by chance?"""
    return any(len(np.unique(x[0], axis=0)) > (3 if (x % 1).any() else 20) for x in rows.values())


def _unusable(index: int, rows: Values, lengths: set[int]) -> Stopped | None:
    if len(lengths) > 1 or 0 in lengths:
        counts = " and ".join(f"{length:,}" for length in sorted(lengths))
        return Stopped(index, f"returned {counts} rows when asked for the same number of draws", DROPPED_ROWS)
    several = len(next(iter(rows.values()))) > 1
    if several and all(np.array_equal(x[0], x[1]) for x in rows.values()) and moves(rows):
        advice = "Give each chain a seed of its own, or seed once before the loop over chains."
        return Stopped(index, "returned chains that are copies of each other", advice)
    return None


def _roles(run: Callable[..., Any], target: TargetModel) -> dict[str, tuple[str, str | None]]:
    """For each parameter that we can fill: its role, and the variable that it stands for, if one."""
    data_names = [*target.observed, *target.covariates]
    start_names = [*target.variables, *(value.name for value in target.model.deterministics)]
    roles: dict[str, tuple[str, str | None]] = {}
    parameters = parameters_of(run, "run")
    for parameter in parameters:
        name = parameter.name
        of = re.sub(rf"^({_START})_|_({_START})$", "", name)
        if name in data_names:
            roles[name] = "data", name
        elif of in start_names and (of != name or required(parameter)):
            roles[name] = "start of", of
        elif role := next(
            (role for role, pattern in _ROLES.items() if re.fullmatch(pattern, name.lower())), None
        ):
            roles[name] = role, None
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
