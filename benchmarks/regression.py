"""The regression fits beside statsmodels, scikit-learn, glum and R, on the same simulated data.

Each time is the best of several. scikit-learn has no standard errors, and is excused from them. Peers that
take arrays get their column of ones ready made. Every fit's first slope must equal ours.
"""

import argparse
import math
import subprocess
import tempfile
import time
import timeit
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from scipy import special
from sklearn import linear_model
from sklearn.feature_selection import SequentialFeatureSelector

from benchmarks.timing import machine, print_table
from handwritten import glm, lasso, lm, stepwise

OURS = "ours"
TASKS = ("linear", "stepwise", "lasso", "poisson", "logistic")
COUNT_TASKS = ("negative binomial", "zero-inflated")


class Entry(NamedTuple):
    task: str
    interface: str
    name: str
    work: Callable[[], Any]
    """Returns the first slope, where the task has one answer."""


def simulate(n: int, p: int) -> pd.DataFrame:
    """Correlated predictors, of which every other one matters."""
    rng = np.random.default_rng([n, p])
    x = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    eta = x @ (np.resize([1.0, 0.0, -0.7, 0.0], p) / math.sqrt(p))
    rate = np.exp(0.7 + 0.7 * eta)
    responses = {
        "linear": 1 + eta + rng.standard_normal(n),
        "poisson": rng.poisson(rate),
        "logistic": rng.random(n) < special.expit(1.5 * eta - 0.3),
        "spread": rng.poisson(rate * rng.gamma(2, 0.5, n)),
        "inflated": rng.poisson(rate) * (rng.random(n) > special.expit(0.5 * x[:, 1] - 1)),
    }
    return pd.DataFrame({f"x{j + 1}": x[:, j] for j in range(p)} | responses, dtype=float)


def entries(frame: pd.DataFrame, p: int) -> Iterator[Entry]:
    x, terms = np.ascontiguousarray(frame.iloc[:, :p]), " + ".join(frame.columns[:p])
    x1, y, formula = sm.add_constant(x), frame["linear"].to_numpy(), f"linear ~ {terms}"

    yield Entry("linear", "formula", OURS, lambda: _ours(lm(formula, frame)))
    yield Entry("linear", "formula", "statsmodels", lambda: _statsmodels(smf.ols(formula, frame).fit()))
    yield Entry("linear", "arrays", OURS, lambda: _ours(lm(x, y)))
    for method in ("pinv", "qr"):
        yield Entry("linear", "arrays", "statsmodels", lambda m=method: _statsmodels(sm.OLS(y, x1).fit(m)))
    plain, normal_equations = linear_model.LinearRegression(), linear_model.Ridge(0, solver="cholesky")
    yield Entry("linear", "arrays", "scikit-learn", lambda: plain.fit(x, y).coef_)
    yield Entry("linear", "arrays", "scikit-learn Ridge(0)", lambda: normal_equations.fit(x, y).coef_)

    yield Entry("stepwise", "arrays", OURS, lambda: stepwise(x, y).terms and None)
    if len(y) < 10_000:  # It refits every candidate, which takes minutes on the large data.
        selector = SequentialFeatureSelector(linear_model.LinearRegression(), tol=1e-3, cv=2)
        yield Entry("stepwise", "arrays", "scikit-learn", lambda: selector.fit(x, y) and None)
    yield Entry("lasso", "arrays", OURS, lambda: lasso(x, y, seed=1).coef.size and None)
    for model in (linear_model.LassoCV(cv=10, precompute=True), linear_model.LassoLarsCV(cv=10)):
        yield Entry("lasso", "arrays", "scikit-learn", lambda m=model: m.fit(x, y) and None)

    for task in ("poisson", "logistic"):
        yield from _glm_entries(task, frame, x, x1, f"{task} ~ {terms}")
    spread, inflated = f"spread ~ {terms}", f"inflated ~ {terms} | x1 + x2"
    yield Entry("negative binomial", "formula", OURS, lambda: _ours(glm(spread, frame, "negative_binomial")))
    yield Entry(
        "zero-inflated", "formula", OURS, lambda: _ours(glm(inflated, frame, "zero_inflated_poisson"))
    )


