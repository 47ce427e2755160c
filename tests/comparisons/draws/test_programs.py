"""What each program writes is read as it was meant, from its file and from Python alike."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from comparisons import compare, diagnose, read_draws
from ppl_mixture import InputError
from tests.comparisons.commands.draws_commands import run

FIXTURES = Path(__file__).parent / "fixtures"
CHAINS, DRAWS = 4, 500
ROWS = CHAINS * DRAWS
CHAIN, STEP = np.divmod(np.arange(ROWS), DRAWS)
MU, OTHER = np.random.default_rng(0).normal(size=(2, ROWS))
DIVERGED = STEP % 5 == 0


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["file", "frame", "dict"])
def given_as(request):
    """Turns a table into each of the forms in which a user may hold it."""

    def convert(frame):
        if request.param == "file":
            frame.to_csv("draws.csv", index=False)
            return read_draws("draws.csv")
        return frame if request.param == "frame" else frame.to_dict("list")

    return convert


@pytest.mark.parametrize("read", [read_draws, pd.read_csv])
@pytest.mark.parametrize("name", [p.name for p in sorted(FIXTURES.glob("[pcn]*.csv"))])
def test_every_value_that_r_wrote_lands_in_its_place(name, read):
    posterior = diagnose(read(FIXTURES / name)).run["posterior"]
    place = np.arange(1, 4)[:, None] + np.arange(1, 9) / 100
    assert set(posterior.data_vars) == {"mu", "S"}
    np.testing.assert_allclose(posterior["mu"], place + 1e-4)
    np.testing.assert_allclose(posterior["S"], place[..., None, None] + np.array([[2, 4], [3, 5]]) / 1e4)


@pytest.mark.parametrize("read", [read_draws, pd.read_csv])
@pytest.mark.parametrize("name", [p.name for p in sorted(FIXTURES.glob("refused*"))])
def test_weights_and_chains_that_may_be_elements_are_refused(name, read):
    with pytest.raises(InputError, match="resample_draws" if "weights" in name else "3 chains side by side"):
        diagnose(read(FIXTURES / name))


@pytest.mark.parametrize("prefix", ["X", ""])
def test_chains_side_by_side_that_have_not_mixed(given_as, prefix):
    chains = MU.reshape(CHAINS, DRAWS) + np.array([[0], [0], [5], [0]])
    found = diagnose(given_as(pd.DataFrame({f"{prefix}{i + 1}.mu": x for i, x in enumerate(chains)})))
    assert 1.4 < found.table["rhat"]["mu"] < 1.6
    assert "chain 2 stands apart" in found.problems[0]


@pytest.mark.parametrize("names", [("X1.slope", "X2.shift"), ("X1.1", "X1.2"), ("S.1.1", "S.2.1")])
def test_names_that_only_resemble_chains_side_by_side(names):
    assert len(diagnose(pd.DataFrame(dict(zip(names, (MU, OTHER), strict=True)))).table) == 2


def test_chains_side_by_side_with_a_column_too_few_or_too_many():
    frame = pd.DataFrame({"X1.mu": MU, "X2.mu": OTHER, "X1.tau": MU**2})
    with pytest.raises(InputError, match="only one of them has 'tau'"):
        diagnose(frame)
    assert "If they are chains side by side, leave out 'extra'" in str(diagnose(frame.assign(extra=OTHER**2)))


@pytest.mark.parametrize(("line_end", "encoding"), [("\r", "utf-8"), ("\r\n", "utf-16")])
def test_stans_warmup_is_found_however_the_file_was_saved(line_end, encoding):
    lines = ["lp__,mu", "-90.5,50.5", "# Adaptation terminated", "-1.5,0.5", "-2.5,0.25", ""]
    Path("draws.csv").write_bytes(line_end.join(lines).encode(encoding))
    assert read_draws("draws.csv")["posterior"]["mu"].values.tolist() == [[0.5, 0.25]]


PROGRAMS = {
    "CmdStanPy": {
        "chain__": CHAIN + 1.0,
        "iter__": STEP + 1.0,
        "draw__": np.arange(ROWS) + 1.0,
        "lp__": OTHER,
    }
    | {"accept_stat__": 0.9, "stepsize__": 0.5, "treedepth__": 3.0, "divergent__": DIVERGED * 1.0},
    "Turing": {"iteration": STEP + 501, "chain": CHAIN + 1, "lp": OTHER, "n_steps": 7.0, "is_accept": 1.0}
    | {"acceptance_rate": 0.9, "log_density": OTHER, "hamiltonian_energy": -OTHER, "tree_depth": 3.0}
    | {"hamiltonian_energy_error": 0.1, "max_hamiltonian_energy_error": 0.2, "numerical_error": DIVERGED}
    | {"step_size": CHAIN / 9, "nom_step_size": CHAIN / 9, "logprior": OTHER, "loglikelihood": OTHER},
    "NumPyro": {"chain": CHAIN, "diverging": DIVERGED, "potential_energy": OTHER, "energy": OTHER}
    | {"num_steps": 7, "accept_prob": 0.9, "mean_accept_prob": 0.9, "adapt_state.step_size": CHAIN / 9},
    "by hand": {
        "walker": np.array(list("abcd"))[CHAIN],
        "step": STEP,
        "log_prob": OTHER,
        "divergent": DIVERGED,
    }
    | {"accepted": ~DIVERGED, "acceptance_rate": 0.8},
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_statistics_are_no_parameters_and_divergences_count(given_as, program):
    found = diagnose(given_as(pd.DataFrame({"mu": MU} | PROGRAMS[program])))
    assert list(found.table.index) == ["mu"]
    assert np.array_equal(found.run["posterior"]["mu"], MU.reshape(CHAINS, DRAWS))
    assert found.problems == ("400 of its 2,000 draws diverged.",)


def test_divergences_count_in_every_container():
    mu, diverged = MU.reshape(CHAINS, DRAWS), DIVERGED.reshape(CHAINS, DRAWS)
    posterior = xr.Dataset({"mu": (("chain", "draw"), mu)})
    statistics = xr.Dataset({"numerical_error": (("draw", "chain"), diverged.T)})
    frame = pd.DataFrame({"chain": CHAIN, "draw": STEP, "mu": MU, "divergent__": DIVERGED})
    for draws in (
        {"mu": mu, "diverging": diverged},
        np.dstack([mu, diverged]),
        xr.DataTree.from_dict({"posterior": posterior, "sample_stats": statistics}),
        SimpleNamespace(posterior=posterior, sample_stats=statistics),
        [rows for _, rows in frame.groupby("chain")],
        frame.set_index(["chain", "draw"]).sample(frac=1, random_state=0),
        frame.astype({"chain": "category", "mu": object, "divergent__": "boolean"}),
    ):
        found = diagnose(draws, names=["mu", "divergent__"] if isinstance(draws, np.ndarray) else None)
        assert np.array_equal(found.run["posterior"]["mu"], mu)
        assert found.problems == ("400 of its 2,000 draws diverged.",)


def test_a_guess_at_a_statistic_is_told_with_its_remedy(given_as):
    found = diagnose(given_as(pd.DataFrame({"chain": CHAIN, "mu": MU, "lp": OTHER})))
    assert list(found.table.index) == ["mu"]
    assert "--rename lp=NEW" in str(found)


def test_stan_marks_its_own_columns_so_the_rest_are_parameters(given_as):
    found = diagnose(given_as(pd.DataFrame({"lp__": MU, "lp": OTHER, "accept": MU**2 / 99, "deviance": MU})))
    assert list(found.table.index) == ["lp (parameter)", "accept", "deviance"]


@pytest.mark.parametrize("name", ["weight", "log_weight"])
def test_normalised_weights_are_refused_under_a_plain_name(given_as, name):
    weights = np.exp(OTHER) / np.exp(OTHER).sum()
    with pytest.raises(InputError, match="weighted draws"):
        diagnose(given_as(pd.DataFrame({"mu": MU, name: weights if name == "weight" else np.log(weights)})))


def test_a_new_name_settles_what_a_column_is():
    pd.DataFrame({"run": CHAIN, "lp": MU, "chain": OTHER > 0}).astype({"chain": int}).to_csv("draws.csv")
    with pytest.raises(InputError, match="--rename chain=NEW"):
        read_draws("draws.csv")
    tree = read_draws("draws.csv", rename={"run": "chain", "chain": "z", "lp": "mu"})
    assert np.array_equal(tree["posterior"]["mu"], MU.reshape(CHAINS, DRAWS))


def test_jags_leaves_out_elements_that_are_not_defined():
    means = diagnose(read_draws(FIXTURES / "jags_index.txt")).table["mean"]
    assert list(means.index) == [*(f"m[{i}]" for i in range(2, 9)), "sigma.2"]
    np.testing.assert_allclose(means[:7], range(2, 9), atol=0.02)


def test_elements_from_two_match_an_array_of_their_number_only():
    mine, theirs = np.random.default_rng(1).normal(np.arange(3), 1, (2, 4, 1000, 3))
    columns = {f"m[{i + 2}]": mine[..., i] for i in range(3)}
    result = compare({"jags": columns, "other": {"m": theirs}})
    assert result.verdict == "agree"
    assert "matched in order" in str(result)
    with pytest.raises(InputError, match=r"m has the shape \(4,\)"):
        compare({"jags": columns, "other": {"m": np.dstack([theirs[..., :1], theirs])}})


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_zarr_store(zarr_format):
    from arviz_base import from_dict

    groups = {
        "posterior": {"mu": MU.reshape(CHAINS, -1)},
        "sample_stats": {"diverging": DIVERGED.reshape(4, -1)},
    }
    from_dict(groups).to_zarr("draws.zarr", zarr_format=zarr_format)
    assert np.array_equal(read_draws("draws.zarr")["posterior"]["mu"], MU.reshape(CHAINS, -1))
    assert "400 of its 2,000 draws diverged" in run("report draws.zarr").output


def test_a_folder_that_is_no_readable_store():
    Path("draws/mu").mkdir(parents=True)
    with pytest.raises(InputError, match="is a folder"):
        read_draws("draws")
    Path("draws/.zgroup").write_text('{"zarr_format": 2}')
    for settings, message in [
        ("{", "damaged"),
        (json.dumps({"filters": [{"id": "pickle"}]}), "never loaded"),
    ]:
        Path("draws/mu/.zarray").write_text(settings)
        with pytest.raises(InputError, match=message):
            read_draws("draws")


@pytest.mark.parametrize(
    "columns",
    [
        {"id": CHAIN + 1, "mu": MU},  # dplyr's bind_rows
        {".id": np.array(list("abcd"))[CHAIN], "mu": MU},  # plyr's ldply
        {"values": MU, "ind": np.where(CHAIN < 2, "mu", "tau")},  # stack
        {"chain": CHAIN, "name": np.where(STEP % 2, "mu", "tau"), "value": MU},  # pivot_longer
    ],
)
def test_stacked_chains_or_parameters_are_not_pooled(given_as, columns):
    with pytest.raises(InputError, match=r"groups of one size|not real numbers"):
        diagnose(given_as(pd.DataFrame(columns)))


def test_a_melted_rstan_array():
    labels = {"iterations": STEP + 1, "chains": [f"chain:{chain + 1}" for chain in CHAIN]}
    parts = [pd.DataFrame({**labels, "parameters": n, "value": v}) for n, v in (("mu", MU), ("tau", OTHER))]
    pd.concat(parts).to_csv("draws.csv", index=False)
    assert np.array_equal(read_draws("draws.csv")["posterior"]["tau"], OTHER.reshape(CHAINS, -1))


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_zarr_store_as_the_reference_of_a_validation():
    xr.DataTree.from_dict(
        {"posterior": xr.Dataset({"mu": (("chain", "draw"), MU.reshape(CHAINS, -1))})}
    ).to_zarr("trusted.zarr")
    Path("mine.py").write_text(
        "import pymc as pm\n"
        "with pm.Model() as model:\n"
        "    pm.Normal('mu')\n"
        "def run(rng):\n"
        "    return {'mu': rng.normal(3, 1, 1000)}\n"
    )
    assert "disagree" in run("validate mine.py --reference trusted.zarr --no-report --seed 1").output.lower()


@pytest.mark.parametrize("read", [None, read_draws, pd.read_csv])
@pytest.mark.parametrize(
    ("row_names", "chains"),
    [(STEP, CHAINS), ([f"run{c}.{s + 1}" for c, s in zip(CHAIN, STEP, strict=True)], CHAINS), (CHAIN * 0, 1)],
    ids=["pandas' concat", "R's named rbind", "a frame to each draw"],
)
def test_row_names_that_start_again_mark_chains(row_names, chains, read):
    frame = pd.DataFrame({"mu": MU, "tau": OTHER}, index=row_names)
    frame.to_csv("draws.csv")
    posterior = diagnose(read("draws.csv") if read else frame).run["posterior"]
    assert np.array_equal(posterior["mu"], MU.reshape(chains, -1))
