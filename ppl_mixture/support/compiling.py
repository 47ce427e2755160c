"""How every Numba kernel of the project is compiled and cached.

This is the one file that uses private parts of Numba: the option `_nrt`, the cache's index, the compiler's
events, an array on the stack, a generator's raw bits, and the global generators. Its tests try each.
"""

import hashlib
import inspect
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial, wraps
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, overload

import numba
import numpy as np
from numba import _helperlib, extending, types
from numba.core import event
from numba.np.arrayobj import populate_array
from numba.np.random.generator_core import next_uint64

from ppl_mixture.support.progress import progress

# Lets sums vectorise. Unlike fastmath=True it keeps NaN and infinity meaningful.
REORDER_SUMS = {"reassoc", "contract", "nsz", "arcp"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": True}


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


def generic[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """`hot`, for a function whose first argument is a NamedTuple of any class: see `compiled_method`.

    Passing compiled functions as arguments would defeat the disk cache. This keeps a cache for each class.
    """
    options = {"_nrt": False, **options}

    def decorate(function: Any) -> Any:
        @cache
        def kernel_for(cls: type) -> Any:
            copy = FunctionType(function.__code__, function.__globals__)
            copy.__qualname__ = f"{function.__name__}.{cls.__module__}.{cls.__name__}"
            return _compile(copy, options, filter(None, map(_source_of, vars(cls).values())))

        @wraps(function)
        def from_python(first: Any, *others: Any) -> Any:
            return kernel_for(first.__class__)(first, *others)

        vars(from_python)["py_func"] = function
        extending.overload(from_python, jit_options=_OPTIONS | options, strict=False)(lambda *_: function)
        return from_python

    return decorate


def compiled_method(name: str, default: Callable[..., Any] | None = None) -> None:
    """Let kernels call the compiled method `name` of any NamedTuple, or `default` where it has none."""

    @extending.overload_method(types.BaseNamedTuple, name, jit_options={"_nrt": False, "forceinline": True})
    def choose(self, *arguments):  # type: ignore[no-untyped-def]  # Numba wants the lambda's signature
        method = getattr(self.instance_class, name, default)
        return method and (lambda self, *arguments: method(self, *arguments))


def _compile(function: Any, options: dict[str, Any], methods: Iterable[Any] = ()) -> Any:
    kernel = numba.njit(**{"cache": True} | _OPTIONS | options)(function)
    if extending.is_jitted(kernel):
        # Numba notices edits to the kernel's own file only, yet compiles its callees and constants into it.
        ingredients = "\n".join(sorted(_ingredients([function, *methods])))
        index = kernel._cache._cache_file
        index._source_stamp = hashlib.sha256(ingredients.encode()).hexdigest()
        index._load_index = partial(_unless_outdated, index._load_index)
    return kernel


def _unless_outdated(load_index: Callable[[], Any]) -> Any:
    """An index that an earlier release left may name a class that has since moved. It counts as empty."""
    try:
        return load_index()
    except (ImportError, AttributeError):
        return {}


def _source_of(value: Any) -> Any:
    """The Python function behind a kernel, or None if `value` is no kernel."""
    return vars(value).get("py_func") if extending.is_jitted(value) or inspect.isfunction(value) else None


def _ingredients(pending: list[Any]) -> set[str]:
    """The source and global constants of the functions' files, and of every kernel that they can reach."""
    files, constants = set(map(inspect.getfile, pending)), set()
    while pending:
        for name, value in list(pending.pop().__globals__.items()):
            if (source := _source_of(value)) and (path := inspect.getfile(source)) not in files:
                files.add(path)
                pending.append(source)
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


@extending.intrinsic
def scratch(typing_context: Any, rows: Any, columns: Any) -> Any:
    """scratch(rows, columns): an unfilled float64 matrix that lives until the calling function returns.

    Keep it small, never return it, and do not ask for one inside a loop.
    """
    matrix = types.float64[:, ::1]

    def build(context: Any, builder: Any, signature: Any, shape: Any) -> Any:
        memory = builder.alloca(context.get_data_type(types.float64), builder.mul(*shape))
        memory.align = 64
        item = context.get_constant(types.intp, 8)
        array = context.make_array(matrix)(context, builder)
        populate_array(array, memory, list(shape), [builder.mul(shape[1], item), item], item, meminfo=None)
        return array._getvalue()

    return matrix(types.intp, types.intp), build


@inlined()
def fill_uniform(out: np.ndarray, rng: np.random.Generator) -> None:
    """Uniform draws with 32 bits each, as R's have: two from each output of the generator."""
    half = (len(out) + 1) // 2
    for i in range(half):
        bits = next_uint64(rng.bit_generator)
        out[len(out) - 1 - i] = (np.int64(bits >> np.uint64(32)) + 0.5) * 2.0**-32
        out[i] = (np.int64(bits & np.uint64(2**32 - 1)) + 0.5) * 2.0**-32


@contextmanager
def seeded_compiled_code(rng: np.random.Generator) -> Iterator[None]:
    """For a while, seed from `rng` what `np.random` and `random` draw from in this thread's compiled code."""
    with ExitStack() as stack:
        for state in (_helperlib.rnd_get_np_state_ptr(), _helperlib.rnd_get_py_state_ptr()):
            stack.callback(_helperlib.rnd_set_state, state, _helperlib.rnd_get_state(state))
            _helperlib.rnd_seed(state, int(rng.integers(2**32)))
        yield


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
