"""The report of a regression."""

import warnings
from collections.abc import Iterable
from typing import Any

from comparisons.analyses.regression.analysis import Analysis
from comparisons.analyses.regression.cross_check import RegressionComparison
from comparisons.verdict import Verdict
from comparisons.views.formatting import shortened
from comparisons.views.page import Banner, Block, Bullets, Code, Facts, Folded, Page, Section, Table
from comparisons.views.regression import model_plots, residual_plots, topics
from comparisons.views.regression.cells import cells_of
from comparisons.views.regression.topics import Topic
from comparisons.views.runs.page import RunsReport
from handwritten.regression.fits import FitWarning, RegressionFit
from handwritten.regression.linear import LinearFit
from handwritten.regression.penalised import PenalisedFit, penalised_fit
from ppl_mixture.support.errors import InputError

_MOST_ROWS = 200  # Of a table: more would bury the rest of the page.
_MOST_PATH_COEFFICIENTS = 200  # Past this, the paths that nobody asked for take longer than the fit.
_HEADLINES = {"boundary": "On the boundary", "exact": "An exact fit"}
_FOLDED = ("iterations", "correlations", "overall_anova", "frequencies")


def regression_text(result: Analysis | RegressionComparison) -> str:
    if isinstance(result, Analysis):
        return str(result.fit)
    return f"{result.table().to_string(float_format='{:.5g}'.format, na_rep='')}\n\n{result.comparison}"


def regression_page(result: Any) -> Page:
    """The report of an analysis, a comparison, or a fit by `lm`, `glm`, `ridge` or `lasso`."""
    if isinstance(result, RegressionComparison):
        result = Analysis(result.fit, cross_check=result)
    analysis = result if isinstance(result, Analysis) else Analysis(result)
    if not isinstance(fit := analysis.fit, RegressionFit | PenalisedFit):
        raise InputError(f"Give the result of lm, glm, ridge or lasso, not a {type(fit).__name__}.")
    opening: list[Block] = [Code(fit.data.formula), f"{fit.title}, on {len(fit.data.y):,} rows."]
    if fit.problems:
        headline = _HEADLINES.get(fit.status, fit.status.capitalize())
        opening.append(Banner(Verdict.INCONCLUSIVE, " ".join(fit.problems), "", headline))
    shown = list(topics.main_topics(analysis))
    if analysis.predictions is not None:
        shown.append(topics.predictions(analysis.predictions, analysis, _MOST_ROWS))
    sections = [Section(topic.title, _blocks(topic)) for topic in shown]
    sections += _plots(analysis)
    further = [topic for topic in topics.further_topics(analysis) if _blocks(topic)]
    sections += [Section(e.title, _blocks(e)) for e in further if e.key not in _FOLDED]
    if folded := [Folded(e.title, _blocks(e)) for e in further if e.key in _FOLDED]:
        sections.append(Section("Details", folded))
    if check := analysis.cross_check:
        runs, table = RunsReport(check.comparison), check.table(analysis.level)
        opening += runs.opening()
        beside = [model_plots.intervals(table, analysis.level), *_blocks(Topic("", "", table))]
        sections.append(Section("By hand and in PyMC", beside))
        sections += [Section(f"Sampling: {s.title.lower()}", s.blocks) for s in runs.sections()]
        sections.append(Section("Sampling: the runs", [Facts(runs.origins())]))
    title = f"Regression of {shortened(fit.data.response.expr, 60)}"
    return Page(title, [*opening, Bullets(analysis.notes)], sections)


def _blocks(topic: Topic) -> list[Block]:
    blocks: list[Block] = []
    if (table := topic.table) is not None:
        cut = f" These are the first {_MOST_ROWS} of {len(table):,} rows." if len(table) > _MOST_ROWS else ""
        blocks += [Table(*cells_of(table.iloc[:_MOST_ROWS]), topic.caption + cut, table.index.nlevels > 1)]
    if topic.facts:
        blocks.append(Facts(topic.facts))
    return [*blocks, topic.caption] if table is None and topic.caption else blocks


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
        if topics.classifies(fit):
            blocks.insert(0, model_plots.roc(fit, analysis.threshold))
        yield Section("Plots", blocks)


def _path(method: str, analysis: Analysis, standardize: bool = True) -> PenalisedFit:
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return penalised_fit(method, analysis.fit.data, None, standardize, None, analysis.seed)
