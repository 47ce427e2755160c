"""The executors behind `--jobs` and `--scheduler`."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from ppl_mixture.support.errors import InputError

CONNECT_SECONDS = 3
WORKER_SECONDS = 30


@contextmanager
def workers(jobs: int = 1, scheduler: str | None = None) -> Iterator[Executor | None]:
    """None stands for this process alone."""
    if scheduler is not None and jobs > 1:
        raise InputError("Give --jobs for processes on this machine or --scheduler for a cluster, not both.")
    if scheduler is not None:
        with _cluster(scheduler) as executor:
            yield executor
    elif jobs > 1:
        # A forked child would inherit the locks of whatever threads the user's file has started.
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(jobs, spawn, initializer=_end_with_parent) as executor:
            yield executor
    else:
        yield None


def _end_with_parent() -> None:
    """A worker would otherwise wait for ever for a command that was killed."""

    def watch(parent: multiprocessing.process.BaseProcess) -> None:
        parent.join()
        os._exit(0)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'ppl-mixture[cluster]'.") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with `dask scheduler`, and give "
            "the address that it prints, as in tcp://HOST:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address} has had no worker for {WORKER_SECONDS} seconds. Start some with "
                f"`dask worker {address} --nthreads 1 --nworkers N`."
            ) from None
        yield client.get_executor(pure=False)
