"""Whatever a file holds, a reader gives a result or an InputError that names the file or the cause."""

import io
import zipfile

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from comparisons.draws.reading import read_draws
from comparisons.files.columns import read_column
from comparisons.files.netcdf import save_draws
from ppl_mixture import InputError
from ppl_mixture.support.trees import to_tree
from tests.comparisons.files.table_spellings import LENGTHS, WAITS, spellings, write_xlsx

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MU = np.random.default_rng(0).normal(size=(2, 6, 2))
NAMES = st.sampled_from(
    [
        *["chain", ".chain", "draw", "iter", "parameter", "value", "lp__", "accept", "index", "x", "V1", ""],
        *["mu", "mu[0]", "mu[1]", "mu.2", "mu[1,1]", "mu[99999999999999999999]", "mu_dim_0", "a/b", "0", "."],
    ]
)
CELLS = st.sampled_from(
    [
        *["0", "1", "1", "2", "2", "3", "-1.5", "2.5", "1,5", "1,234", "1e308", "1e999", "9007199254740993"],
        *[
            "NA",
            "",
            " ",
            "inf",
            "-nan",
            "true",
            "mu",
            "mu[1]",
            "chain",
            "Total",
            '"',
            '"a\nb"',
            "# c",
            "(cm)",
        ],
    ]
)


def fuzz(*strategies, times):
    """`times` scales with the Hypothesis profile, so that a longer search needs no edit."""
    return lambda test: settings(max_examples=times * settings().max_examples)(given(*strategies)(test))


@st.composite
def tables(draw):
    names = draw(st.lists(NAMES, min_size=1, max_size=4))
    columns = [st.sampled_from(draw(st.lists(CELLS, min_size=1, max_size=4))) for _ in names]
    rows = draw(st.lists(st.tuples(*columns), max_size=6))
    separator = draw(st.sampled_from(",,;\t "))
    return "".join(separator.join(row) + "\n" for row in [names, *rows]).encode()