def _glm_entries(task: str, frame: pd.DataFrame, x: Any, x1: Any, formula: str) -> Iterator[Entry]:
    y, newton = frame[task].to_numpy(), {"solver": "newton-cholesky", "tol": 1e-6}
    if task == "poisson":
        family, direct, scikit = "poisson", sm.Poisson, linear_model.PoissonRegressor(alpha=0, **newton)
    else:
        family, direct, scikit = "binomial", sm.Logit, linear_model.LogisticRegression(C=np.inf, **newton)
    iterated = getattr(sm.families, family.capitalize())()

    def by_glum() -> Any:
        fit = GeneralizedLinearRegressor(family=family, alpha=0, solver="irls-ls", gradient_tol=1e-6).fit(
            x, y
        )
        fit.std_errors(x, y, dispersion=1, robust=False, expected_information=True)
        return fit.coef_

    yield Entry(task, "formula", OURS, lambda: _ours(glm(formula, frame, family)))
    yield Entry(
        task, "formula", "statsmodels", lambda: _statsmodels(direct.from_formula(formula, frame).fit(disp=0))
    )
    yield Entry(task, "arrays", OURS, lambda: _ours(glm(x, y, family)))
    yield Entry(
        task, "arrays", "statsmodels", lambda: _statsmodels(direct(y, x1, check_rank=False).fit(disp=0))
    )
    if len(y) < 10_000:  # On the large data its GLM class is the slower of its two by far.
        yield Entry(task, "arrays", "statsmodels", lambda: _statsmodels(sm.GLM(y, x1, iterated).fit()))
    yield Entry(task, "arrays", "scikit-learn", lambda: scikit.fit(x, y).coef_)
    yield Entry(task, "arrays", "glum", by_glum)


def _ours(fit: Any) -> Any:
    return (fit.coef, fit.se)[0].array[1]


def _statsmodels(fit: Any) -> Any:
    return np.asarray((fit.params, fit.bse)[0])[1]


def best_time(work: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, float]:
    began = clock()
    answer = work()
    first = clock() - began
    timer = timeit.Timer(work, timer=clock)
    second = timer.timeit(1)
    count = math.ceil(0.03 / max(second, 1e-5))
    later = [] if second > 0.7 else [seconds / count for seconds in timer.repeat(5, count)]
    return min(first, second, *later), math.nan if answer is None else float(np.ravel(answer)[0])


def r_times(frame: pd.DataFrame, p: int, tasks: tuple[str, ...], cpu: bool) -> Iterator[tuple[Any, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_numpy().T.tofile(path := Path(folder) / "data")
        script = Path(__file__).with_name("regression_peers.R")
        command = ["Rscript", script, path, len(frame), p, "cpu" if cpu else "wall", *tasks]
        output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout
    for line in output.splitlines():
        task, interface, name, seconds, slope = line.strip().split("\t")
        yield task, interface, name, float(seconds), float(slope.replace("NA", "nan"))


def peak_memory(work: Callable[[], Any], design_bytes: int) -> float:
    """The caller's own copy of the design, and all that the fit allocates, in designs."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1 + peak / design_bytes


def rows_for(n: int, p: int, tasks: tuple[str, ...], cpu: bool) -> Iterator[list[object]]:
    frame, clock = simulate(n, p), time.process_time if cpu else time.perf_counter
    chosen = [entry for entry in entries(frame, p) if entry.task in tasks]
    found = [(*entry[:3], *best_time(entry.work, clock)) for entry in chosen]
    times = pd.DataFrame(
        [*found, *r_times(frame, p, tasks, cpu)], columns=[*Entry._fields[:3], "seconds", "slope"]
    )
    for entry in (entry for entry in chosen if entry.name == OURS):
        group = times[(times["task"] == entry.task) & (times["interface"] == entry.interface)]
        np.testing.assert_allclose(group["slope"], group["slope"].iloc[0], rtol=1e-3, err_msg=str(group))
        best = 1000 * group.groupby("name")["seconds"].min().sort_values()
        peers = best.drop(OURS)
        others = ", ".join(f"{name} {ms / best[OURS]:.1f}" for name, ms in peers.iloc[1:].items())
        memory = peak_memory(entry.work, 8 * n * (p + 1)) if n > 10_000 else ""
        fastest = [peers.index[0], peers.iloc[0], peers.iloc[0] / best[OURS]]
        yield [entry.task, f"{n:,} x {p}", entry.interface, best[OURS], *fastest, others, memory]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="Count CPU time, as on a busy machine.")
    parser.add_argument("--small", action="store_true", help="Only 200 x 5.")
    parser.add_argument(
        "--full", action="store_true", help="MASS and pscl on 500,000 rows too: minutes more."
    )
    options = parser.parse_args()
    jobs = [(200, 5, TASKS + COUNT_TASKS)]
    if not options.small:
        jobs += [(500_000, 20, TASKS), (500_000 if options.full else 50_000, 20, COUNT_TASKS)]
    warnings.simplefilter("ignore")
    print(f"{machine()}\n")
    header = [
        "Task",
        "Size",
        "From",
        "Ours, ms",
        "Fastest peer",
        "ms",
        "Ratio",
        "Other ratios",
        "Peak memory / design",
    ]
    print_table(header, (row for job in jobs for row in rows_for(*job, options.cpu)))


if __name__ == "__main__":
    main()
