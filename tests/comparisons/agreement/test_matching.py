"""Elements are matched by label, and numbers only as far as their digits go."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from comparisons import compare
from comparisons.draws.precision import Precision
from ppl_mixture import InputError

LEVELS = ["low", "mid", "high"]


def labelled(seed):
    """Square, so that a transposed copy has the same shape. Every element has its own mean."""
    values = np.random.default_rng(seed).normal(np.arange(9).reshape(3, 3), 1, (4, 800, 3, 3))
    return xr.Dataset({"m": (("chain", "draw", "dose", "site"), values)}, {"dose": LEVELS, "site": [5, 6, 7]})


@settings(max_examples=4)
@given(doses=st.permutations(range(3)), sites=st.permutations(range(3)), transposed=st.booleans())
def test_the_order_of_labels_and_of_named_axes_changes_nothing(doses, sites, transposed):
    moved = labelled(2).isel(dose=doses, site=sites)
    moved = moved.transpose("draw", "site", "chain", "dose") if transposed else moved
    result = compare({"a": labelled(1), "b": moved})
    assert result.verdict == "agree"
    assert result.diagnoses["b"].run["posterior"]["m"].drop_vars(["chain", "draw"]).equals(labelled(2)["m"])


@pytest.mark.parametrize(
    "relabelled",
    [lambda run: run.assign_coords(dose=LEVELS[::-1]), lambda run: run.rename(dose="site", site="dose")],
)
def test_equal_arrays_under_other_labels_are_another_posterior(relabelled):
    same = {"dose": LEVELS, "site": LEVELS}
    runs = {"a": labelled(1).assign_coords(same), "b": relabelled(labelled(2).assign_coords(same))}
    assert compare(runs).verdict == "disagree"


def test_labels_that_do_not_match_are_refused():
    with pytest.raises(InputError, match="top"):
        compare({"a": labelled(1), "b": labelled(2).assign_coords(dose=["low", "mid", "top"])})
    assert compare({"a": labelled(1), "b": labelled(2).assign_coords(dose=[1, 2, 3])}).verdict == "agree"


@pytest.mark.parametrize("kind", [float, np.float32])
def test_a_constant_may_be_off_in_its_last_place(kind):
    rng = np.random.default_rng(1)
    a, b, scale = rng.normal(size=(3, 4, 1000)).astype(kind)
    ones = scale**2 / np.abs(scale) / np.abs(scale)
    assert np.ptp(ones) > 0
    assert compare({"a": {"r": a, "one": ones}, "b": {"r": b, "one": np.ones_like(b)}}).verdict == "agree"


@pytest.mark.parametrize(
    ("decimals", "shift", "verdict"), [(2, 0, "agree"), (2, 0.01, "disagree"), (1, 0, "inconclusive")]
)
def test_rounding_is_no_difference(decimals, shift, verdict):
    a, b = np.random.default_rng(1).normal(3.14, 0.025, (2, 4, 5000))
    assert compare({"rounded": {"m": (a + shift).round(decimals)}, "whole": {"m": b}}).verdict == verdict


@pytest.mark.parametrize("store", [lambda x: x.round(6), np.float32])
def test_small_values_may_be_stored_as_zero(store):
    a, b = np.random.default_rng(1).gamma([0.03, 3], size=(2, 4, 1000, 2))
    assert compare({"stored": {"g": store(a)}, "whole": {"g": b}}).verdict == "agree"


@given(digits=st.integers(2, 11), exponent=st.integers(-20, 20), seed=st.integers(0, 100))
def test_the_digits_of_a_text_file_are_found(digits, exponent, seed):
    exact = np.random.default_rng(seed).normal(0, 10.0**exponent, 500)
    stored = np.array([float(f"{value:.{digits}g}") for value in exact])
    if (stored % 1).any():
        assert Precision.of(stored).digits == digits
        assert (np.abs(stored - exact) <= Precision.of(stored).step(stored)).all()
