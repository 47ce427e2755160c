"""How every sampler opens and closes a run: its seed, its random numbers, and its clock."""

from typing import Any

import numpy as np

from ppl_mixture.support.compiling import cpu_seconds
from ppl_mixture.support.seeds import resolve_seed


class Stamp:
    """Each `stream`, by default the sampler's name, gets random numbers of its own from one seed."""

    def __init__(self, sampler: str, seed: int | None, stream: str | None = None) -> None:
        self.sampler, self.seed, self.began = sampler, resolve_seed(seed), cpu_seconds()
        self.rng = np.random.default_rng([self.seed, *(stream or sampler).encode()])

    def record(self, **entries: Any) -> dict[str, Any]:
        """The run's record, with the CPU time that it has taken until now."""
        seconds = cpu_seconds() - self.began
        return {"sampler": self.sampler, "seed": self.seed, **entries, "cpu_seconds": seconds}
