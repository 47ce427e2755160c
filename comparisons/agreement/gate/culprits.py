"""Finding what lies behind a run's R-hat: one odd chain, or many chains flattened into one."""

import itertools
from collections.abc import Mapping

import numpy as np
from arviz_stats.base import array_stats

from comparisons.agreement import estimates
from comparisons.agreement.gate.sanity import SAMPLED_QUANTITIES
from comparisons.agreement.limits import RHAT_LIMIT

# Leaving out each of very many chains would take long, so only those that lie farthest out are tried.
_SUSPECTS = 4
# A chain is blamed if, without it, R-hat's excess over 1 is under this share of that without any other.
_CLEARLY_BETTER = 0.25

# A quantity that has one value in this share of its draws leaves it too seldom to show a period.
_MOSTLY = 0.8
# A period must come round this often to be seen, and ensembles are seldom larger than this.
_FEWEST_CYCLES, _LONGEST_PERIOD = 20, 2000
# An autocorrelation is believed at this many standard errors, since thousands of them are looked at ...
_ERRORS = 6
# ... and only from this size, below which it hardly changes the ESS.
_LEAST_CORRELATION = 0.05
# A likeness lasts if all but a few multiples of the period keep a share of it.
_FEW_MULTIPLES, _LASTING = 0.1, 0.5
# Every multiple of the period does about as well as the period itself: the first within this share is taken.
_AS_ALIKE = 0.9


def mixes_when_sorted(values: np.ndarray) -> bool:
    """Do the elements of this vector pass R-hat once each draw is sorted, as a mixture's components would?"""
    return values.ndim == 3 and all(
        estimates.rhat(x) <= RHAT_LIMIT for x in np.moveaxis(np.sort(values), -1, 0)
    )


def odd_chain(draws: np.ndarray) -> int | None:
    """The one chain whose place or width accounts for the R-hat of `draws`, if there is such a one."""
    if len(draws) <= 2:  # of two chains, neither is the odd one
        return None
    scores = estimates.normal_scores([draws])[0]
    features = np.stack([scores.mean(axis=1), np.abs(scores).mean(axis=1)])
    suspects = np.argsort(-np.abs(features - features.mean(axis=1, keepdims=True)).max(axis=0))[:_SUSPECTS]
    excess = np.array([estimates.rhat(np.delete(draws, chain, axis=0)) - 1 for chain in suspects])
    best, next_best = np.sort(excess)[:2]
    if next_best > RHAT_LIMIT - 1 and best < _CLEARLY_BETTER * next_best:
        return int(suspects[np.nanargmin(excess)])
    return None


def flattened_walkers(quantities: Mapping[str, np.ndarray]) -> str | None:
    """Chains that take turns from row to row pass for one chain that mixes perfectly."""
    moving = ((name, x[0]) for name, x in quantities.items() if (x[0] == np.median(x[0])).mean() < _MOSTLY)
    for name, chain in itertools.islice(moving, SAMPLED_QUANTITIES):
        if period := _period(chain):
            return (
                f"{name} repeats itself every {period} rows, as if {period} walkers or chains were flattened "
                f"step by step, which hides whether they mix; give them as {period} chains"
            )
    return None


def _period(chain: np.ndarray) -> int | None:
    length = len(chain)
    periods = np.arange(2, min(length // _FEWEST_CYCLES, _LONGEST_PERIOD) + 1)
    if not len(periods):
        return None
    lags = np.arange(length // 2)
    correlation = array_stats.autocorr(estimates.normal_scores([chain])[0])[lags] * length / (length - lags)

    # Walkers that remember their own last step: a row is like the one a period ago, and no nearer one.
    # Unlike a single echo, a memory also shows two periods ago.
    nearer = np.maximum.accumulate(np.abs(correlation[1:]))[periods - 2]
    least = max(_LEAST_CORRELATION, _ERRORS / length**0.5)
    remembered = (correlation[periods] > 2 * nearer + least) & (correlation[2 * periods] > least)
    if remembered.any():
        return int(periods[remembered.argmax()])

    # Walkers that keep apart: rows any number of periods apart are more alike than rows in general.
    # In a chain that merely swings, that likeness fades, and then comes and goes by chance.
    combs = [correlation[period::period] - correlation[1:].mean() for period in periods]
    likeness = np.array([comb.mean() for comb in combs])
    errors = correlation[1:].std() / np.sqrt(len(lags) / periods)
    best = int((likeness >= _AS_ALIKE * likeness.max()).argmax())
    lasts = np.quantile(combs[best], _FEW_MULTIPLES) > _LASTING * likeness[best]
    believed = likeness[best] > max(_LEAST_CORRELATION, _ERRORS * errors[best])
    return int(periods[best]) if lasts and believed else None
