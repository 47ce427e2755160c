"""From a result to its report."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.draws.reading import is_whole_run
from comparisons.files.writing import AnyPath, check_destination
from comparisons.validation.results import Validation
from comparisons.views.page import Bullets, Code, Facts, Page, Section, fragment
from comparisons.views.runs.page import RunsReport
from comparisons.views.validation.page import evidence_tables, validation_opening, validation_sections
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.trees import versions


def report(
    result: Any,
    path: AnyPath | None = None,
    *,
    title: str | None = None,
    name: str | None = None,
    command: str | None = None,
    notes: Iterable[str] = (),
    inputs: Iterable[AnyPath | None] = (),
) -> Page:
    """The report of a comparison, a validation, a regression or one run, written to `path` as one HTML file.

    The page that is returned shows itself in a notebook, and `figures` holds its plots by name.
    `name` labels a single run. `command` is shown as the way to repeat the run, and `notes` below
    the verdict. `inputs` are files that must not be replaced.
    """
    if path is not None:
        path = check_destination(path, inputs)
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                f"A report is a web page, so end {path} with .html. For one plot alone, use "
                'report(result).figures["traces"].save("traces.pdf").'
            )
    page = _page_of(result, name, command, tuple(notes))
    page = replace(page, title=title) if title else page
    if path is not None:
        page.save(path)
    return page


def notebook_html(result: Comparison | Diagnosis | Validation) -> str:
    """The verdict and the main table. It draws nothing, so a cell shows it at once."""
    if isinstance(result, Validation):
        return fragment([*validation_opening(result), *evidence_tables(result)])
    runs = RunsReport(result)
    return fragment([*runs.opening(), *runs.estimates()])


def repeating(
    command: str | None, facts: Sequence[tuple[str, str]] = (), recorded: Sequence[Mapping[str, str]] = ()
) -> Section:
    """The closing section of a report. `recorded` holds the versions that made the runs."""
    current = {**versions(), "Python": platform.python_version()}
    others = dict.fromkeys(_listed(found) for found in recorded if found != versions())
    facts = [*facts, *(("Sampled with", text) for text in others), ("Versions", _listed(current))]
    return Section("Repeat this run", [Code(command) if command else "", Facts(facts)])


def _listed(packages: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in packages.items())


def _page_of(result: Any, name: str | None, command: str | None, notes: tuple[str, ...]) -> Page:
    if is_whole_run(result):
        from comparisons.agreement.comparing import diagnose

        if type(result) is dict and any(map(is_whole_run, result.values())):
            raise InputError("These are several runs. Compare them first: report(compare(runs)).")
        result = diagnose(result)
    if isinstance(result, Comparison | Diagnosis):
        runs = RunsReport(result, name)
        closing = repeating(command, runs.origins(), runs.versions())
        return Page(runs.title, runs.opening(notes), [*runs.sections(), closing])
    if isinstance(result, Validation):
        opening = validation_opening(replace(result, notes=(*notes, *result.notes)))
        closing = repeating(command, [("Seed", str(result.seed))])
        subject = "log density" if result.method == "density" else "sampler"
        return Page(f"Is this {subject} right?", opening, [*validation_sections(result), closing])
    page = _own_page(result)
    return Page(page.title, [*page.opening, Bullets(notes)], [*page.sections, repeating(command)])


def _own_page(result: Any) -> Page:
    if callable(getattr(result, "page", None)):
        page: Page = result.page()
        return page
    if hasattr(result, "coef"):  # A regression by hand, whose package knows nothing of pages.
        from comparisons.views.regression.pages import regression_page

        return regression_page(result)
    raise InputError(
        f"Cannot report on a {type(result).__name__}. Give the result of compare, validate, lm or glm, "
        "or one run."
    )
