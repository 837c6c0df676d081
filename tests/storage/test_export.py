"""The contents of exported trajectories and tables."""

import csv
import struct

import mdtraj
import numpy as np
import openmmdoob as doob
import pytest
from cases import replace_channel_weights, scale_gains
from openmmdoob_arguments import main

AKMA_TIME_UNIT = 0.04888821  # ps


def read_dcd_times(path, frame_count):
    """The times in ps that the header implies. mdtraj does not read them."""
    header = path.read_bytes()
    first_step, stride = struct.unpack_from("ii", header, 12)
    (step_size,) = struct.unpack_from("f", header, 44)
    return (first_step + stride * np.arange(frame_count)) * step_size * AKMA_TIME_UNIT


def load_first_xtc(directory):
    return mdtraj.load(directory / "guided_0000.xtc", top=directory / "topology.pdb")


@pytest.mark.parametrize(("file_format", "tolerance"), [("xtc", 6e-4), ("dcd", 1e-6)])
def test_export_preserves_positions_times_and_weights(
    model, tmp_path, monkeypatch, file_format, tolerance
):
    monkeypatch.setattr("openmmdoob.sampling.controlled._MAX_SHARD_SIZE", 32)
    run_directory, output_directory = tmp_path / "run", tmp_path / "export"
    paths = doob.sample(model, 100, seed=3, stride=50, out=run_directory)
    command = ["export", str(run_directory), "--out", str(output_directory)]
    command += ["--format", file_format, "--paths", "3", "70-71"]
    assert (main(command), main(command), main([*command, "--overwrite"])) == (0, 1, 0)

    with (output_directory / "paths.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert [float(row["log_weight"]) for row in rows] == paths.log_weights[[3, 70, 71]].tolist()
    assert {(row["kind"], row["weight"]) for row in rows} == {("guided", "0.01")}

    path = output_directory / rows[1]["file"]
    trajectory = mdtraj.load(path, top=output_directory / "topology.pdb")
    np.testing.assert_allclose(trajectory.xyz, paths.positions[70], atol=tolerance)
    times = read_dcd_times(path, len(trajectory)) if file_format == "dcd" else trajectory.time
    np.testing.assert_allclose(times, np.linspace(0, 1, 11), atol=1e-6)


def test_shorter_last_interval_is_exact_in_xtc_and_warns_in_dcd(model, tmp_path):
    paths = doob.sample(replace_channel_weights(model, 1), 1, stride=300)
    paths.export(tmp_path)
    np.testing.assert_allclose(load_first_xtc(tmp_path).time, [0, 0.6, 1])
    with pytest.warns(UserWarning, match=r"stride=300 .* times\.csv has the exact times"):
        paths.export(tmp_path, "dcd", overwrite=True)
    paths.export(tmp_path, overwrite=True)
    assert not list(tmp_path.glob("*.dcd"))


def test_export_truncates_diverged_path(model, tmp_path):
    doob.sample(scale_gains(model, position_gain=1e6), 1, stride=100).export(tmp_path)
    assert len(load_first_xtc(tmp_path)) == 1
