from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from handwritten import contingency, glm, roc
from ppl_mixture import InputError, Regression
from tests.handwritten.regression import r_values
from tests.handwritten.regression.r_values import AHEAD, CELLS, GEN, R

assert_matches = partial(r_values.assert_matches, tolerance=1e-6)
CLAIMS = "spread ~ x + g + offset(log(t))"


def assert_shared_statistics(fit, r):
    assert fit.status == "converged"
    assert_matches(fit.table().iloc[:, :3], np.array(r["table"])[:, :3])
    # The logarithm, because a p of 1e-100 magnifies an error in its statistic many times.
    with np.errstate(divide="ignore"):
        assert_matches(np.log(fit.table()["p"]), np.log(np.array(r["table"])[:, 3]))
    for name in ("deviance", "null_deviance", "dispersion", "pearson", "log_likelihood", "aic", "bic"):
        assert_matches(getattr(fit, name), r[name])
    assert_matches(fit.fitted[:6], r["fitted"])
    for kind, values in r["residuals"].items():
        assert_matches(fit.residuals(kind)[:6], values)
    assert_matches(fit.predict(AHEAD, "confidence", scale="link")[["link", "se"]], r["link"])
    assert_matches(fit.predict(AHEAD, "confidence"), r["mean"])
    mean, se = np.array(r["mean"]).T[:2]
    reach = stats.norm.ppf(0.95) * se
    assert_matches(fit.predict(AHEAD, "delta", 0.9).T, [mean, se, mean - reach, mean + reach])


@pytest.mark.parametrize("method", ["newton", "scoring"])
@pytest.mark.parametrize("r", R["glms"], ids=lambda r: f"{r['family']}-{r['link_name']}")
def test_every_family_under_every_link(r, method):
    weights = "w" if r["weighted"] else None
    fit = glm(r["formula"], GEN, r["family"], r["link_name"], weights=weights, method=method)
    assert_shared_statistics(fit, r)
    order = ["df_residual", "residual_deviance", "df", "deviance"]
    table = fit.anova()
    assert_matches(table[[*order, *table.columns[4:]]], r["anova"])
    test = fit.likelihood_ratio()
    assert_matches([*test.df, test.statistic, test.p], r["null_test"])


@pytest.mark.parametrize("method", ["newton", "scoring"])
@pytest.mark.parametrize("r", R["quasi"], ids=lambda r: f"{r['family']}-{r['link_name']}")
def test_quasi_families(r, method):
    weights = "w" if r["weighted"] else None
    fit = glm(r["formula"], GEN, r["family"], r["link_name"], weights=weights, method=method)
    assert_shared_statistics(fit, r)
    assert_matches(fit.confint(), r["intervals"])
    assert_matches(fit.anova()[["df_residual", "residual_deviance", "df", "deviance", "F", "p"]], r["anova"])


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_quasipoisson_tests_do_not_depend_on_the_units(unit):
    r = R["quasi"][0]
    fit = glm(r["formula"], GEN.assign(spread=GEN["spread"] * unit), "quasipoisson")
    assert_matches(fit.table().iloc[1:, :4], r["table"][1:])


def test_what_needs_a_likelihood_is_refused_for_a_quasi_family():
    fit = glm(CLAIMS, GEN, "quasipoisson")
    assert "no AIC" in repr(fit)
    for needs_one in (
        fit.likelihood_ratio,
        lambda: fit.likelihood_ratio(fit.coef),
        lambda: Regression(fit.data),
        lambda: Regression("z ~ x", GEN, "quasibinomial"),
    ):
        with pytest.raises(InputError, match=r"needs a likelihood, and the quasi\w+ family has none"):
            needs_one()


@pytest.mark.parametrize(("family", "response"), [("quasipoisson", "I(x - 0.5)"), ("quasibinomial", "t")])
def test_a_quasi_response_keeps_to_the_range_of_its_mean(family, response):
    with pytest.raises(InputError, match=r"The response .* in row \d"):
        glm(f"{response} ~ z", GEN, family)


