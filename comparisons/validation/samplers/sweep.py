"""The adapter for a transition: named blocks that are applied in turn. A step is one block with no name."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from comparisons.validation.model.target import TargetModel
from comparisons.validation.samplers.protocol import Fault, Task, Trail, UserSampler
from comparisons.validation.samplers.signatures import adapted
from comparisons.validation.samplers.users_code import seeded_and_quiet
from comparisons.validation.values import Point, Values, as_shaped, points_and_data
from ppl_mixture.support.errors import InputError

type Step = Callable[..., Any]


class Sweep(UserSampler):
    noun, method = "the step", "transition"

    def __init__(self, step: Step | Mapping[str, Step], target: TargetModel) -> None:
        if isinstance(step, list | tuple):
            raise InputError("Give the blocks names, in a dict: {'mu': draw_mu, 'sigma2': draw_sigma2}.")
        steps = {str(name): f for name, f in step.items()} if isinstance(step, Mapping) else {None: step}
        if not steps:
            raise InputError("The dict of blocks is empty. Give at least one function.")
        self._steps = {name: adapted(f, ("state", "data", "rng"), _called(name)) for name, f in steps.items()}
        self.blocks, self.functions = list(steps), list(steps.values())
        self._variables, self.stored = target.variables, list(target.variables)

    def only(self, blocks: Sequence[str | None]) -> "Sweep":
        part = copy.copy(self)
        part.blocks, part.functions = blocks, [self._steps[name] for name in blocks]
        part.share = len(blocks) / len(self._steps)
        return part

    def __call__(self, task: Task) -> Values:
        rows, each, values = self._run(task), len(task.picks(task.length)), {}
        for name in self.stored:
            shape, column = self._variables[name].shape, [row.get(name) for row in rows]
            stacked = as_shaped(column, (len(rows), *shape))
            if stacked is None or any(value is None for value in column):
                shaped = [as_shaped(value, shape) for value in column]
                if wrong := [index for index, value in enumerate(shaped) if value is None]:
                    fault = Fault(f"gave `{name}` the wrong shape", variable=name)
                    raise fault.at(task.starts, task.data, wrong[0] // each)
                stacked = np.array(shaped)
            values[name] = stacked.reshape(-1, each, *shape)
        return values

    def trail(self, task: Task, replicate: int, *, forgetful: bool = False) -> Trail:
        trail: Trail = []
        with suppress(Fault):  # The trail then ends before the block that raised.
            self._run(task, replicate, trail, forgetful)
        return trail

    def _run(
        self, task: Task, watched: int = -1, trail: Trail | None = None, forgetful: bool = False
    ) -> list[Point]:
        blocks = [(name, self._steps[name]) for name in self.blocks]
        rows, picks = [], set(task.picks(task.length).tolist())
        with seeded_and_quiet(self.functions, task.seed) as rng:
            for index, (state, data) in enumerate(points_and_data(task.starts, task.data)):
                notes = trail if index == watched else None
                if notes is not None:
                    notes.append((None, _snapshot(state)))
                for sweep in range(task.length):
                    if forgetful:
                        state = {name: state[name] for name in self._variables}
                    for name, block in blocks:
                        try:
                            changes = block(state, data, rng)
                        except (Exception, SystemExit) as error:
                            raise Fault.from_error(error).at(task.starts, task.data, index) from None
                        state.update(changes if type(changes) is dict else self._as_changes(changes, name))
                        if notes is not None:
                            notes.append((name, _snapshot(state)))
                    if sweep in picks:
                        rows.append(_snapshot(state))
                if notes is not None:
                    break
        return rows

    def _as_changes(self, returned: Any, block: str | None) -> Mapping[str, Any]:
        if returned is None or isinstance(returned, Mapping):  # None: it changed the state in place.
            return returned or {}
        if isinstance(returned, tuple) and returned and isinstance(returned[0], Mapping):  # (state, accepted)
            return returned[0]
        name = next(iter(self._variables)) if len(self._variables) == 1 else block
        if name is not None and name in self._variables and not isinstance(returned, tuple):
            return {name: returned}
        example = ", ".join(f"{name!r}: ..." for name in self._variables)
        raise InputError(
            f"{_called(block)} returned a {type(returned).__name__}. "
            f"Return a dict of the variables that it changes: {{{example}}}."
        )


def _called(block: str | None) -> str:
    return "step" if block is None else f"Block `{block}`"


def _snapshot(state: Mapping[str, Any]) -> Point:
    return {name: x.copy() if isinstance(x, np.ndarray | list) else x for name, x in state.items()}
