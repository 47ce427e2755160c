"""One column of numbers from a table, with messages that point at the cell."""

import difflib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from comparisons.files.cells import is_number, marks_that_fit
from comparisons.files.tables import read_table
from comparisons.files.writing import AnyPath
from ppl_mixture.spec.regression.tidying import SHOWN_NUMBER
from ppl_mixture.support.errors import InputError, listed

# The first cells show whether a column is meant as numbers.
_CELLS_JUDGED = 1000


@dataclass(frozen=True, eq=False)
class Column:
    values: np.ndarray
    """Finite float64, without the missing rows."""
    name: str
    left_out: int
    """How many rows had a missing value in this column."""
    table: pd.DataFrame
    """The whole table, missing rows included, as `read_table` gives it."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences for the output, on whatever was left out."""
        rows = "1 row was" if self.left_out == 1 else f"{self.left_out:,} rows were"
        missing = (f"{rows} left out for a missing value of {self.name!r}.",) if self.left_out else ()
        return (*self.table.attrs["notes"], *missing)


def read_column(path: AnyPath, column: str | int | None = None) -> Column:
    """Read one column of numbers from a table, without its missing values.

    Parameters
    ----------
    path : str or Path
        A file that `read_table` reads.
    column : str or int, optional
        A name in any letter case, or a position from 1. None: the file's only column of numbers.

    Returns
    -------
    Column
        Its `values` and `name`, how many rows were `left_out`, `notes` for the user, and the whole `table`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from comparisons import read_column
    >>> _ = Path("geyser.csv").write_text("length,wait\\n3.6,79\\nNA,54\\n1.8,74\\n")
    >>> column = read_column("geyser.csv", "Length")
    >>> column.values.tolist(), column.left_out
    ([3.6, 1.8], 1)
    """
    table = read_table(path)
    name = _only_numeric_column(table) if column is None else find_column(table, column)
    values = numbers_in(table, name)
    if (infinite := np.isinf(values)).any():
        row = infinite.argmax()
        raise InputError(f"{_place(table, table.index[row], name)}: {values[row]} is not a finite number.")
    missing = np.isnan(values)
    present = values[~missing] if missing.any() else values.copy()
    if not len(present):
        raise InputError(f"{path}: the column {name!r} has no values; all {len(values):,} are missing.")
    return Column(present, name, len(values) - len(present), table)


def find_column(table: pd.DataFrame, wanted: str | int) -> str:
    """The column's name as the file spells it. Letter case matters only where it tells two apart."""
    names: list[str] = list(table.columns)
    if wanted in names:
        return str(wanted)
    wanted = str(wanted)
    alike = [name for name in names if _folded(name) == _folded(wanted)]
    if len(alike) == 1:
        return alike[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    near = alike or difflib.get_close_matches(wanted, names, n=1)
    guess = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
    line = table.attrs.get("header_line")
    origin = f"The header on line {line} names" if line else "It has no header; its columns are"
    raise InputError(f"{_source(table)} has no column {wanted!r}.{guess} {origin} {listed(names)}.")


def numbers_in(table: pd.DataFrame, name: str) -> np.ndarray:
    """The column as float64, NaN where missing. A cell that is not a number is refused by its line."""
    column = table[name]
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float)
    cells = column.dropna()
    marks = {".", ","}
    for line, cell in cells.items():
        if not (fits := marks_that_fit(cell)):
            raise InputError(f"{_place(table, line, name)}: {cell[:80]!r} is not a number.")
        if not (marks := marks & fits):
            raise InputError(
                f"{_place(table, line, name)}: {cell!r} has another decimal mark than the rows above it. "
                "Use points or commas throughout."
            )
    line, cell = next((line, cell) for line, cell in cells.items() if "," in cell)
    raise InputError(
        f"{_place(table, line, name)}: {cell!r} could be {cell.replace(',', '.')} or "
        f"{cell.replace(',', '')}. Save the file with decimal points and no thousands separators."
    )


def is_meant_as_numbers(column: pd.Series) -> bool:
    """True for a numeric column, and for one that is text only because of a few stray cells."""
    if column.dtype.kind in "biuf":
        return True
    cells = column.dropna()[:_CELLS_JUDGED] if column.hasnans else column[:_CELLS_JUDGED]
    numbers = sum(is_number(cell) or bool(SHOWN_NUMBER.fullmatch(cell)) for cell in map(str, cells))
    return 2 * numbers >= max(len(cells), 1)


def refuse_stray_text(table: pd.DataFrame, names: Iterable[str]) -> None:
    """Stop a column of numbers with a typo in it from being taken for a column of categories."""
    for name in names:
        if is_meant_as_numbers(table[name]):
            numbers_in(table, name)


def _only_numeric_column(table: pd.DataFrame) -> str:
    filled = [name for name in table if table[name].notna().any()] or list(table)
    numeric = [name for name in filled if is_meant_as_numbers(table[name])]
    if len(numeric) == 1 or len(filled) == 1:
        return str((numeric or filled)[0])
    if not numeric:
        raise InputError(f"{_source(table)} has no column of numbers. Its columns are {listed(table)}.")
    may_be_one = len(numeric) == 2 and all(table[name].dtype.kind == "i" for name in numeric)
    hint = " If these are one column with decimal commas, put a name above it."
    raise InputError(
        f"{_source(table)} has several numeric columns: {listed(numeric)}. Choose one with --column."
        + (hint if may_be_one and not table.attrs["header_line"] else "")
    )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _source(table: pd.DataFrame) -> str:
    return str(table.attrs.get("source", "The table"))


def _place(table: pd.DataFrame, line: object, name: str) -> str:
    return f"{_source(table)}, row {line}, column {name!r}"
