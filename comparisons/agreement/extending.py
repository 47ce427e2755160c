"""The one policy for spending more on a comparison: longer runs, and a second look.

Only a run's own diagnostics decide its length, so extending it is no extra look at a difference.
A second look is one, and so shares the error rate.
Budgets count iterations, not seconds, so that a seed always gives the same result.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from comparisons.agreement.limits import RHAT_APART, SMALL, ess_to_resolve
from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.verdict import Verdict
from ppl_mixture.support.trees import record_of

# Runs aim to rule out a difference of this many posterior sd, or of the tolerance over a margin.
_AIM, _MARGIN = 0.1, 1.3
# Beside a run that reaches its goal, one with this share of the ESS that the tolerance needs can "agree".
_ENOUGH = 0.75
_ATTEMPTS = 4
# A run that has this share of its goal is done. One that was extended already is done with the second share,
# if that is safely over the least ESS, since starting afresh for so little more would double the cost.
_NEAR_GOAL, _NEAR_GOAL_LATER, _SAFELY_OVER = 0.8, 0.5, 1.5
# A fresh run must be able to grow by this factor to be worth making.
_LEAST_GROWTH = 1.5
# A run is given up if its budget would leave it short of the least ESS by this factor.
_HOPELESS = 3
# An estimate of the ESS is noisy, so a run is made this much longer than it suggests ...
_SPARE = 1.15
# ... and from a run that fails its gates it is too rough to be followed outside these factors.
_ROUGH_GROWTH = 3.0, 30.0
# Storing this many draws to an effective one loses little, and keeps the diagnostics quick.
_STORED_TO_AN_EFFECTIVE = 2.3
# The goal of a second look, over the first's: for a reference alone, for all runs after a difference,
# and for all runs where they were only too short.
_REFERENCE_AGAIN, _AFTER_A_DIFFERENCE, _AFTER_TOO_FEW = 2, 1.5, 3


type Fit = Callable[..., xr.DataTree]
"""Makes a fresh run, given `draws`, `thin` and `seed` by name."""


class Look(NamedTuple):
    """What one round of fitting and judging is to do."""

    goal: float
    """The ESS to aim for."""
    level: float
    first: Comparison | None = None
    """In a second look, what the first found."""

    @property
    def surest(self) -> bool:
        """Did the first look find a difference? Then use the surest methods that there are."""
        return self.first is not None and bool(self.first.differences["differs"].any())


def derived_seed(seed: int, *purpose: object) -> int:
    return int(np.random.default_rng([seed, *repr(purpose).encode()]).integers(2**31))


def goal_for(tolerance: float) -> float:
    """The ESS that a run of ours aims for."""
    return ess_to_resolve(min(_AIM, tolerance / _MARGIN))


def least_for(tolerance: float) -> float:
    """The ESS without which a run of ours cannot earn "agree"."""
    return _ENOUGH * ess_to_resolve(tolerance)


def good_enough(diagnosis: Diagnosis, tolerance: float) -> bool:
    return diagnosis.passed and diagnosis.smallest_ess >= least_for(tolerance)


def extend(
    pilot: xr.DataTree,
    fit: Fit,
    diagnose: Callable[[xr.DataTree], Diagnosis],
    goal: float,
    longest: float,
    seed: int,
    least: float = 0.0,
) -> tuple[xr.DataTree, Diagnosis]:
    """Fit afresh, for longer each time, until the ESS is near `goal` or a chain has `longest` iterations.

    Gives up early if even the longest run would be far short of an ESS of `least`.
    """
    run, diagnosis = pilot, diagnose(pilot)
    for attempt in range(_ATTEMPTS):
        settings = record_of(run)["settings"]
        length, ess = settings["draws"] * settings["thin"], max(diagnosis.smallest_ess, 1.0)
        enough = _NEAR_GOAL * goal
        if attempt:
            enough = min(enough, max(_NEAR_GOAL_LATER * goal, _SAFELY_OVER * least))
        spent = longest < _LEAST_GROWTH * length or ess * longest / length < least / _HOPELESS
        # Chains that a longer run did not bring together will stay apart.
        apart = attempt and diagnosis.table["rhat"].max() > RHAT_APART
        if (diagnosis.passed and ess >= enough) or spent or apart:
            break
        factor = _SPARE * goal / ess if diagnosis.passed else np.clip(goal / ess, *_ROUGH_GROWTH)
        length = int(min(longest, length * factor))
        thin = math.ceil(length / max(_STORED_TO_AN_EFFECTIVE * goal / settings["chains"], settings["draws"]))
        run = fit(draws=length // thin, thin=thin, seed=derived_seed(seed, attempt))
        diagnosis = diagnose(run)
    return run, diagnosis


def in_two_looks(
    look: Callable[[Look], Comparison], tolerance: float, level: float, *, all_ours: bool
) -> Comparison:
    """Fit and judge, and do so once more if fresh runs of ours could change the verdict.

    Unless the runs are `all_ours`, `look` can refit only the reference.
    """
    goal = goal_for(tolerance)
    first = look(Look(goal, level / 2))
    growth = None if first.verdict == Verdict.AGREE else _growth(first, all_ours)
    return first if growth is None else look(Look(growth * goal, level / 2, first))


def _growth(first: Comparison, all_ours: bool) -> float | None:
    sizes = first.differences.query("differs")["size"].abs()
    passed = all(diagnosis.passed for diagnosis in first.diagnoses.values())
    if not all_ours:
        # A small difference may be a rare state that the reference has not yet visited in due proportion.
        return _REFERENCE_AGAIN if passed and sizes.max() < SMALL * first.tolerance else None
    if len(sizes):
        return _AFTER_A_DIFFERENCE  # one of the runs may have missed a mode
    return _AFTER_TOO_FEW if passed and not first.doubted else None
