"""Broken draws that R-hat and ESS let through. Each check returns a sentence, or None."""

import itertools
from collections.abc import Mapping

import numpy as np

from comparisons.wording import listing

type Quantities = Mapping[str, np.ndarray]

MINIMUM_DRAWS = 20
# Copies show in every quantity, so a few are enough to look at.
_SAMPLED_QUANTITIES = 40


def too_short(quantities: Quantities) -> str | None:
    draws = next(iter(quantities.values())).shape[1]
    return f"its chains have only {draws} draws" if draws < MINIMUM_DRAWS else None


def not_finite(quantities: Quantities) -> str | None:
    for name, draws in quantities.items():
        if (bad := ~np.isfinite(draws)).any():
            chain, draw = np.argwhere(bad)[0]
            return (
                f"{name} is not finite in {bad.sum():,} of its draws, "
                f"first {draws[chain, draw]} at chain {chain}, draw {draw}"
            )
    return None


def is_constant(draws: np.ndarray) -> bool:
    return bool(draws.min() == draws.max())


def hardly_moves(draws: np.ndarray) -> bool:
    """A chain may well never leave a value that the others hold nearly all the time."""
    return bool((draws == np.median(draws)).mean() > 0.98)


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
    if not moving or len(moving[0]) == 1:
        return None
    pair = _moving_in_step(moving) or _sharing_values(moving)
    if pair is None:
        return None
    return (
        f"chains {pair[0]} and {pair[1]} are copies, or merge, "
        "so they are not independent (give each chain its own seed)"
    )


def _moving_in_step(moving: list[np.ndarray]) -> tuple[int, int] | None:
    """Do two chains go up and down together, over the whole run or in its last part?"""
    for start in (0, moving[0].shape[1] * 4 // 5):
        matches = []
        for draws in moving:
            directions = np.sign(np.diff(draws[:, start:], axis=1))
            moves = np.abs(directions).sum(axis=1)
            # A correlation, shrunk where a chain moves too seldom to tell.
            together = np.abs(np.triu(directions @ directions.T, 1)) - 6 * np.sqrt(
                np.minimum.outer(moves, moves)
            )
            matches.append(together / np.sqrt(np.outer(moves, moves) + 1))
        worst = np.max(matches, axis=0)
        if worst.max() > 0.15:
            first, second = np.unravel_index(worst.argmax(), worst.shape)
            return int(first), int(second)
    return None


def _sharing_values(moving: list[np.ndarray]) -> tuple[int, int] | None:
    """Does one chain repeat another's draws at some lag?"""
    draws = next((draws for draws in moving if _finely_resolved(draws[0])), None)
    if draws is None:
        return None
    values = [np.unique(chain) for chain in draws]
    if len(np.unique(np.concatenate(values))) > sum(map(len, values)) - 0.1 * min(map(len, values)):
        return None
    pairs = itertools.combinations(range(len(values)), 2)
    return next(((i, j) for i, j in pairs if _overlap(values[i], values[j]) > 0.1), None)


def same_draws(first: Quantities, second: Quantities) -> bool:
    """Is one run, or much of it, a copy of the other?"""
    shared = [name for name in first if name in second and not is_constant(first[name])][:_SAMPLED_QUANTITIES]
    if shared and all(np.array_equal(first[name], second[name]) for name in shared):
        return True
    fine = next((name for name in shared if _finely_resolved(first[name])), None)
    return fine is not None and _overlap(np.unique(first[fine]), np.unique(second[fine])) > 0.1


def _finely_resolved(draws: np.ndarray) -> bool:
    """Were so many digits kept that two draws would hardly be equal by chance?"""
    chain = draws.reshape(-1, draws.shape[-1])[0]
    gaps, moves = np.diff(np.unique(draws)), np.count_nonzero(np.diff(chain))
    # A function of discrete or rounded values is unevenly spaced too, but a chain returns to its values.
    if len(gaps) <= 30 or len(np.unique(chain)) < 0.99 * moves:
        return False
    return bool(np.quantile(gaps, 0.02) < 0.1 * np.median(gaps) and (gaps < 1.5 * gaps.min()).mean() < 0.02)


def _overlap(first: np.ndarray, second: np.ndarray) -> float:
    return len(np.intersect1d(first, second, assume_unique=True)) / min(len(first), len(second))
