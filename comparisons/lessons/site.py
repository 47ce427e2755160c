"""A folder of lessons: a page and a notebook for each, and an index when it holds them all."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from markupsafe import Markup

from comparisons.files.writing import check_destination
from comparisons.lessons.catalogue import Lesson, LessonSettings, lessons
from comparisons.lessons.markup import prose, styles
from comparisons.lessons.notebooks import write_notebook
from comparisons.lessons.running import LessonRun, run
from comparisons.views.page import Html, Page
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.progress import progress

INDEX = "index.html"
_OURS = Html("<!-- A ppl-mixture lesson. Running it again replaces this file. -->")
_WELCOME = """
A probabilistic programming language such as PyMC asks what your model is, and samples it for you. Writing the
sampler by hand shows what that takes, and how it goes wrong. These lessons do both, side by side.

Read a lesson on its page, where every result comes from a run of the code shown. Then open its notebook in
Jupyter, run all cells, and do the exercises, which check themselves. The notebooks need `ppl-mixture`.
"""


@dataclass(frozen=True)
class Written:
    lesson: Lesson
    page: Path
    notebook: Path
    notebook_kept: bool
    """The notebook held someone's work, so it was left as it was."""
    findings: dict[str, bool]


def write_lessons(chosen: Sequence[Lesson], settings: LessonSettings, folder: Path) -> list[Written]:
    whole = len(chosen) == len(lessons())
    for name in [*(f"{lesson.name}.html" for lesson in chosen), *[INDEX] * whole]:
        if check_destination(path := folder / name).exists() and not _is_ours(path):
            raise InputError(f"{path} is not a lesson page, and would be overwritten. Choose another folder.")
    for lesson in chosen:
        check_destination(folder / f"{lesson.name}.ipynb")
    linked = whole or _is_ours(folder / INDEX)
    written = []
    with progress("Lessons", len(chosen)) as advance:
        for lesson in chosen:
            result = run(lesson, settings)
            page, notebook = folder / f"{lesson.name}.html", folder / f"{lesson.name}.ipynb"
            _with_links(result, linked).save(page)
            kept = not write_notebook(lesson, settings, notebook)
            written.append(Written(lesson, page, notebook, kept, dict(result.findings)))
            advance(1)
    if whole:
        index_page().save(folder / INDEX)
    return written


def _with_links(result: LessonRun, linked: bool) -> Page:
    """The page, with its navigation and its command. `linked`: the folder holds the other lessons too."""
    lesson, page = result.lesson, result.page
    links = {"This lesson as a notebook": f"{lesson.name}.ipynb"}
    if linked:
        links["All lessons"] = INDEX
        for word, number in (("Previous", lesson.number - 1), ("Next", lesson.number + 1)):
            links |= {f"{word}: {it.title}": f"{it.name}.html" for it in lessons() if it.number == number}
    navigation = _navigation(links)
    *body, last = page.sections
    made_by = prose(f"This page was made by `{_command(lesson, result.settings)}`.", "caption")
    last = replace(last, blocks=[*last.blocks, navigation, made_by])
    return Page(page.title, [_OURS, navigation, *page.opening], [*body, last])


def index_page() -> Page:
    item = Markup(
        '<li><a href="{0.name}.html"><strong>{0.title}</strong></a><br>{0.question} '
        '<a href="{0.name}.ipynb" download aria-label="Notebook: {0.title}">Notebook</a></li>'
    )
    listing = Html(f'<ol class="lessons">{"".join(item.format(lesson) for lesson in lessons())}</ol>')
    return Page("Lessons: PyMC against MCMC by hand", [_OURS, styles(), prose(_WELCOME), listing], [])


def _navigation(links: dict[str, str]) -> Html:
    link = Markup('<a href="{}"{}>{}</a>')
    items = (link.format(to, " download" * to.endswith(".ipynb"), text) for text, to in links.items())
    return Html(f'<nav class="course" aria-label="Lessons">{"".join(items)}</nav>')


def _command(lesson: Lesson, settings: LessonSettings) -> str:
    words = ["ppl-mixture", "lesson", lesson.name]
    for name, value in settings.items():
        if lesson.takes(name):
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)


def _is_ours(path: Path) -> bool:
    return path.is_file() and _OURS.markup.encode() in path.read_bytes()
