"""A user's own log density, in plain Python or compiled by Numba, as a `Target`."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import NumbaError, NumbaExperimentalFeatureWarning, types
from numba.extending import is_jitted
from numpy.typing import ArrayLike

from handwritten.mcmc.target import Target
from ppl_mixture.support.compiling import compiled
from ppl_mixture.support.errors import InputError

MAX_DIMENSION = 1000

type UserDensity = Callable[[Any], Any]

# Compiled code cannot hold a Python function, so it holds a ticket for one.
_IN_USE: dict[int, Callable[[np.ndarray], float]] = {}
_TICKETS = itertools.count()


def start_positions(start: ArrayLike, chains: int) -> tuple[np.ndarray, bool]:
    """A row per chain, and whether the density takes a plain number."""
    try:
        given = np.array(start, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            f"start must be a number, a vector, or a row for each chain, not {start!r}."
        ) from None
    if given.size == 0 or given.ndim > 2 or (given.ndim == 2 and len(given) != chains):
        raise InputError(
            f"start has shape {given.shape}. Give a number, a vector, or a row for each of {chains} chains."
        )
    rows = np.atleast_2d(given)
    if rows.shape[1] > MAX_DIMENSION:
        raise InputError(f"start has {rows.shape[1]:,} coordinates, past the limit of {MAX_DIMENSION:,}.")
    return np.broadcast_to(rows, (chains, rows.shape[1])).copy(), given.ndim == 0


@contextmanager
def user_target(log_density: UserDensity, starts: np.ndarray, scalar: bool) -> Iterator[Target]:
    """Tempering acts on the whole of a user's density."""
    if not callable(log_density):
        raise InputError(f"log_density must be a function, not a {type(log_density).__name__}.")

    def as_float(position: np.ndarray) -> float:
        value = log_density(position[0] if scalar else position.copy())
        if not isinstance(value, float):
            if np.size(value) != 1 or np.asarray(value).dtype.kind not in "fiu":
                raise InputError(
                    f"log_density must return one number, but returned {value!r}. Sum its terms."
                )
            value = float(np.ravel(value)[0])
        return value if value < math.inf else math.nan  # a chain would never leave an infinite density

    as_float(starts[0])  # an error in the user's code shows here, with a plain traceback
    if is_jitted(log_density) and (pointer := _pointer_to(log_density, scalar)) is not None:
        with warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning):
            yield Target(_call_compiled, pointer, starts.shape[1], context_type=_POINTER)
        return
    ticket = next(_TICKETS)
    _IN_USE[ticket] = as_float
    try:
        yield Target(_call_python, ticket, starts.shape[1], thread_safe=False)
    finally:
        del _IN_USE[ticket]


_SIGNATURE = types.float64(types.float64[::1])
_POINTER = types.FunctionType(_SIGNATURE)


@lru_cache(maxsize=32)
def _pointer_to(function: Any, scalar: bool) -> Any:
    """None if the function does not return a plain number; it is then called through Python."""
    adapter = (lambda position: function(position[0])) if scalar else (lambda position: function(position))
    try:
        return numba.njit(_SIGNATURE, nogil=True)(adapter)
    except NumbaError:
        return None


@compiled
def _call_compiled(position: np.ndarray, log_density: Callable[[np.ndarray], float]) -> tuple[float, float]:
    value = log_density(position.copy())
    return 0.0, value if value < np.inf else np.nan


def _redeem(ticket: int, position: np.ndarray) -> float:
    return _IN_USE[ticket](position)


@compiled(nogil=False)
def _call_python(position: np.ndarray, ticket: int) -> tuple[float, float]:
    with numba.objmode(value="float64"):
        value = _redeem(ticket, position)
    return 0.0, value
