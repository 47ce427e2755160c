"""Random rounded data through the default `compare` and `choose`, held to an independent oracle.

`intervals`: is any "agree" contradicted by the oracle's own draws?
`points`: the same data with rounding=0. Does one allocation outweigh a posterior that was agreed on?
`choice`: does one rounded normal get K = 1?
"""

import time
from collections import Counter

import click
import numpy as np

from benchmarks import rounded_oracle as oracle
from comparisons import choose, compare_samplers
from ppl_mixture import Mixture, record_of


def draw_data(seed, clusters):
    """Clusters with sds of 0.4 to 5 steps, on a grid of any step and offset. Also returns the step."""
    rng = np.random.default_rng([seed, clusters])
    sd = np.exp(rng.uniform(np.log(0.4), np.log(5), clusters))
    mu = np.cumsum(rng.uniform(2.5, 7, clusters) * (sd + np.roll(sd, 1)) / 2)
    sizes = [100, 300, 1000] + [10_000] * (clusters == 1)
    members = rng.choice(clusters, rng.choice(sizes), p=rng.dirichlet(np.full(clusters, 8.0)))
    step = rng.choice([1, 1, 0.1, 0.5, 5, 2.54])
    return step * (np.round(rng.normal(mu[members], sd[members])) + rng.choice([0, 0, 0.5, 1000])), step


def agreed(model, x, seed):
    """The verdict, the model as fitted, and each run's draws."""
    result = compare_samplers(model, x, seed=seed)
    runs = [diagnosis.run for diagnosis in result.diagnoses.values()]
    fitted = {name: np.ravel(value)[0] for name, value in record_of(runs[0])["mixture"].items()}
    draws = [
        {name: run["posterior"][name].values.reshape(-1, model.components) for name in model.unknowns}
        for run in runs
    ]
    return result, fitted, draws


def intervals(seed):
    components = 3 if seed % 8 == 7 else 2
    x, step = draw_data(seed, components)
    result, fitted, draws = agreed(Mixture(components), x, seed)
    if result.verdict != "agree":
        return str(result.verdict), result.reason
    # The oracle is told the true step, so a step that was missed or misjudged counts against us.
    rng = np.random.default_rng(seed)
    for effort in ({}, {"particles": 20_000, "moves": 50}):  # the quick run can be the one that is off
        exact = oracle.tempered_draws(x, step, components, fitted, rng, **effort)
        if (gap := max(oracle.largest_gap(run, exact) for run in draws)) <= oracle.ALLOWED:
            return "agree" + (", at the oracle's second try" if effort else ""), f"a gap of {gap:.2f} sd"
    return "contradicted", f"a gap of {gap:.2f} sd, with a step of {fitted['rounding']:g} for {step:g}"


def points(seed):
    x, _ = draw_data(seed, 2)
    result, fitted, draws = agreed(Mixture(2, rounding=0), x, seed)
    if result.verdict != "agree":
        return str(result.verdict), result.reason
    found = oracle.mass_around(draws[-1], x, fitted, np.random.default_rng(seed))
    lead = oracle.heaviest_allocation(x, fitted) - found
    return "contradicted" if lead > 1 else "agree", f"the heaviest allocation leads by {lead:.1f}"


def choice(seed):
    result = choose(draw_data(seed, 1)[0], seed=seed)
    return f"K = {result.components}", f"with a step of {result.model.rounding:g}"


PARTS = {"intervals": (intervals, 200), "points": (points, 50), "choice": (choice, 200)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--seed", default=0, help="Of the first case.")
@click.option("--count", type=int, help="Cases for each part. Default: 200, and 50 for `points`.")
@click.option("--verbose", is_flag=True, help="Print the cases that end as they should too.")
def main(parts, seed, count, verbose):
    for part in parts or PARTS:
        (outcome, usual), tally, began = PARTS[part], Counter(), time.process_time()
        for case in range(seed, seed + (count or usual)):
            found, why = outcome(case)
            tally[found] += 1
            if verbose or found not in ("agree", "K = 1"):
                print(f"{part} {case}: {found}; {why}", flush=True)
        print(f"{part}: {dict(tally)}, in {time.process_time() - began:.0f} CPU seconds", flush=True)


if __name__ == "__main__":
    main()
