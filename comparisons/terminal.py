"""Text and tables for a terminal. Whatever a user wrote stays text: no markup, no control codes."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Control codes, and whatever the terminal's encoding lacks, are written as escapes."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    escaped = _CONTROL.sub(lambda match: ascii(match.group())[1:-1], str(text))
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def say(text: object = "", style: str = "", *, error: bool = False) -> None:
    """Print a paragraph: wrapped on a terminal, and left whole in a pipe."""
    console = Console(stderr=error)
    console.print(Text(printable(text), style=style), soft_wrap=not console.is_terminal)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> None:
    """Print a table whose first `labels` columns are names, and the rest numbers. No cell is cut short."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(Text(printable(title)), justify="left" if index < labels else "right")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=10_000).print(table)
