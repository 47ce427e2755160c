"""A lesson's source as cells, and as the notebook that a student gets.

A code cell may have one tag, which says what becomes of it:

    prose     text with numbers from the run. Its code is hidden
    figure    draws or tabulates. Its code is folded away
    declared  a model that `side_by_side` shows, so the page does not show it twice
    exercise  for the student to fill in. The page shows it, and runs the solution instead
    solution  follows its exercise. The notebook holds it as folded text
    check     follows the solution, and marks whichever of the two has run
"""

import hashlib
import json
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

from comparisons.files.writing import write_text
from comparisons.lessons.catalogue import Lesson, LessonSettings

_FINGERPRINT = "ppl_mixture_fingerprint"


def cells_of(lesson: Lesson, settings: LessonSettings) -> list[NotebookNode]:
    return list(jupytext.reads(lesson.source_with(settings), "md").cells)


def tag_of(cell: NotebookNode) -> str:
    return str(next(iter(cell.metadata.get("tags", [])), ""))


def student_notebook(lesson: Lesson, settings: LessonSettings) -> NotebookNode:
    cells = []
    for place, cell in enumerate(cells_of(lesson, settings)):
        if tag_of(cell) == "solution":
            folded = f"<details><summary>Solution</summary>\n\n```python\n{cell.source}\n```\n\n</details>"
            cell = nbformat.v4.new_markdown_cell(folded)
        elif tag_of(cell) in ("prose", "figure"):
            cell.metadata["jupyter"] = {"source_hidden": True}
        cell.id = f"cell-{place}"  # Random by default, and the same settings should give the same file.
        cells.append(cell)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    notebook.metadata[_FINGERPRINT] = _fingerprint(notebook)
    return notebook


def write_notebook(lesson: Lesson, settings: LessonSettings, path: Path) -> bool:
    """False if `path` holds someone's work, which is then left as it is."""
    if path.exists() and not _untouched(path):
        return False
    write_text(nbformat.writes(student_notebook(lesson, settings)) + "\n", path)
    return True


def _untouched(path: Path) -> bool:
    """Is it a notebook of ours that nobody has edited or run?"""
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8"), nbformat.NO_CONVERT)
        return bool(notebook.metadata.pop(_FINGERPRINT) == _fingerprint(notebook))
    except Exception:  # Whatever keeps it from being read, it is not as we left it.
        return False


def _fingerprint(notebook: NotebookNode) -> str:
    return hashlib.sha256(json.dumps(notebook, sort_keys=True).encode()).hexdigest()
