"""Random valid models and data, many of them awkward, through the default `compare`.

Where enumeration gives the exact posterior, each run of an "agree" is held to it too.
"""

import multiprocessing
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import click
import numpy as np

from comparisons import compare, compare_samplers, enumerate_posterior
from ppl_mixture import Mixture, with_defaults

_ENUMERATED = 200_000


def draw_data(rng, components):
    n = int(rng.choice([2, 3, 5, 8, 10, 30, 100, 400, 3000, 50_000], p=[0.08] * 5 + [0.16] * 3 + [0.06] * 2))
    clusters = max(1, components + int(rng.choice([-1, 0, 0, 0, 0, 1])))
    centres = np.cumsum(rng.choice([2.5, 5, 10, 300], clusters, p=[0.2, 0.4, 0.3, 0.1]))
    members = rng.choice(clusters, n, p=rng.dirichlet(np.full(clusters, 5.0)))
    x = rng.normal(centres[members], np.exp(rng.normal(0, 0.4, clusters))[members])
    if rng.random() < 0.15:
        x = np.round(x * 2) / 2
    x[0] += 1.0 if np.ptp(x) == 0 else 40.0 * (rng.random() < 0.1)
    scale = 10.0 ** rng.choice([0, 0, 0, -9, -3, 4, 12])
    return scale * (x + rng.choice([0, 0, 0, 1e6])), scale


def draw_case(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([1, 2, 3, 4], p=[0.1, 0.55, 0.27, 0.08]))
    x, scale = draw_data(rng, size)
    settings = {}

    def sometimes(chance, **given):
        settings.update(given if rng.random() < chance else {})

    sometimes(0.25, weights=rng.dirichlet(np.full(size, 4.0)))
    sometimes(
        0.25, variances=scale**2 * np.exp(rng.normal(0, 0.5, rng.choice([1, size])).repeat(size)[-size:])
    )
    unit = scale**-2 if "variances" in settings else 1.0
    if "weights" not in settings:
        sometimes(0.3, concentration=rng.choice([0.05, 0.5, 4, 100]))
    if "variances" not in settings:
        sometimes(0.3, variance_dof=rng.choice([0.5, 2, 10, 200]))
        sometimes(0.12, shared_variance=True)
        sometimes(0.12, independent_means=True)
        unit = scale**-2 if "independent_means" in settings else 1.0
    sometimes(0.3, prior_precision=unit * rng.choice([1e-6, 1e-2, 1, 50]))
    sometimes(0.15, prior_mean=x.mean() + x.std() * rng.normal(size=size))
    return Mixture(size, **settings), x


def outcome(seed):
    """The verdict, or what went wrong; and a line about the case."""
    (model, x), began = draw_case(seed), time.process_time()
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            result = compare_samplers(model, x, seed=seed)
        found, why = str(result.verdict), result.reason
        runs = {name: diagnosis.run for name, diagnosis in result.diagnoses.items()}
        if any(values.isnull().any() for run in runs.values() for values in run["posterior"].values()):
            found = "NaN"
        elif (
            found == "agree"
            and len(x) * np.log(model.components) < np.log(_ENUMERATED)
            and not (model.independent_means or with_defaults(model, x).rounded)
        ):
            exact = enumerate_posterior(with_defaults(model, x), x).sample(seed=seed)
            check = compare({"metropolis": runs["metropolis"], "exact": exact}, level=1e-5)
            found, why = ("wrong agree" if check.verdict == "disagree" else "agree, and exact"), check.reason
    except Exception as error:
        found, why = "crash", repr(error)
    settings = ", ".join(name for name in model.to_dict() if name != "components")
    took = time.process_time() - began
    return found, f"{seed}: {found}, {took:.0f} s; K = {model.components}, n = {len(x)}; {settings}; {why}"


@click.command(help=__doc__)
@click.option("--seed", default=0, help="Of the first case.")
@click.option("--count", default=500)
@click.option("--jobs", default=2)
@click.option("--verbose", is_flag=True, help="Print the cases that agree too.")
def main(seed, count, jobs, verbose):
    tally = Counter()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for found, line in pool.map(outcome, range(seed, seed + count)):
            tally[found] += 1
            if verbose or not found.startswith("agree"):
                print(line, flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()
