"""A table of results as rows of text, for the terminal and the report alike."""

import math
from typing import Any

import pandas as pd

_HEADINGS = {
    "estimate": "Estimate",
    "se": "Std. Error",
    "t": "t value",
    "z": "z value",
    "sum_sq": "Sum Sq",
    "mean_sq": "Mean Sq",
    "df_residual": "Resid. df",
    "residual_deviance": "Resid. deviance",
    "r_squared": "R2",
    "adjusted_r_squared": "adj. R2",
    "predictive_r_squared": "pred. R2",
    **{name: name.upper() for name in ("aic", "bic", "sse", "press", "vif")},
    "cp": "Cp",
}
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_LOCATIONS = ("estimate", "mean", "low", "high", "prediction_low", "prediction_high")
_SMALLEST_P = 2e-16  # As R prints it.


def cells_of(table: pd.DataFrame) -> tuple[list[str], list[list[str]], int]:
    """The header, the rows, and how many columns on the left hold names."""
    wald = next((name for name in ("t", "z") if name in table and "se" in table), None)
    headings = _HEADINGS | ({"p": f"Pr(>|{wald}|)"} if wald else {})
    header = [str(name or "") for name in table.index.names]
    header += [headings.get(name, str(name)) for name in table.columns]
    rows = []
    for label, *values in table.itertuples():
        named = dict(zip(table.columns, values, strict=True))
        error = named.get("se", named.get("sd"))
        row = [str(part) for part in (label if table.index.nlevels > 1 else [label])]
        row += [_text(name, x, error, bool(wald)) for name, x in zip(table.columns, values, strict=True)]
        rows.append([*row, next((s for limit, s in _STARS if named["p"] < limit), "")] if wald else row)
    leading_text = next((i for i, dtype in enumerate(table.dtypes) if dtype.kind in "fiu"), 0)
    return [*header, ""] if wald else header, rows, table.index.nlevels + leading_text


def _text(column: str, value: Any, error: float | None, say_missing: bool) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "NA" if say_missing else ""
    if column in ("p", "pearson_p"):
        return f"<{_SMALLEST_P:g}" if value < _SMALLEST_P else f"{value:.3g}"
    digits = 4 if column in ("t", "z", "F") else 6
    if column in _LOCATIONS and error and math.isfinite(value / error) and value:
        # Enough to show the standard error's first digits, so that 1e9 + 3.2 keeps its 3.2.
        digits = min(max(digits, math.ceil(math.log10(abs(value / error))) + 2), 12)
    return f"{value:.{digits}g}"
