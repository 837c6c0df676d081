"""Copies, checkpoints, States and serialization preserve an integrator and its active path."""

import copy
import io
import pickle
import subprocess
import sys

import openmm
import openmmdoob as doob
import pytest
from cases import TRICLINIC, create_argon_pair
from oracles import assert_close, get_positions
from platforms import REFERENCE, create_seeded_integrator, create_simulation, run_steered_path


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def start_simulation(model, platform, step_count=100, **options):
    """Returns a Simulation that is `step_count` steps into a path along channel 1."""
    simulation = create_simulation(model, platform, **options)
    simulation.integrator.startPath(1)
    simulation.step(step_count)
    return simulation


def assert_same_path(first, second):
    assert_close(get_positions(first.context), get_positions(second.context), 1e-12)
    assert first.integrator.getLogWeight() == pytest.approx(second.integrator.getLogWeight(), 1e-12)
    assert first.integrator.getControlCost() > 1


def test_checkpoint_resumes_the_path(model, platform):
    checkpoint = io.BytesIO()
    start_simulation(model, platform).saveCheckpoint(checkpoint)
    # Loading must overwrite the weight and cost that this Simulation has accumulated.
    resumed = start_simulation(model, platform, step_count=30, seed=2)
    resumed.loadCheckpoint(io.BytesIO(checkpoint.getvalue()))
    resumed.step(100)
    assert_same_path(resumed, start_simulation(model, platform, step_count=200))
    assert resumed.integrator.getChannel() == 1


def test_checkpoint_resumes_after_atom_reordering(pair_model, mixed_precision_platform):
    system = create_argon_pair(TRICLINIC).system
    x = pair_model.transition.initial_configurations[0][::-1] - 0.2
    original, resumed = (
        create_seeded_integrator(pair_model),
        create_seeded_integrator(pair_model, 2),
    )
    context = run_steered_path(system, original, x, mixed_precision_platform, step_count=300)
    resumed_context = mixed_precision_platform.create_context(system, resumed)
    resumed_context.loadCheckpoint(context.createCheckpoint())
    for integrator in (original, resumed):
        integrator.step(200)
    assert_close(get_positions(resumed_context), get_positions(context), 1e-9)
    assert resumed.getLogWeight() == pytest.approx(original.getLogWeight(), 1e-9)


def test_reinitialize_keeps_the_path_only_with_preserve_state(model, mixed_precision_platform):
    simulation = start_simulation(model, mixed_precision_platform)
    simulation.context.reinitialize(preserveState=True)
    simulation.step(100)
    assert_same_path(simulation, start_simulation(model, mixed_precision_platform, step_count=200))
    simulation.context.reinitialize()
    assert not simulation.integrator.isPathActive() and simulation.integrator.getLogWeight() == 0


def test_state_resumes_the_path_on_another_platform(model, mixed_precision_platform, tmp_path):
    first, second = (
        start_simulation(model, mixed_precision_platform),
        create_simulation(model, REFERENCE, seed=2),
    )
    first.saveState(str(tmp_path / "state.xml"))
    second.loadState(str(tmp_path / "state.xml"))
    assert second.integrator.getLogWeight() == first.integrator.getLogWeight() != 0
    assert (second.integrator.getChannel(), second.integrator.getStepsLeft()) == (1, 400)
    second.step(400)
    assert second.integrator.isInEndState()


def test_log_weight_is_readable_after_context_deletion(model, mixed_precision_platform):
    expected, simulation = (start_simulation(model, mixed_precision_platform) for _ in range(2))
    integrator = simulation.integrator
    del simulation
    assert integrator.getLogWeight() == expected.integrator.getLogWeight() != 0


def test_contexts_have_independent_random_streams(model, mixed_precision_platform):
    first, second = (
        start_simulation(model, mixed_precision_platform),
        start_simulation(model, mixed_precision_platform, seed=2),
    )
    langevin = create_simulation(model, integrator=openmm.LangevinMiddleIntegrator(300, 1, 0.002))
    for _ in range(10):
        for simulation in (first, second, langevin):
            simulation.step(10)
    assert_same_path(first, start_simulation(model, mixed_precision_platform, step_count=200))
    unseeded = [
        start_simulation(model, mixed_precision_platform, step_count=10, seed=0) for _ in range(2)
    ]
    assert len({simulation.integrator.getLogWeight() for simulation in unseeded}) == 2


def test_path_advances_only_while_current_in_compound_integrator(model, mixed_precision_platform):
    compound = openmm.CompoundIntegrator()
    compound.addIntegrator(openmm.VerletIntegrator(0.001))
    compound.addIntegrator(create_seeded_integrator(model))
    simulation = create_simulation(model, mixed_precision_platform, integrator=compound)
    member = doob.DoobIntegrator.cast(compound.getIntegrator(1))
    member.startPath()
    simulation.step(20)
    assert member.getStepsLeft() == 500
    compound.setCurrentIntegrator(1)
    simulation.step(200)
    simulation.context.reinitialize(preserveState=True)
    simulation.step(300)
    assert member.isInEndState() and not member.isPathActive()
    with pytest.raises(doob.InputError, match="not a DoobIntegrator"):
        doob.DoobIntegrator.cast(compound.getIntegrator(0))


