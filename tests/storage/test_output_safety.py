"""A failed write modifies no file, and overwriting removes only files that this package wrote."""

import errno
import fcntl
import itertools
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import mdtraj
import numpy as np
import openmmdoob as doob
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.core.files import FileTransaction
from openmmdoob.storage.export.trajectory_files import write_dcd, write_xtc
from openmmdoob_arguments import main
from oracles import assert_same_paths, read_directory

DOOB_COMMAND = Path(sys.executable).with_name("doob")


@contextmanager
def limit_file_size(byte_count):
    """Writes past `byte_count` fail as on a full disk, in C libraries too."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def run_command(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture
def run_directory(model, tmp_path):
    doob.sample(model, 3, stride=5, out=tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def paths(run_directory):
    return doob.load_paths(run_directory)


@pytest.mark.parametrize("file_format", ["xtc", "dcd"])
@pytest.mark.parametrize("missing_bytes", [1, 700, 9000])
def test_export_to_full_disk_preserves_previous_export(
    run_directory, tmp_path, file_format, missing_bytes, capfd
):
    output_directory = tmp_path / "export"
    command = ["export", run_directory, "--out", output_directory, "--format", file_format]
    assert run_command(*command, "--paths", 1) == 0
    before, name = read_directory(output_directory), f"guided_0001.{file_format}"
    capfd.readouterr()
    with limit_file_size(len(before[name]) - missing_bytes):
        status = run_command(*command, "--paths", 1, "--overwrite")
    assert status == 1 and read_directory(output_directory) == before
    assert capfd.readouterr() == ("", f"doob: error: {output_directory / name}: File too large\n")


@pytest.mark.parametrize("file_format", ["xtc", "dcd"])
@given(
    atom_count=st.integers(1, 40),
    frame_count=st.integers(1, 30),
    has_box=st.booleans(),
    missing_bytes=st.integers(0, 8) | st.integers(0, 5000),
)
def test_trajectory_write_fails_exactly_when_size_limit_is_exceeded(
    file_format, atom_count, frame_count, has_box, missing_bytes
):
    positions = np.random.default_rng(0).random((frame_count, atom_count, 3))
    trajectory = mdtraj.Trajectory(positions, None)
    if has_box:
        trajectory.unitcell_vectors = np.tile(np.eye(3), (frame_count, 1, 1))
    with tempfile.TemporaryDirectory() as directory:
        trajectory.save(reference := Path(directory, f"reference.{file_format}"))
        path, size = Path(directory, "limited"), reference.stat().st_size
        try:
            with limit_file_size(max(0, size - missing_bytes)):
                if file_format == "xtc":
                    write_xtc(trajectory, path)
                else:
                    write_dcd(trajectory, path, 1, 0.002)
        except OSError as error:
            assert missing_bytes > 0 and error.errno == errno.EFBIG
        else:
            assert missing_bytes == 0 and path.stat().st_size == size


@pytest.mark.parametrize("name", ["données 路径", os.fsdecode(b"latin-\xe9")], ids=ascii)
@pytest.mark.parametrize("file_format", ["xtc", "dcd"])
def test_export_accepts_non_ascii_directory_name(run_directory, paths, tmp_path, name, file_format):
    output_directory = tmp_path / name / name
    command = ["export", run_directory, "--out", output_directory, "--format", file_format]
    assert run_command(*command) == 0
    copy = shutil.copytree(output_directory, tmp_path / "copy")
    trajectory = mdtraj.load(copy / f"guided_0002.{file_format}", top=copy / "topology.pdb")
    np.testing.assert_allclose(trajectory.xyz, paths.positions[2], atol=6e-4)


def test_overwrite_preserves_old_run_until_first_shard_is_stored(model, run_directory, paths):
    paths.export(run_directory, indices=[0])
    before = read_directory(run_directory)
    for byte_count in (0, 2000, len(before["model.zip"]) + 1000):
        with limit_file_size(byte_count), pytest.raises(OSError, match="earlier run is unchanged"):
            doob.sample(model, 32, out=run_directory, overwrite=True)
        assert read_directory(run_directory) == before


def test_failure_at_any_rename_rolls_back_to_old_run(model, run_directory, monkeypatch):
    before, replace = read_directory(run_directory), Path.replace
    for failure_index in range(9):  # five old files and four new ones
        call_indices = itertools.count()

        def replace_or_fail(
            source, destination, call_indices=call_indices, failure_index=failure_index
        ):
            if next(call_indices) == failure_index:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return replace(source, destination)

        monkeypatch.setattr(Path, "replace", replace_or_fail)
        with pytest.raises(OSError, match="No space left"):
            doob.sample(model, 1, stride=50, out=run_directory, overwrite=True)
        assert read_directory(run_directory) == before


@pytest.mark.filterwarnings("ignore:The estimate has not converged")
@pytest.mark.parametrize("options", [[], ["--json"]], ids=["text", "json"])
def test_rate_is_printed_if_saving_fails(valley_model, tmp_path, options, capsys):
    valley_model.save(model_path := tmp_path / "model.pt")
    command = ["rate", model_path, "--relative-error", 0.3, "--max-evaluations", 3e6]
    command += ["--out", tmp_path / "rate", *options]
    with limit_file_size(100):
        status = run_command(*command)
    expected = doob.rate(valley_model, relative_error=0.3, max_evaluations=3e6)
    stdout, stderr = capsys.readouterr()
    assert status == 1 and read_directory(tmp_path / "rate") == {}
    assert stderr.splitlines()[-1].startswith("doob: error: the result was not saved")
    if options:
        assert json.loads(stdout)["probability"] == expected.probability
    else:
        assert stdout == f"{expected}\n"


def test_rate_is_saved_if_printing_fails(valley_model, tmp_path):
    valley_model.save(tmp_path / "model.pt")
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [DOOB_COMMAND, "rate", "model.pt", "--max-evaluations", "3e6", "--out", "."]
    process = subprocess.run(command, cwd=tmp_path, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert process.returncode == 1
    _warning, *errors = process.stderr.splitlines()
    assert errors == [b"doob: error: [Errno 32] Broken pipe"]
    assert 0 < json.loads((tmp_path / "rate.json").read_text())["probability"] < 1


def test_export_preserves_edited_topology(paths, run_directory, tmp_path):
    topology_path = tmp_path / "topology.pdb"
    text = (run_directory / "topology.pdb").read_text()
    topology_path.write_text(edited := f"TITLE     edited\n{text}")
    with pytest.raises(doob.InputError, match=r"topology\.pdb exists"):
        paths.export(tmp_path)
    assert topology_path.read_text() == edited
    topology_path.write_text(annotated := f"REMARK   2 annotated\n{text}")
    paths.export(tmp_path)
    assert topology_path.read_text() == annotated
    (run_directory / "topology.pdb").write_text(edited)
    paths.export(run_directory)
    assert (run_directory / "topology.pdb").read_text() == edited


@pytest.mark.parametrize("name", ["paths.csv", "times.csv", "guided_0001.xtc"])
def test_export_rejects_existing_file_name(paths, tmp_path, name):
    (output_directory := tmp_path / "export").mkdir()
    (output_directory / name).write_text("user data")
    with pytest.raises(doob.InputError, match=f"{name} exists"):
        paths.export(output_directory)
    assert read_directory(output_directory) == {name: b"user data"}


def test_overwrite_removes_only_exported_files(model, paths, run_directory):
    paths.export(run_directory, indices=[0, 1])
    user_files = ["guided_0001.dcd", "exact_7.xtc", "rate.json", "report.html"]
    for name in user_files:
        (run_directory / name).write_text("user data")
    paths.export(run_directory, indices=[2], overwrite=True)
    assert [path.name for path in run_directory.glob("guided_*.xtc")] == ["guided_0002.xtc"]
    doob.sample(model, 1, stride=50, out=run_directory, overwrite=True)
    assert not [*run_directory.glob("guided_*.xtc"), *run_directory.glob("*.csv")]
    assert all((run_directory / name).read_text() == "user data" for name in user_files)


def test_run_preserves_files_that_it_does_not_write(valley_model, tmp_path):
    user_files = ["topology.pdb", "paths.csv", "times.csv"]
    for name in user_files:
        (tmp_path / name).write_text("user data")
    doob.sample(valley_model, 1, out=tmp_path)
    doob.sample(valley_model, 2, out=tmp_path, overwrite=True)
    assert all((tmp_path / name).read_text() == "user data" for name in user_files)


def test_overwrite_rejects_shard_file_without_stamp(valley_model, tmp_path):
    (tmp_path / "shards").mkdir()
    np.savez(tmp_path / "shards" / "00000007.npz", data=np.arange(3))
    before = read_directory(tmp_path)
    with pytest.raises(doob.InputError, match="is not a shard of a run"):
        doob.sample(valley_model, 1, out=tmp_path, overwrite=True)
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize("create_entry", [os.mkdir, os.mkfifo])
def test_overwrite_replaces_only_regular_files(model, paths, tmp_path, create_entry):
    create_entry(path := tmp_path / "guided_0001.xtc")
    for write in (lambda: paths.export(tmp_path, overwrite=True), lambda: model.save(path)):
        with pytest.raises(
            doob.InputError, match=r"guided_0001\.xtc is (a directory|not a regular)"
        ):
            write()
    assert sorted(tmp_path.iterdir()) == [path, tmp_path / "run"] and not path.is_file()


def test_resume_removes_only_staging_directories_of_killed_run(model, run_directory):
    for name in (".doob-notes", ".doob-a1b2c3d4", "shards/.doob-0123456789abcdef-0123456789abcdef"):
        (run_directory / name).mkdir()
        (run_directory / name / "notes.txt").write_text("user data")
    with FileTransaction() as concurrent_export:
        concurrent_export.write_bytes(run_directory / "paths.csv", b"in progress")
        before = read_directory(run_directory)
        FileTransaction("run").write_bytes(run_directory / "shards" / "00000001.npz", b"killed")
        assert read_directory(run_directory) != before
        doob.sample(model, 3, stride=5, out=run_directory)
        assert read_directory(run_directory) == before


@pytest.mark.parametrize("error_number", [errno.ENOLCK, errno.ENOSYS])
def test_run_is_not_written_if_locking_fails(model, run_directory, monkeypatch, error_number):
    def raise_lock_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    before = read_directory(run_directory.parent)
    monkeypatch.setattr(fcntl, "flock", raise_lock_error)
    for directory in (run_directory, run_directory.with_name("new")):
        with pytest.raises(doob.InputError, match="cannot lock"):
            doob.sample(model, 1, out=directory, overwrite=True)
    assert read_directory(run_directory.parent) == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_do_not_retain_lock(valley_model, tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        expected = doob.sample(valley_model, 2, out=tmp_path, executor=executor)
        assert_same_paths(doob.sample(valley_model, 2, out=tmp_path), expected)
