"""Replicates on other threads, processes and a Dask cluster, all of which these tests start themselves."""

import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from comparisons import validate
from comparisons.validation import workers
from ppl_mixture.support.errors import InputError
from tests.comparisons.commands.draws_commands import refusal, run
from tests.comparisons.validation.small_models import QUICK, SD, normal_mean

SCRIPT = """
import os, signal
from pathlib import Path
import numpy as np, pymc as pm
import spread_helper

HERE = Path(__file__).parent
with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[0.3, 1.2, -0.4])

def step(state, data):
    if data["y"][0] > 4:  # now and then, and so midway
        try:
            (HERE / "fuse").rename(HERE / "blown")
            os.kill(os.getpid(), signal.SIGKILL)
        except FileNotFoundError:
            pass
    return {"mu": np.random.normal(spread_helper.centre(data["y"]), 0.5)}

def fails(state, data):
    return {"mu": data["x"]}
"""


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "spread_helper.py").write_text("def centre(y):\n    return y.sum() / 4\n")
    (folder / "sampler.py").write_text(SCRIPT)
    return folder / "sampler.py"


def validated(script, options=""):
    return json.loads(
        run(f"validate {script} --seed 1 --max-transitions 8000 --json --no-report {options}").stdout
    )


@pytest.fixture(scope="module")
def serial(script):
    result = validated(script)
    assert result["verdict"] == "agree"
    return result


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler here and two worker processes, which nothing restarts, on loopback."""
    from distributed import LocalCluster

    folder = tmp_path_factory.mktemp("workers")
    with LocalCluster(
        n_workers=0, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
    ) as local:
        command = [sys.executable, "-m", "dask", "worker", local.scheduler_address, "--host", "127.0.0.1"]
        command += ["--nthreads", "2", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        processes = [subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            local.wait_for_workers(2, timeout=120)
            yield local.scheduler_address, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def test_threads_give_the_serial_result_even_with_a_global_generator():
    def step(state, data):
        return {"mu": np.random.normal(data["y"].sum() / 4, SD)}

    with ThreadPoolExecutor(3) as executor:
        spread = validate(normal_mean(), step, executor=executor, **QUICK)
    assert spread.evidence.equals(validate(normal_mean(), step, **QUICK).evidence)
    assert not spread.evidence.equals(validate(normal_mean(), step, **QUICK | {"seed": 2}).evidence)


def test_jobs_give_the_serial_result(script, serial):
    assert validated(script, "--jobs 2") == serial


def test_a_cluster_gives_the_serial_result(script, serial, cluster):
    assert validated(script, f"--scheduler {cluster[0]}") == serial


def test_a_users_exception_comes_back_from_the_cluster(script, cluster):
    result = validated(script, f"--scheduler {cluster[0]} --step fails")
    assert result["verdict"] == "disagree"
    assert "KeyError: 'x'" in result["traceback"]


def test_a_worker_killed_midway_loses_nothing(script, serial, cluster):
    address, processes = cluster
    (script.parent / "fuse").touch()
    assert validated(script, f"--scheduler {address}") == serial
    assert (script.parent / "blown").exists()
    assert [process.poll() for process in processes].count(-9) == 1


def test_a_local_process_that_dies_is_reported(script):
    (script.parent / "fuse").touch()
    assert "The workers could not finish" in refusal(f"validate {script} --seed 1 --jobs 2 --no-report")


def test_an_unreachable_scheduler_is_named(script, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:  # bound, so that nothing else takes the port, but not listening
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert f"No Dask scheduler answers at '{address}'" in refusal(
            f"validate {script} --scheduler {address} --no-report"
        )
        assert "not both" in refusal(f"validate {script} --scheduler {address} --jobs 2 --no-report")


def test_a_scheduler_without_workers_is_named(script, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(workers, "WORKER_SECONDS", 0.3)
    with LocalCluster(
        n_workers=0, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
    ) as empty:
        assert "dask worker" in refusal(
            f"validate {script} --scheduler {empty.scheduler_address} --no-report"
        )


def test_a_sampler_that_cannot_travel_is_named():
    lock = threading.Lock()

    def step(state, data, rng):
        with lock:
            return {"mu": rng.normal()}

    with ThreadPoolExecutor(1) as executor, pytest.raises(InputError, match="cannot be sent"):
        validate(normal_mean(), step, executor=executor)
