"""Spikes, minor modes, rare categories, and values too small to be stored."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.signal import lfilter

from comparisons import compare

SHAPE = (4, 2000)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def between(first, second):
    return compare({"a": {"q": first}, "b": {"q": second}})


def spike_and_slab(rng, share, centre, sd=0.5):
    return np.where(rng.random(SHAPE) < share, rng.normal(centre, sd, SHAPE), 0.0)


@pytest.mark.parametrize(("share", "first", "second"), [(0.04, 3, 6), (0.1, 3, 6), (0.08, 5.5, -2)])
def test_shared_zeros_do_not_make_an_angle(share, first, second, rng):
    result = between(spike_and_slab(rng, share, first, 0.2), spike_and_slab(rng, share, second, 0.2))
    assert result.verdict == "disagree", result


def test_an_angle_that_is_mostly_zero_is_still_named(rng):
    result = between(np.degrees(spike_and_slab(rng, 0.1, 1)), spike_and_slab(rng, 0.1, 1))
    assert "in degrees" in result.reason


def last_by_subtraction(rng, counts, dtype=float, least=0.0):
    weights = rng.dirichlet(counts, SHAPE).astype(dtype)
    weights[..., -1] = (1 - weights[..., :-1].sum(axis=-1)).clip(least)
    return weights


def sparse_weights(rng, counts):
    gammas = rng.gamma(counts, size=(*SHAPE, len(counts)))
    return gammas / gammas.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("storage", [{}, {"dtype": np.float32}, {"least": 1e-300}])
def test_a_weight_lost_in_a_subtraction_is_no_difference(storage, rng):
    exact = sparse_weights(rng, [6, 2, 0.04])
    result = between(last_by_subtraction(rng, [6, 2, 0.04], **storage), exact)
    assert result.verdict == "agree", result
    assert between(last_by_subtraction(rng, [6, 2, 0.08], **storage), exact).verdict == "disagree"


def test_a_weight_lost_in_a_subtraction_agrees_with_its_model(rng):
    with pm.Model() as model:
        pm.Multinomial("y", 7, pm.Dirichlet("w", np.full(3, 0.1)), observed=[4, 3, 0])
    result = compare({"w": last_by_subtraction(rng, [4.1, 3.1, 0.1])}, model, seed=1)
    assert result.verdict == "agree", result


@pytest.mark.parametrize(("centre", "verdict"), [(3, "agree"), (4, "disagree")])
def test_a_tiny_element_beside_a_large_one_keeps_its_power(centre, verdict, rng):
    def draws(centre):
        return np.stack([spike_and_slab(rng, 0.5, 1), 1e-20 * spike_and_slab(rng, 0.5, centre)], axis=-1)

    assert between(draws(3), draws(centre)).verdict == verdict


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("place", "verdict"), [(9, "agree"), (13, "disagree")])
def test_a_minor_mode_must_be_in_its_place(side, place, verdict, rng):
    first, second = (side * rng.normal(at * (rng.random(SHAPE) < 0.02)) for at in (9, place))
    assert between(first, second).verdict == verdict


@pytest.mark.parametrize("values", [np.arange(5), np.array([0.1, 0.25, 0.7, 1.5, 4.2])])
def test_each_value_of_a_discrete_element_must_have_its_frequency(values, rng):
    shares = np.array([0.35, 0.05, 0.02, 0.28, 0.3])
    first, second, swapped = (
        rng.choice(values, (4, 1000), p=p) for p in (shares, shares, shares[[0, 2, 1, 3, 4]])
    )
    assert between(first, second).verdict == "agree"
    result = between(first, swapped)
    assert result.verdict == "disagree"
    assert any(f"q is {value:g} in " in result.reason for value in values[1:3]), result


def test_slow_chains_are_not_convicted_by_their_rare_values(rng):
    for law in [stats.cauchy(), stats.poisson(2)] * 10:
        slow = lfilter([0.6], [1, -0.8], rng.normal(size=(4, 2100)))[:, 100:]
        result = between(law.ppf(stats.norm.cdf(slow)), law.rvs(SHAPE, random_state=rng))
        assert result.verdict != "disagree", result
