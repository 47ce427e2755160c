"""The unit of work: a few replicates with a seed of their own, which any worker runs alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from comparisons.files.python_file import user_traceback
from comparisons.validation.model.values import Values, count, spread_out, take
from comparisons.validation.samplers.users_code import OUR_FOLDER


@dataclass(frozen=True)
class Task:
    starts: Values
    data: Values
    length: int
    """Sweeps to make, or rows to ask for."""
    seed: np.random.SeedSequence
    kept: int = 1
    """How many rows of each chain's second half to keep, the last among them. 0: the whole chain."""

    def picks(self, rows: int) -> np.ndarray:
        if self.kept <= 1:
            return np.arange(rows - 1 if self.kept else 0, rows)
        return rows - 1 - spread_out(rows - rows // 2, self.kept)[::-1]

    def split(self, replicates: int) -> list["Task"]:
        parts = [slice(first, first + replicates) for first in range(0, count(self.starts), replicates)]
        return [
            replace(self, starts=take(self.starts, part), data=take(self.data, part), seed=seed)
            for part, seed in zip(parts, self.seed.spawn(len(parts)), strict=True)
        ]


@dataclass(frozen=True)
class Stopped:
    """A replicate that gave no usable result."""

    index: int
    problem: str
    """Completes a sentence about the sampler: "raised IndexError: ..."."""
    advice: str = ""
    traceback: str | None = None
    numerical: bool = False
    """Extreme numbers could do this to right code."""
    variable: str | None = None
    miscalled: bool = False
    """It took the generator for something else, such as a JAX key."""

    @staticmethod
    def by(error: BaseException, index: int) -> "Stopped":
        text = user_traceback(error, starts_at=lambda file: not file.startswith(OUR_FOLDER))
        numerical = isinstance(error, ArithmeticError | ValueError)
        miscalled = isinstance(error, TypeError | AttributeError) and "Generator" in str(error)
        problem = f"raised {type(error).__name__}: {error}"
        return Stopped(index, problem, traceback=text, numerical=numerical, miscalled=miscalled)


type Trail = list[tuple[str | None, dict[str, Any]]]
"""The start of one replicate, then each block with the state that it left."""


class Sampler(Protocol):
    """A user's transition or loop."""

    noun: str
    stored: Sequence[str]
    """The variables that it returns."""
    takes_start: bool

    def as_tuned(self) -> "Sampler":
        """With the warm-up that its user would give it. Itself, if it has none."""

    @property
    def functions(self) -> Sequence[Callable[..., Any]]: ...

    def cost(self, length: int) -> int:
        """The transitions that one replicate takes."""

    def __call__(self, task: Task) -> Values | Stopped:
        """Arrays shaped (replicate, row, ...)."""


def snapshot(state: Mapping[str, Any]) -> dict[str, Any]:
    return {name: x.copy() if isinstance(x, np.ndarray | list) else x for name, x in state.items()}
