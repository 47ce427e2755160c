"""Run tasks here, or on any `concurrent.futures` executor, with the same results in the same order."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache, partial
from types import FunctionType, ModuleType

import cloudpickle

from comparisons.validation.samplers.protocol import Fault, Task, UserSampler
from comparisons.validation.samplers.users_code import is_users, reachable
from comparisons.validation.values import Values
from ppl_mixture.support.errors import InputError


def run_tasks(
    sampler: UserSampler, tasks: Sequence[Task], executor: Executor | None
) -> Iterable[Values | Fault]:
    if executor is None:
        return (_result(sampler, task) for task in tasks)
    code = _packed(sampler)
    try:
        return list(executor.map(partial(_run, code), tasks))
    except InputError:
        raise
    except Exception as error:  # What the sampler itself raises comes back as a result.
        raise InputError(
            f"The workers could not finish: {type(error).__name__}: {error}\nEach needs ppl-mixture and the "
            "packages that the sampler imports. If the sampler crashes them, run it without workers "
            "to see where."
        ) from error


def _packed(sampler: UserSampler) -> bytes:
    """The user's code travels whole, since a worker cannot import their script or its neighbours."""
    with ExitStack() as stack:
        for module in set(_users_modules(sampler)):
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(sampler))
        except Exception as error:
            raise InputError(
                f"The sampler cannot be sent to the workers: {error}. It uses something that belongs to this "
                "process, such as an open file. Remove that, or run without workers."
            ) from None


def _users_modules(sampler: UserSampler) -> Iterator[ModuleType]:
    for value in reachable(sampler.functions):
        owner = value if isinstance(value, FunctionType | type) else type(value)
        name = value.__name__ if isinstance(value, ModuleType) else owner.__module__
        module = sys.modules.get(name)
        if module and is_users(module) and str(getattr(module, "__file__", "")).endswith(".py"):
            yield module


# Kept, so that a worker compiles the user's Numba functions once.
_unpacked = lru_cache(maxsize=16)(cloudpickle.loads)


def _run(code: bytes, task: Task) -> Values | Fault:
    return _result(_unpacked(code), task)


def _result(sampler: UserSampler, task: Task) -> Values | Fault:
    try:
        return sampler(task)
    except Fault as fault:
        return replace(fault)  # A copy has no frames, which could not travel.
