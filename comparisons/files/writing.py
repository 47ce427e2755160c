"""Output that is never half written, never replaces an input, and never runs in a spreadsheet."""

import os
import secrets
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ppl_mixture.support.errors import InputError

type AnyPath = str | os.PathLike[str]

_FORMULA_STARTS = ("=", "+", "-", "@")


def check_destination(path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> Path:
    """Refuse a path that cannot or must not be written. Call it before long work, to fail early."""
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}. Name a file.")
    target = path.resolve()
    for source in inputs:
        if source is not None and target.exists() and Path(source).exists() and target.samefile(source):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: {folder} is a file, not a folder.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: there is no permission to write in {folder}.")
    return path


@contextmanager
def cleaning_up_if_terminated() -> Iterator[None]:
    """Inside, SIGTERM runs the `finally` blocks before it ends the process.

    It is only for while files are made. Compiled code that never returns would never hear a Python handler.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM):
        yield  # Someone else has a handler, or none can be set.
        return
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)


@contextmanager
def atomic_write(path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` only if the block succeeds."""
    target = check_destination(path, inputs).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".partial-{secrets.token_hex(6)}{target.suffix}")
    with cleaning_up_if_terminated():
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())  # Some disks say only now that they are full.
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)
        except OSError as error:
            if error.errno is None:
                raise
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error  # Not our own name.
        finally:
            temporary.unlink(missing_ok=True)


def write_text(text: str, path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> None:
    with atomic_write(path, inputs) as temporary:
        # A file name that is not valid UTF-8 reaches us as lone surrogates.
        temporary.write_text(text, encoding="utf-8", errors="replace")


def write_csv(frame: Any, path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> None:
    """Write a DataFrame. Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    safe = frame.copy(deep=False)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "biufmM":
            safe.isetitem(position, safe.iloc[:, position].map(_as_text))
    with atomic_write(path, inputs) as temporary:
        # With this line end, a carriage return inside a cell is quoted and cannot start a new row.
        safe.to_csv(temporary, index=False, header=list(map(_as_text, safe.columns)), lineterminator="\r\n")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