def copy_via_xml(integrator):
    xml = openmm.XmlSerializer.serialize(integrator)
    return doob.DoobIntegrator.cast(openmm.XmlSerializer.deserialize(xml))


def copy_via_pickle(integrator):
    return pickle.loads(pickle.dumps(integrator))


class DerivedIntegrator(doob.DoobIntegrator):
    pass


@pytest.mark.parametrize("cls", [doob.DoobIntegrator, DerivedIntegrator])
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, copy_via_pickle])
def test_constructors_and_copies_preserve_the_class(cls, clone):
    original = cls.withoutModel(300, 1, 0.001, 1)
    for integrator in (original, cls.cast(original)):
        assert type(integrator) is type(clone(integrator)) is cls


def test_loads_pickle_with_class_path_of_release_0_1_0():
    data = pickle.dumps(doob.DoobIntegrator.withoutModel(321, 1, 0.001, 1), protocol=2)
    module = doob.DoobIntegrator.__module__.encode()
    assert module in data
    integrator = pickle.loads(data.replace(module, b"openmmdoob.integrator.wrapper"))
    assert doob.DoobIntegrator.cast(integrator).getTemperature()._value == 321


@pytest.mark.parametrize("clone", [copy_via_xml, copy.deepcopy, copy_via_pickle])
def test_copy_reproduces_the_path(model, clone):
    original = create_seeded_integrator(model, 5, atoms=[0, 2, 1, *range(3, 22)])
    original.setTemperature(310)
    original.setStepSize(0.001)
    first = start_simulation(model, REFERENCE, integrator=clone(original))
    second = start_simulation(model, REFERENCE, integrator=original)
    assert_same_path(first, second)
    assert first.integrator.getAtoms()[:3] == [0, 2, 1]


@pytest.mark.parametrize(
    ("dump", "load"),
    [
        (pickle.dumps, "pickle.loads(data)"),
        (
            lambda integrator: openmm.XmlSerializer.serialize(integrator).encode(),
            "__import__('openmmdoob').DoobIntegrator.cast(XmlSerializer.deserialize(data.decode()))",
        ),
    ],
)
def test_deserializes_in_new_process_without_model_file(model, dump, load, tmp_path):
    problem, path = model.transition, tmp_path / "model.pt"
    model.save(path)
    integrator = create_seeded_integrator(path)
    (tmp_path / "saved").write_bytes(
        pickle.dumps((dump(integrator), problem.system, problem.start))
    )
    path.unlink()
    code = f"""
import pickle, sys
from openmm import *
data, system, start = pickle.load(open(sys.argv[1], "rb"))
integrator = {load}
context = Context(system, integrator, Platform.getPlatformByName("Reference"))
context.setPositions(start)
integrator.startPath(0)
integrator.step(500)
print(integrator.isInEndState(), integrator.getLogWeight())
"""
    run_steered_path(problem.system, integrator, problem.start)
    result = run_python(code, tmp_path / "saved")
    assert result.stdout == f"True {integrator.getLogWeight()}\n", result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('version="1"', 'version="2"', "newer release"),
        (' atoms="', ' atoms="99 ', "invalid guide"),
        (' ancestors="0', ' ancestors="-1', "invalid guide"),
        (' schedule="', ' schedule="x', "invalid number"),
    ],
)
def test_rejects_corrupt_xml(model, old, new, message):
    xml = openmm.XmlSerializer.serialize(doob.DoobIntegrator(model))
    with pytest.raises(openmm.OpenMMException, match=message):
        openmm.XmlSerializer.deserialize(xml.replace(old, new, 1))


def test_rejects_checkpoint_of_another_integrator(model):
    verlet = create_simulation(model, integrator=openmm.VerletIntegrator(0.001))
    with pytest.raises(openmm.OpenMMException, match="made with another integrator"):
        create_simulation(model).context.loadCheckpoint(verlet.context.createCheckpoint())


@pytest.mark.parametrize("imports", ["torch, openmm, openmmdoob", "openmmdoob, openmm, torch"])
def test_runs_with_either_import_order(model_file, imports):
    code = f"""
import sys, {imports}
model = openmmdoob.load(sys.argv[1])
integrator = openmmdoob.DoobIntegrator(model)
context = openmm.Context(model.transition.system, integrator)
context.setPositions(model.transition.start)
integrator.startPath()
integrator.step(10)
print(integrator.getControlCost() > 0, torch.linalg.det(torch.eye(3)).item())
"""
    result = run_python(code, model_file)
    assert (result.returncode, result.stdout) == (0, "True 1.0\n"), result.stderr


def test_import_rejects_other_openmm_minor_version():
    result = run_python("import openmm; openmm.version.short_version = '8.99.0'; import openmmdoob")
    assert result.returncode == 1
    assert "but OpenMM 8.99 is installed" in result.stderr
