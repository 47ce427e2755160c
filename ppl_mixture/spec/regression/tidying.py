"""What a saved table holds besides plain numbers and labels."""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ppl_mixture.support.errors import InputError, listed

ROW_NAMES = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1|rownames")
"""The header above row names: none from write.csv and to_csv, or as pandas, readr and Rdatasets fill it."""

_YEAR_FIRST = r"\d{4}[-/]\d\d?[-/]\d\d?(?:[T ]\d\d?:\d\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# These are only recognised, never read: 01/02/2024 has two meanings.
_ANY_DATE = (
    r"(?i)(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-.]\d\d?[-.]\d{4}|\d\d?/\d\d?/\d{2,4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T ,]+\d\d?:\d\d.*)?"
)
SHOWN_NUMBER = re.compile(r"[-+\u2212($€£¥\s]*\d[\d.,'\s]*[-)%$€£¥\s]*")
"""A number as spreadsheets and accountants show it: (1.5), 1.5-, $1,500.00, 15 %."""
_CELLS_JUDGED = 1000  # Enough to tell what most of a column is.
_FEW_LEVELS = 10  # So few can be read at a glance in the table of coefficients.
_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("s")  # R's day 0.
_OUR_FOLDERS = tuple(str(Path(__file__).parents[3] / name) for name in ("ppl_mixture", "handwritten"))


class LevelWarning(UserWarning):
    """The levels of a factor may not be what was meant."""


def without_row_names(frame: pd.DataFrame, asked_for: Iterable[str]) -> pd.DataFrame:
    """So that `y ~ .` does not take them in. A column that a text in `asked_for` names stays."""
    for name in map(str, frame.columns):
        if not ROW_NAMES.fullmatch(name) or (name and any(name in text for text in asked_for)):
            break
        frame = frame.iloc[:, 1:]
    return frame


def holds_dates(column: pd.Series) -> bool:
    """Is it of a type for dates, or text that is mostly dates? A categorical is labels by choice."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return bool(column.dtype.kind == "M")
    text = column.dropna().iloc[:_CELLS_JUDGED].astype("str").str.strip()
    return bool(2 * text.str.fullmatch(_ANY_DATE).sum() > len(text))


def days_of(column: pd.Series, name: str) -> np.ndarray:
    """Dates and times as days since 1970-01-01, NaN where missing."""
    dates = column
    if column.dtype.kind != "M":
        text = column.astype("str").str.strip()
        dates = text.where(text.str.fullmatch(_YEAR_FIRST))
    dates = pd.to_datetime(dates, format="ISO8601", errors="coerce", utc=True)
    if len(wrong := column[dates.isna().to_numpy() & column.notna().to_numpy()]):
        raise InputError(
            f"The column {name!r} is for dates, and {str(wrong.iloc[0])!r} in row {wrong.index[0]} is no "
            f"date of the form 2024-01-31. Write them all so, or write factor({name}) if they are labels."
        )
    return np.asarray((dates - _EPOCH) / pd.Timedelta(days=1), dtype=np.float64)


def date_note(name: str) -> str:
    return (
        f"{name!r} holds dates, which count in days from 1970-01-01, so its slope is per day. "
        f"For a level to each date, write factor({name})."
    )


def composed(level: object) -> object:
    """An accented letter can be stored as one character or as two. Both are the same level, and so is
    text pasted with a no-break space."""
    return unicodedata.normalize("NFC", level).replace("\u00a0", " ") if isinstance(level, str) else level


def renamed(factor: pd.Categorical, names: Any) -> pd.Categorical:
    """Levels that get the same name merge."""
    codes, distinct = pd.factorize(np.array(names, dtype=object))
    return pd.Categorical.from_codes(np.append(codes, -1)[factor.codes], distinct, ordered=factor.ordered)


def with_composed_levels(labels: pd.Categorical) -> pd.Categorical:
    spellings = [composed(level) for level in labels.categories]
    return labels if spellings == list(labels.categories) else renamed(labels, spellings)


def level_notes(name: str, labels: pd.Categorical, asked_for: bool) -> list[str]:
    """Doubts about a factor, each also raised as a warning. `asked_for` says that it stands in factor()."""
    levels, notes = labels.categories, []
    folded = pd.Index([" ".join(str(level).casefold().split()).rstrip(" .,;:") for level in levels])
    if folded.has_duplicates:
        notes.append(
            f"In {name!r}, {listed(levels[folded.duplicated(keep=False)])} count as different levels."
        )
    # Under two rows to a level: names, or numbers or dates in a form that is not read, such as "3.2 kg".
    if not asked_for and len(levels) > max(len(labels) / 2, _FEW_LEVELS):
        notes.append(
            f"{name!r} is text, such as {str(levels[0])!r}, with {len(levels):,} levels in "
            f"{len(labels):,} rows. Make it numeric, leave it out, or write factor({name})."
        )
    for note in notes:
        warnings.warn(note, LevelWarning, skip_file_prefixes=_OUR_FOLDERS)
    return notes
