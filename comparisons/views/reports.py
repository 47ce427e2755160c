"""From a result to its views and its report. A new result gets its entry in `_VIEWS`."""

import platform
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.analyses.choice.results import Choice
from comparisons.analyses.comparing import diagnose
from comparisons.draws.reading import are_several_runs, is_whole_run
from comparisons.files.writing import AnyPath, check_destination
from comparisons.result import Result
from comparisons.validation.results import Validation
from comparisons.views.formatting import versions_text
from comparisons.views.mixture.choice import choice_page, choice_text
from comparisons.views.mixture.page import MixtureReport
from comparisons.views.page import Banner, Bullets, Code, Facts, Page, Section
from comparisons.views.runs.printing import runs_text
from comparisons.views.validation.page import validation_cell, validation_page
from comparisons.views.validation.printing import as_text
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.trees import versions


class View(NamedTuple):
    text: Callable[[Any], str]
    """What `print` shows."""
    page: Callable[[Any], Page]
    cell: Callable[[Any], str | None] = lambda _: None
    """The HTML that a notebook shows. With None, it shows the text."""


_RUNS = View(runs_text, lambda runs: MixtureReport(runs).page(), lambda runs: MixtureReport(runs).cell())
_VIEWS: dict[type, View] = {
    Diagnosis: _RUNS,
    Comparison: _RUNS,
    Validation: View(as_text, validation_page, validation_cell),
    Choice: View(choice_text, choice_page, lambda choice: choice_page(choice)._repr_html_()),
}


def view_of(result: object) -> View:
    """Whatever has no entry is a regression's, whose types would load its kernels for every other result."""
    if type(result) in _VIEWS:
        return _VIEWS[type(result)]
    from comparisons.views.regression.pages import regression_page, regression_text

    return View(regression_text, regression_page)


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
    """Make the report of a result, and write it as one HTML file.

    Parameters
    ----------
    result
        What `compare`, `diagnose`, `validate` or `choose` returned, a regression fit, or one run's draws.
    path
        The file to write, which must end in .html. Without it, nothing is written.
    title
        Replaces the page's own title.
    name
        What to call a single run.
    command
        Shown as the way to repeat the run.
    notes
        Sentences to show below the verdict.
    inputs
        Files that must not be replaced.

    Returns
    -------
    Page
        It shows itself in a notebook, and its `figures` are the plots by name.

    Examples
    --------
    >>> import numpy as np
    >>> from comparisons import report
    >>> page = report({"mu": np.random.default_rng(1).normal(size=(4, 1000))}, name="mine")
    >>> page.title
    'Diagnostics of mine'
    >>> page.figures["traces"].save("traces.png")
    """
    if path is not None:
        path = check_destination(path, inputs)
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                f"A report is a web page, so end {path} with .html. For one plot alone, use "
                'report(result).figures["traces"].save("traces.pdf").'
            )
    if are_several_runs(result):
        raise InputError("These are several runs. Compare them first: report(compare(runs)).")
    if is_whole_run(result):
        result = diagnose(result)
    # A regression by hand is no `Result`, since its package knows nothing of pages.
    if not (isinstance(result, Result) or hasattr(result, "coef")):
        raise InputError(
            f"Cannot report on a {type(result).__name__}. Give the result of compare, validate, lm or glm, "
            "or one run."
        )
    if name and isinstance(result, Diagnosis):
        result = replace(result, name=name)
    page = view_of(result).page(result)
    # The notes follow the verdict, where the page starts with one.
    opening = list(page.opening)
    opening.insert(1 if isinstance(opening[0], Banner) else len(opening), Bullets(tuple(notes)))
    made_with = versions_text({**versions(), "Python": platform.python_version()})
    origins = Facts([*page.origins, ("Versions", made_with)])
    repeating = Section("Repeat this run", [Code(command) if command else "", origins])
    page = Page(title or page.title, opening, [*page.sections, repeating])
    if path is not None:
        page.save(path)
    return page
