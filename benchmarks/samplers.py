"""ESS per CPU second on mixtures drawn from a seed: our faster default sampler against every peer."""

import warnings

import click

from benchmarks.efficiency import ess_per_second, ours, worst_z
from benchmarks.mixture_peers import PEERS
from benchmarks.timing import figure, print_table, spread
from benchmarks.workloads import workloads
from handwritten import gibbs, metropolis

# From this size on, JAGS and PyMC's own NUTS take minutes to come last, and so does our Gibbs.
_LARGE = 50_000
_SAME_ANSWER = 5.0


def rows(n, seed, count, ratios):
    for job in workloads(n, seed, count):
        runs = {fit.__name__: ours(fit, job, seed) for fit in [metropolis] + [gibbs] * (n < _LARGE)}
        speeds = {name: ess_per_second(run) for name, run in runs.items()}
        best = max(speeds, key=speeds.get)
        peers = {
            name: run(job, seed) for name, run in PEERS.items() if n < _LARGE or name not in ("JAGS", "PyMC")
        }
        theirs = {name: ess_per_second(run) for name, run in peers.items() if run}
        # A peer that stays in one mode of several still counts, and is marked.
        other = {
            name for name in theirs if worst_z(runs[best], peers[name], job.model.exchangeable) > _SAME_ANSWER
        }
        cells = [figure(theirs[name]) + " *" * (name in other) if name in theirs else "" for name in PEERS]
        fastest = max(theirs, key=theirs.get)
        ratios.append((speeds[best] / theirs[fastest], fastest not in other))
        yield [job.label, best, speeds[best], *cells, ratios[-1][0]]


@click.command(help=__doc__)
@click.option("--size", "sizes", type=int, multiple=True, default=(100, 1000, 100_000))
@click.option("--seed", default=1)
@click.option("--count", default=8, help="Workloads at each size.")
def main(sizes, seed, count):
    warnings.simplefilter("ignore")
    for n in sizes:
        ratios = []
        print_table([f"n = {n:,}", "Ours", "ESS/s", *PEERS, "Ratio"], rows(n, seed, count, ratios))
        print(f"* Another posterior than ours. Ratio: {spread([ratio for ratio, _ in ratios])}.")
        print(
            f"Where the fastest peer has the same one: {spread([ratio for ratio, same in ratios if same])}.\n"
        )


if __name__ == "__main__":
    main()
