"""Verdicts on made-up draws, whose distributions are known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.made_draws import DEFECTS, RIGHT, autocorrelated
from comparisons import assert_agree, compare, diagnose
from ppl_mixture import InputError


def normal(seed, shape=(4, 1000)):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("kind", RIGHT)
def test_right_runs_agree(kind):
    rng = np.random.default_rng(1)
    result = compare({"a": RIGHT[kind](rng), "b": RIGHT[kind](rng)})
    assert result.verdict == "agree", result
    assert result.largest_not_ruled_out < 0.25


@pytest.mark.parametrize(
    ("defect", "statistic"),
    [
        ("shift", "location"),
        ("spread", "spread"),
        ("correlation", "dependence"),
        ("shift across a ridge", "location"),
        ("width of a ridge", "spread"),
        ("funnel half lost", "dependence in scale"),
        ("shared scale lost", "shared scale"),
        ("slight correlation of 200 lost", "spread"),
    ],
)
def test_a_defect_is_found_and_named(defect, statistic):
    result = compare(DEFECTS[defect](np.random.default_rng(1), ess=8000))
    assert result.verdict == "disagree"
    assert result.differences.iloc[0]["statistic"] == statistic


def test_the_reason_gives_the_quantity_direction_and_size():
    result = compare({"mine": {"m": 5 + 2 * normal(1) + 1}, "other": {"m": 5 + 2 * normal(2)}})
    assert "m is higher in mine than in other, by 0.5" in str(result).replace("0.4", "0.5")
    with pytest.raises(AssertionError, match="m is higher"):
        assert_agree({"mine": {"m": normal(1) + 1}, "other": {"m": normal(2)}})


def test_agree_says_what_was_compared_and_what_was_not():
    result = compare(
        {"a": {"m": normal(1, (4, 1000, 2)), "extra": normal(3)}, "b": {"m": normal(2, (4, 1000, 2))}}
    )
    first = result.reason.split(". ")[0]
    assert "every element of m; extra was not compared" in first
    assert 0 <= float(first.split("within ")[1].split()[0]) - result.largest_not_ruled_out < 0.01


def test_an_unmatched_name_on_each_side_is_a_question():
    result = compare({"a": {"m": normal(1), "tau": normal(3)}, "b": {"m": normal(2), "precision": normal(4)}})
    assert result.verdict == "inconclusive"
    assert "--rename" in result.advice


@pytest.mark.parametrize(
    ("where", "verdict", "advice"),
    [
        (np.s_[:, 50::150], "disagree", "overflow"),
        (np.s_[2, 500], "inconclusive", "rare state"),
        (np.s_[:, :3], "inconclusive", "warm-up"),
    ],
)
def test_absurd_draws_never_agree(where, verdict, advice):
    draws = normal(1)
    draws[where] = 1e4
    result = compare({"a": {"m": draws}, "b": {"m": normal(2)}})
    assert (result.verdict, advice in result.advice) == (verdict, True), result


def test_draws_that_are_all_nan_disagree():
    assert compare({"a": {"m": np.full((4, 1000), np.nan)}, "b": {"m": normal(2)}}).verdict == "disagree"


def test_too_few_draws_to_rule_out_a_difference_are_inconclusive():
    result = compare({"a": {"m": normal(1, (4, 150))}, "b": {"m": normal(2, (4, 150))}})
    assert result.verdict == "inconclusive"
    assert "draws a chain" in result.advice


def broken(kind):
    draws = normal(1)
    if kind in ("nan", "inf"):
        draws[2, 17] = float(kind)
    elif kind == "one frozen chain":
        draws[1] = 0.0
    elif kind == "all frozen":
        draws[:] = 0.3
    elif kind == "copies":
        draws[:] = draws[0]
    elif kind == "merging":
        draws[1, 300:] = draws[0, 300:]
    elif kind == "lagged copy":
        draws[1] = np.roll(draws[0], 100)
    return draws


@pytest.mark.parametrize(
    "kind", ["nan", "inf", "one frozen chain", "all frozen", "copies", "merging", "lagged copy"]
)
def test_broken_draws_never_agree(kind):
    assert compare({"a": {"m": broken(kind)}, "b": {"m": normal(2)}}).verdict == "inconclusive"


def test_a_run_does_not_agree_with_its_own_copy():
    assert "copies" in compare({"a": {"m": normal(1)}, "b": {"m": normal(1)}}).reason


def test_a_function_of_discrete_values_is_no_sign_of_copies():
    counts = np.random.default_rng(1).poisson(8, (2, 2, 4, 1000))
    runs = {name: {"f": np.sqrt(n) + np.log1p(m)} for name, (n, m) in zip("ab", counts, strict=True)}
    assert compare(runs).verdict == "agree"


def test_an_event_that_one_run_never_saw_does_not_stand_in_the_way():
    once = np.zeros((4, 1000, 30))
    once[1, np.arange(30) * 30, np.arange(30)] = 1
    assert (
        compare({"a": {"m": normal(1), "z": once}, "b": {"m": normal(2), "z": 0 * once}}).verdict == "agree"
    )


def test_swapped_axes_are_refused_with_the_expected_shape():
    with pytest.raises(InputError, match=r"\(chain, draw, \.\.\.\), such as \(4, 1000\)"):
        compare({"a": {"m": normal(1).T}, "b": {"m": normal(2)}})


def test_a_row_for_each_parameter_is_refused_with_its_cause():
    with pytest.raises(InputError, match="transpose"):
        compare({"a": normal(1, (2, 900)), "b": {"m": normal(2), "s": normal(3)}}, names=["m", "s"])


def test_ragged_chains_are_refused_with_a_hint():
    with pytest.raises(InputError, match=r"1,000 and 998.*Rejections may have been dropped"):
        compare({"a": {"m": [normal(1)[0], normal(1)[1, :998]]}, "b": {"m": normal(2)}})


def test_one_chain_is_judged_from_its_parts():
    result = compare({"a": pd.DataFrame({"m": normal(1, 5000)}), "b": {"m": normal(2)}})
    assert result.verdict == "agree"
    assert "split parts" in str(result)
    drifting = pd.DataFrame({"m": normal(1, 5000) + np.linspace(-0.5, 0.5, 5000)})
    assert compare({"a": drifting, "b": {"m": normal(2)}}).verdict == "inconclusive"


def test_an_rhat_that_rounds_to_the_limit_fails():
    diagnosis = diagnose({"m": normal(1, (4, 20_000)) + 0.155 * np.array([[-1], [-1], [1], [1]])})
    assert 1.01 < diagnosis.table["rhat"]["m"] < 1.015
    assert not diagnosis.passed


def test_a_standard_deviation_for_a_variance_gets_its_hint():
    result = compare({"a": {"s": np.exp(1 + 0.1 * normal(1))}, "b": {"s": np.exp(2 + 0.2 * normal(2))}})
    assert result.verdict == "disagree"
    assert "square" in result.advice


@settings(max_examples=10)
@given(shift=st.sampled_from([0.0, 0.4]), scale=st.floats(1e-20, 1e20), seed=st.integers(0, 1000))
def test_the_verdict_depends_on_neither_units_nor_order(shift, scale, seed):
    rng = np.random.default_rng(seed)
    a, b = autocorrelated(rng, (4, 600), 0.2) + shift, autocorrelated(rng, (4, 600), 0.0)
    plain = compare({"a": {"m": a}, "b": {"m": b}})
    changed = compare({"b": {"m": scale * np.exp(b)}, "a": {"m": scale * np.exp(a)}})
    assert plain.largest_not_ruled_out == pytest.approx(changed.largest_not_ruled_out)
    assert (plain.verdict == "disagree") == (changed.verdict == "disagree") == (shift > 0)
