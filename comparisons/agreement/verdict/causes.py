"""The slips that often lie behind a difference: a scale, an order, or an angle's convention."""

from collections.abc import Callable, Mapping

import numpy as np

from comparisons.agreement.estimates import bulk_ess
from comparisons.draws.runs import LP, Quantities, Run

# In sd: elements whose medians are closer than this may be the same ones.
_SAME_PLACE = 0.25
# Distribution functions that are this close are taken for one law.
_ONE_LAW = 0.06
# A change of scale alters a law if it moves a decile's share by this much, and by so many Monte Carlo errors.
_LEAST_CHANGE, _ERRORS_TO_A_CHANGE = 0.02, 2
# An angle that was rounded may pass the end of its range by this much.
_ROUNDED_ANGLE = 0.01
_DECILES = np.linspace(0.1, 0.9, 9)
# Each change of scale that people confuse: what it makes of the other run's draws, and what that means.
_MIX_UPS: list[tuple[Callable[[np.ndarray], np.ndarray], str, str]] = [
    (np.square, "the square of", "one holds a variance where the other holds a standard deviation"),
    (
        np.reciprocal,
        "the reciprocal of",
        "one holds a precision or a rate where the other holds a variance or a scale",
    ),
    (
        lambda v: v**-2.0,
        "one over the square of",
        "one holds a precision where the other holds a standard deviation",
    ),
    (np.log, "the logarithm of", "one was stored on the unconstrained scale"),
    (lambda v: 1 - v, "one minus", "the two may number the components or outcomes differently"),
    (lambda v: v + 1, "one more than", "one counts from 1, and the other from 0"),
]


def mix_up(first: str, second: str, quantity: str, runs: Mapping[str, Quantities]) -> str | None:
    """Does one run match the other after a change of scale that people often confuse?"""
    if quantity not in runs[first] or quantity == LP:
        return None
    for this, other in ((first, second), (second, first)):
        mine, theirs = runs[this][quantity].ravel(), runs[other][quantity].ravel()
        plain = _mismatch(mine, theirs)
        for change, relation, meaning in _MIX_UPS:
            with np.errstate(all="ignore"):
                changed = change(theirs)
            matches = np.isfinite(changed).all() and _mismatch(mine, changed) < min(_ONE_LAW, plain / 2)
            if matches and all(_alters(change, runs[name][quantity]) for name in (this, other)):
                return f"{this}'s {quantity} looks like {relation} {other}'s: {meaning}."
    return None


def _alters(change: Callable[[np.ndarray], np.ndarray], draws: np.ndarray) -> bool:
    """A change that leaves a law as it is, as 1 - p does a symmetric one, explains nothing."""
    with np.errstate(all="ignore"):
        moved = _mismatch(draws, change(draws))
    return moved > max(_LEAST_CHANGE, _ERRORS_TO_A_CHANGE / bulk_ess(draws) ** 0.5)


def angle_ranges(mine: np.ndarray, theirs: np.ndarray) -> tuple[str, str] | None:
    """If these are one law of an angle in two conventions, the words for each convention."""

    def within(draws: np.ndarray, low: float, high: float) -> bool:
        return bool(low - _ROUNDED_ANGLE <= draws.min() and draws.max() <= high + _ROUNDED_ANGLE)

    turn = 2 * np.pi
    if within(mine, 0, turn) and within(theirs, -np.pi, np.pi):
        # Turned back, the draws past pi must fall among the other run's. A tail that is too long does not.
        past = mine[mine > np.pi + _ROUNDED_ANGLE]
        if not len(past) or past.max() - turn < theirs.min() - theirs.std() or theirs.min() >= 0:
            return None
        words = "from 0 to 2 pi", "from -pi to pi"
        moved = mine > np.pi, theirs < 0
    elif within(theirs, -np.pi, turn) and within(mine, -180, 360) and not within(mine, -turn, turn):
        mine, words = np.radians(mine), ("in degrees", "in radians")
        moved = mine != 0, theirs != 0
    else:
        return None
    # The ranges are evidence too, so the match may be looser.
    mine, theirs, limit = mine % turn, theirs % turn, 2 * _ONE_LAW
    if _mismatch(mine, theirs) >= limit or not all(where.any() for where in moved):
        return None
    # Draws that both conventions store alike, such as zeros, are no evidence: the rest must match too.
    ess = [bulk_ess(x) * where.mean() for x, where in zip((mine, theirs), moved, strict=True)]
    error = np.sqrt(1 / ess[0] + 1 / ess[1])
    limit = max(limit, _ERRORS_TO_A_CHANGE * error)
    return words if _mismatch(mine[moved[0]], theirs[moved[1]]) < limit else None


def reordered(first: Run, second: Run, quantity: str) -> str | None:
    """Does the variable to which `quantity` belongs hold the same elements in both runs, in another order?"""
    name = quantity.partition("[")[0]
    if name not in first.variables or first.variables[name].ndim == 2:
        return None
    quantiles = (np.quantile(run.variables[name], [0.16, 0.5, 0.84], axis=(0, 1)) for run in (first, second))
    mine, theirs = (found.reshape(3, -1) for found in quantiles)

    def match(one: np.ndarray, other: np.ndarray) -> bool:
        return bool((np.abs(one - other) <= _SAME_PLACE * (other[2] - other[0]) / 2).all())

    if match(mine, theirs) or not match(*(x[:, np.argsort(x[1])] for x in (mine, theirs))):
        return None
    hint = f"{name} holds the same elements in both runs, in another order: check how they are numbered."
    if first.is_reference or second.is_reference:
        return hint
    length = first.variables[name].shape[-1]
    alike = [key for key, values in first.variables.items() if values.shape[2:][-1:] == (length,)]
    return (
        f"{hint} If they are a mixture's components, whose labels mean nothing, say so: "
        f"exchangeable={alike}, or --exchangeable {','.join(alike)}."
    )


def _mismatch(first: np.ndarray, second: np.ndarray) -> float:
    """The largest gap between the two distribution functions, at the deciles."""
    cuts = np.quantile(first, _DECILES)
    return float(max(abs((first <= cut).mean() - (second <= cut).mean()) for cut in cuts))
