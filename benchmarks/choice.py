"""How often `choose` finds the true number of well-separated components, among K = 1 to 6."""

import click
import numpy as np

from benchmarks.timing import print_table
from benchmarks.workloads import workload
from comparisons import choose


def rows(seed, count):
    for components in (1, 2, 3, 4):
        sizes = np.resize([100, 300, 1000], count).tolist()
        jobs = [workload(components, "separated", "nothing", n, seed + i) for i, n in enumerate(sizes)]
        found = np.array([choose(job.x, seed=seed).components for job in jobs])
        yield [components, count, *(int(which.sum()) for which in (found == components, found < components))]


@click.command(help=__doc__)
@click.option("--seed", default=1)
@click.option("--count", default=9, help="Data sets for each true K, of 100, 300 and 1,000 points in turn.")
def main(seed, count):
    print_table(["True K", "Data sets", "Found", "Too few"], rows(seed, count))


if __name__ == "__main__":
    main()
