"""What the checks may ask of a sampler of any form: the protocol, its unit of work, and its failure."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comparisons.files.python_file import user_traceback
from comparisons.validation.model.target import TargetModel
from comparisons.validation.results import Method
from comparisons.validation.samplers.users_code import OUR_FOLDER
from comparisons.validation.settings import CheckSettings
from comparisons.validation.values import Point, Values, count, points_and_data, spread_out, take

_NO_KEY = (
    "It was handed a NumPy Generator, and may expect something else. For a JAX key, wrap it and pass "
    "jax.random.key(rng.integers(2**31))."
)


@dataclass(frozen=True)
class Task:
    """A few replicates with a seed of their own, which any worker runs alike."""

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


@dataclass(eq=False)
class Fault(Exception):
    """A failure that needs no statistics. Every field has a default, since pickle sets them afterwards."""

    problem: str = ""
    """Completes a sentence about the sampler or block: "gave `mu[1]` the value nan"."""
    advice: str = ""
    variable: str | None = None
    block: str | None = None
    replicate: int = 0
    state: Point | None = None
    data: Point | None = None
    traceback: str | None = None
    certain: bool = True
    """No data set and no prior, however extreme, would excuse it."""
    extreme_start: bool = False
    excuse: str = ""
    """Why this is a slip in how it was handed over, which leaves open whether it is right."""

    @staticmethod
    def from_error(error: BaseException) -> "Fault":
        miscalled = isinstance(error, TypeError | AttributeError) and "Generator" in str(error)
        return Fault(
            f"raised {type(error).__name__}: {error}",
            traceback=user_traceback(error, starts_at=lambda file: not file.startswith(OUR_FOLDER)),
            certain=not isinstance(error, ArithmeticError | ValueError),
            excuse=_NO_KEY * miscalled,
        )

    def at(self, starts: Values, data: Values, replicate: int) -> "Fault":
        """The same, with the state and the data from which that replicate began."""
        state, given = next(points_and_data(take(starts, [replicate]), take(data, [replicate])))
        how_called = (
            f"It is called with dicts: the state has {', '.join(state)}, and data has "
            f"{', '.join(data) or 'nothing'}. `result.state` and `result.data` repeat the error."
        )
        advice = how_called if self.traceback else self.advice
        return replace(self, advice=advice, replicate=replicate, state=state, data=given)

    def told_of(self, subject: str) -> dict[str, Any]:
        """The fields of a result that reports it."""
        shared = ("advice", "variable", "block", "state", "data", "traceback")
        return {"reason": f"{subject} {self.problem.rstrip('.')}."} | {k: getattr(self, k) for k in shared}


type Trail = list[tuple[str | None, Point]]
"""The start of one replicate, then each block with the state that it left."""


class UserSampler(ABC):
    """A user's code, adapted. An adapter overrides what its form can do, and the checks ask nothing else."""

    noun: str
    method: Method
    functions: Sequence[Callable[..., Any]]
    """The user's own, whose generators are seeded and whose modules travel to the workers."""
    stored: Sequence[str] = ()
    """The variables that it returns."""
    takes_start = True
    takes_draws = True
    """It can be told how long to run."""
    usual_draws = 0
    stores_rows = False
    """Its own code holds the loop, so it can go wrong in seeding, in storing rows and in later iterations."""
    blocks: Sequence[str | None] = ()
    """The parts that can be run alone, and between which the state can be watched."""
    share = 1.0
    """The part of a whole sweep that it makes."""

    @abstractmethod
    def __call__(self, task: Task) -> Values:
        """Arrays shaped (replicate, row, ...). Raises the Fault of the first replicate that gave none."""

    def attempt(self, task: Task) -> Values:
        """The same, for a probe: empty after a Fault."""
        with suppress(Fault):
            return self(task)
        return {}

    def run_once(self, task: Task) -> None:
        """Call the user's code once for `task.length` iterations, so that its lines can be followed."""
        self.attempt(task)

    def cost(self, length: int) -> int:
        """The transitions that one replicate takes."""
        return length

    def start_at(self, target: TargetModel, points: Values) -> Values:
        """What it is given as its start."""
        return {name: points[name] for name in target.variables}

    def try_out(self, target: TargetModel, sample: Values, settings: CheckSettings) -> None:
        """Learn whatever only a call can show, from the first point of `sample`. May raise a Fault."""
        return

    def as_tuned(self) -> "UserSampler":
        """With the warm-up that its user would give it. Itself, if it has none."""
        return self

    def without_its_start(self) -> "UserSampler | None":
        """As it runs when it is given no start, if that is optional. It has yet to be tried out."""
        return None

    @property
    def unmatched(self) -> Mapping[str, tuple[int, ...] | None]:
        """Names in its rows that the model lacks, with the shape of one draw if they hold draws."""
        return {}

    def carries_on(self, task: Task, more: int) -> bool:
        """Stopped after `task.length` rows and started again, does it make the very rows of a longer run?

        Then it holds nothing but what it returns, and does late exactly what it does first.
        """
        return False

    def only(self, blocks: Sequence[str | None]) -> "UserSampler":
        """Some of its `blocks`, in this order."""
        return self

    def trail(self, task: Task, replicate: int, *, forgetful: bool = False) -> Trail:
        """Every state of one replicate. `forgetful` drops, before each sweep, what it added to the state."""
        return []
