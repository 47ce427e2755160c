"""Each command as a user runs it: cold and warm, on large data, and `compare` against a plain script."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.timing import print_table, run_measured
from ppl_mixture import example_data

COMMAND = str(Path(sys.executable).with_name("ppl-mixture"))
ROOT = Path(__file__).parents[1]
# The least that `compare` reaches for its reference on these data.
_ESS = 8000


def measured(folder, line, repeats=3, **options):
    """The median seconds and peak MB of a command that does its work, whatever its verdict."""
    runs = [run_measured([COMMAND, *line.split()], cwd=folder, **options) for _ in range(repeats)]
    assert {status for *_, status in runs} <= ({2} if line.endswith("--bad") else {0, 3}), line
    return tuple(statistics.median(column) for column in list(zip(*runs, strict=True))[:2])


def data_file(folder, n):
    pd.Series(example_data(n, 1)).to_csv(folder / f"{n}.csv", index=False, header=False)
    return f"{n}.csv"


def start_up(folder):
    imports = statistics.median(
        run_measured([sys.executable, "-c", "import pymc, arviz"])[0] for _ in range(5)
    )
    for line in ("--help", "compare --help", "compare --bad"):
        took = measured(folder, line, 5, stderr=subprocess.DEVNULL)[0]
        yield [line, took, imports, took / imports]


def cold_and_warm(folder):
    rng = np.random.default_rng(1)
    pd.DataFrame({"x": rng.normal(size=1000), "y": rng.poisson(3, 1000)}).to_csv(
        folder / "t.csv", index=False
    )
    data = data_file(folder, 1000)
    lines = [
        f"compare {data}",
        f"sample {data} --out a.nc",
        "report a.nc",
        f"check a.nc --against {data} -k 2",
    ]
    lines += [f"choose {data}", f"classify {data}", f"validate {ROOT / 'examples' / 'regression.py'}"]
    for line in [*lines, "regress t.csv y~x", "regress t.csv y~x --family poisson", "lesson two-ways"]:
        with tempfile.TemporaryDirectory() as cache:
            empty = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
            cold, warm = (
                measured(folder, line + " --seed 1" * (line != "report a.nc"), 1, env=empty)[0]
                for _ in range(2)
            )
        yield [line.replace(f"{ROOT}/", ""), cold, warm]


def plain_seconds(folder, data, draws):
    """A shorter run than an ESS of 8,000 needs is scaled up, in its sampling time alone."""
    command = [sys.executable, "-m", "benchmarks.plain_script", folder / data, str(draws), folder]
    began = time.perf_counter()
    sampling, ess = map(
        float, subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout.split()
    )
    return time.perf_counter() - began + sampling * (_ESS / ess - 1) * draws / (draws + 400)


def against_a_script(folder):
    plain_seconds(folder, data_file(folder, 1000), 100)  # fills its cache
    for n, draws in ((1000, 5000), (100_000, 600)):
        data = data_file(folder, n)
        mine, theirs = measured(folder, f"compare {data} --seed 1")[0], plain_seconds(folder, data, draws)
        yield [n, mine, theirs, theirs / mine]


def growth(folder):
    for n in (1000, 1_000_000, 10_000_000):
        data = data_file(folder, n)
        jobs = (f"compare {data} --seed 1", f"sample {data} --seed 1 --out b.nc")
        yield [n, 8 * n / 1e6, *(number for job in jobs for number in measured(folder, job, 1 + (n < 1e7)))]


PARTS = {
    "start-up": (["Command", "Seconds", "import pymc, arviz", "Share"], start_up),
    "script": (["n", "compare, s", "A plain script, s", "Ratio"], against_a_script),
    "growth": (["n", "Data, MB", "compare, s", "Peak MB", "sample, s", "Peak MB"], growth),
    "cold": (["Command", "First run, s", "Later runs, s"], cold_and_warm),
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts):
    with tempfile.TemporaryDirectory() as folder:
        measured(folder, "compare --seed 1", 1)
        for header, rows in (PARTS[name] for name in parts or PARTS):
            print_table(header, rows(Path(folder)))


if __name__ == "__main__":
    main()
