"""Real data have what simulated data lack, and a sampler may be wrong on them alone."""

import numpy as np
import pymc as pm
import pytest

from comparisons import validate

Y = np.array([0.0, 2.5, 1.5, 0.0, 2.5, 0.0, 3.0, 2.5])
OPTIONS = {"seed": 1, "tolerance": 0.3}
READINGS = {"all of it": lambda y: y, "without zeros": lambda y: y[y != 0], "without ties": np.unique}


@pytest.fixture(scope="module")
def model():
    with pm.Model() as declared:
        pm.Normal("y", pm.Normal("mu", 0, 2), 1, observed=Y)
    return declared


@pytest.mark.parametrize(
    ("reading", "form"),
    [("all of it", "step"), ("without ties", "step"), ("all of it", "run"), ("without zeros", "run")],
)
def test_a_fault_that_only_the_observed_data_bring_out(model, reading, form):
    def draw(data, rng, draws=None):
        y = READINGS[reading](data["y"])
        return {"mu": rng.normal(y.sum() / (len(y) + 0.25), (len(y) + 0.25) ** -0.5, draws)}

    sampler = draw if form == "run" else lambda state, data, rng: draw(data, rng)
    result = validate(model, **{form: sampler}, **OPTIONS)
    if reading == "all of it":
        assert (result.verdict, result.approximate) == ("agree", False), result
        assert "your own data" in set(result.coverage["check"])
    else:
        assert result.verdict == "disagree", result
        assert result.reason.startswith("on your data")


def test_a_sampler_may_rely_on_how_the_data_were_prepared():
    with pm.Model() as events:
        pm.Poisson("y", pm.Gamma("rate", 2, 2), observed=[0, 1, 1, 0, 1])

    def counting(state, data, rng):
        return {"rate": rng.gamma(2 + (data["y"] == 1).sum(), 1 / 7)}

    result = validate(events, counting, **OPTIONS)
    assert (result.verdict, "only 0 and 1" in result.reason) == ("inconclusive", True)


@pytest.mark.parametrize(("default", "verdict"), [(1.0, "agree"), (1, "disagree")])
def test_a_loops_default_start_is_run(model, default, verdict):
    def loop(y, draws, rng, start=None):
        rows = np.full(draws, default if start is None else start["mu"])
        rows[:] = rng.normal(y.sum() / 8.25, 8.25**-0.5, draws)
        return rows

    result = validate(model, run=loop, **OPTIONS)
    assert result.verdict == verdict, result
    assert result.reason.startswith("from its default start") == (verdict == "disagree")


def test_a_verdict_that_depends_on_the_type_of_the_data_is_none():
    with pm.Model() as whole:
        pm.Normal("y", pm.Normal("mu", 0, 1, shape=3), 1, observed=[1, 3, -2])

    def truncating(state, data, rng):
        mu = np.zeros_like(data["y"])
        mu[:] = rng.normal(data["y"] / 2, 0.5**0.5)
        return {"mu": mu}

    with pm.Model() as coin:
        pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=[True, False, True])

    def negating(state, data, rng):
        return {"p": rng.beta(1 + data["y"].sum(), 1 + len(data["y"][~data["y"]]))}

    for declared, step, kind in ((whole, truncating, "int"), (coin, negating, "bool")):
        result = validate(declared, step, **OPTIONS)
        assert (result.verdict, f"holds {kind} values" in result.reason) == ("inconclusive", True)


def test_integer_covariates_do_not_overflow():
    with pm.Model() as incomes:
        x = pm.Data("x", np.array([52_000, 71_000, 64_000]))
        pm.Normal("y", pm.Normal("b", 0, 1e-5) * x, 1, observed=[0.3, 1.2, -0.4])

    def step(state, data, rng):
        precision = 1e10 + (data["x"] ** 2).sum()
        return {"b": rng.normal(data["x"] @ data["y"] / precision, precision**-0.5)}

    assert validate(incomes, step, **OPTIONS).verdict == "agree"


def test_error_bars_that_come_from_the_data():
    counts = np.array([12.0, 17, 9, 14, 21])
    with pm.Model() as weighted:
        pm.Normal("y", pm.Normal("mu", 15, 3), counts**0.5, observed=counts)

    def step(state, data, rng):
        precision = 1 / 9 + (1 / abs(data["y"])).sum()
        return {"mu": rng.normal((15 / 9 + 5) / precision, precision**-0.5)}

    result = validate(weighted, step, **OPTIONS)
    assert (result.verdict, "may be computed from `y`" in result.reason) == ("inconclusive", True)
