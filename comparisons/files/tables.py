"""Tables from CSV, other delimited text and spreadsheets, as people really save them."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from comparisons.files.cells import decimal_mark, to_numbers, without_missing
from comparisons.files.layout import COMMENT, Layout, find_layout
from comparisons.files.text import read_text
from comparisons.files.writing import AnyPath
from ppl_mixture.spec.errors import InputError

_ROW_NAMES = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
_BLOCK_BYTES = 1 << 22


def read_table(path: AnyPath) -> pd.DataFrame:
    """Read a table. A column is numeric if all its cells are numbers or missing; otherwise it is text.

    The index holds each row's line in the file. Blank rows, comments, titles and row names are left
    out, and columns without a name are called V1, V2 and so on. `attrs` has the `source`, the
    `header_line` (None without a header) and `notes` on what was skipped.
    """
    path = Path(path)
    text = read_text(path)
    layout = find_layout(text.content, text.separator)
    if layout is None:
        raise InputError(f"{path} is empty.")
    notes = list(text.notes)
    columns, lines = _read_cells(text.content, layout, path)
    del text
    if not len(lines):
        raise InputError(f"{path} has no rows of data below line {layout.first_line - 1}.")
    if layout.lines_above:
        start = f"the header on line {layout.header_line}" if layout.header else f"line {layout.first_line}"
        notes.append(f"The table starts at {start}; other text before its first row was skipped.")

    columns = [without_missing(column) for column in columns]
    if label := _total_label(columns):
        _check_total(columns, layout, f"{path}, line {lines[-1]}: the row {label!r}")
        notes.append(f"The row {label!r} on line {lines[-1]} was left out.")
        columns, lines = [column[:-1] for column in columns], lines[:-1]

    mark = decimal_mark(columns, layout.separator)
    values = [_typed(column, mark) for column in columns]
    frame = pd.DataFrame(_name_columns(values, layout, path), copy=False)
    frame.index = pd.Index(lines, name="line")
    frame.attrs = {"source": str(path), "header_line": layout.header_line, "notes": tuple(notes)}
    return frame


def _read_cells(content: bytes, layout: Layout, path: Path) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    """The trimmed text of every column, and the line of each row."""
    content = _tidy_spaces(content, layout.separator)
    start = 0
    for _ in range(layout.first_line - 1):
        start = content.index(b"\n", start) + 1
    if start == len(content):
        return [], np.empty(0)
    if content.find(b"#", start) >= 0 or content.find(b"`", start) >= 0:
        comment_lines = rb"(?m)^(?=[#`])(?=" + COMMENT.pattern.encode() + rb").*"
        content, start = re.sub(comment_lines, b"", content[start:]), 0

    skipped: list[int] = []
    uneven = []

    def on_uneven_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(layout.separator, "").strip():
            uneven.append(row)
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    names = [str(i) for i in range(layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[start:]),
            # Arrow knows a row's number only when it reads on one thread.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_uneven_row,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=layout.width > 1,  # Alone on its line, "" is a missing value.
            ),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise InputError(f"{path} is not a table, or a quote in it is never closed: {error}") from error
        row = uneven[0]
        raise InputError(
            f"{path}, line {layout.first_line + row.number - 1}: {row.text[:80]!r} has "
            f"{row.actual_columns} cells, where other rows have {row.expected_columns}."
        ) from error

    lines = np.arange(layout.first_line, layout.first_line + len(table) + len(skipped))
    lines = np.delete(lines, skipped) if skipped else lines
    if content.find(b'"', start) >= 0:
        breaks = sum(pc.count_substring(column, "\n").fill_null(0).to_numpy() for column in table.columns)
        lines += np.cumsum(breaks) - breaks
        _check_quotes_close(table.columns[-1], content, lines, path)
    return _without_blank_rows(table.columns, lines)


def _tidy_spaces(content: bytes, separator: str) -> bytes:
    if separator != " ":
        return (
            content.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
            if b" " in content
            else content
        )
    content = content.replace(b"\t", b" ")
    while b"  " in content:
        content = content.replace(b"  ", b" ")
    return content.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")


def _check_quotes_close(last_column: pa.ChunkedArray, content: bytes, lines: np.ndarray, path: Path) -> None:
    """An open quote would swallow the rest of the file as one cell."""
    if len(lines) and (last_column[-1].as_py() or "").endswith("\n") and not content.rstrip().endswith(b'"'):
        raise InputError(f"{path}, line {lines[-1]}: a quote opens and is never closed.")


def _without_blank_rows(
    columns: list[pa.ChunkedArray], lines: np.ndarray
) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    trimmed = [pc.utf8_trim_whitespace(column) for column in columns]
    filled = np.zeros(len(lines), dtype=bool)
    for raw, cells in zip(columns, trimmed, strict=True):
        filled |= pc.or_(pc.not_equal(cells, ""), pc.equal(raw, "")).fill_null(False).to_numpy()
        if filled.all():
            return trimmed, lines
    return [cells.filter(pa.array(filled)) for cells in trimmed], lines[filled]


def _total_label(columns: list[pa.ChunkedArray]) -> str | None:
    """The word that marks the last row as a summary of the others, if it has one."""
    last = [(column, cell) for column in columns if (cell := column[-1].as_py())]
    if len(last) < 2 or len(columns[0]) < 3:
        return None
    column, label = last[0]
    return label if _TOTAL.fullmatch(label) and not pc.any(pc.equal(column[:-1], label)).as_py() else None


def _check_total(columns: list[pa.ChunkedArray], layout: Layout, where: str) -> None:
    mark = decimal_mark(columns, layout.separator)
    for column in columns:
        values = to_numbers(column, mark)
        if values is not None and np.isfinite(values[-1]):
            total, count = np.nansum(values[:-1]), max(np.isfinite(values[:-1]).sum(), 1)
            if np.isclose(values[-1], [total, total / count], rtol=1e-3, atol=0).any():
                return
    raise InputError(f"{where} looks like a summary, but does not match the others. Delete or rename it.")


def _typed(cells: pa.ChunkedArray, mark: str | None) -> pd.Series:
    values = to_numbers(cells, mark)
    if values is None:
        return pd.Series(cells, dtype="str")
    if float(values[0]).is_integer() and np.abs(values).max() < 2**53 and (values == np.rint(values)).all():
        return pd.Series(values.astype(np.int64), copy=False)
    return pd.Series(values, copy=False)


def _name_columns(values: list[pd.Series], layout: Layout, path: Path) -> dict[str, pd.Series]:
    names = list(layout.header or [""] * len(values))
    if any(names[len(values) :]):
        raise InputError(
            f"{path}, line {layout.header_line}: the header has {len(names)} names, but the rows below "
            f"have {len(values)} cells. Put quotes round names that contain the separator."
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
            f"{path}, line {layout.header_line}: more than one column is named {repeated[0]!r}. Rename one."
        )
    return {name: column for name, (_, column) in zip(names, columns, strict=True)}


def _holds_row_names(name: str, column: pd.Series) -> bool:
    if name == "index":
        return column.dtype.kind == "i" and np.array_equal(column, np.arange(len(column)))
    return _ROW_NAMES.fullmatch(name) is not None and column.dtype.kind != "f"
