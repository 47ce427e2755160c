"""Every family, sampled by hand and in PyMC: the verdict, and the largest gap between the two densities."""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from pytensor.compile import Mode
from scipy import special

from benchmarks.timing import print_table
from comparisons import compare_regression
from handwritten import regression_log_posterior
from ppl_mixture import Regression, regression_model
from ppl_mixture.reference.densities import natural_log_density

FAMILIES = [
    ("normal ~ x + g", "gaussian", None),
    ("outcome ~ x + g", "binomial", None),
    ("count ~ x + g + offset(log(t))", "poisson", None),
    ("gamma ~ x + g", "gamma", None),
    ("wald ~ x + g", "inverse_gaussian", None),
    ("spread ~ x + g + offset(log(t))", "negative_binomial", None),
    ("inflated ~ x + g + offset(log(t)) | z", "zero_inflated_poisson", None),
]
HARDER = [
    ("normal ~ x + g", "gaussian", "log"),
    ("outcome ~ x + g", "binomial", "cloglog"),
    ("cbind(successes, 10 - successes) ~ x + g", "binomial", "probit"),
    ("count ~ x + g", "poisson", "identity"),
    ("I(1e6 * gamma) ~ I(2000 + x) + g", "gamma", "log"),
    ("I(x > 0.5) ~ x + z", "binomial", None),  # separated
    ("successes ~ x + g", "negative_binomial", None),  # kappa has no finite estimate
    ("count ~ x + offset(log(t)) | 1", "zero_inflated_poisson", None),  # no extra zeros
]


def simulate(n: int, rng: np.random.Generator) -> pd.DataFrame:
    x, z, t, g = rng.random(n), rng.random(n), rng.uniform(0.5, 4, n), rng.choice(list("abc"), n)
    mu = np.exp(0.3 + 0.8 * x + 0.4 * (g == "b"))
    responses = {
        "normal": rng.normal(mu, 0.5),
        "outcome": rng.random(n) < mu / (2 + mu),
        "successes": rng.binomial(10, mu / (2 + mu)),
        "count": rng.poisson(t * mu),
        "gamma": rng.gamma(5, mu / 5),
        "wald": rng.wald(mu, 20),
        "spread": rng.poisson(t * mu * rng.gamma(2, 0.5, n)),
        "inflated": rng.poisson(t * mu) * (rng.random(n) > special.expit(2 * z - 1.5)),
    }
    return pd.DataFrame({"x": x, "z": z, "t": t, "g": g} | responses)


def rows(cases: list[tuple[str, str, str | None]], n: int, seed: int) -> Iterator[list[object]]:
    frame = simulate(n, np.random.default_rng(seed))
    for formula, family, link in cases:
        began, model = time.process_time(), Regression(formula, frame, family, link)
        result = compare_regression(model, seed=seed)
        seconds = time.process_time() - began
        draws = {name: values.to_numpy()[0, :50] for name, values in result.runs["nuts"]["posterior"].items()}
        theirs = natural_log_density(
            regression_model(model), mode=Mode("py", "fast_compile").including("stabilize")
        )
        gap = float(np.abs(regression_log_posterior(model, draws) - theirs(draws)).max())
        bound = result.comparison.largest_not_ruled_out
        yield [family, model.link, formula.replace("|", r"\|"), str(result.verdict), bound, gap, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harder", action="store_true", help="Other links, and fits that have no maximum.")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    header = ["Family", "Link", "Formula", "Verdict", "Not ruled out, sd", "Log density gap", "CPU seconds"]
    print_table(header, rows(HARDER if options.harder else FAMILIES, options.rows, options.seed))


if __name__ == "__main__":
    main()
