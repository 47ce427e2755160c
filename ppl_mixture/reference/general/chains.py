"""What a run of either sampler gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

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
