"""Any name that a person would give a parameter works, and is shown as it was typed."""

import html
import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from comparisons import compare, diagnose, read_draws, save_draws
from tests.comparisons.commands.draws_commands import judged, run

NAMES = [
    *[
        "CL/F",
        "half life",
        "sigma",
        "sigma.2",
        "rate.1",
        "\u03c4\u00b2",
        "r_site[a,Intercept]",
        "$x_1$",
        "a:smile:",
    ],
    *["draw", "iter", "iteration", "step", "chain", "energy", "step_size", "n_steps", "accept", "divergent"],
    *["weight", "log_weight", "value", "variable", "index", "posterior", "a and b", "S[1,2]", "mu_dim_0"],
]
CHAIN = np.repeat([1, 2, 3, 4], 1000)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draws_of(names, seed=0):
    return dict(zip(names, np.random.default_rng(seed).normal(size=(len(names), 4, 1000)), strict=True))


def table_of(draws):
    return pd.DataFrame({".chain": CHAIN} | {name: values.ravel() for name, values in draws.items()})


@pytest.mark.parametrize("form", ["dict", "matrix", "frame", "dataset", "csv", "npz", "saved"])
def test_each_name_keeps_its_own_draws_in_their_order(form):
    draws = expected = draws_of(NAMES)
    if form == "matrix":
        draws = np.dstack(list(draws.values()))
    elif form == "frame":
        draws = table_of(draws)
    elif form == "dataset":
        expected = {name: x for name, x in draws.items() if name not in ("chain", "draw")}
        draws = xr.Dataset({name: (("chain", "draw"), x) for name, x in expected.items()})
    elif form == "npz":
        np.savez("draws.npz", **draws)
        draws = read_draws("draws.npz")
    elif form != "dict":
        table_of(draws).to_csv("draws.csv")
        draws = read_draws("draws.csv")
    if form == "saved":
        save_draws(draws, "draws.nc")
        draws = read_draws("draws.nc")
    found = diagnose(draws, names=NAMES if form == "matrix" else None)
    assert list(found.table.index) == list(expected)
    assert np.array_equal(found.run["posterior"].to_dataset().to_dataarray(), list(expected.values()))


@given(
    st.text("ab/ .\u03b1_-%", min_size=1, max_size=5).map(str.strip).filter(lambda n: n and n[-2:] != "__")
)
def test_any_name_of_a_vector_survives_saving(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "named.nc"
    save_draws(diagnose({name: np.arange(24.0).reshape(2, 6, 2)}).run, path)
    assert list(diagnose(read_draws(path)).table.index) == [f"{name}[0]", f"{name}[1]"]


@pytest.mark.parametrize("name", ["draw", "iter", "step"])
def test_a_parameter_of_whole_numbers_is_no_count_of_iterations(name):
    counts = np.random.default_rng(0).poisson(4, (4, 1000))
    assert np.array_equal(diagnose(table_of({name: counts})).table["mean"], [pytest.approx(counts.mean())])


def test_the_terminal_json_and_page_show_names_as_typed():
    names = ["CL/F", "draw", "sigma.2", "r_site[a,Intercept]", "a:smile:", "$x_1$"]
    mine, theirs = draws_of(names), draws_of(names, seed=1)
    mine["CL/F"] = 0.9 * mine["draw"] + 0.436 * mine["CL/F"]
    table_of(mine).to_csv("mine.csv")
    np.savez("theirs.npz", **theirs)
    shown = run("check mine.csv --against theirs.npz --out page.html")
    assert shown.exit_code == 1
    with open("page.html", encoding="utf-8") as file:
        page = html.unescape(file.read())
    assert all(name in shown.output and name in page for name in names)
    assert "\u2215" not in shown.output + page
    assert "draw_" not in shown.output + page
    assert list(json.loads(run("report mine.csv --json").stdout)["quantities"]) == names


def test_a_model_settles_which_names_are_parameters(tmp_path):
    names = ["lp", "b.1", "b.2"]
    (tmp_path / "model.py").write_text(
        f"import pymc as pm\nwith pm.Model() as model:\n    for name in {names}:\n        pm.Normal(name)\n"
    )
    draws = draws_of(names)
    table_of(draws).to_csv("mine.csv")
    found = judged("mine.csv --against model.py")
    assert found["verdict"] == "agree"
    assert list(found["pooled"]) == ["lp (parameter)", "b.1", "b.2", "lp"]


def test_a_tree_with_statistics_of_its_own_has_only_parameters_in_its_posterior():
    def tree(seed, shift):
        posterior = {name: (("chain", "draw"), x) for name, x in draws_of(["mu", "lp"], seed).items()}
        groups = {"posterior": xr.Dataset(posterior), "sample_stats": xr.Dataset(posterior)[["lp"]]}
        groups["posterior"]["lp"] = groups["posterior"]["lp"] + shift
        return xr.DataTree.from_dict(groups)

    assert compare({"a": tree(0, 0), "b": tree(1, 0)}).verdict == "agree"
    assert compare({"a": tree(0, 0), "b": tree(1, 1)}).verdict == "disagree"
