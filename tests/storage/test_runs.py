"""Run directories: resuming, rejecting another run, detecting corruption, and lazy reading."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import openmmdoob as doob
import pytest
from cases import scale_gains
from openmmdoob.storage.runs.lock import lock_directory
from openmmdoob_arguments import main
from oracles import assert_same_paths, read_directory

DOOB_COMMAND = Path(sys.executable).with_name("doob")
RUN_SETTINGS = {"n": 100, "seed": 3, "stride": 50}


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr("openmmdoob.sampling.controlled._MAX_SHARD_SIZE", 32)
    monkeypatch.setattr("openmmdoob.sampling.exact.MAX_SHARD_SIZE", 40)


@pytest.fixture
def run_directory(model, tmp_path, small_shards):
    doob.sample(model, **RUN_SETTINGS, out=tmp_path / "run")
    return tmp_path / "run"


def get_shard_path(directory, shard_index):
    return directory / "shards" / f"{shard_index:08}.npz"


def list_shard_files(directory):
    return list(directory.glob("shards/*.npz"))


@pytest.mark.parametrize("kind", ["guided", "gaussian", "exact"])
def test_stored_partial_and_resumed_runs_match_paths_in_memory(
    mixture_model, valley_model, kind, tmp_path, small_shards
):
    model = valley_model if kind == "exact" else mixture_model
    expected = doob.sample(model, 100, kind, stride=30)
    doob.sample(model, 100, kind, stride=30, out=tmp_path)
    assert_same_paths(doob.load_paths(tmp_path), expected)
    for shard_index in (0, 2):
        get_shard_path(tmp_path, shard_index).unlink()
    remaining = doob.load_paths(tmp_path)
    assert not remaining.complete and "UNFINISHED" in str(remaining)
    np.testing.assert_array_equal(remaining.positions[:], expected.positions[remaining.numbers])
    np.testing.assert_array_equal(remaining.max_energy, expected.max_energy[remaining.numbers])
    assert_same_paths(doob.sample(model, 100, kind, stride=30, out=tmp_path), expected)


def test_killed_command_resumes_to_uninterrupted_result(model_file, tmp_path):
    arguments = ["sample", str(model_file), "--paths", "8000", "--out"]
    resumed_directory, reference_directory = tmp_path / "resumed", tmp_path / "reference"
    modification_times = {}
    for shard_count in (1, 4):
        with subprocess.Popen([DOOB_COMMAND, *arguments, resumed_directory]) as process:
            while len(list_shard_files(resumed_directory)) < shard_count and process.poll() is None:
                time.sleep(0.002)
            os.kill(process.pid, signal.SIGKILL)
        for path in list_shard_files(resumed_directory):
            modification_times[path] = path.stat().st_mtime_ns
    assert not doob.load_paths(resumed_directory).complete
    for directory in (resumed_directory, reference_directory):
        assert main([*arguments, str(directory)]) == 0
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    files, expected = read_directory(resumed_directory), read_directory(reference_directory)
    assert files.keys() == expected.keys()
    # The entries of model.zip have timestamps.
    assert all(files[name] == expected[name] for name in expected if name != "model.zip")


def test_full_disk_preserves_finished_shards(model, tmp_path, small_shards, monkeypatch):
    fsync = os.fsync

    def fail_after_two_shards(descriptor):
        if len(list_shard_files(tmp_path)) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*are kept"):
        patch.setattr(os, "fsync", fail_after_two_shards)
        doob.sample(model, 200, stride=50, out=tmp_path)
    assert len(doob.load_paths(tmp_path)) == 64 and len(list(tmp_path.glob("shards/*"))) == 2
    resumed = doob.sample(model, 200, stride=50, out=tmp_path)
    assert_same_paths(resumed, doob.sample(model, 200, stride=50))


def test_peak_memory_is_independent_of_path_count(model, tmp_path, monkeypatch):
    monkeypatch.setattr("openmmdoob.sampling.controlled._MAX_SHARD_SIZE", 64)
    peak_bytes = {}
    for path_count in (256, 2560):
        tracemalloc.start()
        str(doob.sample(model, path_count, stride=5, out=tmp_path / str(path_count)))
        peak_bytes[path_count] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    position_bytes = 2560 * 101 * 22 * 12
    assert peak_bytes[2560] < 1.5 * peak_bytes[256] < position_bytes / 3


@pytest.mark.parametrize(
    ("changes", "gain_scale", "message"),
    [
        ({"seed": 4}, 1, r"differs in seed \(3\)"),
        ({"n": 101}, 1, r"differs in the number of paths \(100\)"),
        ({"stride": 25}, 1, "differs in stride"),
        ({"kind": "gaussian"}, 1, "differs in kind"),
        ({"channel": 0}, 1, "differs in channel"),
        ({}, 0.9, "differs in the model"),
    ],
)
def test_different_run_requires_overwrite(model, run_directory, changes, gain_scale, message):
    sample_paths = partial(doob.sample, scale_gains(model, gain_scale), **RUN_SETTINGS | changes)
    (run_directory / "notes.txt").write_text("user data")
    before = read_directory(run_directory)
    with pytest.raises(doob.InputError, match=message):
        sample_paths(out=run_directory)
    assert read_directory(run_directory) == before
    doob.load_paths(run_directory).export(run_directory, indices=[0])
    sample_paths(out=run_directory, overwrite=True)
    assert not list(run_directory.glob("*.xtc"))
    assert_same_paths(doob.load_paths(run_directory), sample_paths())
    assert (run_directory / "notes.txt").read_text() == "user data"


def test_repeating_run_with_reloaded_model_modifies_no_file(model_file, run_directory):
    before = read_directory(run_directory)
    for overwrite in (False, True):
        doob.sample(doob.load(model_file), **RUN_SETTINGS, out=run_directory, overwrite=overwrite)
    assert read_directory(run_directory) == before
    manifest = json.loads(before["manifest.json"])
    assert (manifest["version"], manifest["kind"], manifest["seed"]) == (1, "guided", 3)
    assert len(manifest["model_hash"]) == 64 and "openmm" in manifest["versions"]


def test_failure_before_first_shard_preserves_existing_run(model, run_directory):
    before = read_directory(run_directory)
    with pytest.raises(doob.SamplingError):
        doob.sample(model, 5, "exact", max_evaluations=1e4, out=run_directory, overwrite=True)
    assert read_directory(run_directory) == before


def test_existing_topology_file_requires_overwrite(model, tmp_path):
    (tmp_path / "topology.pdb").write_text("user data")
    with pytest.raises(doob.InputError, match=r"topology\.pdb exists"):
        doob.sample(model, 1, out=tmp_path)


def test_rejects_locked_directory(model, run_directory):
    with lock_directory(run_directory), pytest.raises(doob.InputError, match="another process"):
        doob.sample(model, **RUN_SETTINGS, out=run_directory)


def flip_shard_bit(directory):
    path = get_shard_path(directory, 1)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def duplicate_shard(directory):
    shutil.copy(get_shard_path(directory, 0), get_shard_path(directory, 1))


def edit_manifest(directory, **changes):
    path = directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("corrupt_run", "message"),
    [
        (flip_shard_bit, r"00000001\.npz is damaged"),
        (lambda directory: get_shard_path(directory, 1).write_bytes(b"PK"), "is damaged"),
        (duplicate_shard, "another run"),
        (partial(edit_manifest, seed=9), "has been edited"),
        (partial(edit_manifest, version=2), "newer release"),
        (lambda directory: (directory / "manifest.json").write_text("{"), "is damaged"),
        (lambda directory: (directory / "manifest.json").unlink(), "not a run directory"),
    ],
)
def test_error_identifies_corruption(run_directory, corrupt_run, message):
    corrupt_run(run_directory)
    with pytest.raises(doob.InputError, match=message):
        doob.load_paths(run_directory).positions[:]


def test_positions_are_read_only_from_indexed_shard(run_directory):
    flip_shard_bit(run_directory)
    paths = doob.load_paths(run_directory)
    assert paths.positions.shape == (100, 11, 22, 3) and np.isfinite(paths.positions[70]).all()
