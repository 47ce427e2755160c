"""What an analysis shows, as tables and facts that the terminal, JSON and the report each lay out."""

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

_OUTLYING = 3.0
_ROWS_NAMED = 10
_MOST_CORRELATIONS = 12
_MOST_REFITTING = 1e11  # terms x rows x coefficients^2, for the analysis of deviance
_LINEAR_STATISTICS = ("sigma", "r_squared", "adjusted_r_squared", "deviance")
_LIKELIHOOD_STATISTICS = (
    "deviance",
    "null_deviance",
    "df_null",
    "pearson",
    "dispersion",
    "deviance_dispersion",
)


@dataclass(frozen=True, eq=False)
class Exhibit:
    key: str
    """Its name in JSON."""
    title: str
    table: pd.DataFrame | None = None
    facts: Sequence[tuple[str, str]] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    """The facts as numbers."""
    caption: str = ""


def main_exhibits(analysis: Analysis) -> Iterator[Exhibit]:
    """What R's summary has, and whatever was asked for."""
    fit = analysis.fit
    if isinstance(fit, PenalisedFit):
        yield from _penalised(fit)
        return
    if analysis.selection:
        yield _selection(analysis)
    yield Exhibit("coefficients", "Coefficients", fit.table(analysis.level), caption=_intervals(analysis))
    yield _summary(fit)
    if isinstance(fit, GeneralizedFit):
        yield from () if analysis.contingency else _dispersion(fit)
        if fit.family == "binomial" and 0 < fit.data.y.mean() < 1:
            yield _classification(fit, analysis.threshold)
    if analysis.tests:
        facts = [(text, str(test)) for text, test in analysis.tests.items()]
        yield Exhibit("tests", "Tests", None, facts, {text: asdict(t) for text, t in analysis.tests.items()})
    if analysis.nested is not None:
        yield Exhibit("nested", "The smaller model against the larger", analysis.nested.rename_axis("model"))
    if found := analysis.cross_validation:
        facts = [("Mean squared error of prediction", f"{found.error:.6g}, with seed {found.seed}")]
        values = {"error": found.error, "seed": found.seed}
        yield Exhibit("cross_validation", "Cross-validation", found.by_fold, facts, values)
    if analysis.contingency:
        caption = "Each model against the saturated one. A small p rejects that kind of independence."
        tests = analysis.contingency.independence_tests()
        yield Exhibit("independence", "Tests of independence", tests, caption=caption)


def further_exhibits(analysis: Analysis) -> Iterator[Exhibit]:
    fit = analysis.fit
    if isinstance(fit, LinearFit):
        caption = "Sequential: each term's sum of squares is the fall in SSE as it enters, interactions last."
        yield Exhibit("anova", "Analysis of variance", fit.anova().rename_axis("term"), caption=caption)
        yield Exhibit("overall_anova", "Sums of squares", fit.overall_anova().rename_axis("source"))
        yield _criteria(fit)
        if not fit.problems:
            yield _assumptions(fit)
        yield from _collinearity(fit)
    elif isinstance(fit, GeneralizedFit):
        if fit.link in ("log", "logit"):
            yield _ratios(fit, analysis.level)
        yield _analysis_of_deviance(fit)
        if fit.status != "not converged":
            yield _likelihood_tests(fit)
        if fit.data.family.counts and not analysis.contingency:
            caption = "The last line takes all larger counts too."
            yield Exhibit("frequencies", "Counts", fit.frequencies(), caption=caption)
        yield iterations(fit)


def predictions(analysis: Analysis, most: int | None = None) -> Exhibit:
    table = analysis.predictions
    assert table is not None
    meanings = {
        "low": f"low and high bound the {100 * analysis.level:g}% interval for the mean",
        "prediction_low": "prediction_, for a new observation",
        "delta_low": "delta_, its symmetric form; link_, for the linear predictor",
    }
    sentences = ["; ".join(text for column, text in meanings.items() if column in table)]
    if most is not None and len(table) > most:
        sentences.append(f"These are the first {most} of {len(table):,} rows")
    caption = " ".join(f"{sentence}." for sentence in sentences if sentence)
    return Exhibit("predictions", "Predictions", table.iloc[:most], caption=caption)


