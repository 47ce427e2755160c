"""The hand-written samplers and densities against PyMC, the closed form, and quadrature."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytensor.compile import Mode
from scipy import stats

from comparisons import compare, compare_regression, regression_posterior, validate
from comparisons.agreement.limits import TOLERANCE
from comparisons.analyses.regression.cross_check import judge_runs
from handwritten import lm, regression_gibbs, regression_log_posterior, regression_metropolis, regression_step
from ppl_mixture import InputError, Regression, regression_model
from ppl_mixture.reference.densities import natural_log_density
from ppl_mixture.reference.regression.nuts_fit import RegressionNuts
from tests.handwritten.regression.r_values import GEN, LIN
from tests.known_answers import Z_LIMIT, draws_of, z_score

STRONG = {"prior_mean": [1, -1, 0.5], "prior_precision": [2, 5, 0.5], "variance_dof": 6, "variance_scale": 4}
SMALL = Regression("y ~ u + q", LIN[:10], **STRONG)


@pytest.mark.parametrize(
    ("formula", "family", "link", "options"),
    [
        ("gaussian ~ x + offset(o)", "gaussian", None, {"weights": "t"}),
        ("gaussian ~ x", "gaussian", "sqrt", {}),
        ("binomial ~ x + g", "binomial", None, {}),
        ("binomial ~ x", "binomial", "cloglog", {"weights": "w"}),
        ("successes ~ x", "binomial", "probit", {"trials": "trials"}),
        ("successes ~ x", "binomial", "log", {"trials": "trials", "weights": "w"}),
        ("spread ~ x + offset(log(t))", "poisson", None, {}),
        ("poisson ~ x", "poisson", "identity", {"weights": "w"}),
        ("gamma ~ x", "gamma", None, {"weights": "w"}),
        ("inverse_gaussian ~ x", "inverse_gaussian", None, {"weights": "t"}),
        ("spread ~ x + offset(log(t))", "negative_binomial", None, {"weights": "w"}),
        ("spread ~ x", "negative_binomial", "identity", {}),
        ("inflated ~ x + offset(log(t)) | z + offset(o)", "zero_inflated_poisson", None, {}),
    ],
)
def test_the_density_equals_pymcs_constants_and_support_included(formula, family, link, options):
    model, rng = Regression(formula, GEN, family, link, **options), np.random.default_rng(1)
    centre, root = model.whitening
    far = np.geomspace(0.3, 30, 24)[:, None]
    draws = {"beta": centre + far * rng.standard_normal((24, len(centre))) @ root.T}
    if model.extra:
        draws[model.extra] = rng.lognormal(0, 3, 24)
    uncompiled = Mode("py", "fast_compile").including("stabilize")
    theirs = natural_log_density(regression_model(model), mode=uncompiled)(draws)
    ours = regression_log_posterior(model, draws)
    assert np.isfinite(ours).sum() >= 10
    assert_allclose(ours, theirs, rtol=1e-9)


@given(st.integers(0, 2**32), st.integers(1, 40))
def test_the_closed_form_is_the_prior_times_the_likelihood_over_the_evidence(seed, rows):
    rng = np.random.default_rng(seed)
    x, y, weights = rng.normal(3, 1, (rows + 2, 2)), rng.normal(size=rows + 2), rng.uniform(0.5, 2, rows + 2)
    model = Regression(x, y, weights=weights, offset=rng.normal(size=rows + 2), **STRONG)
    exact, beta, sigma2 = regression_posterior(model), rng.normal(size=3), rng.lognormal()
    normal = stats.multivariate_normal(exact.mean, sigma2 * exact.root @ exact.root.T)
    variance = stats.invgamma(exact.dof / 2, scale=exact.scale / 2)
    joint = regression_log_posterior(model, {"beta": beta, "sigma2": sigma2})
    assert_allclose(joint - exact.log_evidence, normal.logpdf(beta) + variance.logpdf(sigma2), rtol=1e-9)
    assert_allclose(exact.table().loc["sigma2"], [variance.mean(), variance.std(), *variance.interval(0.95)])


@pytest.mark.parametrize("sampler", [regression_gibbs, regression_metropolis])
def test_a_sampler_gives_the_closed_form_and_not_that_of_another_prior(sampler):
    run = sampler(SMALL, seed=1)
    draws, exact = draws_of(run), regression_posterior(SMALL).table(0.8)
    columns = [*np.moveaxis(draws["beta"], -1, 0), draws["sigma2"]]
    for values, (mean, _, low, high) in zip(columns, exact.to_numpy(), strict=True):
        scores = z_score(values, mean), z_score(values < low, 0.1), z_score(values < high, 0.9)
        assert np.abs(scores).max() < Z_LIMIT
    other = Regression("y ~ u + q", LIN[:10], **STRONG | {"variance_dof": 9})
    assert compare({"ours": run, "other": regression_posterior(other).sample(seed=1)}).verdict == "disagree"
    np.testing.assert_array_equal(draws_of(sampler(SMALL, seed=1))["beta"], draws["beta"])


def test_the_gibbs_transition_is_valid_and_one_with_another_prior_is_not():
    declared = regression_model(SMALL)
    assert validate(declared, regression_step(SMALL), seed=1).verdict == "agree"
    wrong = Regression("y ~ u + q", LIN[:10], **STRONG | {"variance_dof": 3})
    assert validate(declared, regression_step(wrong), seed=1).verdict == "disagree"


@pytest.mark.parametrize(
    ("family", "likelihood"),
    [
        ("negative_binomial", lambda y, a, b: stats.nbinom.logpmf(y, np.exp(b), 1 / (1 + np.exp(a - b)))),
        ("gamma", lambda y, a, b: stats.gamma.logpdf(y, np.exp(-b), scale=np.exp(a + b))),
    ],
)
def test_metropolis_gives_the_means_that_quadrature_does(family, likelihood):
    y = np.array([1, 1, 2, 3, 9, 14, 4, 1])
    model = Regression("y ~ 1", {"y": y}, family, "log", prior_mean=1, prior_precision=1)
    a, b = np.meshgrid(np.linspace(-4, 7, 400), np.linspace(-6, 10, 400))  # The intercept, and ln extra.
    if family == "gamma":
        of_phi = stats.invgamma(model.prior.dof / 2, scale=model.prior.scale / 2)
        log_prior = stats.norm.logpdf(a, 1, np.exp(b / 2)) + of_phi.logpdf(np.exp(b)) + b
    else:
        log_prior = stats.norm.logpdf(a, 1) + stats.norm.logpdf(b, np.log(2), 2)
    mass = np.exp(log_prior + likelihood(y[:, None, None], a, b).sum(axis=0))
    draws = draws_of(regression_metropolis(model, seed=1))
    log_extra = np.log(draws[model.extra])
    assert abs(z_score(draws["beta"][..., 0], np.average(a, weights=mass))) < Z_LIMIT
    assert abs(z_score(log_extra, np.average(b, weights=mass))) < Z_LIMIT
    assert abs(z_score(log_extra, np.average(b, weights=mass / np.exp(b)))) > Z_LIMIT  # With no Jacobian.


def test_gibbs_nuts_and_the_closed_form_agree_on_awkward_columns():
    data = LIN.assign(year=1e6 + LIN["x"], twice=2 * LIN["u"])
    result = compare_regression(Regression("y ~ year + I(u / 1e9) + twice", data), seed=1)
    assert (result.verdict, list(result.runs)) == ("agree", ["gibbs", "nuts", "exact"])
    assert "not sampled: 'twice'" in str(result)
    ends = result.table().loc["year"][["low", "high"]]
    assert_allclose(ends, [lm("y ~ x + u", LIN).confint().loc["x"]] * 4, atol=0.015)


def test_metropolis_and_nuts_agree_on_counts_and_a_wrong_family_is_caught():
    formula = "spread ~ x + offset(log(t))"
    result = compare_regression(model := Regression(formula, GEN, "negative_binomial"), draws=1500, seed=1)
    assert result.verdict == "agree"
    assert result.table().loc[("kappa", "maximum likelihood"), "estimate"] == result.fit.kappa
    assert {"intervals", "frequencies", "traces"} <= result.page().figures.keys()
    wrong = result.runs["metropolis"].copy()
    poisson = regression_metropolis(Regression(formula, GEN, "poisson"), draws=1500, seed=1)
    wrong["posterior"]["beta"] = poisson["posterior"]["beta"]
    reference, runs = RegressionNuts(model), {"wrong": wrong, "nuts": result.runs["nuts"]}
    assert judge_runs(reference, runs, TOLERANCE, 1).verdict == "disagree"
    wrong["posterior"]["kappa"].values[0, 0] = -1
    by_hand = regression_log_posterior(model, draws_of(wrong))
    assert_allclose(reference.log_posterior(wrong), by_hand, rtol=1e-9)
    assert by_hand[0, 0] == -np.inf


def test_the_reference_is_the_declaration(monkeypatch):
    normal = pm.Normal

    def shifted(name, mu, sigma, **options):
        return normal(name, mu + float(name == "beta"), sigma, **options)

    monkeypatch.setattr("ppl_mixture.reference.regression.declaration.pm.Normal", shifted)
    assert compare_regression(SMALL, draws=1500, seed=1).verdict == "disagree"


@pytest.mark.parametrize(("slope", "origin"), [(1, 0), (1e6, 0), (1e-3, 1e9)])
def test_the_default_prior_leaves_the_answer_to_the_data(slope, origin):
    data = LIN.assign(y=origin + slope * LIN["x"] + LIN["q"], near=LIN["x"] + 1e-4 * LIN["u"])
    fit, exact = lm("y ~ x + near", data), regression_posterior(Regression("y ~ x + near", data)).table()
    assert (np.abs(exact["mean"][:-1] - fit.coef) < 0.01 * fit.se).all()
    assert exact.loc["sigma2", "mean"] == pytest.approx(fit.dispersion, rel=0.02)


def test_the_closed_form_has_the_slopes_of_a_published_posterior(shared_data):
    folder = shared_data / "posteriordb"
    data = json.loads((folder / "kidiq.json").read_text())
    reference = json.loads((folder / "kidiq-kidscore_momiq.reference.json").read_text())["parameters"]
    frame = pd.DataFrame({name: data[name] for name in ("kid_score", "mom_iq")})
    ours = regression_posterior(Regression("kid_score ~ mom_iq", frame)).table()
    for (mean, sd, _, _), theirs in zip(
        ours.to_numpy(), (reference["beta[1]"], reference["beta[2]"]), strict=False
    ):
        assert abs(mean - theirs["mean"]) < Z_LIMIT * theirs["mcse_mean"]
        assert sd == pytest.approx(theirs["sd"], rel=Z_LIMIT / np.sqrt(2 * 9500))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Regression("y ~ x", LIN, prior_mean=[1, 2, 3]), "one for each of 'Intercept', 'x'"),
        (lambda: Regression("y ~ x", LIN, prior_mean={"z": 1}), "names 'z'"),
        (lambda: Regression("y ~ x", LIN, prior_precision=0), "above 0"),
        (lambda: Regression("y ~ x", LIN.assign(y=3)), "constant"),
        (lambda: Regression("spread ~ x", GEN, "poisson", variance_dof=3), "no dispersion"),
        (lambda: Regression(np.zeros((5, 300)), np.arange(5)), "up to 200 coefficients"),
        (lambda: regression_gibbs(Regression("spread ~ x", GEN, "poisson")), "regression_metropolis"),
        (lambda: regression_metropolis(lm("y ~ x", LIN)), "must be a Regression"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_posterior_that_presses_on_the_edge_of_the_links_range():
    rng = np.random.default_rng(1)
    x = np.linspace(0, 1, 100)
    frame = pd.DataFrame({"x": x, "y": rng.wald((1.005 - x) ** -0.5, 20)})
    result = compare_regression(Regression("y ~ x", frame, "inverse_gaussian"), seed=1)
    predictor = draws_of(result.runs["nuts"])["beta"].sum(axis=-1)
    assert predictor.min() < 0.05 * predictor.std()
    assert result.verdict == "agree", result
