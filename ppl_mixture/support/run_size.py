"""How long a run is, and the limits on that."""

from dataclasses import dataclass

from ppl_mixture.support.errors import InputError, whole_number

# Four chains, as R-hat wants, and draws enough for an ESS in the thousands.
DRAWS, WARMUP, CHAINS = 2000, 500, 4
# So many numbers take 2 GB. More chains than this are surely a slip.
MAX_STORED_NUMBERS, MAX_CHAINS = 250_000_000, 1000


@dataclass(frozen=True)
class RunSize:
    """`draws` are kept from each of `chains`, after `warmup` that are not."""

    draws: int = DRAWS
    warmup: int = WARMUP
    chains: int = CHAINS

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", whole_number("draws", self.draws, 1))
        object.__setattr__(self, "warmup", whole_number("warmup", self.warmup, 0))
        object.__setattr__(self, "chains", whole_number("chains", self.chains, 1, MAX_CHAINS))

    def require_room(self, numbers_per_draw: int) -> "RunSize":
        needed = max(self.draws, self.warmup) * self.chains * numbers_per_draw
        if needed > MAX_STORED_NUMBERS:
            raise InputError(
                f"{self.chains} chains of {max(self.draws, self.warmup):,} draws would store {needed:,} "
                f"numbers, past the limit of {MAX_STORED_NUMBERS:,}. Keep fewer draws, and thin instead."
            )
        return self
