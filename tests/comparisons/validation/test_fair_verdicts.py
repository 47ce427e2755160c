"""A guess overrules nothing, a slip is no wrong sampler, and the reference may be the one that is off."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import expit

from comparisons import validate
from comparisons.validation.model import batch_rules
from ppl_mixture.support.errors import InputError
from tests.comparisons.validation.small_models import SD, Y, exact, normal_mean

QUICK = {"seed": 1, "max_transitions": 12_000, "tolerance": 0.25}


def test_a_constant_that_only_resembles_the_data_excuses_nothing():
    with pm.Model() as model:  # sqrt(10) is also max(y) * sqrt(10).
        pm.Bernoulli("y", logit_p=pm.Normal("b", 0, np.sqrt(10)), observed=[0, 1] * 10)
    grid = np.linspace(-30, 30, 601)

    def step(state, data, rng):
        heights = data["y"].sum() * grid - 20 * np.logaddexp(0, grid) - grid**2 / 200
        return {"b": grid[np.argmax(heights + rng.gumbel(size=601))] + rng.uniform(-0.05, 0.05)}

    result = validate(model, step, seed=1)
    assert (result.verdict, result.approximate) == ("disagree", False)


def test_a_prior_from_a_rounded_mean_convicts_nobody():
    y = np.array([171.0, 158, 166, 183, 177, 169])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", round(y.mean()), 15), 8, observed=y)
    precision = 1 / 225 + 6 / 64

    def step(state, data, rng):
        centre = round(data["y"].mean())
        return {"mu": rng.normal((centre / 225 + data["y"].sum() / 64) / precision, precision**-0.5)}

    result = validate(model, step, seed=1)
    assert result.verdict == "inconclusive"
    assert "may come from `y`" in result.reason


def test_a_total_size_scales_the_likelihood():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=Y, total_size=24)
    scaled = validate(
        model, lambda state, data, rng: {"mu": rng.normal(8 * data["y"].sum() / 25, 0.2)}, **QUICK
    )
    assert (scaled.verdict, scaled.approximate) == ("agree", True)
    assert validate(model, exact(), **QUICK).verdict == "disagree"


def test_a_simulation_that_differs_from_the_density_is_not_used():
    with pm.Model() as model:
        mu = pm.CustomDist(
            "mu", logp=lambda x: -(x**2) / 2, random=lambda rng=None, size=None: rng.normal(0, 3, size)
        )
        pm.Normal("y", mu, 1, observed=Y)
    result = validate(model, exact(), **QUICK)
    assert (result.verdict, result.approximate) == ("agree", True)


def test_observations_that_are_computed_from_data():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=pt.log(pm.Data("raw", np.exp(Y))))

    def step(state, data, rng):
        return {"mu": rng.normal(np.log(data["raw"]).sum() / 4, SD)}

    assert validate(model, step, **QUICK).verdict == "agree"


MEANS = {
    "a random length": lambda k, a: pt.concatenate([pt.full(k, a), pt.zeros(3 - k)]),
    "a mask": lambda k, a: a * pt.eye(3)[:, pt.arange(3) < k].sum(axis=1),
    "a branch": lambda k, a: a * pytensor.ifelse(k > 1, pt.as_tensor([1.0, 1, 0]), pt.as_tensor([1.0, 0, 0])),
}


@pytest.mark.parametrize("name", MEANS)
def test_graphs_that_cannot_be_batched(name):
    with pm.Model() as model:
        pm.Normal("y", MEANS[name](pm.DiscreteUniform("k", 1, 2), pm.Normal("a")), 1, observed=Y)

    def density(late):
        return lambda s, d: (
            -(s["a"] ** 2 + ((d["y"] - s["a"] * (np.arange(3) < s["k"] + late)) ** 2).sum()) / 2
        )

    assert [validate(model, log_density=density(late), seed=1).verdict for late in (0, 1)] == [
        "agree",
        "disagree",
    ]


def test_a_fault_in_batching_is_caught_on_the_users_own_model(monkeypatch):
    monkeypatch.setitem(batch_rules._UFUNCS, pytensor.scalar.Exp, np.exp2)
    with pm.Model() as model:
        pm.Normal("y", pm.math.exp(pm.Normal("a")), 1, observed=Y)

    def log_density(state, data):
        return -(state["a"] ** 2 + ((data["y"] - np.exp(state["a"])) ** 2).sum()) / 2

    assert validate(model, log_density=log_density, seed=1).verdict == "agree"


def test_a_model_with_named_dimensions():
    import pymc.dims as pmd

    with pm.Model(coords={"row": range(3)}) as model:
        pmd.Normal("y", pmd.Normal("mu", 0, 1), 1, observed=pmd.as_xtensor(Y, dims=("row",)), dims="row")
    assert [validate(model, exact(shift), **QUICK).verdict for shift in (0, 1)] == ["agree", "disagree"]
    first, again = (validate(model, exact(1), **QUICK).evidence for _ in range(2))
    assert first.equals(again)


@pytest.mark.parametrize(
    ("shift", "of_reference", "verdict"), [(0, 0, "agree"), (1, 0, "disagree"), (1, 1, None)]
)
def test_the_users_own_reference_is_used_and_doubted(shift, of_reference, verdict):
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Potential("prior", -(mu**2) / 2)
        pm.Normal("y", mu, 1, observed=Y)
    draws = {"mu": np.random.default_rng(1).normal(Y.sum() / 4 + of_reference * SD / 2, SD, (4, 2_000))}
    result = validate(model, exact(shift / 2), reference=draws, **QUICK)
    assert result.verdict == (verdict or "inconclusive")
    assert ("your reference" if verdict else "do not follow the model's density") in str(result)


@pytest.mark.parametrize(("less", "verdict"), [(0, "agree"), (2, "disagree")])
def test_a_centred_hierarchy_under_vague_priors(less, verdict):
    y = np.array([[0.9, 1.6, -0.2], [0.1, -1.3, 0.4], [2.2, 0.7, 1.4], [-0.8, 0.2, 0.5], [0.3, 1.1, -0.6]])
    with pm.Model() as model:
        a = pm.Normal("a", pm.Normal("mu", 0, 1_000), tau=pm.Gamma("tau", 0.001, 0.001), shape=5)
        pm.Normal("y", a[:, None], 1, observed=y)

    def step(state, data, rng):
        tau = state["tau"]
        weight = 1 / (1 / 3 + 1 / tau)
        mu = rng.normal(weight * data["y"].sum() / 3 / (1e-6 + 5 * weight), (1e-6 + 5 * weight) ** -0.5)
        a = rng.normal((tau * mu + data["y"].sum(axis=1)) / (3 + tau), (3 + tau) ** -0.5)
        rate = 0.001 + ((a - mu) ** 2).sum() / 2
        return {"mu": mu, "a": a, "tau": rng.gamma(0.001 + (5 - less) / 2, 1 / rate)}

    assert (result := validate(model, step, seed=1, tolerance=0.25)).verdict == verdict, result


@pytest.mark.parametrize(("strength", "verdict"), [(1, "inconclusive"), (3, "disagree")])
def test_a_collapsed_step_and_an_unused_zero(strength, verdict):
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("on", 0.5) * pm.Normal("b", 0, 1), 1, observed=Y)

    def collapsed(state, data, rng):
        return {"on": int(rng.random() < expit(np.log(SD) + strength * data["y"].sum() ** 2 / 8))}

    def jumping(state, data, rng):
        on = collapsed(state, data, rng)["on"]
        return {"on": on, "b": on * rng.normal(data["y"].sum() / 4, SD)}

    for step, cause in ((collapsed, "collapsed"), (jumping, "unused")):
        result = validate(model, step, **QUICK)
        assert result.verdict == verdict, result
        assert (cause in result.reason) == (verdict == "inconclusive")


def test_labels_that_mean_nothing():
    with pm.Model() as model:
        z = pm.Categorical("z", [0.8, 0.2], shape=2)
        pm.Normal("y", pm.Normal("mu", 0, 1, shape=2)[z], 1, observed=[0.4, 1.1])

    def loop(y, start, draws, rng):
        together = np.log(0.68 / 0.32) + np.log(4 / 3) / 2 - (y @ y - y.prod()) / 3 + y @ y / 4
        first = rng.integers(2, size=draws)
        return {"z": np.column_stack([first, first ^ (rng.random(draws) > expit(together))])}

    result = validate(model, run=loop, **QUICK)
    assert result.verdict == "inconclusive"
    assert "its labels are not the model's" in result.reason


def test_steps_far_too_large_are_no_mistake():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1, shape=8), 1, observed=np.zeros(8))

    def step(state, data, rng):
        old, new = state["mu"], rng.normal(state["mu"], 20)
        gain = ((old - data["y"] / 2) ** 2 - (new - data["y"] / 2) ** 2).sum()
        return {"mu": new if -rng.exponential() < gain else old}

    result = validate(model, step, seed=1, max_transitions=30_000)
    assert result.verdict == "inconclusive"
    assert "far too large" in result.advice


def test_slips_in_the_interface_are_named():
    def wants_a_key(state, data, key):
        return {"mu": key.split(2)[0]}

    result = validate(normal_mean(), wants_a_key, seed=1)
    assert (result.verdict, "NumPy Generator" in result.reason) == ("inconclusive", True)
    with pm.Model() as model:
        pm.Categorical("z", [0.3, 0.7], shape=3)
    result = validate(model, run=lambda start, draws, rng: 1 + (rng.random((draws, 3)) < 0.7), seed=1)
    assert (result.verdict, "from 1" in result.reason) == ("inconclusive", True)
    with pytest.raises(InputError, match="has the draws last"):
        validate(model, run=lambda start, draws, rng: rng.random((3, draws)) < 0.7, seed=1)
