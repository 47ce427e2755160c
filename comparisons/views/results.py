"""Which view shows which result. `Result` and `report` look here, and a new result is registered here."""

from dataclasses import replace
from functools import singledispatch
from typing import Any

from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.analyses.choice.results import Choice
from comparisons.validation.results import Validation
from comparisons.views.choice import choice_page, choice_text
from comparisons.views.page import Bullets, Page, fragment, repeating
from comparisons.views.runs.page import RunsReport
from comparisons.views.runs.printing import comparison_text, diagnosis_text
from comparisons.views.validation import printing as validation_printing
from comparisons.views.validation.page import evidence_tables, validation_opening, validation_sections


@singledispatch
def as_text(result: Any) -> str:
    """What `print` shows. A regression's types are not registered, since they load all of its kernels."""
    from comparisons.views.regression.pages import regression_text

    return regression_text(result)


@singledispatch
def as_cell(result: Any) -> str | None:
    """What a notebook shows at once: the verdict and the main table. With None, it shows the text."""
    return None


@singledispatch
def as_page(
    result: Any, name: str | None = None, command: str | None = None, notes: tuple[str, ...] = ()
) -> Page:
    """The whole report. The options are those of `report`."""
    from comparisons.views.regression.pages import regression_page

    return _closed(regression_page(result), command, notes)


as_text.register(Diagnosis, diagnosis_text)
as_text.register(Comparison, comparison_text)
as_text.register(Validation, validation_printing.as_text)
as_text.register(Choice, choice_text)


@as_cell.register
def _runs_cell(result: Comparison | Diagnosis) -> str:
    runs = RunsReport(result)
    return fragment([*runs.opening(), *runs.estimates()])


@as_cell.register
def _validation_cell(result: Validation) -> str:
    return fragment([*validation_opening(result), *evidence_tables(result)])


@as_cell.register
def _choice_cell(result: Choice) -> str:
    return choice_page(result)._repr_html_()


@as_page.register
def _runs_page(
    result: Comparison | Diagnosis,
    name: str | None = None,
    command: str | None = None,
    notes: tuple[str, ...] = (),
) -> Page:
    runs = RunsReport(result, name)
    closing = repeating(command, runs.origins(), runs.versions())
    return Page(runs.title, runs.opening(notes), [*runs.sections(), closing])


@as_page.register
def _validation_page(
    result: Validation, name: str | None = None, command: str | None = None, notes: tuple[str, ...] = ()
) -> Page:
    opening = validation_opening(replace(result, notes=(*notes, *result.notes)))
    closing = repeating(command, [("Seed", str(result.seed))])
    subject = "log density" if result.method == "density" else "sampler"
    return Page(f"Is this {subject} right?", opening, [*validation_sections(result), closing])


@as_page.register
def _choice_page(
    result: Choice, name: str | None = None, command: str | None = None, notes: tuple[str, ...] = ()
) -> Page:
    return _closed(choice_page(result), command, notes)


def _closed(page: Page, command: str | None, notes: tuple[str, ...]) -> Page:
    return Page(page.title, [*page.opening, Bullets(notes)], [*page.sections, repeating(command)])
