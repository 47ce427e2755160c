"""The variance example: our Metropolis and our `nuts`, against nutpie on the plain PyMC model."""

import click

from benchmarks.efficiency import ess_per_second, ours
from benchmarks.mixture_peers import by_nutpie
from benchmarks.timing import print_table, spread
from benchmarks.workloads import Workload
from handwritten import metropolis
from ppl_mixture import Mixture, example_data, nuts, with_defaults


def rows(seeds):
    for n in (1000, 100_000):
        speeds = []
        for seed in seeds:
            x = example_data(n, seed)
            job = Workload("overlapping", "nothing", with_defaults(Mixture(2), x), x, {})
            runs = [ours(metropolis, job, seed), ours(nuts, job, seed)]
            runs += [by_nutpie(job, seed, adaptation) for adaptation in ("diag", "low_rank")]
            speeds.append([ess_per_second(run) for run in runs])
        for mine, name in enumerate(("metropolis", "nuts")):
            ratios = (spread([row[mine] / row[peer] for row in speeds]) for peer in (2, 3))
            yield [n, name, spread([row[mine] for row in speeds]), *ratios]


@click.command(help=__doc__)
@click.option("--seed", default=1)
def main(seed):
    header = ["n", "Ours", "ESS per CPU second", "Times nutpie's default", "Times its low-rank adaptation"]
    print_table(header, rows(range(seed, seed + 3)))


if __name__ == "__main__":
    main()
