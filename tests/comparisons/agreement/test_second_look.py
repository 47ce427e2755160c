"""A second look is taken only if fresh runs of ours could change the verdict, and shares the error rate."""

from dataclasses import replace

import numpy as np
import pytest

from comparisons import compare
from comparisons.agreement.extending import in_two_looks

LEVEL = 0.002


def looks_taken(shift, draws, all_ours, doubted=False):
    looks = []

    def judged(look):
        looks.append(look)
        mine, theirs = np.random.default_rng(1).normal(size=(2, 4, draws))
        result = compare({"mine": {"x": mine + shift}, "theirs": {"x": theirs}}, level=look.level)
        return replace(result, doubted=doubted)

    in_two_looks(judged, 0.25, LEVEL, all_ours=all_ours)
    return looks


@pytest.mark.parametrize(
    ("shift", "draws", "all_ours", "surest"),
    [(0.25, 2000, False, True), (2, 2000, True, True), (0, 170, True, False)],
    ids=["a small difference", "any difference between our own", "our own, too short"],
)
def test_a_second_look_is_longer_and_shares_the_level(shift, draws, all_ours, surest):
    first, second = looks_taken(shift, draws, all_ours)
    assert first.level + second.level <= LEVEL
    assert second.goal > first.goal
    assert (first.surest, second.surest) == (False, surest)


@pytest.mark.parametrize(
    ("shift", "draws", "all_ours", "doubted"),
    [(0, 2000, True, False), (2, 2000, False, False), (0, 170, False, False), (0, 170, True, True)],
    ids=["agreement", "a large difference", "the user's run, too short", "a fault that all share"],
)
def test_one_look_is_enough(shift, draws, all_ours, doubted):
    assert len(looks_taken(shift, draws, all_ours, doubted)) == 1
