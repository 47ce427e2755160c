import random

import numpy as np
import pymc as pm
import pytest

from benchmarks.bugs import CASES
from comparisons import assert_valid, validate
from comparisons.validation.samplers.signatures import adapted
from ppl_mixture import Mixture
from ppl_mixture.support.errors import InputError
from tests.comparisons.validation.small_models import QUICK, SD, Y, exact, normal_mean, random_walk


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (exact(shift=0.3), "too high"),
        (exact(shift=-0.3), "too low"),
        (exact(scale=1.3), "too spread out"),
        (exact(scale=0.75), "too narrow"),
    ],
)
def test_a_failure_says_how(step, words):
    result = validate(normal_mean(), step, seed=1)
    assert (result.verdict, result.variable) == ("disagree", "mu")
    assert result.reason == f"draws of `mu` are {words}."
    assert "Usual causes" in str(result)
    assert "seed=1" in str(result)


def test_the_error_that_agree_rules_out_is_in_fact_found():
    claimed = validate(normal_mean(), exact(), seed=0).detectable
    assert claimed < 0.1
    verdicts = [validate(normal_mean(), exact(shift=claimed), seed=seed).verdict for seed in range(8)]
    # Nine in ten are claimed, under which fewer than five of eight has probability 0.005.
    assert verdicts.count("disagree") >= 5


def test_false_alarms_stay_under_a_generous_rate():
    options = {"false_alarm_rate": 0.1, "max_transitions": 3_000}
    verdicts = [validate(normal_mean(), exact(), seed=seed, **options).verdict for seed in range(30)]
    assert verdicts.count("disagree") <= 9  # the 99.9% quantile of Binomial(30, 0.1)


def test_tiny_steps_earn_no_agree():
    result = validate(normal_mean(), random_walk(0.001), seed=1, max_transitions=50_000)
    assert result.verdict == "inconclusive"
    assert "larger steps" in result.advice
    assert validate(normal_mean(), random_walk(1.0), seed=1).verdict == "agree"


def test_data_that_swamp_the_prior_earn_no_agree():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=np.zeros(2_000))
    result = validate(
        model, lambda state, data, rng: {"mu": rng.normal(data["y"].mean(), 2_000**-0.5)}, **QUICK
    )
    assert result.verdict == "inconclusive"
    assert "5 to 20 observations" in result.advice


OWN_GENERATOR = np.random.default_rng(5)


@pytest.mark.parametrize(
    "normal",
    [
        lambda: np.random.normal(),
        lambda: random.gauss(0, 1),
        lambda: OWN_GENERATOR.normal(),
        OWN_GENERATOR.normal,
    ],
)
def test_global_generators_are_seeded_and_restored(normal):
    def states():
        return str((np.random.get_state(), random.getstate(), OWN_GENERATOR.bit_generator.state))

    def step(state, data):
        return {"mu": data["y"].sum() / 4 + SD * normal()}

    before = states()
    first = validate(normal_mean(), step, **QUICK)
    assert states() == before
    normal()
    assert first.verdict == "agree"
    assert first.evidence.equals(validate(normal_mean(), step, **QUICK).evidence)


def test_a_users_exception_comes_with_its_state():
    def fragile(state, data, rng):
        return {"mu": [0.0][int(state["mu"] > 1)] + exact()(state, data, rng)["mu"]}

    result = validate(normal_mean(), {"first": exact(), "second": fragile}, seed=1)
    assert (result.verdict, result.block) == ("disagree", "second")
    assert "in fragile" in result.traceback
    assert "sweep.py" not in result.traceback
    with pytest.raises(IndexError):
        fragile(result.state, result.data, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda state, data, rng: {"mu": np.zeros(2)}, "shape (2,)"),
        (lambda state, data, rng: {"mu": np.nan}, "the value nan"),
        (lambda state, data, rng: {"mu": state["mu"] * 1e200}, "`mu`"),
        (lambda state, data, rng: state, "never moves `mu`"),
        (lambda state, data, rng: {"Mu": rng.normal()}, "Is `mu` meant?"),
    ],
)
def test_faults_that_need_no_statistics(step, words):
    result = validate(normal_mean(), step, seed=1)
    assert result.verdict == "disagree"
    assert words in str(result)


def test_labels_from_one_are_named_as_a_cause():
    case = CASES["mixture: 1-based labels"]
    assert "1-based" in validate(case.model(), **case.arguments(), seed=1).advice


