"""All that a fit can say about new rows, in one table."""

from dataclasses import replace

import pandas as pd

from comparisons.analyses.regression.analysis import Analysis
from comparisons.wording import listing
from handwritten.regression.classification import TIE_DIGITS
from handwritten.regression.linear import LinearFit
from handwritten.regression.penalised import PenalisedFit
from ppl_mixture.spec.regression.formulas import find_column
from ppl_mixture.support.errors import InputError


def with_predictions(analysis: Analysis, rows: pd.DataFrame, weights_name: str | None) -> Analysis:
    """The analysis with its predictions for these rows, and notes on those that it cannot make."""
    source, weights = rows.attrs.get("source", "The new rows"), None
    notes = [f"{source}: {note}" for note in rows.attrs.get("notes", ())]
    if weights_name and isinstance(analysis.fit, LinearFit):
        try:
            weights = rows.iloc[:, find_column(weights_name, list(rows.columns))]
        except InputError:
            notes.append(f"{source} has no weights, so there is no interval for a new observation.")
    try:
        table = _table(analysis, rows, weights)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    if missing := int(table["mean"].isna().sum()):
        which = listing([str(row) for row in table.index[table["mean"].isna()]])
        why = "a predictor is missing" + ", or the mean is impossible" * ("link" in table)
        notes.append(f"{source}: no prediction for {missing:,} of the rows ({which}), where {why}.")
    return replace(analysis, predictions=table, data_notes=(*analysis.data_notes, *notes))


def _table(analysis: Analysis, rows: pd.DataFrame, weights: pd.Series | None) -> pd.DataFrame:
    """The mean and its interval, then what the kind of fit adds. A row that lacks a value stays, empty."""
    fit, level = analysis.fit, analysis.level
    if isinstance(fit, PenalisedFit):
        return fit.predict(rows).to_frame()
    table = fit.predict(rows, "confidence", level)

    def add_interval(name: str, other: pd.DataFrame) -> None:
        table[f"{name}_low"], table[f"{name}_high"] = other["low"], other["high"]

    if isinstance(fit, LinearFit):
        if weights is not None or (fit.data.weights == 1).all():
            add_interval("prediction", fit.predict(rows, "prediction", level, weights=weights))
        return table
    add_interval("delta", fit.predict(rows, "delta", level))
    on_link = fit.predict(rows, "confidence", level, scale="link")
    table["link"] = on_link["link"]
    add_interval("link", on_link)
    if fit.data.zero_design:
        table["count_mean"], table["extra_zero"] = (fit.predict(rows, scale=s) for s in ("count", "zero"))
    if fit.family == "binomial":
        no, yes = fit.data.labels or ("0", "1")
        says_yes = table["mean"].round(TIE_DIGITS) >= analysis.threshold
        table["class"] = says_yes.map({True: yes, False: no}).where(table["mean"].notna(), "")
    return table


def beside_their_rows(rows: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    clash = not set(predictions.columns).isdisjoint(rows.columns)
    return pd.concat([rows, predictions.add_prefix("predicted_") if clash else predictions], axis=1)
