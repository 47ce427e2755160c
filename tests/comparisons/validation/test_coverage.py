"""Every element, a partial state and late iterations are covered, and the bound that is stated is real."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import betaln, expit

from comparisons import report, validate
from tests.comparisons.validation.small_models import SD, normal_mean

QUICK = {"seed": 1, "max_transitions": 24_000, "tolerance": 0.25}
LENGTH, ODD_ONE = 150, 77


@pytest.fixture(scope="module")
def many_means():
    """The prior is a hundred times as wide as the posterior."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("t", 0, 10, shape=LENGTH), 0.1, observed=np.zeros(LENGTH))
    return model


def off_in_one_element(shift, scale):
    odd = np.arange(LENGTH) == ODD_ONE
    return lambda s, d, rng: {
        "t": (100 * d["y"] + 100.01**0.5 * rng.normal(shift * odd, scale**odd)) / 100.01
    }


@pytest.mark.parametrize(("shift", "scale", "words"), [(-0.4, 1, "too low"), (0, 0.7, "too narrow")])
def test_one_element_of_many_is_named(many_means, shift, scale, words):
    result = validate(many_means, off_in_one_element(shift, scale), seed=1)
    assert (result.verdict, result.reason) == ("disagree", f"draws of `t[{ODD_ONE}]` are {words}.")


def test_the_bound_that_is_claimed_holds_for_one_element_of_many(many_means):
    options = {"max_transitions": 4_000, "tolerance": 0.3}
    right = validate(many_means, off_in_one_element(0, 1), seed=0, **options)
    ((_, variable, elements, _, shift, spread),) = right.coverage.itertuples(index=False)
    assert (right.verdict, variable, elements, shift) == ("agree", "t", LENGTH, right.detectable), right
    assert f"any one of its {LENGTH} elements" in right.reason
    assert "first transitions" in report(right).html()
    for step in (off_in_one_element(shift, 1), off_in_one_element(0, 1 + spread)):
        verdicts = [validate(many_means, step, seed=seed, **options).verdict for seed in range(4)]
        # Nine in ten are claimed, under which three misses in four have probability 0.004.
        assert verdicts.count("agree") <= 2


@pytest.mark.parametrize(("widening", "verdict"), [(1, "agree"), (1.3, "disagree")])
def test_a_wrong_width_along_a_ridge(widening, verdict):
    x = np.column_stack([np.ones(8), np.arange(50.0, 58)])
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("b", 0, np.array([300, 10])), 1, observed=np.zeros(8))
    covariance = np.linalg.inv(x.T @ x + np.diag([300.0**-2, 0.01]))
    variances, axes = np.linalg.eigh(covariance)
    root = axes * variances**0.5 * [1, widening]

    def step(state, data, rng):
        return {"b": covariance @ x.T @ data["y"] + root @ rng.normal(size=2)}

    assert validate(model, step, **QUICK).verdict == verdict


@pytest.fixture(scope="module")
def two_coins():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=4)
        pm.Binomial("y", 12, pm.Beta("p", 1, 1, shape=2)[z], observed=[2, 10, 3, 9])
    return model


@pytest.mark.parametrize(("power", "verdict"), [(1, "agree"), (0.3, "disagree"), (0, "disagree")])
def test_a_collapsed_loop_is_tied_to_the_data(two_coins, power, verdict):
    settings = np.array(list(np.ndindex(2, 2, 2, 2)))

    def loop(y, start, draws, rng):
        heads = sum(betaln(1 + group @ y, 1 + group @ (12 - y)) for group in (settings, 1 - settings))
        return {"z": settings[np.argmax(power * heads + rng.gumbel(size=(draws, 16)), axis=1)]}

    assert (result := validate(two_coins, run=loop, **QUICK)).verdict == verdict, result


def test_a_name_that_may_be_a_missing_variable_is_a_question():
    with pm.Model() as model:
        pm.Gamma("precision", 3, 2)
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[0.3, 1.2, -0.4])

    def loop(name):
        return lambda y, start, draws, rng: {
            "mu": rng.normal(y.sum() / 4, SD, draws),
            name: rng.random(draws),
        }

    result = validate(model, run=loop("tau"), **QUICK)
    assert result.verdict == "inconclusive"
    assert "`tau`" in result.reason
    assert validate(model, run=loop("acceptance"), **QUICK).verdict == "agree"


def turning(at, shift=0.0, scale=1.0):
    def loop(y, start, draws, rng):
        rows = np.empty(draws)
        for i in range(draws):
            rows[i] = rng.normal()
            if i >= at:
                rows[i] = shift + scale * rows[i]
        return y.sum() / 4 + SD * rows

    return loop


@pytest.mark.parametrize(
    "fault", [{"at": 100, "shift": 0.3}, {"at": 100, "scale": 0.7}, {"at": 2_000, "shift": 0.5}]
)
def test_a_fault_that_begins_late(fault):
    result = validate(normal_mean(), run=turning(**fault), seed=1)
    assert result.verdict == "disagree"
    assert result.reason.startswith("late in a run")


def test_a_late_fault_of_a_loop_without_a_start():
    def loop(y, draws, rng):
        return y.sum() / 4 + SD * rng.normal(0.5 * (np.arange(draws) > 400))

    assert validate(normal_mean(), run=loop, seed=1, tolerance=0.3).verdict == "disagree"


@pytest.mark.parametrize(("corrected", "verdict"), [(True, "agree"), (False, "disagree")])
def test_the_code_after_tuning_is_run(corrected, verdict):
    def loop(y, start, draws, rng, tune=100):
        def log_weight(x, proposal_sd):
            return -(x**2) / 2 + (x**2 / (2 * proposal_sd**2) if corrected else 0)

        x, rows = (start["mu"] - y.sum() / 4) / SD, []
        for i in range(tune + draws):
            if i < tune or not tune:
                x = rng.normal()
            elif -rng.exponential() < log_weight(new := rng.normal(0, 1.5), 1.5) - log_weight(x, 1.5):
                x = new
            rows.append(x)
        return y.sum() / 4 + SD * np.array(rows[tune:])

    assert validate(normal_mean(), run=loop, seed=1).verdict == verdict


def test_a_loop_that_is_wrong_only_in_its_burn_in_passes():
    def loop(y, start, draws, rng):
        return y.sum() / 4 + SD * rng.normal(0, 1 + 2 * expit(200.0 - np.arange(draws)))

    result = validate(normal_mean(), run=loop, seed=1)
    assert result.verdict == "agree"
    assert "burn-in" in result.notes[0]
