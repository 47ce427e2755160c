"""The options of one validation, with its random streams and its count of transitions."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

FALSE_ALARM_RATE = 0.001
"""Low enough for a test suite that validates dozens of samplers at every commit."""
TOLERANCE = 0.15
"""In posterior sd. An ordinary sampler can be held to it within seconds."""

type OwnQuantities = Mapping[str, Callable[[dict[str, Any], dict[str, Any]], Any]]


@dataclass
class Effort:
    """The transitions of the user's sampler, in all checks together."""

    transitions: float = 0.0
    to_explain: float = 0.0
    """Those of them that came after a failure, to describe it."""

    @contextmanager
    def explaining(self) -> Iterator[None]:
        began = self.transitions
        try:
            yield
        finally:
            self.to_explain += self.transitions - began


@dataclass(frozen=True)
class CheckSettings:
    """A changed copy shares the streams, the stakes and the effort of its original."""

    seed: int
    false_alarm_rate: float
    tolerance: float
    max_transitions: int | None
    quantities: OwnQuantities
    executor: Executor | None
    warmup: int | None
    reference: dict[str, np.ndarray] | None
    """The user's own draws of the posterior, in place of PyMC's fit."""
    sharp: bool = True
    """Go on past the tolerance while that is cheap."""
    effort: Effort = field(default_factory=Effort)
    _stakes: "count[int]" = field(default_factory=count)
    _streams: "count[int]" = field(default_factory=count)

    def next_seed(self) -> np.random.SeedSequence:
        """A new stream. They are handed out in a fixed order, whoever runs them."""
        return np.random.SeedSequence(self.seed, spawn_key=(next(self._streams),))

    def next_share(self) -> float:
        """A share of the false-alarm rate for one more test: 1/2, 1/6, 1/12, ..., which sum to 1."""
        taken = next(self._stakes)
        return 1 / ((taken + 1) * (taken + 2))

    def next_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.next_seed())
