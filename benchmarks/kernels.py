"""One Gibbs sweep against bayesm's; two cores against one; and compilation for a second data set."""

import os
import time
from dataclasses import replace
from functools import partial

import click
from numba.core import event

from benchmarks.mixture_peers import by_r
from benchmarks.timing import print_table, seconds
from benchmarks.workloads import workload
from handwritten import gibbs, metropolis
from ppl_mixture import nuts


def sweeps(seed):
    for n, count in ((1000, 10_000), (100_000, 200)):
        for components in (2, 3, 4, 5):
            job = workload(components, "overlapping", "nothing", n, seed)
            fit = partial(
                gibbs, job.model, job.x, warmup=0, chains=1, label_move=False, thin=count // 10, seed=seed
            )
            # Twice the length less once, so that the set-up cancels.
            short, long = (seconds(partial(fit, draws=draws), 3, time.process_time) for draws in (10, 20))
            theirs = by_r("bayesm", job, seed, count, thin=count // 10).seconds
            yield [n, components, 1e6 * (long - short) / count, 1e6 * theirs / count, theirs / (long - short)]


def cores(seed):
    job, allowed = workload(3, "separated", "nothing", 1000, seed), sorted(os.sched_getaffinity(0))
    for sampler, draws in ((gibbs, 30_000), (metropolis, 150_000), (nuts, 10_000)):
        fit, times, runs = partial(sampler, job.model, job.x, draws=draws, seed=seed), [], []
        for count in (1, 2):
            os.sched_setaffinity(0, allowed[:count])
            runs.append(fit()["posterior"])
            times.append(seconds(fit, 3))
        os.sched_setaffinity(0, allowed)
        yield [sampler.__name__, *times, times[0] / times[1], str(runs[0].equals(runs[1]))]


def compilations(seed):
    first, second = (workload(3, "separated", "nothing", n, seed + n) for n in (300, 5000))
    for sampler in (gibbs, metropolis, nuts):
        sampler(first.model, first.x, draws=100, seed=seed)
        with event.install_recorder("numba:compile") as recorder:
            sampler(replace(second.model, variance_dof=7), second.x, draws=100, seed=seed)
        yield [sampler.__name__, len(recorder.buffer) // 2]


@click.command(help=__doc__)
@click.option("--seed", default=1)
def main(seed):
    print_table(["n", "K", "Our sweep, µs", "bayesm's", "Ratio"], sweeps(seed))
    print_table(["Sampler", "One core, s", "Two", "Ratio", "Same draws"], cores(seed))
    print_table(["Sampler", "Compilations for other data and another prior"], compilations(seed))


if __name__ == "__main__":
    main()
