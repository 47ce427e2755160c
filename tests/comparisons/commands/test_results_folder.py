"""Earlier results stay whole, whatever happens to a later run."""

import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Barrier

import click
import numpy as np
import pytest

from comparisons import read_draws
from comparisons.commands.job import Job
from comparisons.commands.report import report
from tests.comparisons.commands.draws_commands import run

FIRST = Path("ppl-mixture-results/report-1/report.html")


@pytest.fixture(autouse=True)
def _beside_some_draws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", mu=np.random.default_rng(1).normal(size=(4, 500)))


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextmanager
def room_for(size):
    """The kernel fails any write past `size` bytes of a file, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_each_run_gets_the_next_number():
    run("report a.npz")
    first = FIRST.read_bytes()
    Path("ppl-mixture-results/report-9").mkdir()
    assert "report-10" in run("report a.npz --warmup 5").stdout
    assert FIRST.read_bytes() == first


def test_runs_that_start_together_never_share_a_folder():
    start = Barrier(8)

    def claim(number):
        start.wait()
        with click.Context(report):
            path = Job().path
            if number % 2:  # The others fail, and clear their folders away meanwhile.
                path.write_text(str(number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(claim, range(200)))
    assert sorted(int(path.read_text()) for path in Path().rglob("*.html")) == list(range(1, 200, 2))


@pytest.mark.parametrize("out", ["", f"--out {FIRST}"])
def test_an_interrupt_or_a_full_disk_changes_nothing(out, monkeypatch):
    run("report a.npz")
    before = everything()
    with room_for(20_000):
        full = run(f"report a.npz --warmup 5 {out}")
    assert (full.exit_code, everything()) == (2, before)
    assert "report.html" in full.stderr
    assert "R-hat" in full.stdout

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    assert (run(f"report a.npz --warmup 5 {out}").exit_code, everything()) == (130, before)


def test_a_full_disk_leaves_saved_draws_whole():
    """In a process of its own, since HDF5 can crash after a failed write."""
    script = """
import resource
from comparisons import read_draws, save_draws

save_draws(read_draws("a.npz"), "run.nc")
for size in (100, 5000, 20_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, 20_000))
    try:
        save_draws(read_draws("a.npz", warmup=5), "run.nc")
    except OSError as error:
        print(error.filename)
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["run.nc"] * 3, "")
    assert np.array_equal(read_draws("run.nc")["posterior"]["mu"], np.load("a.npz")["mu"])
    assert sorted(map(str, everything())) == ["a.npz", "run.nc"]
