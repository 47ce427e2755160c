from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from comparisons.draws.from_files import read_runs
from comparisons.draws.reading import as_run, read_draws
from comparisons.files.netcdf import save_draws
from ppl_mixture import InputError
from ppl_mixture.support.trees import record_of, to_tree

FIXTURES = Path(__file__).parent / "fixtures"
MU = np.random.default_rng(0).normal(size=(3, 12, 2))
TAU = np.random.default_rng(1).gamma(2, size=(3, 12))


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(names=("mu[1]", "mu[2]", "tau"), chain="chain", iteration="draw"):
    columns = dict(zip(names, [MU[..., 0].ravel(), MU[..., 1].ravel(), TAU.ravel()], strict=True))
    counters = {chain: np.repeat([1, 2, 3], 12), iteration: np.tile(np.arange(1, 13), 3)}
    return pd.DataFrame({name: values for name, values in (counters | columns).items() if name})


def saved(frame, name="draws.csv", **options):
    frame.to_csv(name, **{"index": False} | options)
    return name


def assert_is_the_run(tree, first=0):
    assert set(tree["posterior"].data_vars) == {"mu", "tau"}
    assert np.array_equal(tree["posterior"]["mu"], MU[:, first:])
    assert np.array_equal(tree["posterior"]["tau"], TAU[:, first:])


@pytest.mark.parametrize(
    "names", [("mu[1]", "mu[2]"), ("mu[0]", "mu[1]"), ("mu.1", "mu.2"), ("mu.1.", "mu.2.")]
)
@pytest.mark.parametrize(
    ("chain", "iteration"), [("chain", "draw"), (".chain", ".iteration"), ("CHAIN", None), (None, "iter")]
)
def test_names_and_chain_columns_of_each_program(names, chain, iteration):
    assert_is_the_run(read_draws(saved(table((*names, "tau"), chain, iteration))))


@given(st.permutations(range(36)))
def test_rows_in_any_order_are_put_in_the_order_of_sampling(tmp_path_factory, order):
    path = tmp_path_factory.getbasetemp() / "shuffled.csv"
    assert_is_the_run(read_draws(saved(table().iloc[order], path, index=True)))


def test_a_row_per_parameter():
    long = table().melt(["chain", "draw"], var_name="Parameter")
    assert_is_the_run(read_draws(saved(long)))


def test_a_file_per_chain_with_its_columns_in_any_order():
    chains = [rows.drop(columns="chain") for _, rows in table().groupby("chain")]
    chains[1] = chains[1].iloc[:, ::-1]
    found = read_runs([saved(rows, f"gibbs_chain{number}.csv") for number, rows in enumerate(chains)])
    run = as_run("gibbs", found["gibbs"])
    assert_is_the_run(run.tree())
    assert "were read as chains of one run" in run.notes[0]


def test_files_of_several_chains_are_separate_runs():
    Path("old").mkdir()
    paths = [saved(table(), name) for name in ("a.csv", "b.csv", "old/b.csv")]
    assert list(read_runs(paths)) == ["a", "b.csv", "old/b.csv"]
    with pytest.raises(InputError, match="several runs"):
        read_draws(*paths)


@pytest.mark.parametrize("saved_warmup", [0, 5])
def test_stan_comments_statistics_and_saved_warmup(saved_warmup):
    for chain in range(3):
        rows = [
            f"{-7 - i / 8},0.9,0.5,{int(i == 3)},{MU[chain, i, 0]},{MU[chain, i, 1]},{TAU[chain, i]}\n"
            for i in range(12)
        ]
        Path(f"output_{chain}.csv").write_text(
            "# model = mixture_model\n#   sample\n#     num_samples = 12\n"
            "lp__,accept_stat__,stepsize__,divergent__,mu.1,mu.2,tau\n"
            + "-90,0,1,1,50,50,50\n" * saved_warmup
            + "# Adaptation terminated\n# Diagonal elements of inverse mass matrix:\n# 0.5, 0.4, 0.3\n"
            + "".join(rows)
            + "# \n#  Elapsed Time: 0.005 seconds (Warm-up)\n# \n"
        )
    run = read_draws(*sorted(Path().glob("output*")))
    assert_is_the_run(run)
    assert run["sample_stats"]["diverging"].sum() == 3
    assert run["sample_stats"]["lp"][0, 1] == -7.125


def test_columns_that_are_no_parameters_are_kept_apart():
    extra = {"accepted": TAU.ravel() > 1, "sampler": "gibbs", "t": np.arange(36), "log_post": -TAU.ravel()}
    run = read_draws(saved(table().assign(**extra)))
    assert_is_the_run(run)
    assert np.array_equal(run["sample_stats"]["acceptance_rate"], TAU > 1)
    assert "'sampler', 't'" in record_of(run)["notes_on_reading"][0]


def test_matrix_elements_land_in_their_place():
    Path("draws.csv").write_text('"S[1,1]","S[2,1]","S[1,2]","S[2,2]"\n' + "11.5,21.5,12.5,22.5\n" * 5)
    assert read_draws("draws.csv")["posterior"]["S"][0, 0].values.tolist() == [[11.5, 12.5], [21.5, 22.5]]


@pytest.mark.parametrize("files", [["index"], ["chain1", "chain2"], ["chain1", "index", "chain2"]])
def test_coda_from_jags_by_either_half_of_the_pair(files):
    found = read_runs([FIXTURES / f"jags_right_{name}.txt" for name in files])
    second_chain = np.loadtxt(FIXTURES / "jags_right_chain2.txt")[:, 1]
    assert np.array_equal(
        as_run("jags", found["jags_right"]).variables["sigma2"][1, :, 1], second_chain[3600:4800]
    )
    assert len(found["jags_right"].paths) == 3


