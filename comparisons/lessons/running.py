"""Run a lesson's cells in this process, where all lessons share what has been compiled."""

import linecache
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from comparisons.lessons.catalogue import Lesson, LessonSettings, checked_settings, find_lesson
from comparisons.lessons.classroom import recording
from comparisons.lessons.markup import code, prose, styles
from comparisons.lessons.notebooks import cells_of, tag_of
from comparisons.views.page import Block, Folded, Page, Section


@dataclass(frozen=True, eq=False, repr=False)
class LessonRun:
    lesson: Lesson
    settings: LessonSettings
    page: Page
    findings: Mapping[str, bool]
    """For each of the lesson's conclusions, whether this run bore it out. The page says so where not."""
    marks: tuple[bool, ...]
    """For each exercise, whether its solution passed its check."""
    variables: Mapping[str, Any]
    """All that the lesson's code defined: its data, runs and measurements."""

    def _repr_html_(self) -> str:
        return self.page._repr_html_()

    def __repr__(self) -> str:
        return f"<Lesson {self.lesson.name!r}, with the figures {', '.join(self.page.figures)}>"


def run_lesson(
    name: str | int,
    *,
    seed: int | None = None,
    size: int | None = None,
    proposal_variance: float | None = None,
    quick: bool = False,
) -> LessonRun:
    """Run one lesson, and return its page and what it found.

    Parameters
    ----------
    name : str or int
        The lesson's name or number.
    seed : int, optional
        For the data and the chains. None, here and below, keeps the lesson's own value.
    size : int, optional
        The number of observations.
    proposal_variance : float, optional
        The random walk's step size, squared.
    quick : bool
        Shorter chains, where the lesson has long ones.

    Returns
    -------
    LessonRun
        Its `page`, `findings`, `marks` and `variables`. It shows itself in a notebook.

    Examples
    --------
    >>> from comparisons import run_lesson
    >>> lesson = run_lesson("gibbs-simulator", quick=True)
    >>> lesson.variables["rho"]
    0.5
    """
    lesson, settings = find_lesson(name), checked_settings(seed, size, proposal_variance, quick)
    lesson.require_use_of(settings)
    return run(lesson, settings)


def run(lesson: Lesson, settings: LessonSettings) -> LessonRun:
    variables: dict[str, Any] = {"__name__": "__main__"}
    parts: list[tuple[str, list[Block]]] = [("", [styles(), prose(lesson.question, "question")])]
    solution: list[Block] = []
    with recording() as record:
        for place, cell in enumerate(cells_of(lesson, settings)):
            if cell.cell_type == "markdown":
                # The page has its own place for the title and the question.
                _add_text(parts, cell.source.split("\n\n", 2)[2] if place == 0 else cell.source)
                continue
            tag, listing, record.blocks = tag_of(cell), code(cell.source), []
            if tag != "exercise":
                _execute(cell.source, f"<lesson {lesson.name}, cell {place + 1}>", variables)
            blocks = parts[-1][1]
            match tag:
                case "prose" | "declared":
                    blocks += record.blocks
                case "figure":
                    blocks += [*record.blocks, Folded("The code for this", [listing])]
                case "solution":
                    solution = [listing, *record.blocks]
                case "check":
                    blocks.append(Folded("Solution, and its check", [*solution, listing, *record.blocks]))
                case _:
                    blocks += [listing, *record.blocks]
    sections = [Section(title, blocks) for title, blocks in parts[1:]]
    page = Page(f"{lesson.number}. {lesson.title}", parts[0][1], sections)
    return LessonRun(lesson, settings, page, record.findings, tuple(record.marks), variables)


def _add_text(parts: list[tuple[str, list[Block]]], markdown: str) -> None:
    """Each second-level heading starts a part."""
    before, *rest = re.split(r"^## (.+)$", markdown, flags=re.MULTILINE)
    parts[-1][1].append(prose(before))
    parts += [(title, [prose(text)]) for title, text in zip(rest[::2], rest[1::2], strict=True)]


def _execute(source: str, name: str, variables: dict[str, Any]) -> None:
    # As IPython does, so that tracebacks and `inspect` find the cell's lines.
    linecache.cache[name] = (len(source), None, (source + "\n").splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), variables)
