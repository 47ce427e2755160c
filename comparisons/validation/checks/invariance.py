"""Does the sampler leave the law of its starts unchanged?

Replicates come in rounds. The paired differences so far only screen for a suspect quantity. The verdict
comes from betting on that suspect in the next, fresh round: a stake is multiplied by 1 + b * difference
for each replicate. For a right sampler every difference has mean exactly 0, so the stakes together are
a martingale that starts at 1, and by Ville's inequality reach 1 / alpha with probability at most alpha.
That holds at any sample size, for any number of quantities and looks.
"""

import math
from dataclasses import dataclass

import numpy as np

from comparisons.validation.checks.trial import Trial
from comparisons.validation.user.tasks import Sampler

SUSPICIOUS = 3.7
"""While any quantity's z is above this, the sample goes on growing."""
_WORTH_A_BET = 3.0
_FIRST_ROUND = 12
_MOST_NUMBERS_A_ROUND = 1_000_000
_MOST_NUMBERS_KEPT = 10_000_000


@dataclass(frozen=True)
class _Bet:
    feature: int
    low: float
    high: float
    size: float
    """Signed, and small enough that no replicate can take the whole stake."""
    handicap: float

    def log_factors(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        change = np.clip(after.astype(float), self.low, self.high) - np.clip(
            before.astype(float), self.low, self.high
        )
        return np.log1p(self.size * change - abs(self.size) * self.handicap)


class Pool:
    """Replicates of one length: each feature's value at the start and after the sampler."""

    def __init__(self, trial: Trial, length: int, sampler: Sampler | None = None) -> None:
        self.trial, self.length, self.sampler = trial, length, sampler or trial.sampler
        self.size = 0
        self.rejected = False
        self.changed: set[str] = set()
        self._rounds: list[tuple[np.ndarray, np.ndarray]] = []
        self._sums = np.zeros((4, 1))
        self._log_stake = -math.inf

    @property
    def z(self) -> np.ndarray:
        """Each feature's summed change over its root sum of squares, less what the starts may be off by."""
        total, squares = self._sums[:2]
        z = total / np.sqrt(squares + 1e-300)
        return np.sign(z) * np.maximum(np.abs(z) - self.trial.starts.slack * math.sqrt(self.size), 0)

    @property
    def worst(self) -> float:
        return float(np.abs(self.z).max())

    @property
    def variance(self) -> np.ndarray:
        mean, mean_square = self._sums[2:] / self.size
        return np.maximum(mean_square - mean**2, 1e-12)

    @property
    def sizes(self) -> np.ndarray:
        """Each feature's mean change, in its own sd."""
        return self._sums[0] / self.size / np.sqrt(self.variance)

    @property
    def persistence(self) -> np.ndarray:
        """Each feature's correlation between start and end."""
        return 1 - self._sums[1] / self.size / (2 * self.variance)

    def values(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        before, after = (np.concatenate([both[i][:, feature] for both in self._rounds]) for i in (0, 1))
        return before, after

    def next_round(self) -> int:
        if self.size == 0:
            return _FIRST_ROUND
        growth = 0.25 if self.worst > _WORTH_A_BET else 0.5
        width = self.trial.target.unknowns + self.trial.target.observations + self._sums.shape[1]
        return max(8, min(int(self.size * growth), _MOST_NUMBERS_A_ROUND // width))

    def grow(self, size: int) -> None:
        """Add a round that has no say in the verdict."""
        starts, ends = self.trial.pairs(size, self.length, self.sampler)
        self.changed |= {name for name in self.sampler.stored if not np.array_equal(starts[name], ends[name])}
        before, after = self.trial.quantities(starts), self.trial.quantities(ends)
        change = after - before
        change[np.abs(change) < 1e-6] = 0  # Rounding is no change.
        sums = [x.sum(axis=0, dtype=float) for x in (change, change**2, before, before**2)]
        self._sums = self._sums + np.array(sums)
        self.size += size
        self._rounds.append((before, after))
        while sum(kept.size for kept, _ in self._rounds) > _MOST_NUMBERS_KEPT:
            self._rounds.pop(0)

    def test(self, size: int) -> None:
        """Add a round, and bet on it if the earlier ones raised a suspicion."""
        bet = self._best_bet() if self.size and self.worst > _WORTH_A_BET else None
        self.grow(size)
        if bet is None:
            return
        settings = self.trial.settings
        if self._log_stake < math.log(1e-3):
            self._log_stake = float(np.logaddexp(self._log_stake, math.log(settings.next_share())))
        before, after = self._rounds[-1]
        path = self._log_stake + np.cumsum(bet.log_factors(before[:, bet.feature], after[:, bet.feature]))
        self._log_stake = float(path[-1])
        self.rejected = bool(path.max() >= -math.log(settings.false_alarm_rate))

    def _best_bet(self) -> _Bet | None:
        """The bet that would have gained most so far, toned down, since it was chosen in hindsight."""
        best, most, z = None, 0.0, self.z
        for feature in np.argsort(-np.abs(z))[:4]:
            before, after = self.values(feature)
            for low, high in np.quantile(
                np.r_[before, after], [[0, 1], [0.02, 0.98], [0.15, 0.85], [0.35, 0.65]]
            ):
                change = np.clip(after, low, high) - np.clip(before, low, high)
                handicap = self.trial.starts.slack * float(change.std())
                edge = float(np.sign(z[feature]) * change.mean()) - handicap
                if edge <= 0:
                    continue
                size = min(
                    0.8 * edge / float(np.mean(change.astype(float) ** 2)),
                    0.95 / float(high - low + handicap),
                )
                bet = _Bet(int(feature), float(low), float(high), math.copysign(size, z[feature]), handicap)
                if (gain := bet.log_factors(before, after).sum()) > most:
                    best, most = bet, gain
        return best
