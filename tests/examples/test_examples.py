"""The examples through the command: as they stand, and with the mistake that each suggests."""

import json
from pathlib import Path

import pytest

from tests.comparisons.commands.draws_commands import refusal, run

EXAMPLES = Path(__file__).parents[2] / "examples"
MISTAKES = {
    "regression": ("/ 2, 1 / rate)", "/ 2, rate)", "tau"),
    "mixture": ("np.log(weight) - np.log(sigma2) / 2", "np.log(weight)", "z"),
    "change_point": ("(RATE + n - k)", "(RATE + k)", None),
    "hierarchical": ("theta) + log_jacobian", "theta)", None),
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", MISTAKES)
def test_an_example_passes(name):
    result = run(
        f"validate {EXAMPLES / name}.py --seed 1 --max-transitions 16000 --tolerance 0.2 --no-report"
    )
    assert (result.exit_code, result.stdout[:6]) == (0, "agree:"), result.output


@pytest.mark.parametrize("name", MISTAKES)
def test_its_suggested_mistake_fails(name):
    right, wrong, block = MISTAKES[name]
    text = (EXAMPLES / f"{name}.py").read_text()
    assert text.count(right) == 1
    Path("wrong.py").write_text(text.replace(right, wrong))
    result = run("validate wrong.py --seed 1 --json --no-report")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["verdict"], found["block"], found["seed"]) == (1, "disagree", block, 1)


def test_conditionals_and_the_report():
    result = run(f"validate {EXAMPLES}/hierarchical.py --conditionals conditionals --out page.html")
    assert result.exit_code == 0
    assert "every conditional equals" in Path("page.html").read_text().replace("Every", "every")


def test_too_short_a_run_is_inconclusive():
    assert (
        run(f"validate {EXAMPLES}/regression.py --seed 1 --max-transitions 2000 --no-report").exit_code == 3
    )


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("step = 0.5", "", "defines no PyMC model"),
        ("import pymc as pm\nmodel = pm.Model()\nstep = 0.5", "", "defines none of step"),
        ("import pymc as pm\nmodel = pm.Model()\ndef gibbs(): ...", "--run gibs", "Its functions are: gibbs"),
        ("import pymc as pm\nmodel = pm.Model()", "--run a --step b", "only one of"),
        ("x = 1 / 0", "", "ZeroDivisionError"),
    ],
)
def test_a_file_that_cannot_be_used_is_explained(text, options, words):
    Path("mine.py").write_text(text)
    assert words in refusal(f"validate mine.py {options}")


def test_a_fault_of_our_own_has_no_verdicts_status(monkeypatch):
    monkeypatch.setattr("comparisons.validate", lambda *given, **options: 1 / 0)
    result = run(f"validate {EXAMPLES}/regression.py --no-report")
    assert (result.exit_code, "ZeroDivisionError" in result.stderr) == (70, True)
