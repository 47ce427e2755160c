"""From what `ppl-mixture regress` was asked to an analysis."""

import warnings
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import pandas as pd

from comparisons.analyses.regression.analysis import Analysis
from comparisons.analyses.regression.cross_check import compare_regression
from comparisons.analyses.regression.predictions import with_predictions
from handwritten.regression.fits import FitWarning
from handwritten.regression.generalized import glm
from handwritten.regression.hypotheses import constraints
from handwritten.regression.linear import lm
from handwritten.regression.penalised import lasso, ridge
from handwritten.regression.selection import best_subsets, drop_collinear, stepwise
from handwritten.regression.tables import ContingencyTable, contingency
from ppl_mixture.spec.regression.expressions import columns_read
from ppl_mixture.spec.regression.families import family_and_link
from ppl_mixture.spec.regression.formulas import parse
from ppl_mixture.spec.regression.model import Regression
from ppl_mixture.spec.regression.tidying import LevelWarning
from ppl_mixture.support.errors import InputError, number_between

_PRIOR = ("prior_mean", "prior_precision", "variance_dof", "variance_scale")
_ITERATIVE = ("method", "information", "max_iterations")
_STEPWISE = ("forward", "backward", "both")
_CASES = "(cases)"


class Request(SimpleNamespace):
    """The options that the command declares, as attributes. None where one was not given."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        number_between("--level", self.level, 0, 1)
        default = "poisson" if self.independence else "gaussian"
        kind, self.link = family_and_link(options["family"] or default, options["link"])
        self.family = family = kind.name
        if self.independence and (family, self.link) != ("poisson", "log"):
            raise InputError("--independence fits a Poisson log-linear model. Leave out --family and --link.")
        # Asking for iterations makes even the gaussian family a GLM.
        iterative = self.given(*_ITERATIVE, "iterations")
        self.is_linear = linear = (family, self.link) == ("gaussian", "identity") and not iterative
        self._only(linear, "a linear model by least squares", "select", "shrink", "folds")
        self._only(family in ("binomial", "quasibinomial"), "--family binomial or quasibinomial", "trials")
        self._only(family == "binomial", "--family binomial", "threshold")
        self._only(self.select in _STEPWISE, "--select forward, backward or both", "enter", "remove")
        self._only(self.select == "subsets", "--select subsets", "criterion")
        self._only(self.select == "vif", "--select vif", "vif_limit")
        self._only(bool(self.shrink), "--shrink", "penalty", "raw_scale")
        self._only(not self.shrink, "a fit without --shrink", "select", "test", "against", "cross_check")
        self._only(not self.independence, "a fit without --independence", "weights", "offset")
        self._only(self.cross_check, "--cross-check", "draws", *_PRIOR)

    def given(self, *names: str) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in names}
        return {name: v for name, v in values.items() if v is not None and v is not False and v != ()}

    def _only(self, allowed: bool, setting: str, *names: str) -> None:
        for name in () if allowed else self.given(*names):
            raise InputError(f"--{name.replace('_', '-')} goes with {setting}.")


def analyse(request: Request, frame: pd.DataFrame, new_rows: pd.DataFrame | None = None) -> Analysis:
    notes, table = frame.attrs.get("notes", ()), None
    if request.independence:
        table = _contingency(request.formula, frame)
        frame = table.cells
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # Every view shows them.
        warnings.simplefilter("ignore", LevelWarning)
        fit, selection = _selected(request, frame) if request.select else (None, None)
        fit = fit or _fit(request, _about(table, request.formula), frame)
        other = request.against and _fit(request, _about(table, request.against), frame)
    folds = None if request.shrink else request.folds
    analysis = Analysis(
        fit,
        **request.given("level", "threshold", "seed"),
        data_notes=notes,
        tests={text: _test(fit, text, request.level) for text in request.test},
        nested=fit.anova(other) if other else None,
        selection=selection,
        cross_validation=fit.cross_validate(folds, request.seed) if folds else None,
        contingency=table,
    )
    if new_rows is not None:
        analysis = with_predictions(analysis, new_rows, request.weights)
    if not request.cross_check:
        return analysis
    model = Regression(fit.data, link=request.link, **request.given(*_PRIOR))
    return replace(analysis, cross_check=compare_regression(model, **request.given("draws", "seed")))


def _fit(request: Request, formula: str, frame: pd.DataFrame) -> Any:
    columns = request.given("weights", "trials", "offset")
    if request.shrink:
        shrink = ridge if request.shrink == "ridge" else lasso
        options = request.given("penalty", "folds", "seed") | columns
        return shrink(formula, frame, standardize=not request.raw_scale, **options)
    if request.is_linear:
        return lm(formula, frame, **columns)
    return glm(formula, frame, request.family, request.link, **request.given(*_ITERATIVE), **columns)


def _selected(request: Request, frame: pd.DataFrame) -> tuple[Any, Any]:
    """The chosen fit, and how it was chosen."""
    formula, options = request.formula, request.given("weights", "offset", "enter", "remove")
    if request.select == "subsets":
        subsets = best_subsets(formula, frame, **options)
        return subsets.best(**request.given("criterion")), subsets
    if request.select == "vif":
        chosen = drop_collinear(formula, frame, *request.given("vif_limit").values(), **options)
    else:
        chosen = stepwise(formula, frame, request.select, **options)
    return chosen.fit, chosen


def _test(fit: Any, text: str, level: float) -> Any:
    several = len(constraints(text, 0.0, fit.names)[1]) > 1
    return fit.joint_test(text) if several else fit.test(text, level=level)


def _contingency(formula: str, frame: pd.DataFrame) -> ContingencyTable:
    """`n ~ A + B` for a row to each cell, or `~ A + B` for a row to each case."""
    by_case = formula.lstrip().startswith("~")
    header = (*map(str, frame.columns), _CASES) if by_case else tuple(map(str, frame.columns))
    parsed = parse(f"`{_CASES}` {formula}" if by_case else formula, header)
    factors = columns_read(parsed.parts[0].factors)
    return contingency(frame, factors, None if by_case else parsed.response.expr)


def _about(table: ContingencyTable | None, formula: str) -> str:
    return formula if table is None else f"`{table.cells.columns[-1]}` ~ {formula.partition('~')[2]}"
