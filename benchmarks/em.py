"""EM against scikit-learn's GaussianMixture, on mixtures drawn from a seed.

scikit-learn gets one start, and the loosest tolerance that brings it within 0.01 of our log likelihood, or
failing that of its own best. We use our defaults: many starts, each run to convergence.
"""

import warnings
from functools import partial

import click
from sklearn.mixture import GaussianMixture

from benchmarks.timing import once, print_table, seconds, spread
from benchmarks.workloads import Workload, workloads
from handwritten import em
from ppl_mixture import Mixture, example_data

_CLOSE = 0.01


def rows(n, seed, ratios):
    variance_example = Workload("the variance example", "nothing", Mixture(2), example_data(n, seed), {})
    for job in [variance_example, *workloads(n, seed)]:
        size, column = job.model.components, job.x[:, None]
        fit = partial(em, Mixture(size), job.x)
        ours, tried = fit().log_likelihood, []
        for tolerance in (1e-3, 1e-5, 1e-7):
            options = {
                "covariance_type": "spherical",
                "tol": tolerance,
                "max_iter": 300,
                "random_state": seed,
            }
            peer = GaussianMixture(size, **options)
            took = seconds(partial(peer.fit, column), 5) if n < 10_000 else once(partial(peer.fit, column))
            tried.append((took, n * peer.score(column)))
            if tried[-1][1] > ours - _CLOSE:
                break
        theirs, reached = next(one for one in tried if one[1] > tried[-1][1] - _CLOSE)
        default, one_start = seconds(fit), seconds(partial(fit, starts=1))
        ratios.append((theirs / default, theirs / one_start))
        yield [
            f"K = {size}, {job.shape}",
            1000 * default,
            1000 * theirs,
            *ratios[-1],
            round(ours - reached, 3),
        ]


@click.command(help=__doc__)
@click.option("--seed", default=1)
def main(seed):
    warnings.simplefilter("ignore")
    for n in (1000, 100_000):
        ratios = []
        header = ["Ours, ms", "scikit-learn, ms", "Ratio", "With one start", "Our gain in log likelihood"]
        print_table([f"n = {n:,}", *header], rows(n, seed, ratios))
        print("Ratio: {}. With one start: {}.\n".format(*map(spread, zip(*ratios, strict=True))))


if __name__ == "__main__":
    main()