def iterations(fit: GeneralizedFit) -> Exhibit:
    return Exhibit("iterations", "Iterations", fit.iterations)


def title_of(fit: Any) -> str:
    return fit.method.capitalize() if isinstance(fit, PenalisedFit) else fit.title


def _intervals(analysis: Analysis) -> str:
    return f"low and high bound the {100 * analysis.level:g}% interval."


def _summary(fit: Any) -> Exhibit:
    linear = isinstance(fit, LinearFit)
    names = (*(_LINEAR_STATISTICS if linear else _LIKELIHOOD_STATISTICS), "df_residual", "log_likelihood")
    values = {name: getattr(fit, name) for name in (*names, "aic", "bic")}
    if linear:
        values["f_test"] = asdict(fit.f_test)
    elif fit.family == "negative_binomial":
        values |= {"kappa": fit.kappa, "kappa_se": fit.kappa_se, "poisson_test": asdict(fit.poisson_test())}
    quartiles = np.quantile(fit.residuals("pearson" if linear else "deviance"), [0, 0.25, 0.5, 0.75, 1])
    labels = ("min", "1Q", "median", "3Q", "max")
    spread = ", ".join(f"{label} {value:.4g}" for label, value in zip(labels, quartiles, strict=True))
    kind = (
        "Deviance residuals"
        if not linear
        else "Residuals"
        if (fit.data.weights == 1).all()
        else "Weighted residuals"
    )
    return Exhibit("fit", "Fit", None, [(kind, spread), *fit.facts()], values)


def _selection(analysis: Analysis) -> Exhibit:
    found, terms = analysis.selection, list(analysis.fit.data.design.terms)
    assert found is not None
    table = (
        found.table.assign(terms=found.table["terms"].map(" + ".join))
        if isinstance(found, Subsets)
        else found.steps
    )
    facts = [("Candidates", found.full.formula), ("Chosen", " + ".join(terms) or "no terms")]
    return Exhibit("selection", "Selection", table, facts, {"terms": terms})


def _penalised(fit: PenalisedFit) -> Iterator[Exhibit]:
    yield Exhibit("coefficients", "Coefficients", fit.coef.to_frame("estimate"))
    scale = "predictors scaled to unit variance" if fit.standardized else "the predictors as given"
    facts = [("Penalty", f"{fit.penalty:.6g}, on {scale}")]
    values: dict[str, Any] = {"method": fit.method, "penalty": fit.penalty, "standardized": fit.standardized}
    if fit.errors is not None:
        error = fit.cv["error"].min()
        facts.append(("Cross-validated mean squared error", f"{error:.6g}, with seed {fit.seed}"))
        facts.append(("Largest penalty within one standard error", f"{fit.penalty_1se:.6g}"))
        values |= {"error": error, "penalty_1se": fit.penalty_1se, "seed": fit.seed}
    yield Exhibit("fit", "Fit", None, facts, values)


def _criteria(fit: LinearFit) -> Exhibit:
    labels = {
        "aic": "AIC",
        "bic": "BIC",
        "short_aic": "n ln(SSE / n) + 2k",
        "short_bic": "n ln(SSE / n) + k ln n",
        "press": "PRESS",
        "predictive_r_squared": "Predictive R-squared",
    }
    values = {name: getattr(fit, name) for name in labels}
    facts = [(labels[name], "undefined" if math.isnan(v) else f"{v:.6g}") for name, v in values.items()]
    return Exhibit("criteria", "Criteria for selection", None, facts, values)


def _assumptions(fit: LinearFit) -> Exhibit:
    test, studentized, leverage = fit.durbin_watson(), fit.residuals("internal").abs(), fit.leverage
    outlying = studentized[studentized > _OUTLYING].sort_values(ascending=False).index
    named = ", ".join(map(str, outlying[:_ROWS_NAMED])) + (", ..." if len(outlying) > _ROWS_NAMED else "")
    facts = [
        ("Durbin-Watson", f"{test}, against positive autocorrelation in row order"),
        ("Studentized residuals beyond 3", f"{len(outlying):,} (rows {named})" if len(outlying) else "none"),
        (
            "Largest leverage",
            f"{leverage.max():.3g} in row {leverage.idxmax()}; the mean is {leverage.mean():.3g}",
        ),
    ]
    values = {"durbin_watson": asdict(test), "outlying_rows": outlying, "largest_leverage": leverage.max()}
    return Exhibit("assumptions", "Assumptions", None, facts, values)


