"""The report of a regression."""

import warnings
from collections.abc import Iterable
from typing import Any

from comparisons.analyses.regression.analysis import Analysis
from comparisons.analyses.regression.cross_check import RegressionComparison
from comparisons.verdict import Verdict
from comparisons.views.formatting import shortened
from comparisons.views.page import Banner, Block, Bullets, Code, Facts, Folded, Page, Section, Table
from comparisons.views.regression import exhibits, model_plots, residual_plots
from comparisons.views.regression.cells import cells_of
from comparisons.views.regression.exhibits import Exhibit
from handwritten.regression.fits import Fit, FitWarning
from handwritten.regression.linear import LinearFit
from handwritten.regression.penalised import PenalisedFit, penalised_fit
from ppl_mixture.support.errors import InputError

_MOST_ROWS = 200
_MOST_PATH_COEFFICIENTS = 200
_HEADLINES = {
    "separation": "Separation",
    "boundary": "On the boundary",
    "not converged": "Not converged",
    "exact": "An exact fit",
}
_FOLDED = ("iterations", "correlations", "overall_anova", "frequencies")


def regression_text(result: Analysis | RegressionComparison) -> str:
    if isinstance(result, Analysis):
        return str(result.fit)
    return f"{result.table().to_string(float_format='{:.5g}'.format, na_rep='')}\n\n{result.comparison}"


def regression_page(fit: Any) -> Page:
    """The report of a fit by `lm`, `glm`, `ridge` or `lasso`. Its `figures` are the plots by name."""
    if isinstance(fit, RegressionComparison):
        return page_of(Analysis(fit.fit, cross_check=fit))
    if isinstance(fit, Analysis):
        return page_of(fit)
    if not isinstance(fit, Fit | PenalisedFit):
        raise InputError(f"Give the result of lm, glm, ridge or lasso, not a {type(fit).__name__}.")
    return page_of(Analysis(fit))


def page_of(analysis: Analysis) -> Page:
    fit = analysis.fit
    opening: list[Block] = [Code(fit.data.formula), f"{exhibits.title_of(fit)}, on {len(fit.data.y):,} rows."]
    if fit.problems:
        opening.append(Banner(Verdict.INCONCLUSIVE, " ".join(fit.problems), "", _HEADLINES[analysis.status]))
    sections = [Section(exhibit.title, _blocks(exhibit)) for exhibit in exhibits.main_exhibits(analysis)]
    if analysis.predictions is not None:
        sections.append(Section("Predictions", _blocks(exhibits.predictions(analysis, _MOST_ROWS))))
    sections += _plots(analysis)
    further = [exhibit for exhibit in exhibits.further_exhibits(analysis) if _blocks(exhibit)]
    sections += [Section(e.title, _blocks(e)) for e in further if e.key not in _FOLDED]
    if folded := [Folded(e.title, _blocks(e)) for e in further if e.key in _FOLDED]:
        sections.append(Section("Details", folded))
    if check := analysis.cross_check:
        from comparisons.views.runs.page import RunsReport

        runs, table = RunsReport(check.comparison), check.table(analysis.level)
        opening += runs.opening()
        beside = [model_plots.intervals(table, analysis.level), *_blocks(Exhibit("", "", table))]
        sections.append(Section("By hand and in PyMC", beside))
        sections += [Section(f"Sampling: {s.title.lower()}", s.blocks) for s in runs.sections()]
        sections.append(Section("Sampling: the runs", [Facts(runs.origins())]))
    title = f"Regression of {shortened(fit.data.response.expr, 60)}"
    return Page(title, [*opening, Bullets(analysis.notes)], sections)


def _blocks(exhibit: Exhibit) -> list[Block]:
    blocks: list[Block] = []
    if (table := exhibit.table) is not None:
        cut = f" These are the first {_MOST_ROWS} of {len(table):,} rows." if len(table) > _MOST_ROWS else ""
        blocks.append(
            Table(*cells_of(table.iloc[:_MOST_ROWS]), exhibit.caption + cut, table.index.nlevels > 1)
        )
    if exhibit.facts:
        blocks.append(Facts(exhibit.facts))
    return [*blocks, exhibit.caption] if table is None and exhibit.caption else blocks


def _plots(analysis: Analysis) -> Iterable[Section]:
    fit = analysis.fit
    if isinstance(fit, PenalisedFit):
        path = fit if len(fit.penalties) > 1 else _path(fit.method, analysis, fit.standardized)
        yield Section("Path", [model_plots.paths([path])])
    elif isinstance(fit, LinearFit):
        if fit.problems:  # Its residuals are rounding errors.
            return
        line = residual_plots.simple_line(fit, analysis.level)
        plots = [line, residual_plots.linear_residuals(fit), residual_plots.against_predictors(fit)]
        yield Section("Plots", [*filter(None, plots), residual_plots.added_variables(fit)])
        if fit.df_model and len(fit.names) <= _MOST_PATH_COEFFICIENTS:
            paths = model_plots.paths([_path(method, analysis) for method in ("lasso", "ridge")])
            yield Section("Lasso and ridge", [paths])
    else:
        blocks: list[Block] = [residual_plots.deviance_residuals(fit)]
        if fit.data.family.counts and not analysis.contingency:
            blocks.insert(0, model_plots.frequencies(fit))
        if fit.family == "binomial" and 0 < fit.data.y.mean() < 1:
            blocks.insert(0, model_plots.roc(fit, analysis.threshold))
        yield Section("Plots", blocks)


def _path(method: str, analysis: Analysis, standardize: bool = True) -> PenalisedFit:
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return penalised_fit(method, analysis.fit.data, None, standardize, None, analysis.seed)
