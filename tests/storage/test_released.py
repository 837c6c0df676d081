"""Backward compatibility. Each directory in `released/` has files that one release wrote.

They must not be modified. They describe one particle in a double well, and each `expected.json`
has the values that the release itself read or computed.
"""

import io
import json
import shutil
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from openmmdoob.storage.model_file import compute_model_hash
from openmmdoob.storage.runs.rates import load_rate
from oracles import create_reference_context, read_directory

RELEASE_DIRECTORIES = sorted((Path(__file__).parents[1] / "released").iterdir())


def read_json(path):
    return json.loads(path.read_text())


def read_model_entries(path):
    """The header, without the writer's release number, and the arrays of a model file."""
    with zipfile.ZipFile(path) as archive:
        entries = {Path(name).name: archive.read(name) for name in archive.namelist()}
    header = json.loads(entries["doob.json"])
    del header["release"]
    return header, dict(np.load(io.BytesIO(entries["doob.npz"])))


def list_xml_elements(text):
    return [(element.tag, element.attrib) for element in ElementTree.fromstring(text).iter()]


@pytest.fixture(params=RELEASE_DIRECTORIES, ids=lambda path: path.name)
def directory(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "released")


@pytest.fixture
def expected(directory):
    return read_json(directory / "expected.json")


@pytest.fixture
def released_model(directory):
    return doob.load(directory / "model.pt")


def test_model_reproduces_released_paths(released_model, expected, tmp_path):
    released_model.save(tmp_path / "saved.pt")
    for model in (released_model, doob.load(tmp_path / "saved.pt")):
        assert model.action == expected["action"]
        np.testing.assert_allclose(model.mean_paths()[0, -1], expected["mean_path_end"], atol=1e-9)
        positions = doob.sample(model, 3, seed=1).positions[:, -1, 0]
        np.testing.assert_allclose(positions, expected["guided_positions"], atol=1e-4)


def test_model_round_trip_preserves_every_stored_value(released_model, directory, tmp_path):
    released_model.save(tmp_path / "saved.pt")
    header, arrays = read_model_entries(tmp_path / "saved.pt")
    expected_header, expected_arrays = read_model_entries(directory / "model.pt")
    np.testing.assert_allclose(header.pop("energies"), expected_header.pop("energies"), atol=1e-4)
    assert header == expected_header
    np.testing.assert_equal(arrays, expected_arrays)


def test_model_hash_is_unchanged(released_model, directory):
    manifest = read_json(directory / "guided" / "manifest.json")
    assert compute_model_hash(released_model) == manifest["model_hash"]


@pytest.mark.parametrize("kind", ["guided", "exact"])
def test_run_loads_every_column_and_its_summary(directory, expected, kind):
    paths = doob.load_paths(directory / kind)
    assert paths.positions[:][:, -1, 0].tolist() == expected[f"{kind}_positions"]
    with np.load(directory / kind / "shards" / "00000000.npz") as shard:
        columns = {name: values for name, values in shard.items() if values.ndim}
    assert len(columns) == 11
    for name, values in columns.items():
        np.testing.assert_array_equal(getattr(paths, name), values, name)
    summary, expected_summary = paths.to_json(), read_json(directory / kind / "summary.json")
    for key in ("meaning", "start_state", "end_state"):  # descriptions, which may be reworded
        assert summary.pop(key) and expected_summary.pop(key)
    assert summary.pop("channel_shares") == pytest.approx(expected_summary.pop("channel_shares"))
    assert summary == pytest.approx(expected_summary)


@pytest.mark.parametrize("kind", ["guided", "exact"])
def test_resuming_finished_run_modifies_no_file(released_model, directory, kind):
    before = read_directory(directory / kind)
    doob.sample(released_model, 3, kind, seed=1, stride=25, out=directory / kind)
    assert read_directory(directory / kind) == before


def test_rate_loads_every_field(released_model, directory):
    stored = read_json(directory / "exact" / "rate.json")
    del stored["version"], stored["model_hash"]
    assert load_rate(directory / "exact", released_model).to_json() == stored


def test_integrator_round_trip_preserves_every_attribute(directory):
    xml = (directory / "integrator.xml").read_text()
    serialized = openmm.XmlSerializer.serialize(openmm.XmlSerializer.deserialize(xml))
    assert list_xml_elements(serialized) == list_xml_elements(xml)


def test_integrator_resumes_path_from_state(released_model, directory, expected):
    base_integrator, state = (
        openmm.XmlSerializer.deserialize((directory / name).read_text())
        for name in ("integrator.xml", "state.xml")
    )
    context = create_reference_context(released_model.transition.system, base_integrator)
    context.setState(state)
    integrator = doob.DoobIntegrator.cast(base_integrator)
    assert integrator.getLogWeight() == expected["log_weight"]
    assert integrator.getPathTime()._value == expected["path_time"]
    integrator.step(integrator.getStepsLeft())
    assert integrator.isInEndState()


@pytest.mark.parametrize("problem_type", ["analytic", "molecular"])
def test_training_resumes_from_checkpoint(released_model, directory, problem_type):
    """The checkpoint is the last of a run of 10 steps, which the release extended to 20.

    The learning rate schedule depends on the step count, so a run that ignored the checkpoint
    would have an action that is more than 1% lower.
    """
    transition = released_model.transition
    if problem_type == "analytic":
        transition = doob.Transition.from_expression("(x^2-1)^2", -1, 1, 0.8, 2, 0.01)
    network = doob.Network(layers=(8,), steps=20, batch=16, learning_rate=0.02, warm_start=False)
    checkpoint = directory / "checkpoints" / f"{problem_type}.ckpt"
    model = doob.train(transition, seed=1, network=network, checkpoint=checkpoint, device="cpu")
    expected = read_json(directory / "checkpoints" / "expected.json")[problem_type]
    assert model.first_action == expected["first_action"]
    assert model.gaussian_action == pytest.approx(expected["gaussian_action"], rel=1e-4)
    np.testing.assert_allclose(model.mean_paths()[0, ::10], expected["mean_path"], atol=1e-5)
    np.testing.assert_allclose(model.covariances(10)[0], expected["covariances"], rtol=1e-4)
