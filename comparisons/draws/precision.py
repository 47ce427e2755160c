"""How finely draws were stored, so that rounding is not taken for a difference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_SINGLE, _DOUBLE = float(np.finfo(np.float32).eps), float(np.finfo(float).eps)
# A single-precision number is printed with at most this many digits.
_SINGLE_DIGITS = 9
# With more digits than this, a number counts as not rounded.
_MOST_DIGITS = 12
# A few operations leave an error of this many units in the last place.
_LAST_PLACES = 8
# A grid has at least so many repeated points, and over this share of them are evenly spaced.
_FEWEST_POINTS, _EVEN_SHARE = 3, 0.5
# Weights that were normalised and then saved with few digits sum to one within this.
SUM_TO_ONE = 0.01
# So many values show how all were written.
_SAMPLE = 300
# Powers of ten beyond these underflow or overflow in the arithmetic here.
_TINY, _HUGE = 1e-290, 1e300
# From end to end of a grid, as of one in logs, the log of its step may drift by this much ...
_DRIFT = 20
# ... but by no more than this from one step to the next.
MOST_STEP_CHANGE = 0.2
# Values closer than this share of the draws' width are one point, reached by different arithmetic.
SAME_POINT = 1e-9


@dataclass(frozen=True)
class Precision:
    digits: float
    """Significant digits. Infinite if the numbers were not written out as text."""
    decimals: float
    relative: float
    """The spacing of the floating-point type."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Precision":
        """Whole numbers count as exact."""
        sample = values.flat[np.random.default_rng(0).integers(values.size, size=_SAMPLE)].astype(float)
        sample = sample[np.isfinite(sample) & (np.abs(sample) > _TINY)]
        if not (sample % 1).any():
            return EXACT
        exponents = np.floor(np.log10(np.abs(sample)))
        scaled = np.multiply.outer(10.0 ** np.arange(_MOST_DIGITS), sample / 10.0**exponents)
        whole = np.abs(scaled - np.round(scaled)) <= _LAST_PLACES * _DOUBLE * np.abs(scaled)
        if not whole[-1].all():
            with np.errstate(over="ignore"):
                single = (sample.astype(np.float32) == sample).all()
            return cls(np.inf, np.inf, _SINGLE if single else _DOUBLE)
        digits = whole.argmax(axis=0) + 1
        relative = _SINGLE if digits.max() <= _SINGLE_DIGITS else _DOUBLE
        return cls(digits.max(), (digits - 1 - exponents).max(), relative)

    def step(self, values: np.ndarray) -> np.ndarray:
        """The gap between neighbouring stored numbers, near each of `values`."""
        return np.asarray(np.maximum(self._written_step(values), self.relative * np.abs(values)))

    def rounded(self, values: np.ndarray) -> np.ndarray:
        step = self._written_step(values)
        with np.errstate(all="ignore"):
            if np.isinf(self.digits) and self.relative == _SINGLE:
                return values.clip(-3e38, 3e38).astype(np.float32).astype(float)
            return np.where(step > 0, np.round(values / step) * step, values)

    def _written_step(self, values: np.ndarray) -> np.ndarray:
        exponents = np.floor(np.log10(np.abs(values).clip(_TINY, _HUGE)))
        return np.asarray(10.0 ** np.maximum(exponents + 1 - self.digits, -self.decimals))


EXACT = Precision(np.inf, np.inf, _DOUBLE)


def steadied(draws: np.ndarray) -> np.ndarray:
    """Draws of a constant, such as a correlation matrix's diagonal, without errors in the last place."""
    with np.errstate(invalid="ignore"):
        span, size = np.ptp(draws), _LAST_PLACES * abs(draws.flat[0])
    if 0 < span <= size * _SINGLE and span <= size * Precision.of(draws).relative:
        return np.full_like(draws, np.median(draws))
    return draws


def same_constant(runs: Sequence[np.ndarray]) -> bool:
    """Is each of these one number throughout, and the same one as far as its digits go?"""
    if any(draws.min() != draws.max() for draws in runs):
        return False
    values = np.array([draws.flat[0] for draws in runs])
    return bool(np.ptp(values) <= _LAST_PLACES * _SINGLE * np.abs(values).max())


def evenly_spaced(points: np.ndarray) -> np.ndarray:
    """For each of three or more sorted `points`, whether the gaps on its two sides are alike."""
    changes = np.abs(np.diff(np.log(np.diff(points))))
    return np.pad(changes < min(_DRIFT / len(points), MOST_STEP_CHANGE), 1, mode="edge")


def grid_of(draws: np.ndarray) -> np.ndarray | None:
    """The points that one quantity's `draws` take, if they keep to a grid. Otherwise None."""
    ordered = np.sort(draws, axis=None).astype(float)
    width = ordered[-1 - len(ordered) // 10] - ordered[len(ordered) // 10]
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > SAME_POINT * width)
    points, repeated = ordered[starts], np.diff(starts, append=len(ordered)) > 1
    if repeated.sum() < _FEWEST_POINTS or len(points) > len(ordered) / 2:
        return None
    return points if evenly_spaced(points)[repeated].mean() > _EVEN_SHARE else None
