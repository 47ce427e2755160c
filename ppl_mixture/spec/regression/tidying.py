"""What a saved table holds besides plain numbers and labels."""

import re
from collections.abc import Iterable

import pandas as pd

ROW_NAMES = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|rownames")
"""The header above row names: none from write.csv and to_csv, or as pandas, readr and Rdatasets fill it."""


def without_row_names(frame: pd.DataFrame, asked_for: Iterable[str]) -> pd.DataFrame:
    """So that `y ~ .` does not take them in. A column that a text in `asked_for` names stays."""
    for name in map(str, frame.columns):
        if not ROW_NAMES.fullmatch(name) or (name and any(name in text for text in asked_for)):
            break
        frame = frame.iloc[:, 1:]
    return frame
