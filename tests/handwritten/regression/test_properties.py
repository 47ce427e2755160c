"""Identities that hold for any data."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from handwritten import best_subsets, glm, lasso, lm, ridge, roc
from ppl_mixture.spec.regression import pieces


@st.composite
def problems(draw, least_rows=12):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = draw(st.integers(least_rows, 400)), draw(st.integers(1, 6))
    x = rng.standard_normal((n, p)) + draw(st.floats(0, 3)) * rng.standard_normal((n, 1))
    return x, x @ rng.standard_normal(p) + rng.standard_normal(n), rng


def response_of(family, x, rng):
    mu = np.exp(1 + 0.4 * np.tanh(x[:, 0]))
    return {
        "poisson": rng.poisson(mu),
        "binomial": rng.random(len(x)) < mu / (3 + mu),
        "gamma": rng.gamma(8, mu / 8),
        "inverse_gaussian": rng.wald(mu, 50),
        "negative_binomial": rng.poisson(5 * mu * rng.gamma(1, 1, len(x))),
        "zip": rng.poisson(2 * mu) * (rng.random(len(x)) < 0.6),
    }[family].astype(float)


@given(problems())
def test_the_hat_matrix_is_the_projection_on_the_columns(problem):
    fit = lm(*problem[:2])
    hat, x = fit.hat_matrix(), fit.data.design.matrix
    for left, right in [(hat, hat.T), (hat @ hat, hat), (hat @ x, x), (hat @ problem[1], fit.fitted)]:
        assert_allclose(left, right, atol=1e-10)
    assert_allclose([np.trace(hat), *np.diag(hat)], [fit.rank, *fit.leverage])


@given(problems(), st.integers(-30, 30), st.floats(-1e6, 1e6))
def test_units_and_origins_change_no_slope_test(problem, power, origin):
    x, y, _ = problem
    moved = lm((x + origin) * 10.0**power, (y - origin) / 10.0**power)
    assert_allclose(moved.table()["t"][1:], lm(x, y).table()["t"][1:], atol=1e-6)


@given(problems())
def test_sums_of_squares_added_variables_and_inflation(problem):
    x, y, _ = problem
    fit = lm(x, y)
    assert_allclose(fit.anova()["sum_sq"].sum(), np.square(y - y.mean()).sum())
    assert_allclose(np.polyfit(*fit.added_variable("x1").to_numpy().T, 1)[0], fit.coef["x1"], atol=1e-10)
    assert_allclose(fit.se[1:] ** 2, fit.sigma**2 * fit.vif() / (len(y) * x.var(axis=0)))
    assert_allclose(fit.residuals("predictive")[0], y[0] - lm(x[1:], y[1:]).predict(x[:1])[0], atol=1e-9)


@given(problems(), st.floats(1e-3, 1e3))
def test_ridge_and_lasso_are_at_their_optima(problem, penalty):
    x, y, _ = problem
    fit = ridge(x, y, penalty, standardize=False)
    assert_allclose(x.T @ (y - fit.predict()), penalty * fit.coef[1:], atol=1e-7)
    fit = lasso(x, y, penalty, standardize=False)
    pull, slopes = 2 * x.T @ (y - fit.predict()).to_numpy(), fit.coef.to_numpy()[1:]
    assert_allclose(pull[slopes != 0], penalty * np.sign(slopes[slopes != 0]), atol=1e-5)
    assert (np.abs(pull) <= penalty + 1e-5).all()


@given(problems())
def test_branch_and_bound_finds_what_trying_all_subsets_finds(problem):
    x, y, _ = problem
    sizes = range(1, x.shape[1] + 1)
    subsets = [itertools.combinations(range(x.shape[1]), size) for size in sizes]
    least = [min(lm(x[:, list(subset)], y).deviance for subset in of_size) for of_size in subsets]
    assert_allclose(best_subsets(x, y).table["sse"].iloc[1:], least)


@given(
    problems(150), st.sampled_from(["poisson", "binomial", "gamma", "inverse_gaussian", "negative_binomial"])
)
def test_a_glm_is_the_same_by_either_method_and_in_any_units(problem, family):
    x, _, rng = problem
    y, link = response_of(family, x, rng), "probit" if family == "binomial" else "log"
    fit = glm(x, y, family, link)
    other = glm(1e7 * (x + 1e4), y, family, link, method="scoring")
    assert_allclose(other.table().iloc[1:, 2], fit.table().iloc[1:, 2], atol=1e-5)
    assert_allclose(np.square(fit.residuals()).sum(), fit.deviance)


@given(problems(150), st.sampled_from(["poisson", "binomial", "negative_binomial", "zip"]))
def test_a_weight_on_a_count_repeats_its_row(problem, family):
    x, _, rng = problem
    y, repeats = response_of(family, x, rng), rng.integers(1, 4, len(x))
    weighted, repeated = (
        glm(x, y, family, weights=repeats),
        glm(x.repeat(repeats, 0), y.repeat(repeats), family),
    )
    assert_allclose(weighted.table()[["estimate", "se"]], repeated.table()[["estimate", "se"]], atol=1e-7)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_the_area_counts_pairs_and_half_the_ties(rows):
    truth, scores = np.array([(True, 3), (False, 2), *rows]).T
    gaps = scores[truth == 1, None] - scores[truth == 0]
    assert_allclose(roc(truth, scores).area, np.mean((gaps > 0) + (gaps == 0) / 2))


@pytest.mark.parametrize("family", ["linear", "poisson", "negative_binomial", "zip"])
def test_large_data_give_one_answer_on_any_number_of_threads(family, monkeypatch):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((210_001, 7))
    x = x[np.argsort(x[:, 0])]  # So that no part of the rows is typical.
    y = response_of("poisson" if family == "linear" else family, x, rng)

    def table():
        return (lm(x, y) if family == "linear" else glm(x, y, family)).table().to_numpy()[:, :2]

    assert pieces.piece_count(*x.shape) > 1
    monkeypatch.setattr("ppl_mixture.support.cores.usable_cores", lambda: 3)
    threaded = table()
    monkeypatch.setattr("ppl_mixture.support.cores.usable_cores", lambda: 1)
    np.testing.assert_array_equal(table(), threaded)
    monkeypatch.setattr(pieces, "_LEAST_CELLS", 10**9)
    monkeypatch.setattr("handwritten.regression.search.thinned_rows", lambda _: None)
    assert_allclose(table(), threaded, rtol=1e-7)
