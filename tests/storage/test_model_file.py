"""The model file: round trips, corrupt input, and Systems that it cannot store."""

import io
import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import openmm
import openmmdoob as doob
import pytest
import torch
from cases import PHI, create_double_well
from hypothesis import given
from hypothesis import strategies as st


def copy_with_modified_entry(source, destination, entry_name, modify):
    """Copies a zip archive, and applies `modify` to the bytes of `entry_name`."""
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(destination, "w") as copy:
        for name in original.namelist():
            data = original.read(name)
            copy.writestr(name, modify(data) if name.endswith(entry_name) else data)
    return destination


def copy_with_modified_array(source, destination, array_name, modify):
    def modify_arrays(data):
        arrays, buffer = dict(np.load(io.BytesIO(data))), io.BytesIO()
        np.savez(buffer, **arrays | {array_name: modify(arrays[array_name])})
        return buffer.getvalue()

    return copy_with_modified_entry(source, destination, "doob.npz", modify_arrays)


def assert_same_samples(model, expected_model, *arguments, **options):
    np.testing.assert_array_equal(
        doob.sample(model, *arguments, **options).positions,
        doob.sample(expected_model, *arguments, **options).positions,
    )


def compute_zero_force(state):
    return 0.0, np.zeros((1, 3))


def test_loaded_model_samples_same_paths(model, model_file):
    loaded = doob.load(model_file)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.mean_paths(), model.mean_paths())
    assert_same_samples(loaded, model, 5, seed=3)


@pytest.mark.parametrize(
    "model_name",
    ["brownian_model", "full_covariance_model", "mixture_model", "inertial_valley_model"],
)
def test_round_trip_preserves_every_model_variant(model_name, request, tmp_path):
    model = request.getfixturevalue(model_name)
    model.save(tmp_path / "model.pt")
    loaded = doob.load(tmp_path / "model.pt")
    assert repr(loaded) == repr(model)
    for kind in ("guided", "gaussian"):
        assert_same_samples(loaded, model, 5, kind)


@given(data=st.data())
def test_corrupt_file_is_rejected_or_loads_unchanged(model, model_file, data):
    contents = bytearray(model_file.read_bytes())
    offset = data.draw(st.integers(0, len(contents) - 1))
    if data.draw(st.booleans()):
        del contents[offset:]
    else:
        contents[offset] ^= data.draw(st.integers(1, 255))
    path = model_file.with_name("damaged.pt")
    path.write_bytes(contents)
    try:
        loaded = doob.load(path)
    except doob.InputError as error:
        assert "damaged.pt is damaged" in str(error)
    else:  # the byte was padding
        assert_same_samples(loaded, model, 1)


@pytest.mark.parametrize("name", ["pool", "log_weights", "means", "widths", "pushes", "gains"])
def test_shape_error_names_array_and_shapes(model_file, tmp_path, name):
    shapes = []

    def drop_last_column(values):
        shapes.extend([values[..., :-1].shape, values.shape])
        return values[..., :-1]

    path = copy_with_modified_array(model_file, tmp_path / "model.pt", name, drop_last_column)
    message = f"array '{name}' has shape {shapes[0]}, expected {shapes[1]}"
    with pytest.raises(doob.InputError, match=re.escape(message)):
        doob.load(path)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (np.ravel, r"'pool' has shape \(\d+,\), expected \(any, 22, 3\)"),
        (lambda values: values * np.nan, "'pool' has a value that is not finite"),
    ],
    ids=["rank", "nan"],
)
def test_rejects_array_with_wrong_rank_or_nan(model_file, tmp_path, modify, message):
    path = copy_with_modified_array(model_file, tmp_path / "model.pt", "pool", modify)
    with pytest.raises(doob.InputError, match=message):
        doob.load(path)


def test_rejects_unrelated_torch_file(tmp_path):
    torch.save({"weights": torch.ones(3)}, tmp_path / "other.pt")
    with pytest.raises(doob.InputError, match="not a model file"):
        doob.load(tmp_path / "other.pt")


def test_rejects_newer_format_version(model_file, tmp_path):
    def increase_version(header):
        return json.dumps(json.loads(header) | {"version": 99, "release": "7.0"})

    path = copy_with_modified_entry(model_file, tmp_path / "new.pt", "doob.json", increase_version)
    with pytest.raises(doob.InputError, match=r"newer release 7\.0"):
        doob.load(path)


def test_system_with_python_force_must_be_passed_to_load(tmp_path):
    case, path = create_double_well(), tmp_path / "model.pt"
    case.system.addForce(openmm.PythonForce(compute_zero_force))
    model = doob.train(doob.Transition(*case, duration=0.5, step_size=0.01))
    model.save(path)
    with pytest.raises(doob.InputError, match="does not store its System"):
        doob.load(path)
    with pytest.raises(doob.InputError, match="trained on another System"):
        doob.load(path, system=create_double_well("20*x").system)
    assert_same_samples(doob.load(path, system=case.system), model, 2)


def test_rejects_system_that_differs_only_between_endpoints(model_file):
    barrier = openmm.CustomTorsionForce("20*exp(-10*theta^2)")
    barrier.addTorsion(*PHI)
    system = doob.load(model_file).transition.system
    system.addForce(barrier)
    with pytest.raises(doob.InputError, match="another System"):
        doob.load(model_file, system)


class UnpicklingProbe:
    """A force function that creates the file `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __call__(self, state):
        return compute_zero_force(state)

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_load_runs_no_code_from_file(model_file, tmp_path):
    probe = UnpicklingProbe(tmp_path / "marker")
    system = doob.load(model_file).transition.system
    system.addForce(openmm.PythonForce(probe))
    buffer = io.BytesIO()
    np.savez(buffer, pool=np.array([probe], object))
    entries = {"system.xml": openmm.XmlSerializer.serialize(system), "doob.npz": buffer.getvalue()}
    for name, contents in entries.items():
        path = copy_with_modified_entry(
            model_file, tmp_path / "model.pt", name, lambda _, contents=contents: contents
        )
        with pytest.raises(doob.InputError, match="damaged"):
            doob.load(path)
    assert not probe.path.exists()
    pickle.loads(pickle.dumps(probe))  # positive control
    assert probe.path.exists()


def test_failed_save_preserves_existing_file(model, tmp_path, monkeypatch):
    path = tmp_path / "model.pt"
    path.write_text("earlier")

    def raise_disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["earlier"]
