"""Mistakes that real-sized data swamp are looked for on a few rows, if the sampler follows their number."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comparisons import validate
from comparisons.validation.model.shrinking import shrunk
from comparisons.validation.model.target import TargetModel

N = 2_000
OPTIONS = {"seed": 1, "max_transitions": 6_000, "tolerance": 0.25}


@pytest.fixture(scope="module")
def slope():
    source = np.random.default_rng(0)
    x = source.normal(size=N)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, 0.5) * pm.Data("x", x), 1, observed=0.3 * x + source.normal(size=N))
    return model


def drawing(prior_precision=4, length=None):
    def step(state, data, rng):
        precision = prior_precision + (length or data["x"] @ data["x"])
        return {"b": rng.normal(data["x"] @ data["y"] / precision, precision**-0.5)}

    return step


def test_a_dropped_prior_shows_on_few_rows(slope):
    result = validate(slope, drawing(prior_precision=0), **OPTIONS)
    assert result.verdict == "disagree"
    assert result.reason.startswith("on 12 of the 2,000 observations")


def test_a_right_sampler_passes_at_both_sizes(slope):
    result = validate(slope, drawing(), **OPTIONS)
    assert result.verdict == "agree"
    assert {"first transitions", "first transitions, on 12 observations"} <= set(result.coverage["check"])


def test_a_sampler_that_holds_the_size_is_not_convicted_on_few_rows(slope):
    x = slope["x"].get_value()
    result = validate(slope, drawing(length=x @ x), **OPTIONS)
    assert result.verdict == "agree"
    assert "could not be checked on fewer observations" in str(result)


@settings(max_examples=5)
@given(st.integers(40, 200), st.integers(2, 9))
def test_the_smaller_model_keeps_every_group(n, groups):
    group = np.sort(np.arange(n) % groups)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.2, shape=n)
        pm.Poisson(
            "y", pm.Gamma("a", 2, 1, shape=groups)[pm.Data("group", group)] + z, observed=np.ones(n, int)
        )
    target = TargetModel(model)
    small = shrunk(target, 5, target.simulate(8, np.random.default_rng(n)))
    assert set(small.covariates["group"]) == set(range(groups))
    assert small.variables["z"].shape == small.observed["y"].shape
    assert small.observations <= 5 + groups


def test_a_model_whose_rows_depend_on_each_other_is_not_shrunk():
    with pm.Model() as model:
        x = pm.Data("x", np.arange(60.0) ** 2)
        pm.Normal("y", pm.Normal("b") * (x - x.mean()), 1, observed=np.zeros(60))
    target = TargetModel(model)
    assert shrunk(target, 12, target.simulate(8, np.random.default_rng(1))) is None
