from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppl_mixture import InputError, Mixture, with_defaults
from ppl_mixture.prepare.rounding import find_step

RNG = np.random.default_rng(1)
HEIGHTS, BEFORE = RNG.normal(69, 2.7, 1000), RNG.normal(100, 9, 1000).round(1)
INCHES = HEIGHTS.round()
STEPS = {
    "whole numbers": (INCHES, 1),
    "tenths": (HEIGHTS.round(1), 0.1),
    "halves": ((2 * HEIGHTS).round() / 2, 0.5),
    "fives": (5 * (HEIGHTS / 5).round(), 5),
    "middles of classes": (np.floor(HEIGHTS) + 0.5, 1),
    "single precision": (HEIGHTS.round(1).astype("float32").astype(float), 0.1),
    "differences": ((HEIGHTS.round(1) + BEFORE) - BEFORE, 0.1),
    "converted and rounded again": ((2.54 * INCHES).round(1), pytest.approx(2.54, rel=0.005)),
    "an imputed mean": (np.append(INCHES, [INCHES.mean()] * 30), 1),
    "an outlier": (np.append(HEIGHTS.round(1), 1e9), 0.1),
    "clusters far apart": (np.append(INCHES, INCHES + 1e6), 1),
    "exact": (HEIGHTS, 0),
    "a fine grid": (HEIGHTS.round(3), 0),
    "a heap among exact values": (np.append(HEIGHTS, [70] * 200), 0),
    "tight clusters, evenly spaced": (np.concatenate([HEIGHTS + 1e6 * k for k in range(3)]), 0),
    "a short list with a tie": (np.array([1.0, 2, 2, 5, 7]), 0),
    "two values": (np.repeat([0.0, 10], 50), 0),
}


@pytest.mark.parametrize("name", STEPS)
def test_the_step_that_is_found(name):
    x, step = STEPS[name]
    assert find_step(x) == step


@given(
    sd=st.floats(0.5, 5),
    n=st.integers(200, 100_000),
    power=st.floats(-20, 20),
    offset=st.floats(-1e6, 1e6),
    sign=st.sampled_from([-1, 1]),
)
def test_the_step_follows_the_units(sd, n, power, offset, sign):
    cells = np.random.default_rng(n).normal(0, sd, n).round()
    assert find_step(sign * 10**power * (cells + offset)) == pytest.approx(10**power, rel=2e-5)


def test_a_given_step_stands_and_a_found_one_is_not_forced_on_a_users_sampler():
    found = with_defaults(Mixture(2), INCHES)
    assert (found.rounding, found.for_own_sampler().rounding) == (1, 0)
    assert "rounded to steps of 1" in found.describe()[0]
    for step in (0, 1, 2):
        given = with_defaults(Mixture(2, rounding=step), INCHES)
        assert given.for_own_sampler().rounding == step
        assert Mixture(**given.to_dict()) == given


def test_the_default_prior_is_the_same_with_and_without_the_rounding():
    x = (HEIGHTS / 4).round()
    assert with_defaults(Mixture(3, rounding=0), x) == replace(with_defaults(Mixture(3), x), rounding=0)


def test_a_rounded_model_simulates_on_its_grid():
    assert find_step(Mixture(1, rounding=0.25).simulate(300, mu=0, sigma2=1, seed=1).x) == 0.25


@pytest.mark.parametrize("step", [-1, np.nan, np.inf, True, "1", [1, 2]])
def test_a_bad_step_is_refused(step):
    with pytest.raises(InputError, match="rounding must be"):
        Mixture(2, rounding=step)
