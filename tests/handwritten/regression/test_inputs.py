"""Traps in formulas, bad input, and the limits of size."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handwritten import best_subsets, contingency, glm, lasso, lm, stepwise
from ppl_mixture import InputError
from tests.handwritten.regression.r_values import LIN

DATA = LIN[:30]


def spoilt(column, value, row=4):
    values = DATA[column].astype(object if isinstance(value, str) else float)
    return DATA.assign(**{column: values.where(DATA.index != row, value)})


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ xx", DATA, "no column 'xx'. Did you mean 'x'"),
        ("~ x", DATA, "no response"),
        ("y ~ x +", DATA, "cannot be read"),
        ("y ~ x + (1|g)", DATA, "cannot be read|Random effects"),
        ("y ~ x | g", DATA, "Random effects"),
        ("g ~ x", DATA, "holds labels"),
        ("y ~ x + y", DATA, "also stands among the predictors"),
        ("y ~ x - u", DATA, r"I\(a - u\)"),
        ("y ~ x:offset(u)", DATA, "interaction"),
        ("y ~ log(x)", spoilt("x", -1), r"log\(x\) is nan in row 4"),
        ("y ~ x", spoilt("x", np.inf), "inf in row 4"),
        ("y ~ x", spoilt("x", "n.d."), "'n.d.' in row 4"),
        ("y ~ g", DATA.assign(g="a"), "one level only"),
        ("y ~ x", DATA[:0], "no complete rows"),
        ("y ~ x + LIN", DATA, "no column 'LIN'"),
    ],
)
def test_a_trap_gets_a_message(formula, data, message):
    with pytest.raises(InputError, match=message):
        lm(formula, data)


@pytest.mark.parametrize(
    ("family", "value"),
    [
        ("poisson", -1),
        ("poisson", 1.5),
        ("negative_binomial", -2),
        ("zip", 0.5),
        ("binomial", 2),
        ("gamma", 0),
    ],
)
def test_a_response_out_of_range_is_given_with_its_row(family, value):
    with pytest.raises(InputError, match=f"is {value} in row 2"):
        glm("y ~ x", {"y": [1, 1, value, 1], "x": [1, 2, 3, 4]}, family)
    with pytest.raises(InputError, match=f"is {value} in row 2"):
        glm(np.array([[2.0], [1], [3], [4]]), np.array([1, 1, value, 1]), family)


@pytest.mark.parametrize("dtype", ["string", "object", "category", pd.CategoricalDtype(list("abcz"))])
def test_labels_of_any_dtype_and_unused_levels(dtype):
    pd.testing.assert_series_equal(lm("y ~ g", DATA.astype({"g": dtype})).coef, lm("y ~ g", DATA).coef)


def test_a_missing_value_costs_one_row_and_is_counted():
    fit = lm("y ~ scale(x)", spoilt("x", np.nan))
    assert (fit.n, fit.notes) == (29, ("1 row was left out for a missing value in 'x'.",))
    np.testing.assert_allclose(fit.coef, lm("y ~ scale(x)", DATA.drop(4)).coef)
    predicted = fit.predict(spoilt("x", np.nan))
    assert predicted.isna().tolist() == [row == 4 for row in range(30)]
    np.testing.assert_allclose(predicted.dropna(), fit.fitted)


def test_arrays_with_a_gap_a_column_of_ones_or_integers():
    x, y, expected = DATA[["x", "u"]].to_numpy(), DATA["y"].to_numpy(), lm("y ~ x + u", DATA)
    for table in (x, np.column_stack([np.ones(30), x]), x.tolist(), np.asfortranarray(x)):
        fit = lm(table, y)
        np.testing.assert_allclose(fit.table(), expected.table())
        np.testing.assert_allclose(fit.predict(table[:3]), expected.fitted[:3])
    assert lm(spoilt("x", np.nan)[["x", "u"]].to_numpy(), y).n == 29
    np.testing.assert_allclose(lm(np.arange(5)[:, None], np.array([1, 3, 5, 7, 10])).coef, [0.8, 2.2])


def test_a_fit_keeps_its_own_copy_of_arrays():
    x, y = DATA[["x", "u"]].to_numpy(copy=True), DATA["y"].to_numpy(copy=True)
    fit = lm(x, y)
    x[:], y[:] = 0, 0
    np.testing.assert_allclose(fit.residuals(), lm("y ~ x + u", DATA).residuals())


def test_names_with_spaces_accents_and_dots():
    data = DATA.rename(columns={"y": "débit", "x": "body mass", "u": "Sepal.Length", "v": "prix (€)"})
    fit = lm("débit ~ body mass + Sepal.Length + `prix (€)`", data)
    assert list(fit.names) == ["Intercept", "body mass", "Sepal.Length", "prix (€)"]
    np.testing.assert_allclose(fit.predict(data), lm("y ~ x + u + v", DATA).fitted)


def test_a_term_that_depends_on_other_rows_remembers_the_fitted_ones():
    fit = lm("y ~ I(x - x.mean())", DATA)
    np.testing.assert_allclose(fit.predict(DATA[:3]), fit.fitted[:3])


def test_the_text_of_a_column_name_is_never_run(tmp_path):
    name = f"open(r'{tmp_path / 'ran'}', 'w')"
    assert name in lm("y ~ .", DATA[["y", "x"]].rename(columns={"x": name})).names
    assert not list(tmp_path.iterdir())


def test_models_that_are_not_nested_are_not_tested():
    with pytest.raises(InputError, match="no special case"):
        lm("y ~ x", DATA).anova(lm("y ~ u + v", DATA))
    with pytest.raises(InputError, match="different rows"):
        lm("y ~ u", spoilt("x", np.nan)).anova(lm("y ~ u + x", spoilt("x", np.nan)))


def test_more_predictors_than_rows():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((40, 100))
    y = 5 * x[:, 70] + rng.standard_normal(40)
    assert "exactly" in lm(x, y).problems[0]
    assert stepwise(x, y, "forward").history[0].term == lasso(x, y, seed=1).coef.abs().idxmax() == "x71"


def test_limits_of_size():
    many = pd.DataFrame({"y": np.arange(12_000.0), "id": [f"r{row}" for row in range(12_000)]})
    with pytest.raises(InputError, match="id has 12,000 levels"):
        lm("y ~ id", many)
    with pytest.raises(InputError, match="limit of 500,000,000 cells"):
        lm(np.broadcast_to(2.0, (30_000_000, 20)), np.broadcast_to(1.0, 30_000_000))
    with pytest.raises(InputError, match="up to 10,000 rows"):
        lm("y ~ 1", many).hat_matrix()
    with pytest.raises(InputError, match="up to 30 terms"):
        best_subsets(np.random.default_rng(1).random((50, 31)), np.arange(50.0))
    with pytest.raises(InputError, match="at most 2,000 cells"):
        contingency(np.ones((50, 50), int))


@given(st.integers(1, 9), st.integers(-9, 9), st.integers(1, 9), st.integers(-9, 9))
def test_a_hypothesis_in_words_is_the_one_in_numbers(a, b, c, value):
    fit = lm("y ~ poly(x, 2) + g + u", DATA)
    written = fit.test(f"{a} * (poly(x, 2)[2] - g[T.b] * {b}) = {value} - u / {c}")
    weights = {"poly(x, 2)[2]": a, "g[T.b]": -a * b, "u": 1 / c}
    expected = sum(weight * fit.coef[name] for name, weight in weights.items())
    assert (written.estimate, written.value) == pytest.approx((expected, value))


@pytest.mark.parametrize("text", ["x * u", "1 / x", "x^2", "log(x)", "x =", "x = u = 0", "x > 0", "z", "`1`"])
def test_a_hypothesis_that_is_not_linear_in_the_coefficients_is_refused(text):
    with pytest.raises(InputError, match="no linear hypothesis"):
        lm("y ~ x + u", DATA).test(text)
