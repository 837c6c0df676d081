"""Paths and rates are the same on any executor, and on a cluster that loses a worker."""

import json
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_double_well, replace_problem_fields
from distributed import Client, LocalCluster
from openmmdoob_arguments import main
from oracles import assert_same_paths


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr("openmmdoob.sampling.controlled._MAX_SHARD_SIZE", 64)
    monkeypatch.setattr("openmmdoob.sampling.exact.MAX_SHARD_SIZE", 40)


@pytest.fixture(scope="module")
def well_model():
    transition = doob.Transition(*create_double_well(barrier=12), friction=5, duration=2)
    return doob.train(transition, device="cpu")


@pytest.fixture(scope="module")
def dask_client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=["threads", "processes"])
def executor(request):
    if request.param == "threads":
        pool = ThreadPoolExecutor(3)
    else:
        pool = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    with pool:
        yield pool


@pytest.mark.parametrize(
    ("model_name", "kind"),
    [
        ("model", "guided"),
        ("mixture_model", "gaussian"),
        ("valley_model", "exact"),
        ("well_model", "exact"),
    ],
)
def test_parallel_paths_equal_serial_paths(executor, model_name, kind, request):
    model = request.getfixturevalue(model_name)
    paths = doob.sample(model, 130, kind, stride=50, executor=executor)
    assert_same_paths(paths, doob.sample(model, 130, kind, stride=50))
    assert len(np.unique(paths.positions[:, -1], axis=0)) > 120


@pytest.mark.parametrize(
    ("model_name", "relative_error"), [("valley_model", 0.015), ("well_model", 0.05)]
)
def test_rate_is_distributed_and_equals_serial_rate(
    executor, model_name, relative_error, request, monkeypatch
):
    model = request.getfixturevalue(model_name)
    monkeypatch.setattr(executor, "submit", Mock(wraps=executor.submit))
    estimate = doob.rate(model, seed=1, relative_error=relative_error, executor=executor)
    expected = doob.rate(model, seed=1, relative_error=relative_error)
    assert estimate.to_json() == expected.to_json()
    assert estimate.converged and executor.submit.call_count > 3


def test_paths_equal_serial_paths_after_worker_is_killed(dask_client, model_file, tmp_path):
    worker_pid = next(iter(dask_client.run(os.getpid).values()))
    shard_counts_at_kill = []

    def kill_worker():
        while len(list(tmp_path.glob("shards/*.npz"))) < 10:
            time.sleep(0.005)
        os.kill(worker_pid, signal.SIGKILL)
        shard_counts_at_kill.append(len(list(tmp_path.glob("shards/*.npz"))))

    threading.Thread(target=kill_worker, daemon=True).start()
    command = ["sample", str(model_file), "--paths", "4000", "--stride", "50"]
    command += ["--out", str(tmp_path), "--scheduler", dask_client.scheduler.address]
    assert main(command) == 0
    assert shard_counts_at_kill[0] < 40
    assert worker_pid not in dask_client.run(os.getpid).values()
    expected = doob.sample(doob.load(model_file), 4000, stride=50)
    assert_same_paths(doob.load_paths(tmp_path), expected)


def test_rate_on_dask_cluster_equals_serial_rate(dask_client, valley_model, tmp_path, capsys):
    model_path, scheduler_path = tmp_path / "model.pt", tmp_path / "scheduler.json"
    valley_model.save(model_path)
    scheduler_path.write_text(json.dumps({"address": dask_client.scheduler.address}))
    command = ["rate", str(model_path), "--relative-error", "0.04", "--json"]
    assert main([*command, "--scheduler", str(scheduler_path)]) == 0
    expected = doob.rate(valley_model, relative_error=0.04)
    assert json.loads(capsys.readouterr().out)["probability"] == expected.probability
    estimate = doob.rate(valley_model, relative_error=0.04, executor=dask_client)
    assert estimate.probability == expected.probability


def test_rejects_unpicklable_force(external_field_model):
    system = openmm.XmlSerializer.clone(external_field_model.transition.system)
    system.addForce(openmm.PythonForce(lambda _: (0.0, np.zeros((1, 3)))))
    with ProcessPoolExecutor(1) as pool, pytest.raises(doob.InputError, match="not a lambda"):
        doob.sample(replace_problem_fields(external_field_model, system=system), 1, executor=pool)


def test_rejects_string_as_executor(external_field_model):
    with pytest.raises(doob.InputError, match="executor must be"):
        doob.sample(external_field_model, 1, executor="tcp://127.0.0.1:8786")
