"""The topics of an analysis, as tables and facts that the terminal, JSON and the report each lay out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from comparisons.analyses.regression.analysis import Analysis
from handwritten.regression.generalized_fit import GeneralizedFit
from handwritten.regression.hypotheses import HypothesisTest
from handwritten.regression.linear import LinearFit
from handwritten.regression.penalised import PenalisedFit
from handwritten.regression.selection import Subsets

_OUTLYING = 3.0  # A normal residual lies beyond it in one row of 370.
_ROWS_NAMED = 10  # As many as fit on a line.
_MOST_CORRELATIONS = 12  # As many columns as fit on a page.
_MOST_REFITTING = 1e11  # terms x rows x coefficients^2, for the analysis of deviance: about a minute.
_SMALL_COUNT = 5  # Cochran's rule for chi2.
_LINEAR_STATISTICS = ("sigma", "r_squared", "adjusted_r_squared", "deviance")
_GLM_STATISTICS = ("deviance", "null_deviance", "df_null", "pearson", "dispersion", "deviance_dispersion")


@dataclass(frozen=True, eq=False)
class Topic:
    key: str
    """Its name in JSON."""
    title: str
    table: pd.DataFrame | None = None
    caption: str = ""
    facts: Sequence[tuple[str, str]] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    """The facts as numbers."""


def main_topics(analysis: Analysis) -> Iterator[Topic]:
    """What R's summary has, and whatever was asked for."""
    fit = analysis.fit
    if isinstance(fit, PenalisedFit):
        yield Topic("coefficients", "Coefficients", fit.coef.to_frame("estimate"))
        values = _of(fit, "method", "penalty", "standardized")
        if fit.errors is not None:
            values |= {"error": fit.cv["error"].min()} | _of(fit, "penalty_1se", "seed")
        yield Topic("fit", "Fit", facts=fit.facts(), values=values)
        return
    if chosen := analysis.selection:
        terms = list(fit.data.design.terms)
        facts = [("Candidates", chosen.full.formula), ("Chosen", " + ".join(terms) or "no terms")]
        table = chosen.in_words if isinstance(chosen, Subsets) else chosen.steps
        yield Topic("selection", "Selection", table, facts=facts, values={"terms": terms})
    yield Topic("coefficients", "Coefficients", fit.table(analysis.level), f"{_bounds(analysis)}.")
    yield _summary(fit)
    if getattr(fit, "has_known_spread", False) and fit.converged and not analysis.contingency:
        facts = [("Dispersion check", str(check := fit.dispersion_check()))]
        yield Topic("dispersion_check", "Dispersion", facts=facts, values=asdict(check))
    if classifies(fit):
        yield _classification(fit, analysis.threshold)
    if analysis.tests:
        yield _tests("tests", "Tests", [(text, text, test) for text, test in analysis.tests.items()])
    if analysis.nested is not None:
        yield Topic("nested", "The smaller model against the larger", analysis.nested.rename_axis("model"))
    if found := analysis.cross_validation:
        facts = [("Mean squared error of prediction", f"{found.error:.6g}, with seed {found.seed}")]
        values = _of(found, "error", "seed")
        yield Topic("cross_validation", "Cross-validation", found.by_fold, "", facts, values)
    if cells := analysis.contingency:
        caption = "Each model against the saturated one. A small p rejects that kind of independence."
        yield Topic("independence", "Tests of independence", cells.independence_tests(), caption)


def further_topics(analysis: Analysis) -> Iterator[Topic]:
    """What `--all` and the report add."""
    fit = analysis.fit
    if isinstance(fit, LinearFit):
        caption = "Sequential: each term's sum of squares is the fall in SSE as it enters, interactions last."
        yield Topic("anova", "Analysis of variance", fit.anova().rename_axis("term"), caption)
        yield Topic("overall_anova", "Sums of squares", fit.overall_anova().rename_axis("source"))
        yield _criteria(fit)
        if not fit.problems:
            yield _assumptions(fit)
        design = fit.data.design
        if design.intercept and len(design.terms) > 1:
            caption = "How many times a term's variance exceeds what it would be among unrelated terms."
            yield Topic("vif", "Variance inflation", fit.vif().rename_axis("term").to_frame(), caption)
        if 1 < len(design.columns) - design.intercept <= _MOST_CORRELATIONS:
            yield Topic("correlations", "Correlations of the predictors", fit.correlations())
    elif isinstance(fit, GeneralizedFit):
        if fit.link in ("log", "logit"):
            yield _ratios(fit, analysis.level)
        yield _analysis_of_deviance(fit)
        if fit.status != "not converged":
            yield _likelihood_tests(fit)
        if fit.data.family.counts and not analysis.contingency:
            yield Topic("frequencies", "Counts", fit.frequencies(), "The last line includes larger counts.")
        yield Topic("iterations", "Iterations", fit.iterations)


def predictions(table: pd.DataFrame, analysis: Analysis, most: int | None) -> Topic:
    meanings = {
        "low": f"{_bounds(analysis)} for the mean",
        "prediction_low": "prediction_, for a new observation",
        "delta_low": "delta_, its symmetric form; link_, for the linear predictor",
    }
    sentences = ["; ".join(text for column, text in meanings.items() if column in table)]
    if most is not None and len(table) > most:
        sentences.append(f"These are the first {most} of {len(table):,} rows")
    caption = " ".join(f"{sentence}." for sentence in sentences if sentence)
    return Topic("predictions", "Predictions", table.iloc[:most], caption)


