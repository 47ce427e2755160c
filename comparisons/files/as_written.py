"""A table's cells as they were written, for output that repeats them beside a result."""

from pathlib import Path

import pandas as pd

from comparisons.files.cells import MISSING
from comparisons.files.layout import find_layout
from comparisons.files.rows import read_rows
from comparisons.files.text import read_text

# Digits that a number would lose: a leading zero or plus sign, or more than a float holds.
_IDENTIFIER = r"0\d|\+\d+$|\d{16,}$"


def as_written(table: pd.DataFrame) -> pd.DataFrame:
    """The result of `read_table`, with what reading drops: row names, "007", and the word "NA" in text."""
    text = read_text(path := Path(table.attrs["source"]))
    layout = find_layout(text.content, text.separator)
    assert layout is not None
    fractional = all(column.dtype.kind == "f" and (column % 1 > 0).any() for _, column in table.items())
    if fractional and layout.width == table.shape[1]:
        return table

    written, lines = read_rows(text.content, layout, path, verbatim=True)
    cells = pd.concat([pd.Series(column, lines, dtype="str") for column in written], axis=1)
    cells = cells.reindex(table.index).fillna("")
    filled = [not column.isin(MISSING).all() for _, column in cells.items()]
    names = list(layout.header or [""] * len(filled))
    if len(names) < len(filled):
        names = ["", *names] if filled[-1] else [*names, ""]
    kept = [position for position in cells if names[position] or filled[position]]
    leading = len(kept) - table.shape[1]  # the row names
    columns = [cells[position].rename(names[position]) for position in kept[:leading]]
    for position, (name, column) in zip(kept[leading:], table.items(), strict=True):
        numeric = column.dtype.kind in "biuf" and not cells[position].str.match(_IDENTIFIER).any()
        columns.append(column.convert_dtypes() if numeric else cells[position].rename(name))
    return pd.concat(columns, axis=1)
