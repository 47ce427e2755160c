"""A formula gives R's fit, or a message. R's values come from oracle/make_formulas.R."""

import contextlib
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comparisons import read_table
from handwritten import glm, lm
from handwritten.regression.fits import FitWarning
from ppl_mixture import InputError

ORACLE = Path(__file__).parent / "oracle"
R_FITS = json.loads((ORACLE / "formulas.json").read_text())
FILE = read_table(ORACLE / "formulas.csv")
FRAME = pd.read_csv(ORACLE / "formulas.csv", index_col=0)  # Here `flag` is of booleans, not of text.


@pytest.mark.parametrize("formula", R_FITS)
def test_a_formula_gives_the_fit_of_r(formula):
    expected = R_FITS[formula]
    for data in (FILE, FRAME):
        fit = lm(formula, data)
        assert fit.n == expected["rows"]
        np.testing.assert_allclose(fit.coef, np.array(expected["coef"], float), rtol=1e-8, atol=1e-10)
        if expected["new"]:
            new = data[:4].assign(x=[-1, 2.5, 5, 12])
            np.testing.assert_allclose(fit.predict(new), expected["new"], rtol=1e-8, atol=1e-10)
        # A row alone has another mean, range and set of levels, so this shows that the fit's are kept.
        row = fit.fitted.index[-1]
        assert fit.predict(data.loc[[row]]).tolist() == pytest.approx([fit.fitted[row]])


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("I(x**2) + {z + 1}", "I(x^2) + I(z + 1)"),
        ("np.log(x) + np.maximum(z, 0) + np.sin(np.pi * x)", "log(x) + pmax(z, 0) + sin(pi * x)"),
        ("np.where((x > 3) & (x < 6), x, 0)", "ifelse(x > 3 & x < 6, x, 0)"),
        ("I(k % 4) + I(x // 2)", "I(k %% 4) + I(x %/% 2)"),
        ("C(k) + poly(x, 2, raw=True)", "factor(k) + x + I(x^2)"),
        ("C(g, Treatment('b'))", "relevel(g, 'b')"),
        ("C(k, contr.treatment(base=8))", "relevel(factor(k), '8')"),
        ("C(g, levels=['c', 'b', 'a']) + C(h, Sum)", "factor(g, c('c', 'b', 'a')) + C(h, contr.sum)"),
        ("center(x) + I(z / z.std())", "I(x - mean(x)) + I(z / sd(z))"),
        ("Q('Sepal.Length')", "Sepal.Length"),
    ],
)
def test_the_spellings_of_python_mean_the_same(python, r):
    np.testing.assert_allclose(lm(f"y ~ {python}", FRAME).coef, lm(f"y ~ {r}", FRAME).coef)


def test_the_names_of_coefficients_and_the_formula_as_printed():
    fit = lm("y ~ g*I(x^2) + poly(z,2) + (x>3) + cut(k,c(0,6,Inf)) + offset(log(`yield`))", FRAME)
    assert list(fit.names) == [
        *("Intercept", "g[T.b]", "g[T.c]", "I(x ** 2)", "poly(z, 2)[1]", "poly(z, 2)[2]", "x > 3[T.TRUE]"),
        *("cut(k, c(0, 6, Inf))[T.(6,Inf]]", "g[T.b]:I(x ** 2)", "g[T.c]:I(x ** 2)"),
    ]
    pd.testing.assert_series_equal(lm(fit.data.formula, FRAME).coef, fit.coef)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("d$x", r"x for data\$x"),
        ("x[-1]", "cannot pick rows"),
        ("I(3 < x < 6)", r"I\(x > 3 & x < 6\)"),
        ("I(x > 3 and z > 0)", "Write &"),
        ("I(x > 3 && z > 0)", "no operator &&"),
        ("I(x<-1)", "x < -1"),
        ("I(g = 'a')", "=="),
        ("I(g == c('a', 'b'))", "%in%"),
        ("I(g > 'a')", "no order"),
        ("2*x", r"I\(2 \* x\)"),
        ("1/x", r"I\(1 / x\)"),
        ("k %in% c(4, 6)", r"I\(k %in% c\(4, 6\)\)"),
        ("log(g)", "needs numbers"),
        ("log(z)", r"ifelse\(.*NA\)"),
        ("lgo(x)", "no function lgo"),
        ("s(x)", r"ns\(x, 4\)"),
        ("x + Error(g)", "strata"),
        ("I(x - mean(gappy))", "na.rm=TRUE"),
        ("mean(x)", "each of the 60 rows"),
        ("poly(k, 4)", "distinct values"),
        ("poly(x, 2, simple=TRUE)", r"poly takes \(..., degree, raw\)"),
        ("relevel(k, 6)", r"relevel\(factor"),
        ("relevel(g, 'd')", "no level 'd'"),
        ("factor(g, levels=c('A', 'B'))", "'a', 'b', 'c'"),
        ("x + offset(z) - offset(z)", "keeps an offset"),
        ("I(" * 2000 + "x" + ")" * 2000, "too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_not_fitted_gets_the_spelling_to_use(right, message):
    with pytest.raises(InputError, match=message):
        lm(f"y ~ {right}", FRAME)


def test_a_column_is_found_by_the_name_that_read_csv_gives_it():
    data = FRAME.rename(columns={"x": "mass (g)", "z": "2nd", "am": "T", "vs": "class"})
    fit = lm("y ~ log(mass..g.) + X2nd + I(T + class)", data)
    np.testing.assert_allclose(fit.coef, lm("y ~ log(x) + z + I(am + vs)", FRAME).coef)


def test_dates_compare_with_dates():
    data = FRAME.assign(day=[f"2024-01-{k:02}" for k in FRAME["k"]])
    for test in ("day > as.Date('2024-01-06')", "as.Date(day) >= '2024-01-08'", "day > '2024-01-07'"):
        np.testing.assert_allclose(lm(f"y ~ I({test})", data).coef, lm("y ~ I(k > 6)", data).coef)


def test_a_thousand_terms():
    data = pd.DataFrame(np.random.default_rng(1).random((1100, 1001))).add_prefix("v")
    assert len(lm(f"v0 ~ {' + '.join(data.columns[1:])}", data).coef) == 1001


def test_rows_that_an_expression_loses_are_counted_and_not_predicted():
    fit = lm("y ~ cut(x, c(2, 5, 9))", FRAME)
    lost = FRAME["x"] <= 2
    assert fit.notes == (f"{lost.sum()} rows were left out for a missing value in 'cut(x, c(2, 5, 9))'.",)
    assert fit.predict(FRAME).isna().tolist() == lost.tolist()
    with pytest.raises(InputError, match="no such level as '5'"):
        lm("y ~ factor(k)", FRAME).predict({"k": [5]})


def test_a_stored_fit_still_predicts():
    fit = lm("y ~ ns(x, 3) + poly(z, 2) + C(g, Sum) + I(k - mean(k))", FRAME)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(FRAME[:3]), fit.fitted[:3])


