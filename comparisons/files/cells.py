"""Cells to numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset(["", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])

_SPACES = " \u00a0\u202f\u2009'\u2019"  # Marks that can only group digits.
_MINUS = "\u2212"


def _spelling(decimal: str, thousands: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACES}][0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+{_MINUS}]?[0-9]+)?"
    return f"^[-+{_MINUS}]?(?:{digits}|(?i:inf|infinity|nan))$"


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_ANY_SPELLING = re.compile("|".join(_SPELLINGS.values()))
# The first cells show a column's decimal mark, and spare a pass over a long column of words.
_MARKS_SEEN_IN = 1000


def is_number(cell: str) -> bool:
    return cell not in MISSING and _ANY_SPELLING.match(cell) is not None


def marks_that_fit(cell: str) -> set[str]:
    """The decimal marks under which the cell is a number: both for 1,234, neither for a word."""
    return {mark for mark, spelling in _SPELLINGS.items() if re.match(spelling, cell)}


def without_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    missing = pc.is_in(cells, pa.array(MISSING))
    return pc.if_else(missing, None, cells) if pc.any(missing).as_py() else cells


def decimal_mark(columns: Sequence[pa.ChunkedArray], separator: str) -> str | None:
    """The file's decimal mark, if its cells show one. It decides what 1,234 and 1.234 mean."""
    shown: set[str] = set()
    for column in columns:
        fits = _fits(column[:_MARKS_SEEN_IN]) if column.type == pa.string() else set()
        if len(fits) == 1:
            shown |= fits
    if len(shown) == 1:
        return shown.pop()
    # Semicolons are what spreadsheets use where the comma is the decimal mark.
    return ";" if separator == ";" and not shown else None


def to_numbers(cells: pa.ChunkedArray, file_mark: str | None) -> np.ndarray | None:
    """The column as floats, or None if some cell is not a number or could be either of two."""
    if file_mark != "," or cells.type != pa.string():
        try:
            return _floats(cells)
        except pa.ArrowInvalid:
            pass
    fits = _fits(cells[:_MARKS_SEEN_IN]) and _fits(cells)
    if len(fits) == 2:
        if file_mark in fits:
            fits = {str(file_mark)}
        elif not pc.any(pc.match_substring(cells, ",")).as_py():
            fits = {"."}
        elif file_mark == ";":
            fits = {","}
    if len(fits) != 1:
        return None
    mark = fits.pop()
    plain = pc.replace_substring_regex(cells, f"[{_SPACES}{'.' if mark == ',' else ','}]", "")
    return _floats(pc.replace_substring(pc.replace_substring(plain, ",", "."), _MINUS, "-"))


def _fits(cells: pa.ChunkedArray) -> set[str]:
    return {
        mark
        for mark, spelling in _SPELLINGS.items()
        if pc.all(pc.match_substring_regex(cells, spelling), min_count=0).as_py()
    }


def _floats(cells: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.cast(cells, pa.float64()).to_numpy())
