"""Effective draws per CPU second, and whether two runs reach the same answer."""

import time
from collections.abc import Callable, Mapping

import numpy as np
from arviz_stats.base import array_stats

from benchmarks.mixture_peers import Timed
from benchmarks.workloads import Workload

GOAL = 8000
_AXES = {"chain_axis": 0, "draw_axis": 1}


def by_mean(draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """Shaped (chain, draw, parameter), with the components in order, so that labels play no part."""
    order = np.argsort(draws["mu"], axis=-1)
    return np.concatenate([np.take_along_axis(draws[name], order, -1) for name in sorted(draws)], axis=-1)


def smallest_ess(run: Timed) -> float:
    return float(array_stats.ess(by_mean(run.draws), method="bulk", **_AXES).min())


def ess_per_second(run: Timed) -> float:
    return smallest_ess(run) / run.seconds


def worst_z(first: Timed, second: Timed, exchangeable: bool) -> float:
    """The largest gap between the runs' shares below a median of the first, in Monte Carlo errors."""
    runs = [by_mean(run.draws) for run in (first, second)]
    if not exchangeable:  # Then the labels are a part of the answer.
        runs = [
            np.concatenate([ordered, run.draws["mu"]], -1)
            for ordered, run in zip(runs, (first, second), strict=True)
        ]
    medians = np.median(runs[0], axis=(0, 1))
    variance = sum(0.25 / array_stats.ess(run, method="bulk", **_AXES) for run in runs)
    return float(np.max(np.abs((runs[1] <= medians).mean(axis=(0, 1)) - 0.5) / np.sqrt(variance)))


def ours(sampler: Callable, job: Workload, seed: int, most_seconds: float = 3.0, pilot: int = 2000) -> Timed:
    """With its defaults, for as long as an ESS of 8,000 needs. Set-up and warm-up are charged."""

    def run(draws: int) -> Timed:
        began = time.process_time()
        tree = sampler(job.model, job.x, draws=draws, seed=seed)
        seconds = time.process_time() - began
        return Timed({name: tree["posterior"][name].values for name in job.model.unknowns}, seconds)

    first = run(pilot)  # which also compiles
    if first.seconds > most_seconds:
        first = run(pilot)
    factor = min(1.1 * GOAL / smallest_ess(first), most_seconds / first.seconds, 50)
    return run(round(pilot * factor)) if factor > 1 or first.seconds < most_seconds else first
