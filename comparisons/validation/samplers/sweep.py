"""A user's transition: one function, or named blocks that are applied in turn."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from comparisons.validation.model.values import Values, Variable, points_and_data
from comparisons.validation.samplers.protocol import Stopped, Task, Trail, snapshot
from comparisons.validation.samplers.signatures import Adapted
from comparisons.validation.samplers.users_code import seeded_and_quiet
from ppl_mixture.support.errors import InputError

type Step = Callable[..., Any]


class Sweep:
    noun = "the step"
    takes_start = True

    def __init__(self, step: Step | Mapping[str, Step], variables: Mapping[str, Variable]) -> None:
        if isinstance(step, list | tuple):
            raise InputError("Give the blocks names, in a dict: {'mu': draw_mu, 'sigma2': draw_sigma2}.")
        named = isinstance(step, Mapping)
        steps: Mapping[Any, Step] = step if isinstance(step, Mapping) else {None: step}
        if not steps:
            raise InputError("The dict of blocks is empty. Give at least one function.")
        self.blocks: dict[str | None, Adapted] = {
            str(name) if named else None: Adapted(
                function, ("state", "data", "rng"), f"Block `{name}`" if named else "step"
            )
            for name, function in steps.items()
        }
        self.variables = variables
        self.stored: Sequence[str] = list(variables)
        self._keeps_extras = True

    @property
    def functions(self) -> Sequence[Step]:
        return [block.function for block in self.blocks.values()]

    def only(self, names: Sequence[str | None]) -> "Sweep":
        part = copy.copy(self)
        part.blocks = {name: self.blocks[name] for name in names}
        return part

    def storing(self, names: Sequence[str]) -> "Sweep":
        part = copy.copy(self)
        part.stored = names
        return part

    def without_memory(self) -> "Sweep":
        """Entries that it adds to the state are dropped before each sweep."""
        forgetful = copy.copy(self)
        forgetful._keeps_extras = False
        return forgetful

    def as_tuned(self) -> "Sweep":
        return self

    def cost(self, length: int) -> int:
        return length

    def __call__(self, task: Task) -> Values | Stopped:
        rows = self._run(task)
        return rows if isinstance(rows, Stopped) else self._stacked(rows, len(task.picks(task.length)))

    def trail(self, task: Task, index: int) -> Trail:
        """Run the task again, and note every state of one replicate."""
        trail: Trail = []
        self._run(task, index, trail)
        return trail

    def _run(
        self, task: Task, watched: int = -1, trail: Trail | None = None
    ) -> list[dict[str, Any]] | Stopped:
        blocks = [(name, block.direct()) for name, block in self.blocks.items()]
        rows, picks = [], set(task.picks(task.length).tolist())
        with seeded_and_quiet(self.functions, task.seed) as rng:
            for index, (state, data) in enumerate(points_and_data(task.starts, task.data)):
                notes = trail if index == watched else None
                if notes is not None:
                    notes.append((None, snapshot(state)))
                for sweep in range(task.length):
                    if not self._keeps_extras:
                        state = {name: state[name] for name in self.variables}
                    for name, block in blocks:
                        try:
                            changes = block(state, data, rng)
                        except (Exception, SystemExit) as error:
                            return Stopped.by(error, index)
                        state.update(changes if type(changes) is dict else self._as_changes(changes, name))
                        if notes is not None:
                            notes.append((name, snapshot(state)))
                    if sweep in picks:
                        rows.append(snapshot(state))
                if notes is not None:
                    break
        return rows

    def _as_changes(self, returned: Any, block: str | None) -> Mapping[str, Any]:
        if returned is None:  # It changed the state in place.
            return {}
        if isinstance(returned, Mapping):
            return returned
        if isinstance(returned, tuple) and returned and isinstance(returned[0], Mapping):  # (state, accepted)
            return returned[0]
        name = next(iter(self.variables)) if len(self.variables) == 1 else block
        if name is not None and name in self.variables and not isinstance(returned, tuple):
            return {name: returned}
        example = ", ".join(f"{name!r}: ..." for name in self.variables)
        raise InputError(
            f"{'step' if block is None else f'Block `{block}`'} returned a {type(returned).__name__}. "
            f"Return a dict of the variables that it changes: {{{example}}}."
        )

    def _stacked(self, rows: list[dict[str, Any]], per_replicate: int) -> Values | Stopped:
        values = {}
        for name in self.stored:
            variable, column = self.variables[name], [row.get(name) for row in rows]
            stacked = as_shaped(column, (len(rows), *variable.shape))
            if stacked is None or any(value is None for value in column):
                shaped = [as_shaped(value, variable.shape) for value in column]
                if wrong := [index for index, value in enumerate(shaped) if value is None]:
                    return Stopped(wrong[0] // per_replicate, f"gave `{name}` the wrong shape", variable=name)
                stacked = np.array(shaped)
            values[name] = stacked.reshape(-1, per_replicate, *variable.shape)
        return values


def as_shaped(value: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """The numbers in `value`, if it has this shape apart from axes of length 1."""
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return None
    fits = [n for n in array.shape if n != 1] == [n for n in shape if n != 1]
    return array.reshape(shape) if fits and value is not None else None