def classifies(fit: Any) -> bool:
    """Is it binomial, with both outcomes?"""
    return bool(fit.data.family.name == "binomial" and 0 < fit.data.y.mean() < 1)


def _of(result: object, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def _bounds(analysis: Analysis) -> str:
    return f"low and high bound the {100 * analysis.level:g}% interval"


def _tests(key: str, title: str, tests: list[tuple[str, str, HypothesisTest]], caption: str = "") -> Topic:
    """Each test comes with its name in JSON, and its label."""
    facts = [(label, str(test)) for _, label, test in tests]
    return Topic(key, title, None, caption, facts, {name: asdict(test) for name, _, test in tests})


def _summary(fit: Any) -> Topic:
    linear = isinstance(fit, LinearFit)
    names = _LINEAR_STATISTICS if linear else _GLM_STATISTICS
    values = _of(fit, *names, "df_residual", "log_likelihood", "aic", "bic")
    kind, residuals = "Deviance residuals", fit.residuals("pearson" if linear else "deviance")
    if linear:
        kind = "Residuals" if (fit.data.weights == 1).all() else "Weighted residuals"
        values["f_test"] = asdict(fit.f_test)
    elif fit.family == "negative_binomial":
        values |= _of(fit, "kappa", "kappa_se") | {"poisson_test": asdict(fit.poisson_test())}
    quartiles = np.quantile(residuals, [0, 0.25, 0.5, 0.75, 1])
    spread = "min {:.4g}, 1Q {:.4g}, median {:.4g}, 3Q {:.4g}, max {:.4g}".format(*quartiles)
    return Topic("fit", "Fit", facts=[(kind, spread), *fit.facts()], values=values)


def _criteria(fit: LinearFit) -> Topic:
    labels = {
        "aic": "AIC",
        "bic": "BIC",
        "short_aic": "n ln(SSE / n) + 2k",
        "short_bic": "n ln(SSE / n) + k ln n",
        "press": "PRESS",
        "predictive_r_squared": "Predictive R-squared",
    }
    values = _of(fit, *labels)
    facts = [(labels[name], "undefined" if math.isnan(v) else f"{v:.6g}") for name, v in values.items()]
    return Topic("criteria", "Criteria for selection", facts=facts, values=values)


def _assumptions(fit: LinearFit) -> Topic:
    test, studentized, h = fit.durbin_watson(), fit.residuals("internal").abs(), fit.leverage
    outlying = studentized[studentized > _OUTLYING].sort_values(ascending=False).index
    named = ", ".join(map(str, outlying[:_ROWS_NAMED])) + (", ..." if len(outlying) > _ROWS_NAMED else "")
    facts = [
        ("Durbin-Watson", f"{test}, against positive autocorrelation in row order"),
        ("Studentized residuals beyond 3", f"{len(outlying):,} (rows {named})" if len(outlying) else "none"),
        ("Largest leverage", f"{h.max():.3g} in row {h.idxmax()}; the mean is {h.mean():.3g}"),
    ]
    values = {"durbin_watson": asdict(test), "outlying_rows": outlying, "largest_leverage": h.max()}
    return Topic("assumptions", "Assumptions", facts=facts, values=values)


def _classification(fit: Any, threshold: float) -> Topic:
    found, area = fit.confusion(threshold), fit.roc().area
    rates = _of(found, "sensitivity", "specificity", "accuracy")
    in_words = ", ".join(f"{name} {rate:.4g}" for name, rate in rates.items())
    facts = [(f"At threshold {threshold:g}", in_words), ("Area under the ROC curve", f"{area:.4g}")]
    table = found.table.rename(index="true {}".format, columns="predicted {}".format).rename_axis(None)
    values = {"threshold": threshold, **rates, "roc_area": area}
    return Topic("classification", "Classification of the fitted rows", table, "", facts, values)


def _ratios(fit: GeneralizedFit, level: float) -> Topic:
    of_rates = fit.data.family.counts or fit.family == "quasipoisson"
    title = "Odds ratios" if fit.link == "logit" else "Rate ratios" if of_rates else "Ratios of means"
    caption = "exp of each coefficient: the factor for one unit more of its column."
    zero_part = " In the zero part it is a ratio of odds." if fit.data.zero_design else ""
    return Topic("ratios", title, fit.ratios(level), caption + zero_part)


def _analysis_of_deviance(fit: GeneralizedFit) -> Topic:
    if len(fit.data.design.terms) * fit.n * fit.rank**2 > _MOST_REFITTING:
        caption = "Left out: it refits this large model once for each term. `fit.anova()` computes it."
        return Topic("anova", "Analysis of deviance", caption=caption)
    caption = "Sequential: the fall in deviance as each term enters, interactions last."
    return Topic("anova", "Analysis of deviance", fit.anova().rename_axis("term"), caption)


def _likelihood_tests(fit: GeneralizedFit) -> Topic:
    tests = []
    if fit.df_null > fit.df_residual and not fit.data.family.quasi_of:
        tests.append(("against_null", "Likelihood ratio against the null model", fit.likelihood_ratio()))
    if fit.has_known_spread:
        tests.append(("pearson", "Goodness of fit by Pearson's X2", fit.goodness_of_fit("pearson")))
        if not fit.data.zero_design:
            tests.append(("deviance", "Goodness of fit by the deviance", fit.goodness_of_fit("deviance")))
    sparse = fit.has_known_spread and np.median(fit.fitted * fit.data.weights) < _SMALL_COUNT
    caption = "Most expected counts are under 5, so the goodness-of-fit p-values are rough." if sparse else ""
    return _tests("model_tests", "Tests of the model", tests, caption)
