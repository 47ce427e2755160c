"""The options of one validation."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from comparisons.validation.results import Method, Validation
from comparisons.verdict import Verdict

FALSE_ALARM_RATE = 0.001
TOLERANCE = 0.15

type Quantity = Callable[[dict[str, Any], dict[str, Any]], Any]


@dataclass(frozen=True)
class CheckSettings:
    seed: int
    false_alarm_rate: float
    tolerance: float
    max_transitions: int | None
    quantities: Mapping[str, Quantity]
    executor: Executor | None
    sharp: bool = True
    """Go on past the tolerance while that is cheap."""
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

    def result(
        self, verdict: Verdict, reason: str, advice: str, method: Method, **details: Any
    ) -> Validation:
        return Validation(verdict, reason, advice, method, self.seed, self.false_alarm_rate, **details)
