"""What a run of either sampler gives, and what the search for modes asks of a sampler."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ppl_mixture.reference.general.graph import Point

type Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Chains:
    """Every array is shaped (chain, draw, ...)."""

    variables: Arrays
    """The free variables, and their value variables."""
    positions: np.ndarray
    """The vectors that the sampler itself moved."""
    stats: Arrays
    thin: int = 1

    @property
    def divergent_share(self) -> float:
        """Of all transitions, including those that thinning dropped."""
        return float(self.stats["divergent_share"].mean())

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> "Chains":
        return combined([self], lambda arrays: arrays[0][index])

    def point(self, chain: int, draw: int = -1) -> Point:
        return {name: values[chain, draw] for name, values in self.variables.items()}


def combined(
    runs: Sequence[Chains], join: Callable[[list[np.ndarray]], np.ndarray] = np.concatenate
) -> Chains:
    """Apply `join` to each set of like arrays. By default this gathers the runs' chains."""
    return Chains(
        {name: join([run.variables[name] for run in runs]) for name in runs[0].variables},
        join([run.positions for run in runs]),
        {name: join([run.stats[name] for run in runs]) for name in runs[0].stats},
        runs[0].thin,
    )


class Sampler(Protocol):
    name: str
    scouts: int
    """How many short runs it can afford in a search for modes."""

    def can_start_at(self, point: Point) -> bool: ...

    def run(
        self,
        starts: Sequence[Point],
        draws: int,
        warmup: int,
        rng: np.random.Generator,
        thin: int = 1,
        acceptance: float = 0.85,
    ) -> Chains:
        """A chain from each start."""

    def scout(self, starts: Sequence[Point], rng: np.random.Generator) -> Chains:
        """A short chain from each start. One that fails may be left out."""

    def heights(self, chains: Chains) -> np.ndarray:
        """The log density of each position."""

    def learn_from(self, chains: Chains, rng: np.random.Generator) -> bool:
        """If these chains diverged or mixed badly, look for a better way. True if it took one up."""
