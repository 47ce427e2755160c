"""Each page's examples run in order, in a folder of their own. A `console` block is only shown."""

import importlib
import re
import shutil
from pathlib import Path

import pytest

from tests.comparisons.commands.draws_commands import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.splitlines():
                result = run(line.removeprefix("ppl-mixture "))
                assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("package", ["ppl_mixture", "handwritten", "comparisons"])
def test_the_reference_lists_every_public_name(package):
    text = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in importlib.import_module(package).__all__ if f"{name}`" not in text] == []
