"""Chains on threads, with a progress bar and a prompt stop."""

from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, wait

import numpy as np

from ppl_mixture.support.cores import thread_pool
from ppl_mixture.support.progress import progress

# A chain's monitor is an integer array. It counts its iterations in DONE, and returns once STOP is set.
DONE, STOP = range(2)
_MONITOR_SIZE = 16  # keeps two chains' monitors out of one cache line


def new_monitor() -> np.ndarray:
    return np.zeros(_MONITOR_SIZE, np.int64)


def run_chains(
    chain: Callable[[int, np.ndarray], object],
    chains: int,
    iterations: int,
    label: str,
    parallel: bool = True,
) -> None:
    """Call `chain(index, monitor)` for each chain. Each needs a generator of its own."""
    monitors = np.array([new_monitor() for _ in range(chains)])
    with progress(label, chains * iterations) as advance, thread_pool(chains if parallel else 1) as pool:
        try:
            running = {pool.submit(chain, index, monitors[index]) for index in range(chains)}
            shown = 0
            while running:
                finished, running = wait(running, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                done = int(monitors[:, DONE].sum())
                advance(done - shown)
                shown = done
        finally:
            monitors[:, STOP] = 1
