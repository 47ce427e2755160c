"""Broken draws that R-hat and ESS let through. Each check returns a clause, or None."""

import itertools

import numpy as np
from arviz_stats.base import array_stats

from comparisons.agreement.estimates import hardly_moves, normal_scores
from comparisons.agreement.results import Gate
from comparisons.draws.runs import Quantities, Run
from comparisons.wording import listing

# Shorter chains give no autocorrelation, and so no Monte Carlo error.
_MINIMUM_DRAWS = 20
# Copies and walkers show in most quantities, so a few are enough to look at.
_SAMPLED_QUANTITIES = 40
# Chains move in step if the directions of their moves have this correlation, after so many standard errors.
_IN_STEP, _ERRORS = 0.15, 6
# Chains that merge have done so by this share of their length.
_MERGED_BY = 0.8
# Chains or runs are copies if they share this much of their finely resolved values.
_COPIED = 0.1
# Values are finely resolved if a chain has more than so many, and this share of its moves reach a new one ...
_FEWEST_GAPS, _NEW_VALUES = 30, 0.99
# ... and their gaps are uneven: a few are tiny beside the median, and fewer are near the least, as on a grid.
_FEW_GAPS, _TINY_GAP, _NEAR_THE_LEAST = 0.02, 0.1, 1.5
# A quantity that has one value in this share of its draws leaves it too seldom to show a period.
_MOSTLY = 0.8
# A period must come round this often to be seen, and ensembles are seldom larger than this.
_FEWEST_CYCLES, _LONGEST_PERIOD = 20, 2000
# An autocorrelation is believed at this many standard errors, since thousands of them are looked at ...
_ERRORS_TO_A_PERIOD = 6
# ... and only from this size, below which it hardly changes the ESS.
_LEAST_CORRELATION = 0.05
# A likeness lasts if all but a few multiples of the period keep a share of it.
_FEW_MULTIPLES, _LASTING = 0.1, 0.5
# Every multiple of the period does about as well as the period itself: the first within this share is taken.
_AS_ALIKE = 0.9


def unusable(run: Run) -> dict[Gate, str]:
    """Why no test can be made on this run. Empty if they can."""
    found: dict[Gate, str] = {"outside": run.outside} if run.outside else {}
    if run.shape[1] < _MINIMUM_DRAWS:
        return found | {"short": f"its chains have only {run.shape[1]} draws"}
    for name, draws in run.quantities.items():
        if (bad := ~np.isfinite(draws)).any():
            chain, draw = np.argwhere(bad)[0]
            first = f"first {draws[chain, draw]} at chain {chain}, draw {draw}"
            return found | {"not finite": f"{name} is not finite in {bad.sum():,} of its draws, {first}"}
    return found


def is_constant(draws: np.ndarray) -> bool:
    return bool(draws.min() == draws.max())


def frozen_chains(quantities: Quantities) -> str | None:
    if all(map(is_constant, quantities.values())):
        return "its chains are frozen: every draw is the same"
    for name, draws in quantities.items():
        frozen = np.flatnonzero(np.ptp(draws, axis=1) == 0)
        if len(frozen) and not hardly_moves(draws):
            return f"{name} is frozen in chain {listing(frozen.tolist())}: it never moves"
    return None


def copied_chains(quantities: Quantities) -> str | None:
    """Chains on one random stream are copies or soon merge. They flatter R-hat, and multiply the ESS."""
    moving = [draws for draws in quantities.values() if not is_constant(draws)][:_SAMPLED_QUANTITIES]
    if moving and len(moving[0]) > 1 and (pair := _moving_in_step(moving) or _sharing_values(moving)):
        return (
            f"chains {pair[0]} and {pair[1]} are copies, or merge, "
            "so they are not independent (give each chain its own seed)"
        )
    return None


def _moving_in_step(moving: list[np.ndarray]) -> tuple[int, int] | None:
    """Do two chains go up and down together, over the whole run or in its last part?"""
    for start in (0, int(_MERGED_BY * moving[0].shape[1])):
        matches = []
        for draws in moving:
            directions = np.sign(np.diff(draws[:, start:], axis=1))
            moves = np.abs(directions).sum(axis=1)
            # A correlation, shrunk where a chain moves too seldom to tell.
            chance = _ERRORS * np.sqrt(np.minimum.outer(moves, moves))
            together = np.abs(np.triu(directions @ directions.T, 1)) - chance
            matches.append(together / np.sqrt(np.outer(moves, moves) + 1))
        worst = np.max(matches, axis=0)
        if worst.max() > _IN_STEP:
            first, second = np.unravel_index(worst.argmax(), worst.shape)
            return int(first), int(second)
    return None


def _sharing_values(moving: list[np.ndarray]) -> tuple[int, int] | None:
    """Does one chain repeat another's draws at some lag?"""
    draws = next((draws for draws in moving if _finely_resolved(draws[0])), None)
    if draws is None:
        return None
    values = [np.unique(chain) for chain in draws]
    if len(np.unique(np.concatenate(values))) > sum(map(len, values)) - _COPIED * min(map(len, values)):
        return None
    pairs = itertools.combinations(range(len(values)), 2)
    return next(((i, j) for i, j in pairs if _overlap(values[i], values[j]) > _COPIED), None)


def same_draws(first: Quantities, second: Quantities) -> bool:
    """Is one run, or much of it, a copy of the other?"""
    shared = [name for name in first if name in second and not is_constant(first[name])][:_SAMPLED_QUANTITIES]
    if shared and all(np.array_equal(first[name], second[name]) for name in shared):
        return True
    fine = next((name for name in shared if _finely_resolved(first[name])), None)
    return fine is not None and _overlap(np.unique(first[fine]), np.unique(second[fine])) > _COPIED


def _finely_resolved(draws: np.ndarray) -> bool:
    """Were so many digits kept that two draws would hardly be equal by chance?"""
    chain = draws.reshape(-1, draws.shape[-1])[0]
    gaps, moves = np.diff(np.unique(draws)), np.count_nonzero(np.diff(chain))
    # A function of discrete or rounded values is unevenly spaced too, but a chain returns to its values.
    if len(gaps) <= _FEWEST_GAPS or len(np.unique(chain)) < _NEW_VALUES * moves:
        return False
    some_tiny = np.quantile(gaps, _FEW_GAPS) < _TINY_GAP * np.median(gaps)
    return bool(some_tiny and (gaps < _NEAR_THE_LEAST * gaps.min()).mean() < _FEW_GAPS)


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    return len(np.intersect1d(first, second, assume_unique=True)) / min(len(first), len(second))


def flattened_walkers(quantities: Quantities) -> str | None:
    """Chains that take turns from row to row pass for one chain that mixes perfectly."""
    moving = ((name, x[0]) for name, x in quantities.items() if (x[0] == np.median(x[0])).mean() < _MOSTLY)
    for name, chain in itertools.islice(moving, _SAMPLED_QUANTITIES):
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
    correlation = array_stats.autocorr(normal_scores([chain])[0])[lags] * length / (length - lags)

    # Walkers that remember their own last step: a row is like the one a period ago, and no nearer one.
    # Unlike a single echo, a memory also shows two periods ago.
    nearer = np.maximum.accumulate(np.abs(correlation[1:]))[periods - 2]
    least = max(_LEAST_CORRELATION, _ERRORS_TO_A_PERIOD / length**0.5)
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
    believed = likeness[best] > max(_LEAST_CORRELATION, _ERRORS_TO_A_PERIOD * errors[best])
    return int(periods[best]) if lasts and believed else None
