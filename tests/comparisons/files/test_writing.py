import csv

import numpy as np
import pandas as pd
import pytest

from comparisons.files.netcdf import load_draws, save_draws
from comparisons.files.writing import atomic_write, write_csv, write_text
from ppl_mixture import InputError
from ppl_mixture.support.trees import record_of, to_tree


def test_folders_are_made_and_nothing_else_is_left(tmp_path):
    write_text("größe", tmp_path / "a" / "b" / "out.txt")
    assert [path.read_text("utf-8") for path in tmp_path.rglob("*") if path.is_file()] == ["größe"]


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    def interrupted():
        with atomic_write(tmp_path / "out.txt") as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "out.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["data.csv", "new/../data.csv", "link.csv", "hard.csv"])
def test_an_input_is_never_replaced_under_any_name(tmp_path, name):
    data = tmp_path / "data.csv"
    data.write_text("x")
    (tmp_path / "link.csv").symlink_to(data)
    (tmp_path / "hard.csv").hardlink_to(data)
    with pytest.raises(InputError, match="is an input"):
        write_text("lost", tmp_path / name, inputs=[None, data])
    assert data.read_text() == "x"


def test_paths_that_cannot_be_a_file(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a folder"):
        write_text("", tmp_path)
    with pytest.raises(InputError, match="is a file, not a folder"):
        write_text("", tmp_path / "file" / "out.txt")


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", " @SUM(A1)", "a\r=2"]
    frame = pd.DataFrame({"=name": cells, "level": pd.Categorical(["+a", "b", "b"]), "x": [-1.5, 2, 3]})
    write_csv(frame.set_axis(["-row", "r", "s"]).reset_index(), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["index", "'=name", "level", "x"],
            ["'-row", "'=1+1", "'+a", "-1.5"],
            ["r", "' @SUM(A1)", "b", "2.0"],
            ["s", "a\r=2", "b", "3.0"],
        ]
    assert frame["=name"].tolist() == cells


def test_saved_draws_come_back_whole_and_can_be_saved_again(tmp_path):
    mu = np.random.default_rng(0).normal(size=(2, 5, 3))
    tree = to_tree({"mu": mu}, stats={"diverging": mu[..., 0] > 0}, record={"seed": 2**80})
    save_draws(tree, tmp_path / "run.nc")
    save_draws(load_draws(tmp_path / "run.nc"), tmp_path / "run.nc")
    loaded = load_draws(tmp_path / "run.nc")
    assert loaded.identical(tree)
    assert record_of(loaded)["seed"] == 2**80
