import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from comparisons import report
from comparisons.commands.main import main
from handwritten import glm, lasso, lm
from tests.handwritten.regression.r_values import AHEAD, CELLS, GEN, LIN, NEW, R


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in {"lin": LIN, "new": NEW, "gen": GEN, "ahead": AHEAD, "cells": CELLS}.items():
        frame.to_csv(f"{name}.csv", index=False)


def run(line, status=0):
    result = CliRunner().invoke(main, ["regress", *shlex.split(line)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status == 2 else result.stdout


def found(line, status=0):
    return json.loads(run(f"{line} --json --no-report --seed 1", status))


def columns(table, names):
    return [
        [row[name] for name in names.split()] for row in (table.values() if type(table) is dict else table)
    ]


def test_the_table_and_the_predictions_are_those_of_r():
    r, content = R["linear"][1], found("lin.csv 'y ~ z + g + x' --level 0.9 --predict new.csv")
    assert_allclose(columns(content["coefficients"], "estimate se t p low high"), r["table"], rtol=1e-8)
    assert_allclose(columns(content["predictions"], "mean low high"), r["confidence"], rtol=1e-8)
    assert_allclose([content["fit"]["r_squared"], content["criteria"]["press"]], [r["r_squared"], r["press"]])
    text = run("lin.csv 'y ~ z + g + x' --no-report")
    assert all(part in text for part in ("Std. Error", "Pr(>|t|)", f"{r['table'][4][0]:.6g}", "R-squared"))


@pytest.mark.parametrize("r", [R["quasi"][0], R["quasi"][3]], ids=lambda r: r["family"])
def test_a_quasi_family_has_all_but_what_needs_a_likelihood(r):
    line = f"gen.csv '{r['formula']}' --family {r['family']}"
    content = found(f"{line} --predict ahead.csv")
    assert_allclose(columns(content["coefficients"], "estimate se t p"), r["table"], rtol=1e-6)
    assert_allclose(columns(content["predictions"], "mean se low high"), r["mean"], rtol=1e-6)
    assert content["fit"]["aic"] is None
    text = run(f"{line} --all --out results")
    assert "no AIC" in text
    assert "nan" not in text.split()
    assert "needs a likelihood" in run(f"{line} --cross-check", 2)


def test_the_report_and_the_file_of_predictions():
    run("lin.csv 'y ~ x + g' --predict new.csv --out results")
    page, saved = Path("results/regress.html").read_text(), pd.read_csv("results/regress-predictions.csv")
    assert all(f'data-name="{name}"' in page for name in ("residuals", "added_variable", "path"))
    assert "Normal Q-Q" in page
    assert list(saved.columns[: NEW.shape[1]]) == list(NEW.columns)
    assert_allclose(saved["prediction_high"], lm("y ~ x + g", LIN).predict(NEW, "prediction")["high"])


def test_pymc_is_not_loaded_without_the_cross_check():
    script = (
        "import sys; from comparisons.commands.main import main\n"
        "main(['regress', 'lin.csv', 'y ~ 1', '--all'], standalone_mode=False)\n"
        "sys.exit(', '.join({'pymc', 'pytensor', 'nutpie', 'arviz'} & sys.modules.keys()) or None)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_french_export_with_a_gap():
    frame = LIN[["y", "x"]].set_axis(["débit", "hauteur d'eau"], axis=1)
    frame.iloc[3, 1] = np.nan
    frame.to_csv("relevé.csv", sep=";", decimal=",", encoding="cp1252")
    content = found("""relevé.csv "débit ~ `hauteur d'eau`" """)
    assert (content["n"], content["left_out"]) == (119, 1)
    assert content["coefficients"]["hauteur d'eau"]["estimate"] == pytest.approx(
        lm("y ~ x", LIN.drop(3)).coef["x"]
    )


def test_tests_selection_and_shrinkage():
    content = found(
        "lin.csv 'y ~ x + z + g + u' --test x=1 --test 'z=0, u=2' --against 'y ~ x + u' --folds 5"
    )
    assert_allclose(columns(content["tests"], "p"), [R["checks"]["x_is_1"][1:], R["checks"]["joint"][1:]])
    assert_allclose(columns(content["nested"], "F p")[1], R["checks"]["partial"][-2:])
    assert content["cross_validation"]["error"] == lm("y ~ x + z + g + u", LIN).cross_validate(5, 1).error
    for how in ("forward", "backward", "both", "subsets"):
        content = found(f"lin.csv 'y ~ q + x + u + g' --select {how} --predict new.csv")
        assert content["selection"]["terms"] == ["x", "u", "g"]
        assert "too optimistic" in content["notes"][-1]
    assert len(found("lin.csv 'y ~ x + u + proxy' --select vif --vif-limit 2")["selection"]["terms"]) == 2
    content, fit = found("lin.csv 'y ~ x + u + q' --shrink lasso"), lasso("y ~ x + u + q", LIN, seed=1)
    assert_allclose(np.ravel(columns(content["coefficients"], "estimate")), fit.coef)


@pytest.mark.parametrize(
    ("formula", "family", "topic"),
    [
        ("binomial ~ x + g", "binomial", "classification"),
        ("spread ~ x + offset(log(t))", "poisson", "dispersion_check"),
        ("gamma ~ x", "gamma", "anova"),
        ("inverse_gaussian ~ x", "inverse_gaussian", "iterations"),
        ("spread ~ x + offset(log(t))", "negative_binomial", "ratios"),
        ("inflated ~ x + offset(log(t)) | z", "zero_inflated_poisson", "frequencies"),
    ],
)
def test_every_family(formula, family, topic):
    line, fit = f"gen.csv '{formula}' --family {family} --predict ahead.csv", glm(formula, GEN, family)
    content = found(line)
    assert_allclose(columns(content["coefficients"], "estimate se"), fit.table().iloc[:, :2])
    assert_allclose(columns(content["predictions"], "mean se low high"), fit.predict(AHEAD, "confidence"))
    assert content[topic]
    assert "Analysis of deviance" in run(f"{line} --all --out page.html")
    assert 'data-name="residuals"' in Path("page.html").read_text()


def test_a_contingency_table_from_cells_or_cases():
    CELLS.loc[CELLS.index.repeat(CELLS["n"]), ["A", "B", "C"]].to_csv("cases.csv", index=False)
    for given in ("cells.csv 'n ~ A + B*C'", "cases.csv '~ A + B*C'"):
        content = found(f"{given} --independence")
        assert_allclose(columns(content["independence"], "df deviance p pearson"), R["loglinear"], rtol=1e-6)
        assert content["fit"]["deviance"] == pytest.approx(R["loglinear"][1][1])


@pytest.mark.parametrize(
    ("rows", "options", "status"),
    [
        ("0,0 0,1 0,0 0,1 1,1 1,1 1,1", "--family binomial", "separation"),
        ("0,2 0,3 1,2 1,3 0,2 0,3", "--family negative_binomial", "boundary"),
        ("0,2 1,30 2,2 3,90", "--family poisson --max-iterations 1", "not converged"),
    ],
)
def test_no_troubled_fit_passes_for_an_ordinary_one(rows, options, status):
    Path("t.csv").write_text("\n".join(["x,y", *rows.split()]))
    content = found(f"t.csv 'y ~ x' {options}", 3)
    assert content["status"] == status
    assert f"WARNING: {content['problems'][0]}" in run(f"t.csv 'y ~ x' {options} --all --out page.html", 3)
    assert 'class="banner inconclusive"' in Path("page.html").read_text()
    assert status == "boundary" or content["coefficients"]["x"]["p"] is None


def test_the_cross_check():
    content = found("lin.csv 'y ~ x' --cross-check --draws 1500 --prior-precision 0.5")
    assert (content["verdict"], list(content["cross_check"]["runs"])) == ("agree", ["gibbs", "nuts", "exact"])
    assert "sigma2 / 0.5)" in content["cross_check"]["model"][1]
    assert "Verdict: inconclusive" in run("lin.csv 'y ~ x' --cross-check --draws 50 --no-report --seed 1", 3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lin.csv 'y ~ x' --family poisson", "in row 2"),
        ("lin.csv 'y ~ x' --family cauchy", "must be one of"),
        ("lin.csv 'y ~ q' --predict new.csv", "new.csv: The data has no column 'q'"),
        ("lin.csv 'y ~ x' --predict new.csv --predictions new.csv", "is an input"),
        ("lin.csv 'y ~ x' --penalty 0", "--penalty goes with --shrink"),
        ("lin.csv 'y ~ x' --level 95", "between 0 and 1"),
        ("gen.csv 'spread ~ x' --family poisson --select both", "--select goes with a linear model"),
    ],
)
def test_bad_input(line, message):
    assert message in run(line, 2)
    assert not Path("ppl-mixture-results").exists()


def test_names_stay_text():
    name = "<script>$x$[b]\x1b[2J"
    frame = LIN[["y", "x"]].assign(g=LIN["g"].map({"a": "(a)", "b": "=1+1", "c": name}))
    frame.to_csv("names.csv", index=False)
    text = run("names.csv 'y ~ .' --predict names.csv --out page.html")
    assert "<script>$x$[b]\\x1b[2J" in text
    assert "<script>" not in Path("page.html").read_text()
    assert "'=1+1" in set(pd.read_csv("page-predictions.csv")["g"])


def test_report_takes_a_fit():
    assert {"line", "residuals", "path"} <= report(lm("y ~ x", LIN)).figures.keys()
    assert "roc" in report(glm("binomial ~ x", GEN, "binomial")).figures
    assert list(report(lasso("y ~ x + u", LIN, 3.0)).figures) == ["path"]
