"""How every Numba kernel of the project is compiled and cached."""

import hashlib
import inspect
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any, overload

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted

from ppl_mixture.support.progress import progress

# Lets sums vectorise. Unlike fastmath=True it keeps NaN and infinity meaningful.
REORDER_SUMS = {"reassoc", "contract", "nsz", "arcp"}


@overload
def compiled[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def compiled[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]: ...
def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`numba.njit`, cached on disk, free of the GIL, and with NumPy's rules for division by zero."""
    if function is None:
        return lambda function: _compile(function, options)
    return _compile(function, options)


def inlined[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """`hot`, for a function so small that a call would cost more than its work."""
    return hot(forceinline=True, **options)


def hot[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """`compiled`, for a function that runs at every iteration. It cannot allocate: see `scratch`.

    Numba then counts no references to its arrays, which would take longer than the arithmetic.
    """
    return lambda function: _compile(function, {"_nrt": False, **options})


def _compile(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    kernel = numba.njit(**{"cache": True, "nogil": True, "error_model": "numpy", "_nrt": True, **options})(
        function
    )
    if is_jitted(kernel):
        # Numba notices edits to the kernel's own file only, yet compiles its callees and constants into it.
        ingredients = "\n".join(sorted(_ingredients(function)))
        kernel._cache._cache_file._source_stamp = hashlib.sha256(ingredients.encode()).hexdigest()
    return kernel


def _ingredients(function: Callable[..., Any]) -> set[str]:
    """The source and the global constants of the function's file, and of every kernel that it can reach."""
    files, constants, pending = {inspect.getfile(function)}, set(), [function]
    while pending:
        for name, value in list(pending.pop().__globals__.items()):
            if is_jitted(value) and (path := inspect.getfile(value.py_func)) not in files:
                files.add(path)
                pending.append(value.py_func)
            elif not name.startswith("__") and (text := _as_constant(value)):
                constants.add(f"{name} = {text}")
    return constants | set(map(_digest, files))


def _as_constant(value: object) -> str:
    """All that a kernel could freeze of a global, or "" if it could freeze nothing."""
    match value:
        case Number() | str() | bytes() | np.generic():
            return repr(value)
        case np.ndarray() if not value.dtype.hasobject:
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        case tuple():
            return str([_as_constant(item) for item in value])
        case type() if issubclass(value, tuple):
            return str(getattr(value, "_fields", ""))
        case ModuleType() if str(path := vars(value).get("__file__")).endswith(".py"):
            return _digest(path)
        case _ if type(value).__module__ == "numba.core.extending":  # an intrinsic
            return _digest(inspect.getfile(vars(value)["__wrapped__"]))
    return ""


@cache
def _digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class _CompilerWatch(event.Listener):
    """Shows that Numba is at work, and counts the CPU time that it takes."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._thread = threading.local()

    def on_start(self, _: object) -> None:
        state = self._thread
        state.depth = getattr(state, "depth", 0) + 1
        if state.depth == 1:
            state.began, state.notice = time.thread_time(), ExitStack()
            state.notice.enter_context(progress("Compiling (kept for later runs)"))

    def on_end(self, _: object) -> None:
        state = self._thread
        state.depth -= 1
        if state.depth == 0:
            state.notice.close()
            self.seconds += time.thread_time() - state.began


_WATCH = _CompilerWatch()
event.register("numba:compiler_lock", _WATCH)


def cpu_seconds() -> float:
    """A clock of the process's CPU time that stands still while Numba compiles or loads code."""
    return time.process_time() - _WATCH.seconds
