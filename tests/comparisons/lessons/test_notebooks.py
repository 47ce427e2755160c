import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from comparisons.lessons.catalogue import checked_settings, lessons
from comparisons.lessons.notebooks import student_notebook
from tests.comparisons.commands.draws_commands import refusal, run


def test_every_notebook_runs_as_a_student_gets_it(tmp_path):
    """One kernel, emptied between notebooks, so that PyMC is imported once."""
    cells = []
    for lesson in lessons():
        notebook = student_notebook(lesson, checked_settings(size=100, quick=True))
        nbformat.validate(notebook)
        cells += [nbformat.v4.new_code_cell("%reset -f"), *notebook.cells]
    for place, cell in enumerate(cells):
        cell.id = f"cell-{place}"
    course = nbformat.v4.new_notebook(cells=cells)
    NotebookClient(course, kernel_name="python3", timeout=600).execute(cwd=tmp_path)
    shown = json.dumps([cell.get("outputs") for cell in course.cells])
    assert shown.count("Not answered yet") >= len(lessons()) - 1
    assert "<strong>Correct" not in shown


def test_the_command_writes_a_page_and_keeps_a_students_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "gibbs-simulator" in run("lesson").stdout
    assert run("lesson 3 --quick --out unit").exit_code == 0
    assert "<math" in Path("unit/gibbs-simulator.html").read_text()
    notebook = Path("unit/gibbs-simulator.ipynb")
    notebook.write_text(edited := notebook.read_text().replace("...", "0.25", 1))
    assert "Kept" in run("lesson gibbs-simulator --quick --out unit").stdout
    assert notebook.read_text() == edited


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("lesson step-sise", "step-size"),
        ("lesson 3 --size 100", "has no size"),
        ("lesson 1 --size 1", "size"),
    ],
)
def test_bad_options_are_named(line, words):
    assert words in refusal(line)
