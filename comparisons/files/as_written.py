"""A table's cells as they were written, for output that repeats them beside a result."""

import csv
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from comparisons.files.cells import MISSING
from comparisons.files.layout import Layout, find_layout
from comparisons.files.text import read_text

# Digits that a number would lose: a leading zero or plus sign, or more than a float holds.
_IDENTIFIER = r"0\d|\+\d+$|\d{16,}$"


def as_written(table: pd.DataFrame) -> pd.DataFrame:
    """The result of `read_table`, with what reading drops: row names, "007", and the word "NA" in text."""
    text = read_text(Path(table.attrs["source"]))
    layout = find_layout(text.content, text.separator)
    assert layout is not None
    fractional = all(column.dtype.kind == "f" and (column % 1 > 0).any() for _, column in table.items())
    if fractional and layout.width == table.shape[1]:
        return table

    cells = pd.DataFrame(_rows(text.content, layout, table.index), table.index, dtype="str")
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


def _rows(content: bytes, layout: Layout, starts: pd.Index) -> Iterator[list[str]]:
    """The row that starts on each of these lines. A cell in quotes may take in the lines below."""
    lines, place = content.decode(errors="replace").split("\n"), 0

    def onward() -> Iterator[str]:
        nonlocal place
        while place < len(lines):
            line, place = lines[place], place + 1
            yield (" ".join(line.split()) if layout.separator == " " else line) + "\n"

    reader = csv.reader(onward(), delimiter=layout.separator, skipinitialspace=True)
    for start in starts:
        place = start - 1
        cells = [cell.strip() for cell in next(reader)]
        yield cells + [""] * (layout.width - len(cells))
