"""From a result to its report."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from comparisons.analyses.comparing import diagnose
from comparisons.draws.reading import is_whole_run
from comparisons.files.writing import AnyPath, check_destination
from comparisons.result import Result
from comparisons.views.page import Page
from comparisons.views.results import as_page
from ppl_mixture.support.errors import InputError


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
    if is_whole_run(result):
        if type(result) is dict and any(map(is_whole_run, result.values())):
            raise InputError("These are several runs. Compare them first: report(compare(runs)).")
        result = diagnose(result)
    # A regression by hand is no `Result`, since its package knows nothing of pages.
    if not (isinstance(result, Result) or hasattr(result, "coef")):
        raise InputError(
            f"Cannot report on a {type(result).__name__}. Give the result of compare, validate, lm or glm, "
            "or one run."
        )
    page = as_page(result, name, command, tuple(notes))
    page = replace(page, title=title) if title else page
    if path is not None:
        page.save(path)
    return page
