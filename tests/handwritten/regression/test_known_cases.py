"""Small inputs on which other tools go wrong."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import optimize, stats

from handwritten import FitWarning, confusion, drop_collinear, glm, lasso, lm, ridge
from ppl_mixture import InputError
from tests.handwritten.regression.r_values import GEN, LIN

T = pd.DataFrame({"y": [2, 3, 5, 4, 8, 9], "x": range(1, 7), "g": list("aaabbb")})
EXPOSED = pd.DataFrame({"y": [2, 3, 9, 14, 30], "x": range(5), "t": [10, 10, 20, 25, 40]})


@pytest.mark.parametrize("unit", [1e-16, 1e-8, 1, 1e16])
def test_units_change_no_test(unit):
    row = lm("y ~ x", T.assign(x=T["x"] * unit)).table().loc["x"]
    assert (row["t"], row["p"]) == approx((5.501337, 0.00532346), rel=1e-6)


@pytest.mark.parametrize("fitter", [lm, glm])
def test_an_aliased_column_is_named(fitter):
    fit = fitter("y ~ x + u + v", T.assign(u=T["g"] == "a", v=1 - (T["g"] == "a")))
    assert (fit.aliased, fit.df_residual) == (("v",), 3)
    assert fit.coef.tolist() == approx([-3, 2, 7 / 3, np.nan], nan_ok=True)
    assert "Aliased, and so left out: 'v'" in str(fit)
    with pytest.raises(InputError, match="cannot be predicted"):
        fit.predict({"x": [1], "u": [1], "v": [1]})


def test_an_unseen_level_is_refused_and_a_lone_one_is_not():
    fit = lm("y ~ g", T)
    with pytest.raises(InputError, match="'g' is 'c'"):
        fit.predict({"g": ["c"]})
    assert fit.predict({"g": ["b"]}).tolist() == approx([7])


@pytest.mark.parametrize("formula", ["y ~ x + x**2", "y ~ x + x^2", "y ~ x*x", "y ~ x:x"])
def test_a_square_is_never_silently_dropped(formula):
    with pytest.raises(InputError, match=r"I\(x\*\*2\)"):
        lm(formula, T)


def test_ridge_leaves_the_intercept_free():
    data = {"x": [1, 2, 3, 4, 5], "y": [102, 104, 106, 108, 110]}
    assert ridge("y ~ x", data, 5, standardize=False).coef.tolist() == approx([102, 4 / 3])


def test_the_lasso_is_all_zero_from_its_threshold_on():
    x, y = LIN[["x", "u", "q"]].to_numpy(), LIN["y"].to_numpy()
    threshold = 2 * np.abs((x - x.mean(axis=0)).T @ (y - y.mean())).max()
    counts = [np.count_nonzero(lasso(x, y, threshold * s, standardize=False).coef[1:]) for s in (1, 0.999)]
    assert counts == [0, 1]


def test_pruning_recomputes_the_inflation_after_each_drop():
    data = LIN.assign(copy=LIN["x"] + 0.01 * LIN["q"])
    assert (lm("y ~ x + copy + u", data).vif() > 10).sum() == 2
    pruned = drop_collinear("y ~ x + copy + u", data)
    assert len(pruned.history) == 1
    assert pruned.fit.vif().max() < 10


def test_one_test_sample_is_the_one_fold_case():
    held = (LIN["fold"] == 1).to_numpy()
    errors = LIN["y"][held] - lm("y ~ x + g", LIN[~held]).predict(LIN[held])
    assert lm("y ~ x + g", LIN).cross_validate(held).error == approx(np.mean(errors**2))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_quasi_separation_is_named_and_has_no_wald_test(link):
    with pytest.warns(FitWarning, match="Separation by 'x'"):
        fit = glm("y ~ x", {"x": [0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1, 1]}, "binomial", link)
    assert (fit.status, fit.converged, fit.coef["x"]) == ("separation", False, np.inf)
    assert fit.table().loc["x"].iloc[1:].isna().all()
    assert np.isfinite(fit.table().loc["Intercept"]).all()


def test_separation_by_a_combination_and_by_a_level_of_zero_counts():
    with pytest.warns(FitWarning, match="Separation"):
        assert glm("b ~ x + z", GEN.assign(b=GEN["x"] > GEN["z"]), "binomial").se.isna().all()
    with pytest.warns(FitWarning, match="Separation by 'g'"):
        fit = glm("n ~ x + g", GEN.assign(n=GEN["spread"] * (GEN["g"] != "c")), "poisson")
    assert fit.coef["g[T.c]"] == -np.inf


@pytest.mark.parametrize("method", ["newton", "scoring"])
@pytest.mark.parametrize("repeated", [False, True])
def test_step_halving_reaches_the_maximum(method, repeated):
    data = pd.DataFrame(
        {"x": [0, 0, 0.001, 100, -1, -1], "y": [0, 1, 0, 0, 0, 1], "w": [50, 1, 50, 1, 5, 10]}
    )
    data, weights = (data.loc[data.index.repeat(data["w"])], None) if repeated else (data, "w")
    fit = glm("y ~ x", data, "binomial", weights=weights, method=method)
    assert [*fit.coef, fit.deviance] == approx([-4.603050, -5.296345, 30.310496], abs=1e-6)
    assert fit.converged
    assert (fit.iterations["deviance"].diff().dropna() < 1e-9).all()


def test_an_offset_is_in_the_null_model_and_in_predictions():
    fit = glm("y ~ x + offset(log(t))", EXPOSED, "poisson")
    assert (fit.deviance, fit.null_deviance) == approx((0.096412, 7.317442), abs=1e-6)
    assert fit.predict({"x": [2, 2], "t": [1, 100]}).tolist() == approx([0.415555, 41.555534], abs=1e-6)


def test_the_negative_binomial_on_its_boundary():
    with pytest.warns(FitWarning, match="boundary"):
        fit = glm("y ~ 1", {"y": [2, 3] * 4}, "negative_binomial")
    assert (fit.status, fit.kappa, fit.poisson_test().statistic) == ("boundary", np.inf, 0)
    assert fit.log_likelihood == approx(-11.613812, abs=1e-6)


def test_zero_inflated_errors_have_the_cross_block():
    fit = glm("y ~ 1", {"y": [0, 0, 0, 0, 1, 1, 1, 2, 2, 3]}, "zero_inflated_poisson")
    assert fit.se.tolist() == approx([0.4665, 3.219], rel=2e-4)


def test_too_few_zeros_put_the_zero_part_on_its_boundary():
    with pytest.warns(FitWarning, match="boundary"):
        fit = glm("y ~ 1", {"y": [0, 1, 1, 1, 1, 2, 2, 1]}, "zero_inflated_poisson")
    assert fit.coef.tolist() == approx([np.log(9 / 8), -np.inf])


def test_a_mean_at_the_end_of_its_range_is_a_boundary():
    with pytest.warns(FitWarning, match="boundary"):
        fit = glm("y ~ x", {"x": [0, 1, 2, 3, 4], "y": [0, 0, 1, 5, 9]}, "poisson", "identity")
    assert fit.coef.tolist() == approx([0, 1.5], abs=1e-6)
    assert fit.se.isna().all()


def test_a_failure_to_converge_is_named():
    with pytest.warns(FitWarning, match="did not converge"):
        fit = glm("spread ~ x + g", GEN, "poisson", max_iterations=1)
    assert fit.status == "not converged"
    assert fit.se.isna().all()


def test_the_dispersion_check_tells_the_count_models_apart():
    def finding(response, family):
        return glm(f"{response} ~ x + g + offset(log(t))", GEN, family).dispersion_check().finding

    assert finding("spread", "poisson") == finding("inflated", "poisson") == "overdispersed"
    assert finding("spread", "negative_binomial") == finding("inflated", "zip") == "consistent"
    assert glm("y ~ 1", {"y": [9, 10, 11] * 4}, "poisson").dispersion_check().finding == "underdispersed"


def test_every_way_to_give_a_binomial_response_agrees():
    grouped = GEN[:40].assign(share=GEN["successes"] / GEN["trials"])
    single = grouped.loc[grouped.index.repeat(grouped["trials"])]
    single = single.assign(won=single.groupby(level=0).cumcount() < single["successes"])
    fits = [
        glm("successes ~ x", grouped, "binomial", trials="trials"),
        glm("cbind(successes, trials - successes) ~ x", grouped, "binomial"),
        glm("share ~ x", grouped, "binomial", weights="trials"),
        glm("won ~ x", single, "binomial"),
        glm("won ~ x", single.assign(won=single["won"].astype(int)), "binomial"),
        glm("won ~ x", single.assign(won=single["won"].map({True: "yes", False: "no"})), "binomial"),
    ]
    for fit in fits[1:]:
        np.testing.assert_allclose(fit.table(), fits[0].table(), rtol=1e-8)


def test_observed_information_is_the_curvature_of_the_likelihood():
    from scipy import optimize, stats

    fit = glm("binomial ~ x", GEN, "binomial", "probit", information="observed")
    x, sign = fit.data.design.matrix, 2 * GEN["binomial"].to_numpy() - 1

    def score(b):
        return x.T @ (sign * stats.norm.pdf(x @ b) / stats.norm.cdf(sign * (x @ b)))

    np.testing.assert_allclose(np.linalg.inv(fit.cov), -optimize.approx_fprime(fit.coef, score), rtol=1e-5)
    assert not np.allclose(fit.cov, glm("binomial ~ x", GEN, "binomial", "probit").cov, rtol=1e-5)


def test_a_likelihood_ratio_can_fix_every_coefficient():
    from scipy import stats

    fit = glm("y ~ x + offset(log(t))", EXPOSED, "poisson")
    fixed = stats.poisson.logpmf(EXPOSED["y"], EXPOSED["t"] * np.exp(-1.5 + 0.3 * EXPOSED["x"])).sum()
    test = fit.likelihood_ratio([-1.5, 0.3])
    assert (test.statistic, test.df) == (approx(2 * (fit.log_likelihood - fixed)), (2,))
    assert fit.goodness_of_fit().p == approx(stats.chi2.sf(fit.pearson, 3))


def test_a_likelihood_ratio_can_fix_both_parts_of_a_zero_inflated_fit():
    fit, y = glm("inflated ~ x | z", GEN, "zero_inflated_poisson"), GEN["inflated"]
    extra, rate = stats.logistic.cdf(-1 + 0.5 * GEN["z"]), np.exp(1 + 0.8 * GEN["x"])
    fixed = np.log(extra * (y == 0) + (1 - extra) * stats.poisson.pmf(y, rate)).sum()
    test = fit.likelihood_ratio([1, 0.8, -1, 0.5])
    assert (test.statistic, test.df) == (approx(2 * (fit.log_likelihood - fixed)), (4,))


def test_a_column_of_zeros_is_not_blamed_for_separation():
    data = GEN.assign(b=GEN["x"] > GEN["z"], nothing=0.0)
    with pytest.warns(FitWarning, match="Separation by 'x', 'z':"):
        assert glm("b ~ 0 + x + z + nothing", data, "binomial").aliased == ("nothing",)


def test_a_tie_at_the_threshold_goes_to_one():
    assert confusion([0, 1, 1], [0.5, 0.5, 0.2]).table.to_numpy().tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize(("link", "power"), [("identity", 1), ("sqrt", 2)])
def test_a_negative_binomial_whose_mean_reaches_0_still_finds_its_maximum(link, power):
    x, y = np.arange(12.0), np.array([0, 0, 0, 1, 0, 9, 2, 21, 3, 40, 8, 30])
    with pytest.warns(FitWarning, match="end of its range"):
        fit = glm(x, y, "negative_binomial", link)

    def loss(logs):  # On the boundary the intercept is 0.
        slope, kappa = np.exp(logs)
        return -stats.nbinom.logpmf(y, kappa, kappa / (kappa + (slope * x) ** power)).sum()

    best = optimize.minimize(loss, [0, 0])
    assert [fit.log_likelihood, fit.kappa] == pytest.approx([-best.fun, np.exp(best.x[1])], rel=1e-4)


@pytest.mark.parametrize(("family", "advised"), [("poisson", True), ("quasipoisson", False)])
def test_a_likelihood_is_advised_after_separation_only_if_there_is_one(family, advised):
    with pytest.warns(FitWarning, match="Separation") as caught:
        glm("y ~ g", T.assign(y=[2, 3, 5, 0, 0, 0]), family)
    assert any("likelihood-ratio" in str(warning.message) for warning in caught) == advised
