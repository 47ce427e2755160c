"""All the tests, and the error rate that they share."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from comparisons.agreement.gate.together import Gated
from comparisons.agreement.test.differences import find_differences
from comparisons.agreement.test.tails import FarDraws, far_draws
from comparisons.draws.runs import Quantities

# Of the error rate, this share goes to the test of far draws.
_TAILS_SHARE = 0.05


@dataclass(frozen=True)
class Tested(Gated):
    """Runs that are gated and tested: all that was found, before any verdict."""

    differences: pd.DataFrame
    combinations: Mapping[str, Quantities]
    """By run, what the joint tests derived from the quantities."""
    far: Sequence[FarDraws]


def run_tests(gated: Gated, level: float) -> Tested:
    """`level` is the chance that any test finds a difference between right runs."""
    differences, combinations = find_differences(gated, level * (1 - _TAILS_SHARE))
    pairs = itertools.permutations(gated.sound, 2)
    far = [found for pair in pairs for found in far_draws(gated, *pair, level * _TAILS_SHARE)]
    return Tested(**vars(gated), differences=differences, combinations=combinations, far=far)
