"""Threads: how many are worth running, and a pool of them that is safe to start."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor


def usable_cores() -> int:
    """The cores that this process may use, which `taskset` or a scheduler can limit."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_pool(tasks: int) -> ThreadPoolExecutor:
    """A thread for each task, or for each core if those are fewer."""
    # Where JAX is installed, ArviZ leaves it half imported, and SciPy finishes that when it first asks
    # whether an array is JAX's. Before Python 3.12.3, a second thread that asks meanwhile gets an error.
    getattr(sys.modules.get("jax"), "Array", None)
    return ThreadPoolExecutor(min(tasks, usable_cores()))
