"""Text and tables for a terminal. Whatever a user wrote stays text: no markup, no control codes."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with status 1, which here means "disagree"."""
        raise BrokenPipeError


def printable(text: object) -> str:
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], str(text))


def _text(text: object, console: Console, style: str = "") -> Text:
    """Whatever the console's encoding lacks is written as an escape."""
    encoding = console.encoding
    return Text(printable(text).encode(encoding, "backslashreplace").decode(encoding), style=style)


def say(text: object = "", style: str = "", *, error: bool = False) -> None:
    """Print a paragraph: wrapped on a terminal, and left whole in a pipe."""
    console = _Console(stderr=error)
    console.print(_text(text, console, style), soft_wrap=not console.is_terminal)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> None:
    """Print a table whose first `labels` columns are names, and the rest numbers. No cell is cut short."""
    console = _Console(width=10_000)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(_text(title, console), justify="left" if index < labels else "right")
    for row in rows:
        table.add_row(*(_text(cell, console) for cell in row))
    console.print(table)
