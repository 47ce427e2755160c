"""Running a sampler for as long as a comparison needs.

Only a run's own diagnostics decide its length, so extending it is no extra look at a difference.
Budgets count iterations, not seconds, so that a seed always gives the same result.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
import xarray as xr

from comparisons.agreement.gates import smallest_ess
from comparisons.agreement.judging import TOLERANCE, ess_to_resolve
from comparisons.agreement.results import Diagnosis
from ppl_mixture.support.trees import record_of

# Runs are extended toward the precision that rules out a difference of this many posterior sd.
AIM = 0.1
_ATTEMPTS = 4


class Fit(Protocol):
    def __call__(self, *, draws: int, thin: int, seed: int) -> xr.DataTree: ...


def derived_seed(seed: int, *purpose: object) -> int:
    return int(np.random.default_rng([seed, *repr(purpose).encode()]).integers(2**31))


def goal_for(tolerance: float) -> float:
    return ess_to_resolve(min(AIM, tolerance / 1.3))


def good_enough(diagnosis: Diagnosis, tolerance: float = TOLERANCE) -> bool:
    """Could this run earn "agree" beside one that is a little longer?"""
    return diagnosis.passed and smallest_ess(diagnosis) >= 0.75 * ess_to_resolve(tolerance)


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
        length, ess = settings["draws"] * settings["thin"], max(smallest_ess(diagnosis), 1.0)
        if (
            (diagnosis.passed and ess >= 0.8 * goal)
            or longest < 1.5 * length
            or ess * longest / length < least / 3
        ):
            break
        if attempt and diagnosis.passed and ess >= max(0.5 * goal, 1.5 * least):
            break  # starting afresh for so little more would double the cost
        if attempt and diagnosis.table["rhat"].max() > 1.3:
            break  # chains that a longer run did not bring together will stay apart
        # An ESS from a run that fails its gates is too rough to scale up far.
        factor = 1.15 * goal / ess if diagnosis.passed else min(max(goal / ess, 3.0), 30.0)
        length = int(min(longest, length * factor))
        # A little over two stored draws to an effective one lose little, and keep the diagnostics quick.
        thin = math.ceil(length / max(2.3 * goal / settings["chains"], settings["draws"]))
        run = fit(draws=length // thin, thin=thin, seed=derived_seed(seed, attempt))
        diagnosis = diagnose(run)
    return run, diagnosis