def _collinearity(fit: LinearFit) -> Iterator[Exhibit]:
    design = fit.data.design
    if design.intercept and len(design.terms) > 1:
        caption = (
            "How many times a term's variance exceeds what it would be if the other terms were unrelated."
        )
        yield Exhibit("vif", "Variance inflation", fit.vif().rename_axis("term").to_frame(), caption=caption)
    if 1 < len(design.columns) - design.intercept <= _MOST_CORRELATIONS:
        yield Exhibit("correlations", "Correlations of the predictors", fit.correlations())


def _dispersion(fit: GeneralizedFit) -> Iterator[Exhibit]:
    if not (fit.data.family.has_dispersion or fit.is_ungrouped) and fit.df_residual and fit.converged:
        check = fit.dispersion_check()
        yield Exhibit(
            "dispersion_check", "Dispersion", None, [("Dispersion check", str(check))], asdict(check)
        )


def _classification(fit: Any, threshold: float) -> Exhibit:
    found, area = fit.confusion(threshold), fit.roc().area
    rates = {name: getattr(found, name) for name in ("sensitivity", "specificity", "accuracy")}
    facts = [
        (f"At threshold {threshold:g}", ", ".join(f"{name} {rate:.4g}" for name, rate in rates.items())),
        ("Area under the ROC curve", f"{area:.4g}"),
    ]
    table = found.table.rename(index="true {}".format, columns="predicted {}".format).rename_axis(None)
    values = {"threshold": threshold, **rates, "roc_area": area}
    return Exhibit("classification", "Classification of the fitted rows", table, facts, values)


def _ratios(fit: GeneralizedFit, level: float) -> Exhibit:
    title = (
        "Odds ratios"
        if fit.link == "logit"
        else "Rate ratios"
        if fit.data.family.counts or fit.family == "quasipoisson"
        else "Ratios of means"
    )
    caption = "exp of each coefficient: the factor for one unit more of its column."
    zero_part = " In the zero part it is a ratio of odds." if fit.data.zero_design else ""
    return Exhibit("ratios", title, fit.ratios(level), caption=caption + zero_part)


def _analysis_of_deviance(fit: GeneralizedFit) -> Exhibit:
    if len(fit.data.design.terms) * fit.n * fit.rank**2 > _MOST_REFITTING:
        caption = "Left out: it refits this large model once for each term. `fit.anova()` computes it."
        return Exhibit("anova", "Analysis of deviance", caption=caption)
    caption = "Sequential: the fall in deviance as each term enters, interactions last."
    return Exhibit("anova", "Analysis of deviance", fit.anova().rename_axis("term"), caption=caption)


def _likelihood_tests(fit: GeneralizedFit) -> Exhibit:
    tests: dict[str, tuple[str, HypothesisTest]] = {}
    if fit.df_null > fit.df_residual and not fit.data.family.quasi_of:
        tests["against_null"] = "Likelihood ratio against the null model", fit.likelihood_ratio()
    if not (fit.data.family.has_dispersion or fit.is_ungrouped) and fit.df_residual:
        tests["pearson"] = "Goodness of fit by Pearson's X2", fit.goodness_of_fit("pearson")
        if not fit.data.zero_design:
            tests["deviance"] = "Goodness of fit by the deviance", fit.goodness_of_fit("deviance")
    sparse = "pearson" in tests and np.median(fit.fitted * fit.data.weights) < 5
    caption = "Most expected counts are under 5, so the goodness-of-fit p-values are rough." if sparse else ""
    facts = [(label, str(test)) for label, test in tests.values()]
    values = {key: asdict(test) for key, (_, test) in tests.items()}
    return Exhibit("model_tests", "Tests of the model", None, facts, values, caption)