def test_a_users_quantity_finds_what_ours_do_not():
    with pm.Model() as model:
        pm.Uniform("u", 0, 1)

    def step(state, data, rng):  # never an odd thousandth
        return {"u": (2 * rng.integers(500) + rng.random()) / 1_000}

    result = validate(
        model, step, quantities={"odd": lambda state, data: int(1_000 * state["u"]) % 2}, **QUICK
    )
    assert result.verdict == "disagree"
    assert "`odd`" in result.reason


def test_a_sampler_that_reads_the_observed_data_from_outside_is_checked_on_them():
    right = validate(normal_mean(), lambda state, data, rng: {"mu": rng.normal(Y.sum() / 4, SD)}, seed=1)
    assert (right.verdict, right.approximate) == ("agree", True)
    wrong = validate(normal_mean(), lambda state, data, rng: {"mu": rng.normal(Y.sum() / 4, SD**2)}, seed=1)
    assert wrong.verdict == "disagree"


def test_the_assertion_fails_with_the_explanation():
    assert assert_valid(normal_mean(), exact(), **QUICK).verdict == "agree"
    with pytest.raises(AssertionError, match="disagree: draws of `mu` are too high"):
        assert_valid(normal_mean(), exact(shift=1), seed=1)
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_valid(normal_mean(), random_walk(0.001), **QUICK)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs one of"),
        ({"step": exact(), "run": exact()}, "not step and run"),
        ({"step": 0.5}, "must be a function"),
        ({"step": {}}, "empty"),
        ({"step": [exact()]}, "Give the blocks names"),
        ({"step": lambda a, b, c, d: a}, "must take"),
        ({"step": exact(), "false_alarm_rate": 2}, "false_alarm_rate"),
        ({"step": exact(), "names": ["mu"]}, "go with run="),
        ({"step": exact(), "quantities": {"q": lambda state, data: state["nu"]}}, "quantity `q` failed"),
        ({"step": exact(), "executor": 4}, "concurrent.futures"),
        ({"step": exact(), "model": "model.py"}, "must be a pm.Model"),
        ({"step": exact(), "model": pm.Model()}, "no unknown"),
        ({"step": exact(), "model": Mixture(2)}, "with_defaults"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(InputError, match=words):
        validate(**{"model": normal_mean()} | options)


def test_a_quantity_gets_labels_as_integers():
    with pm.Model() as model:
        pm.Bernoulli("z", 0.3, shape=2)
    quantities = {"picked": lambda state, data: np.array([2.0, 5.0])[state["z"]].sum()}
    result = validate(
        model, lambda state, data, rng: {"z": rng.random(2) < 0.3}, quantities=quantities, **QUICK
    )
    assert result.verdict == "agree"


def test_an_auxiliary_block_shares_the_blame_with_the_one_that_reads_it():
    blocks = {
        "noise": lambda state, data, rng: {"noise": rng.normal(0, 2)},
        "mu": lambda state, data, rng: {"mu": data["y"].sum() / 4 + SD * state["noise"]},
    }
    result = validate(normal_mean(), blocks, seed=1)
    assert (result.verdict, result.block) == ("disagree", "noise and mu")


@pytest.mark.parametrize(
    ("function", "passed"),
    [
        (lambda s, d, r: (s, d, r), "state data rng"),
        (lambda s, d: (s, d), "state data"),
        (lambda rng, state: (rng, state), "rng state"),
        (lambda s, *, rng: (s, rng), "state rng"),
        (lambda s, d, size=2, rng=None: (s, d, rng), "state data rng"),
        (lambda *given: given, "state data rng"),
    ],
)
def test_a_block_is_passed_what_it_asks_for(function, passed):
    offered = ("state", "data", "rng")
    assert adapted(function, offered, "step")(*offered) == tuple(passed.split())


def test_a_wrong_dependence_names_both_variables_even_if_one_names_the_block():
    with pm.Model() as model:
        pm.Normal("a")
        pm.Normal("b")

    def shared_noise(state, data, rng):
        noise = rng.normal(size=3) / 2**0.5
        return {"a": noise[0] + noise[1], "b": noise[0] + noise[2]}

    reasons = [validate(model, {name: shared_noise}, seed=1).reason for name in "ab"]
    assert all("draws of `" in reason and "wrongly related" in reason for reason in reasons), reasons
