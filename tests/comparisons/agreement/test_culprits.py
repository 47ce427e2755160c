"""A run that fails is told why, and one that hides its chains does not pass."""

import re

import numpy as np
import pytest
from scipy.signal import lfilter

from comparisons import compare, diagnose, report


def autoregression(seed, shape, *coefficients):
    noise = np.random.default_rng(seed).normal(size=(shape[0], shape[1] + 500))
    draws = lfilter([1], [1, *(-c for c in coefficients)], noise)[:, 500:]
    return draws / draws.std()


@pytest.mark.parametrize(
    ("walkers", "apart", "memory"),
    [
        (28, range(9), 0.9),
        (28, range(0, 27, 3), 0),
        (28, [5], 0),
        (28, [], 0.9),
        (2, [1], 0),
        (150, range(50), 0.9),
    ],
)
def test_walkers_flattened_step_by_step(walkers, apart, memory):
    draws = autoregression(1, (walkers, 600), memory)
    draws[list(apart)] += 6
    found = diagnose({"x": draws.T.ravel()})
    assert f"every {walkers} rows" in found.problems[0]


def test_flattened_walkers_never_agree():
    walkers, other = autoregression(1, (28, 600), 0.9), autoregression(2, (4, 1000), 0)
    result = compare({"mine": {"x": walkers.T.ravel()}, "other": {"x": other}})
    assert result.verdict == "inconclusive"
    assert "swapaxes" in result.advice


@pytest.mark.parametrize("coefficients", [(0,), (0.9,), (0.995,), (-0.6,), (-0.9,), (0, -0.8), (1.6, -0.9)])
def test_a_chain_that_is_slow_or_swings_has_no_period(coefficients):
    for length in (100, 1000, 4000):
        chains = autoregression(length, (10, length), *coefficients)
        assert "flattened" not in str(diagnose({"x": chains.T[None]}))


def blamed(draws):
    return [int(chain) for chain in re.findall(r"chain (\d+) stands apart", str(diagnose({"x": draws})))]


@pytest.mark.parametrize(("width", "shift"), [(1.5, 0), (0.5, 0), (1, 0.6)])
def test_the_chain_that_is_blamed_is_the_odd_one_or_none(width, shift):
    found = []
    for seed in range(24):
        draws = autoregression(seed, (4, 1000), 0.5)
        draws[0] = width * draws[0] + shift
        found += blamed(draws)
    assert set(found) == {0}
    assert len(found) >= 12


def test_no_chain_is_blamed_when_two_pairs_differ():
    assert not blamed(autoregression(0, (4, 1000), 0) + np.array([[0], [0], [2], [2]]))


def test_a_parameter_that_never_moves_is_named():
    found = diagnose({"mu": autoregression(0, (4, 1000), 0), "tau": np.ones((4, 1000))})
    assert "never moves: tau" in found.summary()
    assert "but tau, which never moved" in found._repr_html_()
    assert "same value of tau" in report(found)._repr_html_()


@pytest.mark.parametrize("name", ["frozen", "copies", "diverged"])
def test_advice_follows_the_failed_gate_and_not_a_variables_name(name):
    short, long = ({name: autoregression(seed, (4, n), 0.5)} for seed, n in ((1, 150), (2, 3000)))
    result = compare({"short": short, "long": long})
    assert "ess" in result.diagnoses["short"].failures
    assert re.fullmatch(r"Run short for about [\d,]+ draws a chain .*", result.advice)


def test_a_lost_correlation_names_variables_that_have_and_in_their_names():
    a, b, c, d = np.random.default_rng(1).normal(size=(4, 4, 2000))
    names = "food and drink", "rent"
    runs = {"tied": (a, 0.6 * a + 0.8 * b), "free": (c, d)}
    result = compare({run: dict(zip(names, draws, strict=True)) for run, draws in runs.items()})
    assert names in list(result.differences.query("differs")["elements"])
    assert result.reason.startswith("The correlation of food and drink and rent is higher in tied")
