"""A text file or a spreadsheet, as lines of UTF-8."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from ppl_mixture.support.errors import InputError

# A file is read whole, and parsing takes several times its size.
MAX_FILE_BYTES = 2 * 10**9
_SPREADSHEETS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
# In order of preference. A table of numbers has too few letters to judge by how the text reads.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


@dataclass(frozen=True)
class Text:
    content: bytes
    """UTF-8, with a line feed at the end of each line."""
    separator: str | None = None
    """Known only for a spreadsheet."""
    notes: tuple[str, ...] = ()


def check_file(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path} holds {size / 1e9:.1f} GB; the limit is {MAX_FILE_BYTES / 1e9:g} GB.")


def read_text(path: Path) -> Text:
    check_file(path)
    if path.suffix.lower() in _SPREADSHEETS:
        return _first_sheet(path)
    content = _as_utf8(path.read_bytes())
    if b"\0" in content:
        raise InputError(f"{path} is not a text file. Save the table as CSV or .xlsx.")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return Text(content if content.endswith(b"\n") else content + b"\n")


def _as_utf8(raw: bytes) -> bytes:
    if raw.isascii():  # Already UTF-8, which spares a large file two copies.
        return raw
    readings = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=100)
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding))).encode()


def _first_sheet(path: Path) -> Text:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheet = next((sheet for sheet in sheets if sheet.height), None)
    except CalamineError as error:
        raise InputError(f"{path} is not a spreadsheet, or is damaged: {error}") from error
    if sheet is None:
        return Text(b"\n")
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(
        [_as_shown(cell) for cell in row] if any(cell != "" for cell in row) else []
        for row in sheet.to_python(skip_empty_area=False)
    )
    notes = (f"Of the {len(names)} sheets, {sheet.name!r} was read.",) if len(names) > 1 else ()
    return Text(lines.getvalue().encode(), ",", notes)


def _as_shown(cell: object) -> object:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
