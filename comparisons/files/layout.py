"""Where the table is in a file: its separator, its header and its first row."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass

from comparisons.files.cells import MISSING, is_number

ONE_COLUMN = "\x1f"  # A separator that no file uses.
# "#N/A" and "#12" are cells, not comments.
COMMENT = re.compile(r"#(?:[ \t#]|$)|```")

_SEPARATORS = "\t;|, "  # In order of preference.
# Enough lines to be past any title and header. Where they are very long, fewer do.
_SAMPLE_ROWS, _SAMPLE_BYTES, _FEWEST_SAMPLE_ROWS = 200, 100_000, 10
# An export's details stand at the top of its file. A block that ends further down is data.
_LAST_LINE_OF_DETAILS = 20
_EXCEL_HINT = re.compile(r'"?sep=(.)"?')
_SPOILT_NUMBER = re.compile(r"(?:^|\s)[<>~]?[-+]?\d|^#[A-Z/0]+[!?]")
_UNIT = re.compile(r"\(.*\)|\[.*\]|-|")

type _Rows = dict[int, list[str]]  # Cells by line number.


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    first_line: int
    """The line of the first row of data, counted from 1."""
    header: list[str] | None
    header_line: int | None
    lines_above: int
    """How many lines of text, other than comments and the header, come before the data."""


def find_layout(content: bytes, separator: str | None = None) -> Layout | None:
    """Judge from the first lines. None if the file holds no rows."""
    lines, comments = _first_lines(content)
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[min(lines)])):
        separator = hint[1] if hint[1].isascii() else None
        del lines[min(lines)]
    separator = separator or _choose_separator(lines)
    rows = _split(lines, separator)
    if not rows:
        return None
    width = _usual_width(rows)
    header_line, first_line = _find_header(rows, width)
    header = rows[header_line] if header_line else None
    if header is None and first_line - 1 in comments:
        # numpy.savetxt writes its header as a comment.
        for mark in (separator, *_SEPARATORS):
            names = _cells(comments[first_line - 1].lstrip("#` "), mark)
            if len(names) == width and all(names) and not any(map(is_number, names)):
                header, header_line = names, first_line - 1
                break
    above = sum(line < first_line and line != header_line for line in rows)
    return Layout(separator, width, first_line, header, header_line, above)


def _first_lines(content: bytes) -> tuple[dict[int, str], dict[int, str]]:
    lines: dict[int, str] = {}
    comments = {}
    size = 0
    for number, raw in enumerate(io.BytesIO(content), start=1):
        line = raw.decode().rstrip("\n")
        if COMMENT.match(line):
            comments[number] = line
        elif line.strip():
            lines[number] = line
            size += len(raw)
        if len(lines) == _SAMPLE_ROWS or (size > _SAMPLE_BYTES and len(lines) >= _FEWEST_SAMPLE_ROWS):
            break
    return lines, comments


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # One cell is longer than the csv module allows: this is not the separator.
        cells = [line]
    return [cell.strip() for cell in cells]


def _split(lines: dict[int, str], separator: str) -> _Rows:
    return {number: cells for number, line in lines.items() if any(cells := _cells(line, separator))}


def _body(rows: _Rows) -> list[list[str]]:
    """The later rows, which are past any title and header."""
    return list(rows.values())[len(rows) // 2 :]


def _usual_width(rows: _Rows) -> int:
    return Counter(map(len, _body(rows))).most_common(1)[0][0]


def _choose_separator(lines: dict[int, str]) -> str:
    """The separator that leaves the largest share of numbers, in rows of equal length."""
    splits = {mark: _split(lines, mark) for mark in _SEPARATORS if any(mark in s for s in lines.values())}
    splits = {mark: rows for mark, rows in splits.items() if rows and _usual_width(rows) > 1}
    if not splits:
        return ONE_COLUMN

    def merit(mark: str) -> tuple[float, int]:
        rows, width = splits[mark], _usual_width(splits[mark])
        even = [row for row in _body(rows) if len(row) == width]
        filled = [cell for row in even for cell in row if cell not in MISSING]
        share = sum(map(is_number, filled)) / max(len(filled), 1)
        return share * len(even) / len(_body(rows)), len(even)

    best = max(splits, key=merit)
    return ONE_COLUMN if _is_one_column(_split(lines, ONE_COLUMN), splits[best]) else best


def _is_one_column(whole: _Rows, split: _Rows) -> bool:
    """Is 3,6 one number or two? The header says, or else rows without a comma do."""
    numbers = [line for line in split if line in whole and is_number(whole[line][0])]
    if not numbers or not _mostly_numbers([row[0] for row in _body(whole)]):
        return False
    if len(numbers) > 2 and _counts([split[line][0] for line in numbers]):  # R's row names.
        return False
    if above := [line for line in split if line < numbers[0]]:
        return len(split[above[-1]]) == 1
    return any(len(split[line]) == 1 for line in numbers)


def _counts(cells: list[str]) -> bool:
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _find_header(rows: _Rows, width: int) -> tuple[int | None, int]:
    """The line of the header, if there is one, and the line of the first row of data."""
    full = {line: row for line, row in rows.items() if len(row) == width}
    body = [row for row in _body(rows) if len(row) == width]
    numeric = [i for i in range(width) if _mostly_numbers([row[i] for row in body])]
    if not numeric:
        return min(full), min(full) + 1
    first = next(line for line in full if _starts_data(line, rows, numeric, width))
    below = [row[0] for line, row in full.items() if line > first]
    if numeric == [0] and not full[first][0] and (first == min(rows) or _counts(below)):
        return first, first + 1  # The only numbers are row names, under their empty header.
    if _numbered_by_pandas(full[first], [row for line, row in full.items() if line > first]):
        return first, first + 1

    # R leaves the column of row names out of the header; other programs end data rows with a separator.
    fitting = [n for n, row in rows.items() if n < first and len(row) >= width - 1 and not any(row[width:])]
    if not fitting:
        # A header of the wrong length is reported later. One cell alone is a title.
        return first - 1 if _named(rows.get(first - 1, [])) > 1 else None, first
    header = fitting[-1]
    if header - 1 in fitting and _named(rows[header - 1]) >= max(_named(rows[header]), width - 1, 1):
        cells = _at(rows[header], numeric)
        if all(_UNIT.fullmatch(cell) for cell in cells) or _named(rows[header - 1]) > _named(rows[header]):
            return header - 1, header + 1
        are_data = all(cell in MISSING or _SPOILT_NUMBER.search(cell) for cell in cells)
        if len(rows[header - 1]) == width and are_data:
            return header - 1, header
    return header, header + 1


def _mostly_numbers(cells: list[str]) -> bool:
    numbers = sum(map(is_number, cells))
    return numbers > 0 and 2 * numbers >= sum(cell not in MISSING for cell in cells)


def _starts_data(line: int, rows: _Rows, numeric: list[int], width: int) -> bool:
    cells = [rows[line][i] for i in numeric]
    if not any(map(is_number, cells)):
        # A row of missing values is data, but a title with empty cells beside it is not.
        later = next((row for number, row in rows.items() if number > line), [])
        is_above_text = any(map(_is_word, _at(later, numeric)))
        return all(cell in MISSING for cell in cells) and not is_above_text
    # "Rows,272" among the details of an export is no data either: a header follows the next gap.
    gap = next(number for number in range(line, max(rows) + 2) if number not in rows)
    after = rows.get(gap + 1, [])
    is_header = len(after) == width > 1 and all(map(_is_word, after[1:]))
    labelled = not any(is_number(rows[n][0]) for n in range(line, gap))
    return not (is_header and labelled and gap <= _LAST_LINE_OF_DETAILS)


def _is_word(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def _at(row: list[str], positions: list[int]) -> list[str]:
    return [row[i] for i in positions if i < len(row)]


def _named(row: list[str]) -> int:
    return len(set(row) - {""})


def _numbered_by_pandas(row: list[str], later: list[list[str]]) -> bool:
    """pandas calls unnamed columns 0, 1, 2, and never writes a float without its point."""
    names = row[1:] if row[0] == "" else row
    if not names or names != [str(i) for i in range(len(names))] or not later:
        return False
    return row[0] == "" or not any(cell.lstrip("-").isdigit() for cells in later for cell in cells)
