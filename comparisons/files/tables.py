"""Tables from CSV, other delimited text and spreadsheets, as people really save them."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from comparisons.files.cells import MISSING, decimal_mark, to_numbers
from comparisons.files.layout import Layout, find_layout
from comparisons.files.rows import read_rows
from comparisons.files.text import read_text
from comparisons.files.writing import AnyPath
from ppl_mixture.spec.regression.tidying import ROW_NAMES
from ppl_mixture.support.errors import InputError

# A total in a spreadsheet is often shown, and so saved, to four digits.
_TOTAL_ROUNDING = 1e-3
# Above this, a float cannot tell one whole number from the next.
_LARGEST_EXACT = 2**53
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
# Digits that a number would lose: a leading zero or plus sign, or more than a float holds.
_IDENTIFIER = r"0\d|\+\d+$|\d{16,}$"


def read_table(path: AnyPath) -> pd.DataFrame:
    """Read a table from CSV, other delimited text or a spreadsheet.

    A column is numeric if all its cells are numbers or missing; otherwise it is text. Blank rows,
    comments, titles and row names are left out, and columns without a name are called V1, V2 and so on.

    Parameters
    ----------
    path : str or Path
        The file. Its separator, decimal mark, encoding and header are found from its content.

    Returns
    -------
    pandas.DataFrame
        Indexed by each row's line in the file. `attrs` has the `source`, the `header_line` (None without
        a header), `notes` on what was skipped and, if there were row names, the number of tables that
        they show to be `stacked`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from comparisons import read_table
    >>> _ = Path("geyser.csv").write_text("length;wait\\n3,6;79\\n1,8;54\\n")
    >>> read_table("geyser.csv").to_dict("list")
    {'length': [3.6, 1.8], 'wait': [79, 54]}
    """
    path = Path(path)
    text = read_text(path)
    layout = find_layout(text.content, text.separator)
    if layout is None:
        raise InputError(f"{path} is empty.")
    notes = list(text.notes)
    columns, lines = read_rows(text.content, layout, path)
    del text
    if not len(lines):
        raise InputError(f"{path} has no rows of data below line {layout.first_line - 1}.")
    if layout.lines_above:
        start = f"the header on line {layout.header_line}" if layout.header else f"line {layout.first_line}"
        notes.append(f"The table starts at {start}; other text before its first row was skipped.")

    if label := _total_label(columns):
        _check_total(columns, layout, f"{path}, row {lines[-1]}: the row {label!r}")
        notes.append(f"The row {label!r} on line {lines[-1]} was left out.")
        columns, lines = [column[:-1] for column in columns], lines[:-1]

    mark = decimal_mark(columns, layout.separator)
    values = [_typed(column, mark) for column in columns]
    named = _name_columns(values, layout, path)
    frame = pd.DataFrame(named, copy=False)
    frame.index = lines.rename("line")
    frame.attrs = {"source": str(path), "header_line": layout.header_line, "notes": tuple(notes)}
    if next(iter(named.values())) is not values[0]:
        frame.attrs["stacked"] = stacked_tables(values[0])
    return frame


def stacked_tables(row_names: pd.Series | pd.Index) -> int:
    """How many tables of one length were stacked, to judge by row names that start again."""
    # R puts the name of each table before the count, as in second.1.
    if row_names.dtype.kind not in "iu":
        row_names = row_names.astype("str").str.replace(r".*\.", "", regex=True)
    codes, distinct = pd.factorize(row_names)
    tables, rest = divmod(len(codes), max(len(distinct), 1))
    return tables if not rest and np.array_equal(codes, np.tile(np.arange(len(distinct)), tables)) else 1


def _total_label(columns: list[pa.ChunkedArray]) -> str | None:
    """The word that marks the last row as a summary of the others, if it has one."""
    last = [(column, cell) for column in columns if (cell := column[-1].as_py()) is not None]
    if len(last) < 2 or len(columns[0]) < 3:
        return None
    column, label = last[0]
    if not isinstance(label, str) or not _TOTAL.fullmatch(label):
        return None
    return None if pc.any(pc.equal(column[:-1], label)).as_py() else label


def _check_total(columns: list[pa.ChunkedArray], layout: Layout, where: str) -> None:
    mark = decimal_mark(columns, layout.separator)
    for column in columns:
        values = to_numbers(column, mark)
        if values is not None and np.isfinite(values[-1]):
            total, count = np.nansum(values[:-1]), max(np.isfinite(values[:-1]).sum(), 1)
            if np.isclose(values[-1], [total, total / count], rtol=_TOTAL_ROUNDING, atol=0).any():
                return
    raise InputError(f"{where} looks like a summary, but does not match the others. Delete or rename it.")


def _typed(cells: pa.ChunkedArray, mark: str | None) -> pd.Series:
    values = to_numbers(cells, mark)
    if values is None:
        return pd.Series(cells, dtype="str")
    whole = float(values[0]).is_integer() and (values == np.rint(values)).all()
    if whole and np.abs(values).max() < _LARGEST_EXACT:
        return pd.Series(values.astype(np.int64), copy=False)
    return pd.Series(values, copy=not values.flags.writeable)


def _name_columns(values: list[pd.Series], layout: Layout, path: Path) -> dict[str, pd.Series]:
    names = list(layout.header or [""] * len(values))
    if any(names[len(values) :]) or len(names) < len(values) - 1:
        raise InputError(
            f"{path}, row {layout.header_line}: the header has {len(names)} names, but the rows below "
            f"have {len(values)} cells. Put quotes round any name or number that holds the separator."
        )
    if len(names) < len(values):
        names = [*names, ""] if values[-1].isna().all() else ["", *names]
    names[0] = names[0].removeprefix("#") or names[0]
    columns = [(name, v) for name, v in zip(names, values, strict=False) if name or v.notna().any()]
    while layout.header and len(columns) > 1 and _holds_row_names(*columns[0]):
        del columns[0]
    names = [name or f"V{position}" for position, (name, _) in enumerate(columns, start=1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{path}, row {layout.header_line}: more than one column is named {repeated[0]!r}. Rename one."
        )
    return {name: column for name, (_, column) in zip(names, columns, strict=True)}


def _holds_row_names(name: str, column: pd.Series) -> bool:
    if name == "index":
        return column.dtype.kind == "i" and np.array_equal(column, np.arange(len(column)))
    return ROW_NAMES.fullmatch(name) is not None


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
