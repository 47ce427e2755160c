import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from comparisons import load_draws
from handwritten import gibbs
from ppl_mixture import Mixture, example_data, record_of
from tests.comparisons.commands.draws_commands import refusal, run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = Mixture(2).simulate(120, mu=[-3, 3], sigma2=1, weight=[0.4, 0.6], seed=1).x.round(3)
    pd.DataFrame({"name": [f"00{i}" for i in range(120)], "size": x, "age": x**2}).to_csv(
        "t.csv", index=False
    )
    return x


def test_the_built_in_example_agrees_and_leaves_its_draws_and_report():
    result = run("compare --seed 1 --json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["verdict"]) == (0, "agree")
    assert list(found["draws"]) == ["gibbs", "metropolis", "nuts"]
    assert "agree" in Path(found["report"]).read_text()
    saved = load_draws(found["draws"]["gibbs"])
    assert np.array_equal(saved["observed_data"]["x"], example_data())
    assert {"seed", "versions", "mixture"} <= record_of(saved).keys()


@pytest.mark.parametrize(
    "data", ["faithful.csv --column eruptions", "faithful.csv --column waiting", "galaxy.csv --components 3"]
)
def test_real_data_agree(shared_data, data):
    result = run(f"compare {shared_data}/mixtures/{data} --seed 1 --no-report")
    assert result.exit_code == 0, result.output
    assert "Verdict: agree" in result.stdout


def test_too_few_draws_are_inconclusive():
    result = run("compare t.csv --column size --draws 50 --seed 1 --no-report")
    assert result.exit_code == 3
    assert "draws a chain" in result.stdout


def test_sample_gives_the_draws_of_the_function_and_options_override_the_file(folder):
    Path("m.toml").write_text("[model]\nweights = [0.4, 0.6]\nprior_mean = 5\n")
    options = "--sampler gibbs --model m.toml --prior-mean 0 --seed 4 --draws 50"
    run(f"sample t.csv --column SIZE {options} --out d.nc")
    expected = gibbs(Mixture(2, weights=[0.4, 0.6], prior_mean=0), folder, draws=50, seed=4)
    assert load_draws("d.nc")["posterior"].equals(expected["posterior"])


def test_classify_keeps_the_inputs_columns_as_written(folder):
    assert run("classify t.csv --column size --out c.csv --density d.csv --seed 1").exit_code == 0
    table = pd.read_csv("c.csv", dtype={"name": str})
    assert list(table) == ["name", "size", "age", "component", "p_0", "p_1"]
    assert table["name"][1] == "001"
    clear = np.abs(folder) > 1
    assert np.array_equal(table["component"][clear], folder[clear] > 0)
    assert list(pd.read_csv("d.csv")) == ["x", "mean", "low", "high"]


def test_classify_new_rows():
    Path("new.csv").write_text("id;size\na;-3,5\nb;NA\nc;2,5\n")
    run("classify t.csv --column size --new new.csv --out c.csv --seed 1")
    assert pd.read_csv("c.csv")["component"].fillna(-1).tolist() == [0, -1, 1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compare t.csv", "age"),
        ("compare t.csv --column sise", "size"),
        ("compare --weights 0.5,0.6", "1.1"),
        ("compare --variances 1,2,3", "3"),
        ("compare --proposal-variance 1", "--twin"),
        ("compare --model t.csv", "not a TOML file"),
        ("sample --sampler gibbs --power 0.5 --out d.nc", "--power does not apply"),
        ("sample --out d.csv", "netCDF"),
        ("classify t.csv --column size --out t.csv", "t.csv"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(line, words):
    before = Path("t.csv").read_bytes()
    assert words in refusal(line)
    assert Path("t.csv").read_bytes() == before
