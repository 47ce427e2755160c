"""`compare(draws, model)`, on posteriors that are known in closed form or by enumeration."""

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
import xarray as xr

from comparisons import compare, enumerate_posterior
from handwritten import gibbs
from ppl_mixture import InputError, Mixture, example_data, pymc_model
from tests.known_answers import ELEVEN_POINTS, TWO_LABELLINGS, draws_of

Y = np.array([1.3, 0.2, 2.9, 1.8, -0.4, 1.1, 2.2, 0.9])


@pytest.fixture(scope="module")
def normal_model():
    with pm.Model() as model:
        sigma2 = pm.InverseGamma("sigma2", 3, 2)
        mu = pm.Normal("mu", 0, pm.math.sqrt(sigma2))
        pm.Deterministic("tau", 1 / sigma2)
        pm.Normal("y", mu, pm.math.sqrt(sigma2), observed=pm.Data("values", Y))
    return model


def conjugate_draws(count, prior_shape=3):
    """Columns mu and tau, as a sampler that works in precisions would store them."""
    rng, n = np.random.default_rng(1), len(Y)
    rate = 2 + 0.5 * (n * Y.var() + n / (n + 1) * Y.mean() ** 2)
    tau = rng.gamma(prior_shape + n / 2, 1 / rate, count)
    return np.column_stack([rng.normal(Y.sum() / (n + 1), ((n + 1) * tau) ** -0.5), tau])


def test_a_matrix_in_precisions_agrees_once_its_burn_in_is_dropped(normal_model):
    draws = np.vstack([np.full((300, 2), 50.0), conjugate_draws(5000)])
    assert compare(draws, normal_model, names=["mu", "tau"], warmup=300, seed=1).verdict == "agree"
    assert compare(draws, normal_model, names=["mu", "tau"], seed=1).verdict == "inconclusive"


def test_a_wrong_prior_disagrees(normal_model):
    result = compare(pd.DataFrame(conjugate_draws(5000, 4), columns=["mu", "tau"]), normal_model, seed=1)
    assert result.verdict == "disagree"
    assert "tau is higher in draws" in result.reason


def test_a_precision_stored_as_a_variance_gets_its_hint(normal_model):
    mu, tau = conjugate_draws(5000).T
    result = compare({"mu": mu, "sigma2": tau}, normal_model, seed=1)
    assert result.verdict == "disagree"
    assert "reciprocal" in result.advice


def test_a_misspelt_name_gets_its_near_match(normal_model):
    with pytest.raises(InputError, match="Near matches: sigma2"):
        compare(conjugate_draws(100), normal_model, names=["mu", "sigma_2"])


def test_a_reference_that_does_not_converge_is_inconclusive():
    with pm.Model() as funnel:
        # As a Potential, the hierarchy is hidden and cannot be reparametrised.
        pm.Potential("x given v", pm.logp(pm.Normal.dist(0, pm.math.exp(pm.Normal("v", 0, 8))), pm.Flat("x")))
    rng = np.random.default_rng(1)
    v = rng.normal(0, 8, 5000)
    result = compare({"v": v, "x": rng.normal(0, np.exp(v))}, funnel, seed=1)
    assert result.verdict == "inconclusive"
    assert "PyMC cannot be judged" in result.reason
    assert "discrete" not in result.advice


def test_one_absurd_draw_shows_in_the_log_density(normal_model):
    mu, tau = conjugate_draws(5000).T
    mu[2500] = 1e4
    result = compare({"mu": mu, "sigma2": 1 / tau}, normal_model, seed=1)
    assert result.verdict == "disagree"
    assert "draw 2500, the log posterior" in result.reason


def test_the_draws_show_the_reference_a_mode_that_it_missed():
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Potential("bumps", pm.math.logaddexp(-(x**2) / 2, -((x - 300) ** 2) / 2))
    rng = np.random.default_rng(1)

    def draws(far_share):
        return {"x": rng.normal(300 * (rng.random(6000) < far_share))}

    assert compare(draws(0.5), model, seed=1).verdict == "agree"
    assert compare(draws(0.002), model, seed=1).verdict == "disagree"


def test_constraints_hold_only_to_the_digits_that_were_stored():
    with pm.Model(coords={"group": ["c", "a", "b"]}) as model:
        pm.Normal("y", pm.ZeroSumNormal("effect", 1, dims="group"), 1, observed=[2.0, 0, -2])
    z = np.random.default_rng(1).normal([-1, 1, 0], 0.5**0.5, (4, 600, 3))
    exact = z - z.mean(axis=-1, keepdims=True)

    def verdict(values):
        draws = xr.DataArray(values, {"group": ["b", "c", "a"]}, ("chain", "draw", "group"))
        return compare({"effect": draws}, model, seed=1).verdict

    assert verdict(exact.round(7)) == verdict(exact.astype(np.float32)) == "agree"
    assert verdict(exact.round(7) + 1e-3) == "disagree"


def test_a_model_written_with_named_dimensions():
    with pm.Model(coords={"group": ["a", "b"]}) as model:
        y = pmd.as_xtensor(np.array([0.0, 2.0]), dims=("group",))
        pmd.Normal("y", pmd.Normal("m", 0, 1, dims="group"), 1, observed=y)
    draws = np.random.default_rng(1).normal([0, 1], 0.5**0.5, (4, 1000, 2))
    assert compare({"m": draws}, model, seed=1).verdict == "agree"
    assert compare({"m": draws[..., ::-1]}, model, seed=1).verdict == "disagree"


def test_labels_from_one_are_refused_with_their_cause():
    with pm.Model() as model:
        pm.Normal("y", pm.Categorical("z", [0.2, 0.3, 0.5], shape=2), 1, observed=[0.5, 1.5])
    with pytest.raises(InputError, match="count labels from 1"):
        compare({"z": np.random.default_rng(1).integers(1, 4, (4, 500, 2))}, model)


def test_a_users_own_mixture_is_relabelled():
    x = Mixture(2).simulate(100, mu=[-3, 3], sigma2=[1, 2], weight=[0.3, 0.7], seed=1).x
    draws = draws_of(gibbs(Mixture(2), x, start=[[-3, 3], [3, -3]], chains=2, label_move=False, seed=1))
    result = compare(draws, pymc_model(Mixture(2), x), seed=1)
    assert result.verdict == "agree", result
    assert "relabelled" in str(result)


def test_the_labellings_of_a_users_mixture_get_their_masses():
    exact = enumerate_posterior(TWO_LABELLINGS, ELEVEN_POINTS).sample(seed=1)
    model = pymc_model(TWO_LABELLINGS, ELEVEN_POINTS)
    assert compare(exact, model, seed=1).verdict == "agree"
    one_labelling = {"mu": exact["mu"][exact["mu"][..., 0] < 0][None]}
    assert compare(one_labelling, model, seed=1).verdict == "disagree"


def test_a_model_with_a_discrete_variable():
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", 6), 0.5, observed=2)
    # Given y, the count that was missed is Poisson(3).
    rng = np.random.default_rng(1)
    assert compare({"n": 2 + rng.poisson(3, 8000)}, model, seed=1).verdict == "agree"
    assert compare({"n": 2 + rng.poisson(3.6, 8000)}, model, seed=1).verdict == "disagree"


def test_a_mixture_with_its_data_as_the_reference():
    x = example_data(200)
    mine = draws_of(gibbs(Mixture(2), x, thin=60, seed=1))
    assert compare(mine, Mixture(2), data=x, seed=1).verdict == "agree"
    assert compare(mine, Mixture(2), data=x + 0.2, seed=1).verdict == "disagree"
