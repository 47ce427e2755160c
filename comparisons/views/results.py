"""Which view shows which result. `Result` and `report` look here, and a new result gets its entry here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.analyses.choice.results import Choice
from comparisons.validation.results import Validation
from comparisons.views.mixture.choice import choice_page, choice_text
from comparisons.views.mixture.page import MixtureReport
from comparisons.views.page import Page
from comparisons.views.runs.printing import runs_text
from comparisons.views.validation.page import validation_cell, validation_page
from comparisons.views.validation.printing import as_text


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
