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
