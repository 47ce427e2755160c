"""What spreading `validate` costs, and its time beside simuk's calibration of PyMC's own sampler."""

import time
from concurrent.futures import Executor
from functools import partial

import numpy as np
import simuk
from distributed import LocalCluster

from benchmarks.bugs import CASES
from benchmarks.timing import once, print_table
from comparisons import validate
from comparisons.validation.workers import workers

CASE = CASES["regression: right"]
_SIMUK_FITS = 10


class Counting(Executor):
    """Counts the tasks of each round, and the seconds spent waiting for them."""

    def __init__(self, inner):
        self.inner, self.rounds, self.seconds = inner, [], 0.0

    def map(self, function, *columns):
        began = time.perf_counter()
        results = list((self.inner.map if self.inner else map)(function, *columns))
        self.rounds.append(len(results))
        self.seconds += time.perf_counter() - began
        return results


def timed(executor):
    counting = Counting(executor)
    return once(partial(validate, CASE.model(), **CASE.arguments(), executor=counting, seed=1)), counting


def rows():
    timed(None)
    total, serial = timed(None)
    tasks, rounds = sum(serial.rounds), np.array(serial.rounds)
    print(f"{tasks} tasks in {len(rounds)} rounds, the largest of {rounds.max()}.")
    print(f"Outside the tasks: {total - serial.seconds:.2f} s.")
    print(
        "Most speed-up on so many workers:",
        {w: round(tasks / np.ceil(rounds / w).sum().item(), 1) for w in (2, 8, 32, 128)},
    )
    yield ["this process", total, ""]
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for name, options in (
            ("--jobs 2", {"jobs": 2}),
            ("Dask, 2 workers", {"scheduler": cluster.scheduler_address}),
        ):
            with workers(**options) as executor:
                timed(executor)  # the workers' imports
                total, spread = timed(executor)
            yield [name, total, 1000 * (2 * spread.seconds - serial.seconds) / tasks]


def against_simuk():
    options = {"draws": 200, "tune": 200, "chains": 1, "nuts_sampler": "pymc"}
    calibration = partial(simuk.SBC, CASE.model(), sample_kwargs=options, seed=1, progress_bar=False)
    calibration(num_simulations=1).run_simulations()  # compiles
    each = once(calibration(num_simulations=_SIMUK_FITS).run_simulations) / _SIMUK_FITS
    mine = timed(None)[0]
    yield [mine, each, 1000 * each / mine]


def main():
    print_table(["Where", "Seconds", "Cost of a task, ms"], list(rows()))
    print_table(["validate, s", "One simuk fit, s", "Ratio to its default of 1,000 fits"], against_simuk())


if __name__ == "__main__":
    main()
