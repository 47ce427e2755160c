"""Events that hold few of a quantity's draws, and so hardly move its location, spread or quantiles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

FREQUENCY = "frequency of "
_FAR_QUANTILES = (0.01, 0.025, 0.975, 0.99)
# Of an event that is rarer than this, a run of ordinary length holds too few to be tested.
_RAREST = 0.005
# Numbers that are not whole are taken for categories if there are at most this many.
_FEW_VALUES = 20
# Values that match to this many decimals of their range are one, reached by different arithmetic.
_DECIMALS = 9


class Event(NamedTuple):
    name: str
    happened: list[np.ndarray]
    """For each run, whether it did in each draw."""
    share: float
    """Of all runs' draws."""
    shown: list[float]
    """Each run's quantile or frequency."""


def rare_events(runs: list[np.ndarray]) -> Iterator[Event]:
    """Passing a far quantile, and taking each discrete value. `runs` are the draws of one quantity."""
    pooled = np.concatenate([run.ravel() for run in runs]).astype(float)
    low, span = pooled.min(), np.ptp(pooled)
    if ((pooled == low) | (pooled == pooled.max())).all():
        return  # the mean says all there is to say about two values
    own = np.array([np.quantile(run, _FAR_QUANTILES) for run in runs]).T
    for level, cut, shown in zip(_FAR_QUANTILES, np.quantile(pooled, _FAR_QUANTILES), own, strict=True):
        if _RAREST < (share := float((pooled > cut).mean())) < 1 - _RAREST:
            yield Event(f"{100 * level:g}% quantile", [run > cut for run in runs], share, list(shown))

    def category(draws: np.ndarray) -> np.ndarray:
        return np.asarray(np.round((draws.astype(float) - low) / span, _DECIMALS))

    categories, firsts, counts = np.unique(category(pooled), return_index=True, return_counts=True)
    if len(categories) > _FEW_VALUES and (pooled % 1).any():
        return
    for value, first, share in zip(categories, firsts, counts / len(pooled), strict=True):
        if _RAREST < share < 1 - _RAREST:
            happened = [category(run) == value for run in runs]
            yield Event(f"{FREQUENCY}{pooled[first]:g}", happened, share, [run.mean() for run in happened])