def test_coda_under_other_names_and_cut_short():
    Path("run.ind").write_text("S[1,1] 1 3\ntau 4 6\n")
    Path("run.out").write_text("".join(f"{i % 3 + 1}  {i}.5\n" for i in range(6)))
    assert read_draws("run.ind", "run.out")["posterior"]["tau"].values.tolist() == [[3.5, 4.5, 5.5]]
    with pytest.raises(InputError, match="Give its chain files too"):
        read_draws("run.ind")
    Path("run.out").write_text("1  0.5\n2  0.5\n")
    with pytest.raises(InputError, match=r"lists 6 values, but run\.out has 2"):
        read_draws("run.ind", "run.out")


def test_npz_of_several_chains_and_of_one():
    np.savez("all.npz", mu=MU, tau=TAU, seed=1, acceptance=np.ones(3))
    assert_is_the_run(read_draws("all.npz"))
    for chain in range(3):
        np.savez_compressed(f"{chain}.npz", mu=MU[chain], tau=TAU[chain], x=np.arange(7.0))
    assert_is_the_run(read_draws("0.npz", "1.npz", "2.npz"))


def test_npz_never_unpickles():
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    np.savez("draws.npz", mu=np.array([Touch()]))
    with pytest.raises(InputError, match="never loaded"):
        read_draws("draws.npz")
    assert not Path("ran").exists()


def test_netcdf_from_arviz_0():
    run = read_draws(FIXTURES / "arviz_0.nc", warmup=5)
    assert run["posterior"]["mu"].sel(school="south")[1, 0] == -35
    assert run["sample_stats"]["diverging"][0, 2]


def test_netcdf_from_arviz_1_in_any_order_of_axes():
    from arviz_base import from_dict

    tree = from_dict({"posterior": {"mu": MU, "tau": TAU}})
    tree.to_netcdf("draws.nc")
    tree["posterior"].to_dataset().transpose().to_netcdf("alone")
    assert_is_the_run(read_draws("draws.nc"))
    assert_is_the_run(read_draws("alone"))


def test_netcdf_file_per_chain_keeps_divergences():
    for i in range(3):
        posterior = {"mu": MU[i : i + 1], "tau": TAU[i : i + 1]}
        save_draws(to_tree(posterior, stats={"diverging": TAU[i : i + 1] > 2}, record={}), f"{i}.nc")
    run = read_draws("0.nc", "1.nc", "2.nc")
    assert_is_the_run(run)
    assert np.array_equal(run["sample_stats"]["diverging"], TAU > 2)


def test_warmup_and_new_names_in_every_format():
    rename = {"m": "mu", "precision": "tau"}
    save_draws(to_tree({"m": MU, "precision": TAU}, record={"seed": 5}), "draws.nc")
    np.savez("draws.npz", m=MU, precision=TAU)
    for path in (saved(table(("m.1", "m.2", "precision"))), "draws.npz", "draws.nc"):
        run = read_draws(path, warmup=4, rename=rename)
        assert_is_the_run(run, first=4)
    assert record_of(run)["seed"] == 5


def test_single_columns_and_elements_can_be_renamed():
    assert_is_the_run(read_draws(saved(table(("a", "b", "tau"))), rename={"a": "mu[1]", "b": "mu[2]"}))
    np.savez("draws.npz", theta=np.dstack([TAU, MU]))
    rename = {"theta[0]": "tau", "theta[1]": "mu[0]", "theta[2]": "mu[1]"}
    assert_is_the_run(read_draws("draws.npz", rename=rename))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (
            table().drop([14, 15]),
            {},
            "has 12 draws and chain 2 of draws.csv has 10. Rejections may have been",
        ),
        (table(), {"warmup": 12}, "A warm-up of 12 leaves nothing"),
        (table(), {"warmup": -1}, "warmup must be at least 0"),
        (table(), {"rename": {"taus": "s"}}, "no such name. Near matches: 'tau'"),
        (table(), {"rename": {"tau": "mu[1]"}}, "stands for two columns"),
        (table().assign(chain=1), {}, "row 14: draw 1 comes twice"),
        (table().replace({"chain": {2: np.nan}}), {}, "row 14: the column 'chain' has no value"),
        (table().replace({"tau": {TAU[0, 3]: "1.2.3"}}), {}, "row 5, column 'tau': '1.2.3' is not a number"),
        (table()[["chain", "draw"]], {}, "no column of draws"),
        (table().assign(tau="(1.5)"), {}, r"row 2, column 'tau': '\(1.5\)' is not a number"),
    ],
)
def test_bad_tables_get_a_message(frame, options, message):
    with pytest.raises(InputError, match=message):
        read_draws(saved(frame), **options)


def test_bad_files_get_a_message():
    for name in ("text.nc", "text.npz", "draws.pkl"):
        Path(name).write_text("not what it says")
    xr.DataTree.from_dict({"prior": xr.Dataset({"mu": ("a", [1.0])})}).to_netcdf("prior.nc")
    np.savez("shapes.npz", mu=MU, tau=TAU.T)
    one, other = saved(table()[:12], "1.csv"), saved(table()[:12].drop(columns="tau"), "2.csv")
    for paths, message in [
        (["text.nc"], "not a netCDF-4 file"),
        (["text.npz"], "not an .npz file"),
        (["draws.pkl"], "are not read"),
        (["prior.nc"], "no group named posterior. Its groups: prior"),
        (["shapes.npz"], r"mu \(3, 12, 2\), tau \(12, 3\)"),
        ([one, f"./{one}"], "given twice"),
        ([one, other], "only one of them has 'tau'"),
    ]:
        with pytest.raises(InputError, match=message):
            read_draws(*paths)
