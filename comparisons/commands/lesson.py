"""`ppl-mixture lesson`."""

from pathlib import Path
from typing import Any

import click

from comparisons.commands.job import print_json
from comparisons.commands.options import RESULTS_FOLDER, json_option
from comparisons.lessons.catalogue import LARGEST_SIZE, SMALLEST_SIZE, checked_settings, find_lesson, lessons
from comparisons.views.terminal import print_table, say
from ppl_mixture.support.errors import InputError


@click.command()
@click.argument("name", required=False)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=RESULTS_FOLDER / "lessons",
    help="The folder for the pages and notebooks.",
)
@click.option("--seed", type=int, help="For the data and the chains. Default: 1, so a class sees one page.")
@click.option(
    "--size", type=int, help=f"Observations, {SMALLEST_SIZE} to {LARGEST_SIZE:,}. Default: each lesson's own."
)
@click.option(
    "--proposal-variance",
    type=float,
    help="The random walk's step size, squared. Default: each lesson's own.",
)
@click.option("--quick", is_flag=True, help="Shorter chains, where a lesson has long ones.")
@json_option
def lesson(name: str | None, out: Path, as_json: bool, **options: Any) -> None:
    """Run a lesson, and write its page and its notebook.

    NAME is a lesson's name or number, or "all" for a linked site. Without it, the lessons are listed.
    A notebook that someone has edited or run is never replaced.
    """
    settings = checked_settings(**options)
    if name is None:
        _list(as_json)
        return
    if out.suffix.lower() in (".html", ".ipynb"):
        raise InputError(f"--out {out}: a lesson is a page and a notebook. Give a folder for both.")
    whole = name.strip().lower() == "all"
    chosen = lessons() if whole else (find_lesson(name),)
    if not whole:
        chosen[0].require_use_of(settings)

    from comparisons.lessons.site import INDEX, write_lessons

    folder = out.expanduser()
    written = write_lessons(chosen, settings, folder)
    if as_json:
        entries = [vars(entry) | {"lesson": entry.lesson.name} for entry in written]
        print_json({"index": folder / INDEX if whole else None, "lessons": entries})
        return
    for entry in written:
        say(f"{entry.lesson.number}. {entry.lesson.title}: {entry.page}")
        if entry.notebook_kept:
            say(f"   Kept {entry.notebook}, which has been edited or run. Move it away to get a fresh one.")
        elif not whole:
            say(f"   Notebook: {entry.notebook}")
        if unusual := [finding for finding, held in entry.findings.items() if not held]:
            say(f"   Not seen in this run, as the page explains: {'; '.join(unusual)}.")
    if whole:
        say(f"Open {folder / INDEX}. Each page has its notebook beside it.")


def _list(as_json: bool) -> None:
    if as_json:
        fields = ("number", "name", "title", "question")
        print_json({"lessons": [{field: getattr(entry, field) for field in fields} for entry in lessons()]})
        return
    print_table(["", "name", "lesson"], [[it.number, it.name, it.title] for it in lessons()], labels=3)
    say("\nRun one with: ppl-mixture lesson NAME. Write the whole site with: ppl-mixture lesson all.")
