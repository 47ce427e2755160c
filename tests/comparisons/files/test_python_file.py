import sys

import pytest

from comparisons.files.python_file import load_python
from ppl_mixture import InputError

MODEL = "import pymc as pm\nwith pm.Model() as {}:\n    pm.Normal('mu')\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write_and_load(text, name="mine.py"):
        (tmp_path / name).write_text(text)
        return load_python(tmp_path / name)

    return write_and_load


def test_a_script_runs_beside_its_files_without_its_main_part(load, tmp_path, capsys):
    (tmp_path / "n.txt").write_text("7")
    (tmp_path / "neighbour_of_mine.py").write_text("k = 2")
    file = load(
        "from neighbour_of_mine import k\nn = int(open('n.txt').read())\nprint('hello')\n"
        "def product(): return n * k\nif __name__ == '__main__': raise RuntimeError\n"
    )
    assert file.pick("product")() == 14
    assert capsys.readouterr() == ("", "hello\n")
    with pytest.raises(InputError, match=r"does not define `step`. Its functions are: product"):
        file.pick("step")


def test_the_model_is_found_by_name_or_because_it_is_the_only_one(load):
    assert load(MODEL.format("mine")).model()["mu"].name == "mu"
    both = load(MODEL.format("first") + MODEL.format("second"))
    assert both.model("second") is both.pick("second")
    with pytest.raises(InputError, match=r"several models \(first, second\)"):
        both.model()
    with pytest.raises(InputError, match="defines no PyMC model"):
        load("model = 3").model()


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("x = 1\ny = x / 0", "a.py", r"(?s)a.py\", line 2.*ZeroDivisionError"),
        ("def f(:", "b.py", r"(?s)line 1.*SyntaxError"),
        ("raise SystemExit(1)", "c.py", "called exit"),
        ("{}", "d.ipynb", "must end in .py"),
    ],
)
def test_a_file_that_cannot_run_is_bad_input(load, text, name, message):
    with pytest.raises(InputError, match=message) as caught:
        load(text, name)
    assert "python_file.py" not in str(caught.value)
