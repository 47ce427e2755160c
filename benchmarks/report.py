"""The report against ArviZ drawing the same figures from all the draws, and our reader against pandas.

ArviZ draws densities, traces, ranks, autocorrelation, ESS growth and pairs, and saves each as PNG. Our
time also covers the tables, the mixture's own plots and writing the page. Neither includes imports.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd

from benchmarks.plain_script import arviz_figures
from benchmarks.timing import machine, once, print_table, seconds
from comparisons import compare, read_table, report
from handwritten import gibbs, metropolis
from ppl_mixture import Mixture

MODEL = Mixture(2)
X = MODEL.simulate(200, mu=(-2, 3), sigma2=(1, 2), weight=(0.35, 0.65), seed=1).x


def reports(folder: Path) -> Iterator[list[object]]:
    for draws in (100, 2000, 100_000):
        runs = {fit.__name__: fit(MODEL, X, draws=draws, seed=1) for fit in (gibbs, metropolis)}
        result = compare(runs)
        ours = once(partial(report, result, folder / "report.html"), time.process_time)
        theirs = once(partial(arviz_figures, runs, folder), time.process_time)
        if draws > 100:  # The first round loads both sides' fonts and modules.
            yield [
                f"4 x {draws:,}",
                ours,
                theirs,
                theirs / ours,
                (folder / "report.html").stat().st_size / 1e6,
            ]


def readers(folder: Path) -> Iterator[list[object]]:
    for rows in (8000, 400_000):
        path = folder / "draws.csv"
        pd.DataFrame(np.random.default_rng(1).normal(size=(rows, 6))).add_prefix("b").to_csv(
            path, index=False
        )
        reads = read_table, pd.read_csv, partial(pd.read_csv, engine="pyarrow")
        yield [rows, *(seconds(partial(read, path)) for read in reads)]


def main() -> None:
    matplotlib.use("agg")
    print(f"{machine()}. Drawing is in CPU seconds, and reading in wall seconds.\n")
    with tempfile.TemporaryDirectory() as folder:
        header = ["Draws of each of two samplers", "Report", "ArviZ's figures", "Times faster", "Page, MB"]
        print_table(header, reports(Path(folder)))
        print_table(
            ["Rows of six floats", "read_table", "pandas", "pandas with Arrow"], readers(Path(folder))
        )


if __name__ == "__main__":
    main()
