"""A user's code as code: what it can reach, which lines it runs, and how to run it repeatably."""

import functools
import io
import os
import random
import site
import sys
import sysconfig
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted

from ppl_mixture.support.compiling import seeded_compiled_code

OUR_FOLDER = str(Path(__file__).parents[1])
_INSTALLED = (
    *{sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")},
    *site.getsitepackages(),
    site.getusersitepackages(),
    *(
        f"{Path(__file__).parents[3] / name}{os.sep}"
        for name in ("comparisons", "handwritten", "ppl_mixture")
    ),
)
# The search for generators stops here, since a function may reach a whole data set of Python objects.
_MOST_OBJECTS, _MOST_ITEMS = 2_000, 100
# The global generators and streams belong to the process, so threads must take turns.
_ONE_AT_A_TIME = threading.RLock()


def in_users_file(code: CodeType) -> bool:
    return not code.co_filename.startswith((*_INSTALLED, "<frozen"))


def reachable(functions: Iterable[Callable[..., Any]]) -> list[Any]:
    """What the functions use from outside their arguments: globals, closures, defaults and attributes."""
    found: dict[int, Any] = {}
    pending = list(functions)
    while pending and len(found) < _MOST_OBJECTS:
        value = pending.pop()
        if id(value) not in found:
            found[id(value)] = value
            pending += _used_by(value)
    return list(found.values())


def _used_by(value: Any) -> list[Any]:
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, BuiltinMethodType):  # normal = rng.normal
        return [value.__self__]
    if isinstance(value, dict):
        return list(value.values())[:_MOST_ITEMS]
    if isinstance(value, list | tuple):
        return [item for item in value[:_MOST_ITEMS] if not isinstance(item, float | int | str)]
    if is_jitted(value):
        return [value.py_func]
    if isinstance(value, FunctionType):
        return _used_by_function(value) if in_users_file(value.__code__) else []
    kind = value if isinstance(value, type) else type(value)
    if is_users(sys.modules.get(kind.__module__)):
        return [*getattr(value, "__dict__", {}).values(), kind]
    return []


def _used_by_function(function: FunctionType) -> list[Any]:
    names = list(_names_in(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # Not assigned yet.
            used.append(cell.cell_contents)
    modules = [vars(value) for value in used if isinstance(value, ModuleType) and is_users(value)]
    used += [module[name] for module in modules for name in names if name in module]
    return [*used, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def is_users(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None)
    return getattr(module, "__name__", "") == "__main__" or bool(file and not file.startswith(_INSTALLED))


@contextmanager
def seeded_and_quiet(
    functions: Iterable[Callable[..., Any]], seed: np.random.SeedSequence
) -> Iterator[np.random.Generator]:
    """Seed every generator in reach, and put each back afterwards. Yields the one to pass as `rng`.

    Printing and warnings are dropped: a loop that reports its progress is called thousands of times.
    """
    rng = np.random.default_rng(seed)
    own = [value for value in reachable(functions) if isinstance(value, _GENERATORS)]
    with _ONE_AT_A_TIME, ExitStack() as stack:
        for generator in [np.random, random, *own]:
            stack.callback(_reseed(generator, int(rng.integers(2**32))))
        stack.enter_context(seeded_compiled_code(rng))
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(np.errstate(all="ignore"))
        yield rng


_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def _reseed(generator: Any, seed: int) -> Callable[[], None]:
    """Returns what undoes it."""
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        undo = functools.partial(setattr, bits, "state", bits.state)
        bits.state = type(bits)(seed).state
        return undo
    if isinstance(generator, random.SystemRandom):
        return lambda: None
    if generator is random or isinstance(generator, random.Random):
        undo = functools.partial(generator.setstate, generator.getstate())
    else:
        undo = functools.partial(generator.set_state, generator.get_state(legacy=False))
    generator.seed(seed)
    return undo


def jumps_taken(call: Callable[[], Any]) -> Counter[tuple[Any, int, int]]:
    """How often each line follows each other. Libraries do not count: they spend theirs on setting up."""
    jumps: Counter[tuple[Any, int, int]] = Counter()

    def entered(frame: Any, event: str, argument: Any) -> Any:
        code, last = frame.f_code, 0

        def stepped(frame: Any, event: str, argument: Any) -> Any:
            nonlocal last
            jumps[code, last, frame.f_lineno] += 1
            last = frame.f_lineno
            return stepped

        return stepped if in_users_file(code) else None

    previous = sys.gettrace()
    sys.settrace(entered)
    try:
        call()
    finally:
        sys.settrace(previous)
    return jumps
