"""EM against scikit-learn's GaussianMixture, on mixtures drawn from a seed.

scikit-learn gets one start, and the loosest tolerance that brings it within 0.01 of our log likelihood, or
failing that of its own best. We use our defaults: many starts, each run to convergence.
"""

import statistics
import warnings
from functools import partial

import click
from sklearn.mixture import GaussianMixture

from benchmarks.timing import figure, print_table, seconds
from benchmarks.workloads import workloads
from handwritten import em
from ppl_mixture import Mixture

_CLOSE = 0.01


def rows(n, seed, ratios):
    for job in workloads(n, seed):
        size, column = job.model.components, job.x[:, None]
        fit = partial(em, Mixture(size), job.x)
        ours, tried = fit().log_likelihood, []
        for tolerance in (1e-3, 1e-5, 1e-7):
            peer = GaussianMixture(
                size, covariance_type="spherical", tol=tolerance, max_iter=300, random_state=seed
            )
            tried.append((peer, n * peer.fit(column).score(column)))
            if tried[-1][1] > ours - _CLOSE:
                break
        peer, theirs = next(one for one in tried if one[1] > tried[-1][1] - _CLOSE)
        times = seconds(fit), seconds(partial(peer.fit, column), 5 if n < 10_000 else 1)
        ratios.append(times[1] / times[0])
        yield [
            f"K = {size}, {job.shape}",
            1000 * times[0],
            1000 * times[1],
            ratios[-1],
            round(ours - theirs, 3),
        ]


@click.command(help=__doc__)
@click.option("--seed", default=1)
def main(seed):
    warnings.simplefilter("ignore")
    for n in (1000, 100_000):
        ratios = []
        header = [f"n = {n:,}", "Ours, ms", "scikit-learn, ms", "Ratio", "Our log likelihood is higher by"]
        print_table(header, rows(n, seed, ratios))
        print(f"Geometric mean {figure(statistics.geometric_mean(ratios))}, from {figure(min(ratios))}.\n")


if __name__ == "__main__":
    main()
