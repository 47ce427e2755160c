"""The rows of a table, split into columns by Arrow, each with the line that it came from."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from comparisons.files.cells import MISSING, to_numbers, without_missing
from comparisons.files.layout import COMMENT, Layout
from ppl_mixture.support.errors import InputError

_BLOCK_BYTES = 1 << 22  # Also the longest row.
_COMMENT_LINE = re.compile(rb"\n(?:" + COMMENT.pattern.encode() + rb").*", re.MULTILINE)
_WORDS_FOR_MISSING = sorted(MISSING - {""})
_QUOTED_WORD = re.compile(f'"(?:{"|".join(map(re.escape, _WORDS_FOR_MISSING))})"'.encode())

type Rows = tuple[list[pa.ChunkedArray], pd.Index]


def read_rows(content: bytes, layout: Layout, path: Path, verbatim: bool = False) -> Rows:
    """Columns of floats if every cell is a plain number, and else of trimmed text, null where missing.

    `verbatim`: always text, with the words for a missing value left in.
    """
    body = _body(content, layout)
    if not body.size:
        return [], pd.Index([])
    if not verbatim:
        # Programs write such files, and the largest ones.
        with suppress(pa.ArrowInvalid):
            table = _parse(body, layout, pa.float64(), null_values=[])
            return table.columns, pd.RangeIndex(layout.first_line, layout.first_line + len(table))
    written, lines = _read_as_text(body, layout, path)
    cells, filled = _without_blank_rows(written, lines)
    if not verbatim:
        cells = [without_missing(column) for column in cells]
        if _QUOTED_WORD.search(body):
            cells = _with_quoted_levels(cells, body, layout, pa.array(np.isin(lines, filled)))
    return cells, pd.Index(filled)


def _body(content: bytes, layout: Layout) -> pa.Buffer:
    """From the first row of data to the last, with comments emptied, so that lines keep their numbers."""
    if layout.separator == " ":
        content = content.replace(b"\t", b" ")
        while b"  " in content:
            content = content.replace(b"  ", b" ")
        content = content.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
    elif b" " in content:
        content = content.replace(f'{layout.separator} "'.encode(), f'{layout.separator}"'.encode())
    if b"#" in content or b"`" in content:
        content = _COMMENT_LINE.sub(b"\n", content)
    start, end = 0, len(content)
    for _ in range(layout.first_line - 1):
        start = content.index(b"\n", start) + 1
    while end > start and content.endswith(b"\n\n", 0, end):
        end -= 1
    return pa.py_buffer(content)[start:end]


def _parse(
    body: pa.Buffer,
    layout: Layout,
    cell_type: pa.DataType,
    on_uneven_row: Callable[[pyarrow.csv.InvalidRow], str] | None = None,
    **conversion: object,
) -> pa.Table:
    names = [str(i) for i in range(layout.width)]
    # Arrow knows a row's number only when it reads on one thread.
    threads = on_uneven_row is None and body.size > _BLOCK_BYTES
    return pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=threads, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=cell_type == pa.string(),
            ignore_empty_lines=False,
            invalid_row_handler=on_uneven_row,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            strings_can_be_null=True,
            column_types=dict.fromkeys(names, cell_type),
            **conversion,
        ),
    )


def _read_as_text(body: pa.Buffer, layout: Layout, path: Path) -> tuple[list[pa.ChunkedArray], np.ndarray]:
    blank: list[int] = []
    uneven = []

    def on_uneven_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(layout.separator, "").strip():
            uneven.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    try:
        # Alone on its line, "" is a missing value.
        nulls = {"null_values": [""], "quoted_strings_can_be_null": layout.width > 1}
        table = _parse(body, layout, pa.string(), on_uneven_row, **nulls)
    except pa.ArrowInvalid as error:
        if not uneven:
            raise InputError(f"{path} is not a table, or a quote in it is never closed: {error}") from error
        row = uneven[0]
        raise InputError(
            f"{path}, row {layout.first_line + row.number - 1}: {row.text[:80]!r} has "
            f"{row.actual_columns} {'cell' if row.actual_columns == 1 else 'cells'}, where other rows have "
            f"{row.expected_columns}."
        ) from error

    lines = np.delete(np.arange(layout.first_line, layout.first_line + len(table) + len(blank)), blank)
    text = np.frombuffer(body, np.uint8)
    if np.count_nonzero(text == ord("\n")) != len(table) + len(blank):
        # Cells in quotes hold line breaks.
        breaks = sum(pc.count_substring(column, "\n").fill_null(0).to_numpy() for column in table.columns)
        lines += np.cumsum(breaks) - breaks
        if (table.columns[-1][-1].as_py() or "").endswith("\n") and text[-2] != ord('"'):
            raise InputError(f"{path}, row {lines[-1]}: a quote opens and is never closed.")
    return table.columns, lines


def _with_quoted_levels(
    columns: list[pa.ChunkedArray], body: pa.Buffer, layout: Layout, rows: pa.Array
) -> list[pa.ChunkedArray]:
    """R writes the level NA in quotes, and a missing value bare. Some programs quote both."""
    nulls = {"null_values": _WORDS_FOR_MISSING, "quoted_strings_can_be_null": False}
    written = _parse(body, layout, pa.string(), lambda _: "skip", **nulls).filter(rows).columns
    quoted = [pc.is_in(cells, pa.array(_WORDS_FOR_MISSING)) for cells in written]
    has_empty_cells = any(pc.any(pc.equal(cells, "")).as_py() for cells in written)
    has_bare_cells = re.sub(rb'"[^"]*"', b"", body).strip(f"{layout.separator} \n".encode())
    stands_for_a_number = any(
        pc.any(words).as_py() and column.null_count < len(column) and to_numbers(column, ";") is not None
        for column, words in zip(columns, quoted, strict=True)
    )
    if stands_for_a_number or not (has_empty_cells or has_bare_cells):
        return columns
    return list(map(pc.if_else, quoted, written, columns))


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