PLACES = st.integers(0, 2**20)
EDITS = st.lists(st.tuples(PLACES, st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=4)


def edited(content, edits):
    for place, length, new in edits:
        start = place * 7919 % (len(content) + 1)  # Small numbers, which Hypothesis favours, land anywhere.
        content = content[:start] + new + content[start + length :]
    return content


def overwritten(content, edits):
    """Damage that keeps a binary file's offsets, and so gets past its first checks."""
    return edited(content, [(place, len(new), new) for place, _, new in edits])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("any")


def attempt(read, path):
    try:
        return read(path)
    except InputError as error:
        message = str(error)
    assert len(message.split()) >= 3
    return None


def read_as_data(path, content):
    path.write_bytes(content)
    for column in (None, 1):
        if found := attempt(lambda path, column=column: read_column(path, column), path):
            assert len(found.values)
            assert np.isfinite(found.values).all()


def read_as_draws(path, content):
    path.write_bytes(content)
    if (run := attempt(read_draws, path)) is not None:
        variables = run["posterior"].data_vars.values()
        assert {values.dims[:2] for values in variables} == {("chain", "draw")}
        assert all(values.dtype.kind in "biuf" and values.size for values in variables)


@fuzz(st.binary(max_size=40) | st.text(max_size=20).map(str.encode), times=4)
def test_any_bytes(folder, content):
    read_as_data(folder / "any.csv", content)


@fuzz(tables(), times=6)
def test_any_table(folder, content):
    read_as_data(folder / "any.csv", content)
    read_as_draws(folder / "any.csv", content)


@fuzz(st.sampled_from(list(spellings(["größe", "wait"], [LENGTHS, WAITS]).values())), EDITS, times=4)
def test_a_damaged_table(folder, content, edits):
    read_as_data(folder / "any.csv", edited(content, edits))


@fuzz(
    st.lists(st.tuples(NAMES, st.integers(-1, 7), st.integers(-1, 7)), max_size=3),
    st.lists(CELLS, max_size=2),
    times=3,
)
def test_any_coda_pair(folder, more_names, more_values):
    values = ["0.5", "1.5", "2.5", "3.5", *more_values]
    (folder / "CODAchain1.txt").write_text("".join(f"{i} {value}\n" for i, value in enumerate(values)))
    index = "".join(f"{name} {first} {last}\n" for name, first, last in [("tau", 1, 2), *more_names])
    read_as_draws(folder / "CODAindex.txt", index.encode())


ARRAYS = st.builds(
    np.ones,
    st.lists(st.integers(0, 3), max_size=4),
    st.sampled_from(["f8", "f8", "f2", ">f4", "i1", "u8", "?", "c16", "U2", "M8[s]"]),
)


def npz(arrays):
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


@fuzz(st.dictionaries(NAMES, ARRAYS, max_size=3), times=4)
def test_any_arrays(folder, arrays):
    read_as_draws(folder / "any.npz", npz(arrays))


def with_a_damaged_member(content, place, edits):
    damaged = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(damaged, "w") as new:
        names = old.namelist()
        for name in names:
            new.writestr(name, edited(old.read(name), edits if name == names[place % len(names)] else []))
    return damaged.getvalue()


@fuzz(PLACES, EDITS, times=3)
def test_a_damaged_npz(folder, place, edits):
    content = npz({"mu": MU, "tau": MU[..., 0]})
    read_as_draws(folder / "any.npz", overwritten(content, edits))
    read_as_draws(folder / "any.npz", with_a_damaged_member(content, place, edits))


@pytest.fixture(scope="module")
def spreadsheet(folder):
    return write_xlsx(folder / "whole.xlsx", [["x"], *([length] for length in LENGTHS)]).read_bytes()


@fuzz(PLACES, EDITS, times=2)
def test_a_damaged_spreadsheet(folder, spreadsheet, place, edits):
    read_as_data(folder / "any.xlsx", overwritten(spreadsheet, edits))
    read_as_data(folder / "any.xlsx", with_a_damaged_member(spreadsheet, place, edits))


@pytest.fixture(scope="module")
def netcdf(folder):
    save_draws(to_tree({"mu": MU}, record={"seed": 1}), folder / "whole.nc")
    return (folder / "whole.nc").read_bytes()


@fuzz(PLACES, st.booleans(), times=1)
def test_a_netcdf_file_cut_short_or_saved_as_text(folder, netcdf, place, as_text):
    damaged = netcdf.replace(b"\n", b"\r\n", 1 + place % 3) if as_text else netcdf[: place % len(netcdf)]
    (folder / "any.nc").write_bytes(damaged)
    with pytest.raises(InputError, match=r"any\.nc .* damaged"):
        read_draws(folder / "any.nc")


AXES = st.lists(st.sampled_from(["chain", "draw", "k"]), unique=True) | st.just(["chain", "draw"])
VARIABLES = st.dictionaries(st.sampled_from(["mu", "mu[1]", "mu.2", "lp", "diverging"]), AXES, max_size=2)
RECORDS = st.sampled_from(["{}", "{}", "{}", "{", "[1]", 3, '{"format_version": "one"}'])


@fuzz(VARIABLES, VARIABLES, st.tuples(*[st.integers(0, 3)] * 3), RECORDS, times=1)
def test_any_netcdf_groups(folder, posterior, statistics, lengths, record):
    sizes = dict(zip(["chain", "draw", "k"], lengths, strict=True))
    groups = {
        group: xr.Dataset({name: (axes, np.ones([sizes[a] for a in axes])) for name, axes in found.items()})
        for group, found in (("posterior", posterior), ("sample_stats", statistics))
    }
    tree = xr.DataTree.from_dict(groups | {"/": xr.Dataset(attrs={"ppl_mixture": record})})
    read_as_draws(folder / "any.nc", bytes(tree.to_netcdf(engine="h5netcdf")))
