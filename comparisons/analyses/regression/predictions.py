"""All that a fit can say about new rows, in one table."""

from typing import Any

import pandas as pd

from handwritten.regression.classification import TIE_DIGITS
from handwritten.regression.linear import LinearFit
from handwritten.regression.penalised import PenalisedFit


def prediction_table(
    fit: Any, rows: pd.DataFrame, level: float, threshold: float, weights: pd.Series | None = None
) -> pd.DataFrame:
    """The mean and its interval, then what the kind of fit adds. A row that lacks a value stays, empty."""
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
        says_yes = table["mean"].round(TIE_DIGITS) >= threshold
        table["class"] = says_yes.map({True: yes, False: no}).where(table["mean"].notna(), "")
    return table


def beside_their_rows(rows: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    clash = not set(predictions.columns).isdisjoint(rows.columns)
    return pd.concat([rows, predictions.add_prefix("predicted_") if clash else predictions], axis=1)
