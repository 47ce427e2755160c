"""The program as a process: how it is installed, how it fails, and what it leaves behind."""

import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import click
import numpy as np
import psutil
import pytest

from comparisons import read_draws, save_draws
from tests.comparisons.commands.draws_commands import refusal, run

ROOT = Path(__file__).parents[3]
PROGRAM = [sys.executable, "-c", "from comparisons.commands.main import program; program()"]
SYSTEM_PYTHON = Path("/usr/bin/python3")


@pytest.fixture(autouse=True)
def _beside_some_draws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", mu=np.random.default_rng(1).normal(size=(4, 500)))


def files():
    return sorted(str(path) for path in Path().rglob("*"))


def test_the_readmes_commands_work_on_a_python_that_the_system_manages():
    """With a stand-in for uv, so that nothing is downloaded."""
    Path("wheels").mkdir()
    with zipfile.ZipFile("wheels/uv-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("uv.py", "")
        script = zipfile.ZipInfo("uv-1.data/scripts/uv")
        script.external_attr = 0o100755 << 16
        wheel.writestr(script, '#!/bin/sh\necho "$@"\n')
        wheel.writestr("uv-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: uv\nVersion: 1\n")
        wheel.writestr("uv-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("uv-1.dist-info/RECORD", "")
    environment = {"PATH": f"{SYSTEM_PYTHON.parent}:/bin", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheels"}

    def shell(line):
        return subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)

    if "externally-managed" not in shell("python3 -m pip install --dry-run uv").stderr:
        pytest.skip("This system has no Python with pip that it manages.")
    lines = re.search(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1].splitlines()
    assert [shell(line).stdout for line in lines] == ["run ppl-mixture compare\n", "run pytest -n 2\n"]


def test_threads_never_meet_a_half_imported_jax():
    """ArviZ imports it lazily, and SciPy asks for `jax.Array`. This one is as slow as the real one."""
    Path("jax.py").write_text("import time\ntime.sleep(0.5)\nclass Array: ...\n")
    script = """
import sys, lazy_loader
from handwritten.mcmc.threads import run_chains
lazy_loader.load("jax")
run_chains(lambda *_: sys.modules["jax"].Array, chains=2, iterations=1, label="")
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


class Panic(BaseException):
    """As Rust's, through nutpie."""


@pytest.mark.parametrize(
    "failure",
    [
        ZeroDivisionError(),
        EOFError(),
        Panic(),
        SystemExit(0),
        SystemExit(1),
        click.Abort(),
        click.FileError("a"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("line", ["report a.npz", "--help"])
def test_no_failure_has_the_status_of_a_verdict(failure, line, monkeypatch):
    def fail(*_):
        raise failure

    monkeypatch.setattr("comparisons.commands.main.import_module", fail)
    assert run(line).exit_code in (2, 70, 130)


def test_a_closed_pipe_is_no_verdict():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*PROGRAM, "report", "a.npz"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_file_on_which_hdf5_would_spin_is_refused():
    save_draws(read_draws("a.npz"), "run.nc")
    content = bytearray(Path("run.nc").read_bytes())
    first_object = content.find(b"GCOL") + 16
    content[first_object : first_object + 64] = bytes(64)
    Path("run.nc").write_bytes(content)
    assert "run.nc is damaged" in refusal("report run.nc")


SLOW_SAMPLER = """
import multiprocessing, pathlib, time
import pymc as pm

with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu"), observed=[0.5])

def step(state, data, rng):
    if multiprocessing.parent_process():
        pathlib.Path("began").touch()
        time.sleep(600)
    return {"mu": rng.normal(data["y"][0] / 2, 0.5**0.5)}
"""


def test_sigterm_leaves_no_worker_no_folder_and_no_temporary_file():
    Path("sampler.py").write_text(SLOW_SAMPLER)
    Path("temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(Path("temporary").absolute()), "PYTHONDONTWRITEBYTECODE": "1"}
    command = subprocess.Popen([*PROGRAM, "validate", "sampler.py", "--jobs", "2"], env=environment)
    while not Path("began").exists():
        assert command.poll() is None
        time.sleep(0.1)
    children = psutil.Process(command.pid).children(recursive=True)
    command.terminate()
    assert command.wait() == -signal.SIGTERM
    left = [child for child in psutil.wait_procs(children, timeout=15)[1] if child.status() != "zombie"]
    for child in left:
        child.kill()
    assert (len(children) >= 2, left) == (True, [])
    assert files() == ["a.npz", "began", "sampler.py", "temporary"]


def test_sigterm_while_the_report_is_written_leaves_nothing():
    script = f"import os; os.fsync = lambda _: os.kill(os.getpid(), 15); {PROGRAM[-1]}"
    done = subprocess.run([*PROGRAM[:-1], script, "report", "a.npz"], capture_output=True)
    assert (done.returncode, done.stderr, files()) == (-signal.SIGTERM, b"", ["a.npz"])
