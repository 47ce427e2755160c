import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest

from comparisons import validate
from ppl_mixture.support.errors import InputError
from tests.comparisons.validation.small_models import SD, Y, normal_mean

OPTIONS = {"seed": 1, "max_transitions": 12_000, "tolerance": 0.3}


@pytest.fixture(scope="module")
def two_means():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1, shape=2)
        pm.Deterministic("variance", 1 / pm.Gamma("tau", 3, 2))
        pm.Normal("y", mu, 1, observed=[0.4, -1.1])
    return model


FORMS = {
    "dict": (lambda mu, tau: {"mu": mu, "tau": tau}, None),
    "matrix": (lambda mu, tau: np.column_stack([mu, tau]), ["mu", "tau"]),
    "elements": (lambda mu, tau: np.column_stack([tau, mu]), ["tau", "mu[0]", "mu[1]"]),
    "frame": (lambda mu, tau: pd.DataFrame({"mu1": mu[:, 0], "mu2": mu[:, 1], "tau": tau}), None),
    "tuple with a rate": (lambda mu, tau: (mu, tau, 0.44), ["mu", "tau"]),
    "states": (lambda mu, tau: [{"mu": m, "tau": t} for m, t in zip(mu, tau, strict=True)], None),
    "a Deterministic": (lambda mu, tau: {"mu": mu, "variance": 1 / tau}, None),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("scale", "verdict"), [(1 / 2, "agree"), (2, "disagree")])
def test_rows_are_read_in_any_usual_form(two_means, form, scale, verdict):
    pack, names = FORMS[form]

    def run(y, init, n_iter):
        return pack(np.random.normal(y / 2, 0.5**0.5, (n_iter, 2)), np.random.gamma(3, scale, n_iter))

    result = validate(two_means, run=run, names=names, **OPTIONS)
    assert (result.verdict, result.method) == (verdict, "loop"), result


def test_a_seed_inside_the_loop_is_named():
    def run(data, start, draws):
        return np.random.default_rng(0).normal(data["y"].sum() / 4, SD, draws)

    result = validate(normal_mean(), run=run, seed=1)
    assert (result.verdict, "whatever the seed" in result.reason) == ("inconclusive", True)


@pytest.mark.parametrize(("last_scale", "verdict"), [(1, "agree"), (2, "disagree")])
def test_every_chain_of_a_loop_is_checked(last_scale, verdict):
    def run(y, start, draws, rng):
        return rng.normal(y.sum() / 4, SD * np.array([[1], [1], [last_scale]]), (3, draws))

    assert validate(normal_mean(), run=run, seed=1, tolerance=0.3).verdict == verdict


def test_dropped_rejections_are_named():
    def run(data, start, draws, rng):
        return rng.normal(data["y"].sum() / 4, SD, draws)[rng.random(draws) < 0.7]

    result = validate(normal_mean(), run=run, seed=1)
    assert result.verdict == "disagree"
    assert "rejected proposal" in result.advice


@pytest.mark.parametrize("seed", range(5))
def test_a_fault_that_grows_with_the_iterations_is_found(seed):
    def run(data, start, draws, rng):
        return rng.normal(data["y"].sum() / 4 + np.arange(draws) / 1_000, SD)

    assert validate(normal_mean(), run=run, seed=seed).verdict == "disagree"


def own_start(centre, sd):
    def run(data, draws, rng):
        return rng.normal(centre(data["y"]), sd, draws)

    return run


def test_a_loop_without_a_start_is_calibrated():
    result = validate(normal_mean(), run=own_start(lambda y: y.sum() / 4, SD), seed=1, tolerance=0.3)
    assert (result.verdict, result.method) == ("agree", "calibration")
    assert {"mu", "log likelihood"} <= set(result.ranks)
    assert az.plot_ecdf_pit(result.rank_tree()).viz["figure"].item().axes
    plt.close("all")


def test_calibration_finds_a_wrong_spread():
    result = validate(normal_mean(), run=own_start(lambda y: y.sum() / 4, SD**2), seed=1)
    assert (result.verdict, result.reason) == ("disagree", "draws of `mu` are too narrow.")


def test_calibration_finds_ignored_data_by_the_likelihood():
    result = validate(normal_mean(), run=own_start(lambda y: 0, 1), seed=1)
    assert result.verdict == "disagree"
    assert result.evidence["quantity"][0] in ("log likelihood", "log posterior")
    assert "ignores `data`" in str(result)


def test_calibration_breaks_ties_at_random():
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("on", 0.3), 1, observed=0.7)

    def run(y, draws, rng):
        odds = 0.3 / 0.7 * np.exp(y - 0.5)
        return rng.random(draws) < odds / (1 + odds)

    assert validate(model, run=run, seed=1, tolerance=0.3).verdict == "agree"


@pytest.mark.parametrize(("sd", "verdict"), [(3**-0.5, "agree"), (1 / 3, "disagree")])
def test_no_start_and_no_joint_law_means_a_comparison(sd, verdict):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 1, observed=Y)
    result = validate(model, run=own_start(np.mean, sd), seed=1)
    assert (result.verdict, result.method, result.approximate) == (verdict, "comparison", True)


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda data, start, draws, alpha: None, "what to pass for `alpha`"),
        (lambda start, draws: None, "takes no data"),
        (lambda data, start, draws: None, "returned None"),
        (lambda data, start, draws: np.zeros((draws, 3)), "without names"),
        (lambda data, start, draws: {"beta": np.zeros(draws)}, "the model's names are"),
    ],
)
def test_a_loop_that_cannot_be_used_is_explained(two_means, run, words):
    with pytest.raises(InputError, match=words):
        validate(two_means, run=run)


def test_rows_that_are_never_filled_in_are_named():
    with pm.Model() as model:
        pm.Gamma("rate", 5, 2)

    def run(start, draws, rng):
        return rng.gamma(5, 0.5, draws) * (rng.random(draws) < 0.6)

    assert "are exactly 0" in str(validate(model, run=run, seed=1))


def test_counts_that_pile_up_are_named():
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("w", np.ones(3)), observed=[0, 2, 2, 1])

    def run(y, start, draws, rng):
        return np.array([rng.dirichlet(1 + (1 + i) * np.bincount(y, minlength=3)) for i in range(draws)])

    result = validate(model, run=run, seed=1)
    assert result.verdict == "disagree"
    assert "grows as the loop runs" in result.advice
