"""Progress on standard error, shown only on a terminal and only for work that takes a while."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

# A bar for work shorter than this would only flicker.
_QUIET_SECONDS = 0.5


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar. With no `total` the bar only pulses. Bars may nest."""
    # The real stream, since sys.stderr is redirected while a user's sampler runs.
    if sys.__stderr__ is None or not sys.__stderr__.isatty():
        yield lambda _: None
        return
    display = _display()
    task = display.add_task(description, total=total, visible=False)

    def show() -> None:
        display.update(task, visible=True)
        display.start()
        display.console.show_cursor()  # Or a process that is killed would leave it hidden.

    delay = threading.Timer(_QUIET_SECONDS, show)
    delay.start()
    try:
        yield lambda amount: display.advance(task, amount)
    finally:
        delay.cancel()
        delay.join()
        display.remove_task(task)
        if not display.tasks:
            display.stop()


@cache
def _display() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(
        *columns,
        TimeElapsedColumn(),
        console=Console(file=sys.__stderr__),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
