"""Forked workers do not deadlock, and a cluster's failure is reported in one line."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from openmmdoob.core.isolation import ForkSafeExecutor

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

TIMEOUT_SECONDS = 60
CLUSTER_SCRIPT = """
import sys
from distributed import LocalCluster
with LocalCluster(
    n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1",
    dashboard_address=None, silence_logs=50,
) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""


@contextmanager
def create_fork_executor():
    """The worker is killed after TIMEOUT_SECONDS, so that a deadlock fails the test."""
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, context, start_watchdog) as executor:
        yield executor


def start_watchdog():
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(TIMEOUT_SECONDS)


def test_forked_worker_evaluates_openmm_pme_without_deadlock(solvated_model, tmp_path):
    system = openmm.XmlSerializer.clone(solvated_model.transition.system)
    for force in system.getForces():
        if isinstance(force, openmm.NonbondedForce):
            force.setExceptionsUsePeriodicBoundaryConditions(True)
    solvated_model.save(tmp_path / "model.pt")
    model = doob.load(tmp_path / "model.pt", system)
    assert model.transition.dynamics.forces.pooled
    expected = doob.sample(model, 1, device="cpu")  # starts OpenMM's FFT threads before the fork
    with create_fork_executor() as executor:
        paths = doob.sample(model, 1, device="cpu", executor=executor)
    # OpenMM's CPU PME rounds differently in each run, and the difference grows along the path.
    np.testing.assert_allclose(paths.positions[:, :10], expected.positions[:, :10], atol=1e-4)
    assert not paths.blew_up.any()


def test_fork_safe_executor_propagates_errors_and_restarts_subprocess():
    with create_fork_executor() as pool:
        executor = ForkSafeExecutor(pool)
        with pytest.raises(ValueError, match="invalid literal"):
            executor.submit(int, "text").result()
        with pytest.raises(BrokenExecutor, match="status 3"):
            executor.submit(os._exit, 3).result()
        assert executor.submit(os.getppid).result() == pool.submit(os.getpid).result()


def test_lost_scheduler_connection_prints_one_error_line(model_file, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER_SCRIPT], **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        command = [Path(sys.executable).with_name("doob"), "sample", model_file, "--out", tmp_path]
        command += ["--paths", "20000", "--scheduler", address]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                deadline = time.monotonic() + TIMEOUT_SECONDS
                while not any(tmp_path.glob("shards/*.npz")):
                    assert process.poll() is None and time.monotonic() < deadline
                    time.sleep(0.02)
                cluster.kill()
                (line,) = process.communicate(timeout=TIMEOUT_SECONDS)[1].splitlines()
            finally:
                process.kill()
    assert process.returncode == 1
    assert line.startswith(f"doob: error: lost the connection to the Dask scheduler at {address}")
    assert doob.load_paths(tmp_path).reached.any()