def test_a_zero_inflated_formula_without_a_bar_says_how_pscl_reads_it():
    data = FRAME.assign(count=FRAME["lambda"] * FRAME["am"])
    plain, constant = (glm(formula, data, "zip") for formula in ("count ~ x", "count ~ x | 1"))
    pd.testing.assert_series_equal(plain.coef, constant.coef)
    assert ["y ~ x | x" in "".join(fit.notes) for fit in (plain, constant)] == [True, False]


@pytest.mark.parametrize(
    "code", ["open('ran', 'w')", "np.save('ran', x)", "x.to_csv('ran')", "__import__('os').mkdir('ran')"]
)
def test_a_formula_runs_no_code(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        lm(f"y ~ I({code})", FRAME)
    assert not list(tmp_path.iterdir())


ATOMS = "x z k g h flag gappy y . 0 1 2 0.5 1e300 TRUE NA Inf 'a' '' contr.sum c(2,5) c() nothing"
OPERATORS = "+ + + - * / : ^ %in% %% %/% %o% > == != & | && ~"
CALLS = (
    "I log round poly bs ns scale cut factor ordered relevel C interaction ifelse mean sd max quantile c "
    "cbind seq pmin is.na as.numeric as.character as.Date offset Treatment np.add np.isnat x.mean Q"
)
KEYWORDS = ["", "", "", "", "", "levels=", "labels=", "degree=", "raw=", "df=", "knots=", "na.rm=", "memory="]


def words(text):
    return st.sampled_from(text.split())


def larger(parts):
    arguments = st.lists(st.tuples(st.sampled_from(KEYWORDS), parts).map("".join), max_size=3).map(", ".join)
    return st.one_of(
        st.tuples(parts, words(OPERATORS), parts).map(" ".join),
        st.builds("{}({})".format, words(CALLS), arguments),
        st.builds("{}({}, {})".format, words(CALLS), words("x g k"), parts),
        st.builds("{}({})".format, st.sampled_from(["", "-", "!", "I"]), parts),
    )


EXPRESSIONS = st.recursive(words(ATOMS), larger, max_leaves=6)
FORMULAS = st.one_of(
    EXPRESSIONS.map("y ~ {}".format),
    EXPRESSIONS.map("y ~ z + I({})".format),
    EXPRESSIONS.map("{} ~ am".format),
    st.text("xyg~+-*:^()[]{}`'\"\\,.=%!1e \né\0", max_size=12).map("y ~ {}".format),
    st.text(max_size=12),
)


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(FORMULAS)
def test_any_text_ends_in_a_fit_or_a_message(formula):
    with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore", category=FitWarning):
        fit = lm(formula, FRAME)
        assert np.isfinite(fit.fitted).all()
        fit.predict(FRAME[:1])