@pytest.mark.parametrize(
    ("family", "response"), [("poisson", "spread"), ("binomial", "cbind(spread, trials)")]
)
def test_overdispersion_leads_to_the_quasi_family(family, response):
    assert f"quasi{family}" in glm(f"{response} ~ z", GEN, family).dispersion_check().advice


def test_rate_ratios():
    assert_matches(glm(CLAIMS, GEN, "poisson").ratios(), R["rate_ratios"])


@pytest.mark.parametrize("method", ["newton", "scoring"])
@pytest.mark.parametrize("r", R["negative_binomial"], ids=["plain", "weighted", "identity", "sqrt"])
def test_negative_binomial(r, method):
    options = {"family": "negative_binomial", "weights": "w" if r["weighted"] else None, "method": method}
    options["link"] = r["link_name"]
    fit = glm(r["formula"], GEN, **options)
    assert_shared_statistics(fit, r)
    assert_matches([fit.kappa, fit.kappa_se], [r["kappa"], r["kappa_se"]])
    test = fit.poisson_test()
    assert_matches(
        [test.statistic, test.p], [r["against_poisson"], stats.chi2.sf(r["against_poisson"], 1) / 2]
    )
    assert_matches(fit.anova().iloc[:, :4], r["anova"])
    small = glm(r["formula"].replace(" + g", ""), GEN, **options)
    test = fit.likelihood_ratio(small)
    assert_matches([*test.df, test.statistic, test.p], r["against_smaller"])
    assert_matches(fit.anova(small)[["df", "deviance", "p"]].iloc[1], r["against_smaller"])


@pytest.mark.parametrize("method", ["newton", "scoring"])
@pytest.mark.parametrize("r", R["zero_inflated"], ids=["plain", "weighted"])
def test_zero_inflated_poisson(r, method):
    fit = glm(
        r["formula"], GEN, "zero_inflated_poisson", weights="w" if r["weighted"] else None, method=method
    )
    assert_matches(fit.table()[["estimate", "se"]], r["table"])
    assert_matches(fit.table()[["estimate", "se"]], r["pscl"], tolerance=1e-5)  # It differences its gradient.
    assert_matches([fit.log_likelihood, fit.aic], [r["log_likelihood"], r["aic"]])
    assert_matches(fit.residuals("pearson")[:6], r["pearson"])
    for scale in ("mean", "count", "zero"):
        assert_matches(fit.predict(AHEAD, scale=scale), r[scale])
    assert_matches(fit.frequencies(6)["expected"][:6], r["expected"])


@pytest.mark.parametrize("form", ["cells", "cases", "array", "crosstab"])
def test_independence_tests_are_those_of_loglin(form):
    cases = CELLS.loc[CELLS.index.repeat(CELLS["n"]), ["A", "B", "C"]].reset_index(drop=True)
    table = {
        "cells": lambda: contingency(CELLS, counts="n"),
        "cases": lambda: contingency(cases),
        "array": lambda: contingency(CELLS["n"].to_numpy().reshape(4, 3, 2).T),
        "crosstab": lambda: contingency(pd.crosstab([cases["A"], cases["B"]], cases["C"])),
    }[form]()
    assert_matches(table.independence_tests()[["df", "deviance", "p", "pearson"]], R["loglinear"])
    assert_matches(table.fit("A + B*C").deviance, R["loglinear"][1][1])
    saturated = table.fit("A*B*C")
    assert (saturated.df_residual, saturated.status) == (0, "converged")
    assert saturated.deviance == pytest.approx(0, abs=1e-10)


def test_classification_is_that_of_proc():
    fit, r = glm("binomial ~ np.round(x, 1) + g", GEN, "binomial"), R["classification"]
    confusion = fit.confusion(0.4)
    assert confusion.table.to_numpy().tolist() == r["confusion"]
    assert_matches([confusion.sensitivity, confusion.specificity], r["at"])
    for found in (fit.roc(), roc(GEN["binomial"], fit.fitted.round(10))):
        assert_matches(found.area, r["area"])
        assert_matches(found.curve[["sensitivity", "specificity"]].T, [r["sensitivity"], r["specificity"]])
