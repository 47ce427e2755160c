"""Does the sampler leave the law of its starts unchanged?

Replicates come in rounds. The paired differences so far only screen for a suspect quantity. The verdict
comes from betting on that suspect in the next, fresh round: a stake is multiplied by 1 + b * difference
for each replicate. For a right sampler every difference has mean exactly 0, so the stakes together are
a martingale that starts at 1, and by Ville's inequality reach 1 / alpha with probability at most alpha.
That holds at any sample size, for any number of quantities and looks.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from comparisons.validation.invariance.trial import LeftTransform, Trial
from comparisons.validation.samplers.protocol import Fault, UserSampler
from comparisons.validation.values import row_count

# How far past the suspicious z an error's own must lie, to be found nine times in ten.
MARGIN = 1.3
# A larger round would mostly overshoot the replicates that are needed.
_FIRST_ROUND, _LARGEST_ROUND, _ROUND_TO_DESCRIBE = 12, 2_500, 2_000
_ROUNDING = 1e-6
"""A smaller change in a feature is none."""
# These bound the memory of one round, and of all that are kept for choosing a bet.
_MOST_NUMBERS_A_ROUND, _MOST_NUMBERS_KEPT = 2_000_000, 10_000_000
# Betting begins this far below the suspicious z, and a new stake is put in once the old has fallen to this.
_NEARLY_SUSPICIOUS, _LOST_STAKE = 0.7, 1e-3
# A bet may clip its feature at any of these quantiles, so that rare large changes do not limit its size.
_CLIPS = ((0, 1), (0.02, 0.98), (0.15, 0.85), (0.35, 0.65))
# It is this share of the best in hindsight, and one replicate may lose at most this share of the stake.
_CAUTION, _LARGEST_LOSS = 0.8, 0.95
# A sampler that adapts, or sets its own start, only approaches its law. So much of an sd is let pass.
_NOT_QUITE_CONVERGED = 0.01
_CONDITIONAL_ASPECTS = ("location", "spread", "pull", "uneven spread", "place", "width", "dependence")


def suspicious_z(tests: int) -> float:
    """Above this z the sample goes on growing. Right samplers pass it at about one look in twenty."""
    return max(3.7, float(-ndtri(0.025 / max(tests, 1))))


@dataclass(frozen=True)
class _Bet:
    feature: int
    low: float
    high: float
    size: float
    """Signed, and small enough that no replicate can take the whole stake."""
    handicap: float

    def log_factors(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        change = _clipped_change(before, after, self.low, self.high)
        return np.log1p(self.size * change - abs(self.size) * self.handicap)


def _clipped_change(before: np.ndarray, after: np.ndarray, low: float, high: float) -> np.ndarray:
    return (after.astype(float).clip(low, high) - before.astype(float).clip(low, high)).mean(axis=1)


class Pool:
    """Replicates of one length: each feature's value at the start and after the sampler."""

    rows = 1
    """The states of each replicate that are looked at."""
    starts_each = 1

    def __init__(self, trial: Trial, length: int, sampler: UserSampler | None = None) -> None:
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
        excess = np.maximum(np.abs(total) - self.size * self._allowed, 0)
        return np.sign(total) * excess / np.sqrt(squares + 1e-300)

    @property
    def worst(self) -> float:
        return float(np.abs(self.z).max())

    @property
    def doubt(self) -> float:
        """How far the worst z lies above what chance gives."""
        return self.worst - suspicious_z(self._sums.shape[1])

    @property
    def variance(self) -> np.ndarray:
        mean, mean_square = self._sums[2:] / max(self.size, 1)
        return np.maximum(mean_square - mean**2, 1e-12)

    @property
    def sizes(self) -> np.ndarray:
        """Each feature's mean change, in its own sd."""
        return self._sums[0] / self.size / np.sqrt(self.variance)

    def visible(self, size: int) -> np.ndarray:
        """The mean change in each feature that `size` replicates would very likely make suspicious."""
        z = suspicious_z(self._sums.shape[1])
        if size <= z**2 + 1:  # No z can exceed the root of the number of replicates.
            return np.full(self._sums.shape[1], np.inf)
        errors = z / math.sqrt(size - z**2) + MARGIN / math.sqrt(size)
        return _ROUNDING + self._noise * errors + self._allowed

    @property
    def _noise(self) -> np.ndarray:
        return np.sqrt(self._sums[1] / max(self.size, 1))

    @property
    def _allowed(self) -> np.ndarray:
        return self._allowance(self._noise, np.sqrt(self.variance))

    def _allowance(self, change_sd: np.ndarray, feature_sd: np.ndarray) -> np.ndarray:
        return self.trial.starts.slack * change_sd

    def values(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        """Both shaped (replicate, row)."""
        before, after = (np.concatenate([both[i][..., feature] for both in self._rounds]) for i in (0, 1))
        return before, after

    def next_round(self) -> int:
        if not self.size:
            return _FIRST_ROUND
        width = self.rows * (self.trial.target.size + len(self.trial.quantities.features))
        wanted = max(8, min(self.size // (4 if self._worth_a_bet else 2), _LARGEST_ROUND))
        return max(2, min(wanted, _MOST_NUMBERS_A_ROUND // width))

    @property
    def _worth_a_bet(self) -> bool:
        return self.doubt > -_NEARLY_SUSPICIOUS

    def _features(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Two arrays with one law, shaped (replicate, row, feature)."""
        starts, ends = self.trial.pairs(self.trial.draw(size, self.size), self.length, self.sampler)
        self.changed |= {name for name in self.sampler.stored if not np.array_equal(starts[name], ends[name])}
        return self.trial.features(starts)[:, None], self.trial.features(ends)[:, None]

    def grow(self, size: int) -> None:
        """Add a round that has no say in the verdict."""
        before, after = self._features(size)
        change = (after - before).mean(axis=1)
        change[np.abs(change) < _ROUNDING] = 0
        parts = change, change**2, before.mean(axis=1), (before**2).mean(axis=1)
        self._sums = self._sums + np.array([part.sum(axis=0, dtype=float) for part in parts])
        self.size += size
        self._rounds.append((before, after))
        while len(self._rounds) > 1 and sum(kept.size for kept, _ in self._rounds) > _MOST_NUMBERS_KEPT:
            self._rounds.pop(0)

    def try_to_grow(self, size: int) -> bool:
        """After the verdict, to describe it. False if the sampler cannot run so."""
        with suppress(Fault, LeftTransform):
            for done in range(0, size, _ROUND_TO_DESCRIBE):
                self.grow(min(size - done, _ROUND_TO_DESCRIBE))
            return True
        return False

    def test(self, size: int) -> None:
        """Add a round, and bet on it if the earlier ones raised a suspicion."""
        bet = self._best_bet() if self.size and self._worth_a_bet else None
        self.grow(size)
        if bet is None:
            return
        settings = self.trial.settings
        if self._log_stake < math.log(_LOST_STAKE):
            self._log_stake = float(np.logaddexp(self._log_stake, math.log(settings.next_share())))
        before, after = self._rounds[-1]
        path = self._log_stake + np.cumsum(bet.log_factors(before[..., bet.feature], after[..., bet.feature]))
        self._log_stake = float(path[-1])
        self.rejected = bool(path.max() >= -math.log(settings.false_alarm_rate))

    def _best_bet(self) -> _Bet | None:
        """The bet that would have gained most so far, toned down, since it was chosen in hindsight."""
        best, most, z = None, 0.0, self.z
        for feature in np.argsort(-np.abs(z))[:4]:
            before, after = self.values(feature)
            for low, high in np.quantile(np.r_[before, after], _CLIPS):
                change = _clipped_change(before, after, low, high)
                handicap = float(self._allowance(change.std(), before.clip(low, high).std()))
                edge = float(np.sign(z[feature]) * change.mean()) - handicap
                if edge <= 0:
                    continue
                size = min(_CAUTION * edge / np.mean(change**2), _LARGEST_LOSS / (high - low + handicap))
                bet = _Bet(int(feature), float(low), float(high), math.copysign(size, z[feature]), handicap)
                if (gain := bet.log_factors(before, after).sum()) > most:
                    best, most = bet, gain
        return best


class LatePool(Pool):
    """Long replicates. Many rows from the second half of each are held against as many fresh starts.

    Scores within a conditional have much the same law for every data set, so that a few chains give the
    power of thousands of pairs. The other features depend on the data, and keep their own start.
    """

    def __init__(self, trial: Trial, length: int, sampler: UserSampler, rows: int) -> None:
        super().__init__(trial, length, sampler)
        self.rows, self.starts_each = rows, rows + 1
        self.changed = set(sampler.stored)

    def _allowance(self, change_sd: np.ndarray, feature_sd: np.ndarray) -> np.ndarray:
        return max(self.trial.starts.slack, _NOT_QUITE_CONVERGED) * feature_sd

    def _features(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        trial, used = self.trial, self.size * self.starts_each
        starts, rows = trial.chains(trial.draw(size, used), self.length, self.sampler, kept=self.rows)
        shape = size, row_count(rows), -1
        after = trial.features(trial.row_by_row(starts, rows)).reshape(shape)
        before = trial.features(trial.as_stored(trial.draw(size * shape[1], used + size))).reshape(shape)
        if not trial.starts.one_data_set:
            paired = [feature.aspect not in _CONDITIONAL_ASPECTS for feature in trial.quantities.features]
            before[..., paired] = trial.features(starts)[:, None, paired]
        return before, after
