import numpy as np
import pytest

from handwritten import best_subsets, lasso, lm, ridge, stepwise
from tests.handwritten.regression.r_values import LIN, NEW, R, assert_matches

CANDIDATES = "y ~ proxy + x + z + u + v + q"


@pytest.mark.parametrize("r", R["linear"], ids=lambda r: r["formula"])
def test_every_statistic_of_a_fit(r):
    data = LIN[: r["rows"]]
    fit = lm(r["formula"], data, weights="w" if r["weighted"] else None)

    assert_matches(fit.table(level=0.9), r["table"])
    np.testing.assert_allclose(fit.cov, r["cov"], rtol=1e-8, atol=1e-14)
    assert_matches(fit.anova(), r["anova"])
    assert_matches([fit.f_test.statistic, *fit.f_test.df], r["f"])
    for name in ("sigma", "r_squared", "adjusted_r_squared", "press", "log_likelihood"):
        assert_matches(getattr(fit, name), r[name])
    for name in ("aic", "bic", "short_aic", "short_bic"):
        assert_matches(getattr(fit, name), r[name])
    assert_matches(fit.leverage[:6], r["leverage"])
    assert_matches(fit.fitted[:6], r["fitted"])
    for kind in ("response", "pearson", "internal", "external", "predictive"):
        assert_matches(fit.residuals(kind)[:6], r[kind])

    validation = fit.cross_validate(data["fold"])
    assert_matches(validation.by_fold["error"], r["folds"])
    assert_matches(validation.error, np.mean(r["folds"]))

    ends = ["mean", "low", "high"]
    assert_matches(fit.predict(NEW, "confidence", 0.9)[ends], r["confidence"])
    weights = NEW["w"] if r["weighted"] else None
    assert_matches(fit.predict(NEW, "prediction", weights=weights)[ends], r["prediction"])


@pytest.fixture(scope="module")
def fit():
    return lm("y ~ x + z + g + u", LIN)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("x_is_1", ("x", 1)),
        ("x_is_1", ("x = 1",)),
        ("combination", ("2*x - g[T.b] = 0.5",)),
        ("combination", ({"x": 2, "g[T.b]": -1}, 0.5)),
        ("combination", ([0, 2, 0, -1, 0, 0], 0.5)),
    ],
)
def test_a_combination_against_any_value(fit, name, arguments):
    test = fit.test(*arguments)
    assert_matches([test.statistic**2, test.p], R["checks"][name])


@pytest.mark.parametrize("arguments", [("z = 0, u = 2",), (["z", "u"], [0, 2]), (np.eye(6)[[2, 5]], [0, 2])])
def test_several_hypotheses_together(fit, arguments):
    test = fit.joint_test(*arguments)
    assert_matches([test.statistic, test.p], R["checks"]["joint"])


def test_nested_models(fit):
    small = lm("y ~ x + u", LIN)
    assert_matches(fit.anova(small).iloc[1], R["checks"]["partial"])
    assert small.partial_f(fit) == fit.partial_f(small)
    assert_matches(small.cp(fit), R["checks"]["cp"])


def test_diagnostics(fit):
    r = R["checks"]
    assert_matches(fit.vif(), r["vif"])
    assert_matches(fit.vif("column"), r["vif_by_column"])
    assert_matches(fit.correlations(), r["correlations"])
    assert_matches(fit.added_variable("z")[:6], r["added_variable"])
    assert_matches(fit.press, r["press"])
    assert_matches(fit.predictive_r_squared, 1 - r["press"] / (LIN["y"].var() * (len(LIN) - 1)))


@pytest.mark.parametrize("rows", [12, 40, 120])
def test_durbin_watson_exact_and_approximate(rows):
    fit = lm("y ~ x + z + g + u", LIN[:rows])
    tests = [fit.durbin_watson(side) for side in ("positive", "negative", "two-sided")]
    assert_matches([[test.statistic, test.p] for test in tests], R["checks"]["durbin_watson"][str(rows)])


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_selection_takes_the_steps_of_add1_and_drop1(direction):
    chosen = stepwise("y ~ proxy + x + u + v + q + g + x:g", LIN, direction, enter=0.05, remove=0.1)
    r = R["selection"][direction]
    assert [(step.action, step.term) for step in chosen.history] == [(s["action"], s["term"]) for s in r]
    assert_matches(chosen.steps[["df", "F", "p", "sse"]], [step["values"] for step in r])
    assert_matches(chosen.fit.deviance, r[-1]["values"][3])


def test_the_stepwise_oracle_both_adds_and_drops():
    assert {step["action"] for step in R["selection"]["both"]} == {"add", "drop"}


def test_best_subsets_are_those_of_leaps():
    table, r = best_subsets(CANDIDATES, LIN).table.iloc[1:], R["subsets"]
    names = np.array(["proxy", "x", "z", "u", "v", "q"])
    assert list(table["terms"]) == [tuple(names[which]) for which in r["which"]]
    for name in ("sse", "cp", "adjusted_r_squared"):
        assert_matches(table[name], r[name])


@pytest.mark.parametrize("r", R["penalised"], ids=lambda r: f"{r['method']}-{r['standardize']}")
def test_penalised_paths_are_those_of_glmnet(r):
    method = {"ridge": ridge, "lasso": lasso}[r["method"]]
    fit = method(CANDIDATES, LIN, R["penalties"], standardize=r["standardize"], folds=LIN["fold"])
    assert_matches(fit.path, r["path"])
    assert_matches(fit.cv["error"], r["error"])


def test_the_lasso_chooses_as_cv_glmnet_does():
    fit, r = lasso(CANDIDATES, LIN, R["penalties"], folds=LIN["fold"]), R["cv"]
    assert_matches(fit.cv.T, [r["error"], r["se"]])
    assert_matches([fit.penalty, fit.penalty_1se], [r["penalty"], r["penalty_1se"]])
