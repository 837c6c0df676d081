"""`add_torch_force`, through PythonForce and (in `make test-conda`) through TorchForce."""

import copy
import runpy
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import openmm
import openmmdoob as doob
import pytest
import torch
from cases import (
    PHI,
    TRICLINIC,
    create_argon_pair,
    create_peptide,
    create_periodic_bonded_system,
    solvate_molecule,
)
from openmm import app, unit
from oracles import (
    KT,
    assert_close,
    compute_dihedrals,
    compute_reference_forces,
    get_masses,
    get_positions,
)
from platforms import (
    LINEAR_FEEDBACK_CASES,
    REFERENCE,
    create_seeded_integrator,
    create_simulation,
    run_steered_path,
)
from torch import Tensor


@pytest.fixture
def openmmtorch(skip_missing_dependency):
    try:
        return import_module("openmmtorch")
    except ImportError:
        skip_missing_dependency("openmmtorch")


@pytest.fixture
def force_class(request):
    """The class of force that `add_torch_force` creates in the test."""
    if find_spec("openmmtorch") or "openmmtorch" in request.config.getoption("require"):
        return request.getfixturevalue("openmmtorch").TorchForce
    return openmm.PythonForce


def test_force_class_depends_on_installed_packages(force_class, model, monkeypatch):
    force = doob.add_torch_force(create_peptide().system, create_seeded_integrator(model))
    assert isinstance(force, force_class)
    monkeypatch.setitem(sys.modules, "openmmtorch", None)
    force = doob.add_torch_force(create_peptide().system, create_seeded_integrator(model))
    assert isinstance(force, openmm.PythonForce)
    system, x = model.transition.system, model.transition.initial_configurations[0]
    assert_same_as_native(model, system, x, REFERENCE, step_count=200)


def assert_same_as_native(model, system, x, platform, step_count=None, **options):
    native_integrator = create_seeded_integrator(model, **options)
    torch_integrator = create_seeded_integrator(model, **options)
    torch_system = copy.deepcopy(system)
    doob.add_torch_force(torch_system, torch_integrator)
    expected = get_positions(run_steered_path(system, native_integrator, x, platform, step_count))
    actual = get_positions(
        run_steered_path(torch_system, torch_integrator, x, platform, step_count)
    )
    is_reference = platform == REFERENCE
    np.testing.assert_allclose(actual, expected, atol=1e-8 if is_reference else 1e-3)
    if options.get("kind") == "gaussian":  # its weight and cost are NaN
        return
    assert native_integrator.getControlCost() > 2
    expected_log_weight = pytest.approx(
        native_integrator.getLogWeight(), 1e-8 if is_reference else 2e-3
    )
    assert torch_integrator.getLogWeight() == expected_log_weight


def test_trajectory_matches_the_native_control(force_class, model, platform):
    """The masses differ from the training values."""
    system = create_peptide(constraints=app.HBonds, hydrogenMass=3 * unit.amu).system
    assert_same_as_native(model, system, model.transition.initial_configurations[0], platform)


@pytest.mark.parametrize("model_fixture", ["symmetric_model", "external_field_model"])
def test_trajectory_matches_with_permuted_atoms_or_a_fixed_frame(
    force_class, model_fixture, request, mixed_precision_platform
):
    model = request.getfixturevalue(model_fixture)
    problem = model.transition
    x = problem.initial_configurations[0]
    if model_fixture == "symmetric_model":
        x = x[[1, 0, 2, 3, 4, 5]]
    assert_same_as_native(model, problem.system, x, mixed_precision_platform)


@pytest.mark.parametrize(
    ("model_fixture", "options"), [*LINEAR_FEEDBACK_CASES, ("brownian_model", {})], ids=str
)
def test_trajectory_matches_for_every_model_variant(
    force_class, model_fixture, options, request, mixed_precision_platform
):
    model = request.getfixturevalue(model_fixture)
    problem = model.transition
    x, step_count = problem.initial_configurations[0], min(problem.steps, 400)
    assert_same_as_native(model, problem.system, x, mixed_precision_platform, step_count, **options)


def test_trajectory_matches_across_periodic_images(
    force_class, flexible_model, pair_model, mixed_precision_platform
):
    lattice_shifts = np.random.default_rng(0).integers(-2, 3, (22, 3)) @ TRICLINIC
    cases = (
        (flexible_model, create_periodic_bonded_system()),
        (pair_model, create_argon_pair(TRICLINIC).system),
    )
    for model, system in cases:
        x = model.transition.initial_configurations[0]
        assert_same_as_native(
            model, system, x + lattice_shifts[: len(x)], mixed_precision_platform, step_count=400
        )


def test_trajectory_matches_in_water(force_class, model, mixed_precision_platform):
    force_field, modeller = solvate_molecule(model.transition.topology, model.transition.start)
    system = force_field.createSystem(modeller.topology, app.PME, 0.8, app.HBonds)
    assert_same_as_native(
        model, system, modeller.positions._value, mixed_precision_platform, step_count=25
    )


def test_control_is_excluded_from_reported_energy_and_forces(
    force_class, model, mixed_precision_platform
):
    system, integrator = copy.deepcopy(model.transition.system), create_seeded_integrator(model)
    doob.add_torch_force(system, integrator)
    simulation = create_simulation(
        model, mixed_precision_platform, integrator=integrator, system=system
    )
    integrator.startPath()
    simulation.step(200)
    state = simulation.context.getState(getEnergy=True, getForces=True)
    energy, forces = compute_reference_forces(
        model.transition.system, [get_positions(simulation.context)]
    )
    assert state.getPotentialEnergy()._value == pytest.approx(energy[0], abs=0.01)
    assert_close(state.getForces(asNumpy=True)._value, forces[0], 1e-4)


def test_resumes_from_xml_and_checkpoint(force_class, model):
    system, integrator = copy.deepcopy(model.transition.system), create_seeded_integrator(model)
    doob.add_torch_force(system, integrator)
    first = run_steered_path(system, integrator, model.transition.start, step_count=100)
    duplicate = copy.deepcopy(integrator)
    second = REFERENCE.create_context(openmm.XmlSerializer.clone(system), duplicate)
    second.loadCheckpoint(first.createCheckpoint())
    integrator.step(100)
    duplicate.step(100)
    assert_close(get_positions(second), get_positions(first), 1e-12)
    assert duplicate.getLogWeight() == pytest.approx(integrator.getLogWeight(), 1e-12)
    with pytest.raises(openmm.OpenMMException, match="has no force in it"):
        REFERENCE.create_context(model.transition.system, copy.deepcopy(integrator))


def test_torch_force_runs_the_torchscript_model_file(openmmtorch, model, tmp_path):
    model.save(model_file := tmp_path / "model.pt", torchscript=True)
    system, force = openmm.System(), openmmtorch.TorchForce(str(model_file))
    for _ in range(22):
        system.addParticle(1)
    force.setOutputsForces(True)
    force.addGlobalParameter("time", 0.25)
    force.addGlobalParameter("channel", 0)
    system.addForce(force)
    x = model.transition.start
    expected = torch.jit.load(model_file)(torch.tensor(x), torch.tensor(0.25), torch.tensor(0))[1]
    assert expected.abs().max() > 10
    assert_close(compute_reference_forces(system, [x])[1][0], expected.numpy(), 1e-12)


STIFFNESS = 30 + 1e-7  # not representable in single precision


class EnergyControl(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.k = torch.nn.Parameter(torch.tensor([[STIFFNESS]] * 3, dtype=torch.float64))

    def forward(self, positions, time):
        return time * (positions**2 @ self.k).sum()


class ForceControl(EnergyControl):
    def forward(self, positions, channel, time):
        return -2 * (time + channel) * positions * self.k.T


class EnergyAndForceControl(EnergyControl):
    def forward(self, x, time) -> tuple[Tensor, Tensor]:
        return time * (x**2 @ self.k).sum(), -2 * time * x * self.k.T


@pytest.mark.parametrize("module_class", [EnergyControl, ForceControl, EnergyAndForceControl])
def test_custom_module_runs_in_double_precision(force_class, module_class, platform):
    restraint = openmm.CustomExternalForce(f"{STIFFNESS!r}*doob_time*(x^2 + y^2 + z^2)")
    restraint.addGlobalParameter("doob_time", -1)
    restraint.setForceGroup(1)
    for particle in range(22):
        restraint.addParticle(particle)
    torch_system, _, x, _ = create_peptide()
    reference_system = create_peptide().system
    reference_system.addForce(restraint)
    integrators = [doob.DoobIntegrator.withoutModel(300, 1, 0.001, 0.2) for _ in range(2)]
    doob.add_torch_force(torch_system, integrators[0], module_class())
    integrators[1].setControlForceGroup(1)
    for system, integrator in zip((torch_system, reference_system), integrators, strict=True):
        integrator.setRandomNumberSeed(1)
        context = run_steered_path(system, integrator, x, platform, step_count=100)
        energy = context.getState(getEnergy=True, groups={31}).getPotentialEnergy()
        assert energy._value == 0
    costs = [integrator.getControlCost() for integrator in integrators]
    assert costs[0] == pytest.approx(costs[1], rel=1e-11 if platform == REFERENCE else 1e-4)
    assert costs[0] > 1e-3


class ScalarInputControl(torch.nn.Module):
    """Takes Python scalars, has a float32 literal, and returns a constant after 0.1 ps."""

    def forward(self, positions, time: float, channel: int):
        if time > 0.0995:
            return torch.zeros(())
        return (positions @ torch.tensor([20.0 + channel, 0.0, 0.0])).sum()


class UnregisteredTensorControl(torch.nn.Module):
    """Holds a tensor that is not registered as a buffer."""

    def __init__(self):
        super().__init__()
        self.gradient = torch.tensor([20.0, 0, 0])

    def forward(self, positions, time):
        return (positions @ self.gradient).sum() * (time < 0.0995)


@pytest.mark.parametrize("module_class", [ScalarInputControl, UnregisteredTensorControl])
def test_accepts_scalar_inputs_and_unregistered_tensors(
    force_class, module_class, mixed_precision_platform
):
    system, _, x, _ = create_peptide()
    integrator, control = doob.DoobIntegrator.withoutModel(300, 1, 0.001, 0.2), module_class()
    doob.add_torch_force(system, integrator, control)
    run_steered_path(system, integrator, x, mixed_precision_platform)
    cost = 0.1 * (20**2 / (4 * get_masses(system) * KT)).sum()
    assert integrator.getControlCost() == pytest.approx(cost, rel=2e-3)
    assert control.training and not list(control.buffers())


def compute_control_cost(control):
    system, _, x, _ = create_peptide()
    integrator = doob.DoobIntegrator.withoutModel(300, 1, 0.001, 0.05)
    integrator.setRandomNumberSeed(1)
    doob.add_torch_force(system, integrator, control)
    run_steered_path(system, integrator, x)
    return integrator.getControlCost()


def test_torchscript_file_matches_its_module(jit, tmp_path):
    jit.script(EnergyControl()).save(tmp_path / "control.pt")
    expected = compute_control_cost(ForceControl())
    assert compute_control_cost(tmp_path / "control.pt") == pytest.approx(expected, rel=1e-12)


def test_rejects_torchscript_file_without_torchscript(monkeypatch, tmp_path):
    monkeypatch.delattr(torch.jit, "load", raising=False)
    torch.save({}, tmp_path / "control.pt")
    with pytest.raises(doob.InputError, match=r"torch 2\.15 and earlier.*pass the torch.nn.Module"):
        compute_control_cost(tmp_path / "control.pt")


class AutogradControl(EnergyControl):
    """Calls autograd in `forward`, and has an optional parameter that is not an input."""

    def forward(self, positions, scale=1.0, *, time):
        return -torch.autograd.grad(scale * super().forward(positions, time), positions)[0]


@pytest.mark.parametrize("grad_mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("module_class", [EnergyControl, AutogradControl])
def test_python_force_differentiates_in_any_grad_mode(module_class, grad_mode, monkeypatch):
    monkeypatch.setitem(sys.modules, "openmmtorch", None)
    control, expected = module_class(), compute_control_cost(ForceControl())
    with grad_mode():
        assert compute_control_cost(control) == pytest.approx(expected, rel=1e-12)
    assert expected > 1e-5 and control.k.grad is None


class WrongShapeControl(torch.nn.Module):
    def forward(self, positions):
        return torch.cat([positions, positions])


class UnknownInputControl(torch.nn.Module):
    def forward(self, positions, velocities):
        return positions + velocities


class BoxInputControl(torch.nn.Module):
    def forward(self, positions, box):
        return positions @ box


@pytest.mark.parametrize(
    ("control", "message"),
    [
        (WrongShapeControl(), r"forces of shape \(22, 3\).*not a tensor of shape \(44, 3\)"),
        (UnknownInputControl(), "takes 'velocities'"),
        (BoxInputControl(), "the System is not periodic"),
        (torch.nn.Linear(5, 1), r"fails on positions of shape \(22, 3\)"),
        (__file__, "not a TorchScript file"),
        (7, "torch module or a path"),
    ],
)
def test_rejects_invalid_control(control, message):
    system = create_peptide().system
    integrator = doob.DoobIntegrator.withoutModel(300, 1, 0.001, 0.2)
    with pytest.raises(doob.InputError, match=message):
        doob.add_torch_force(system, integrator, control)
    assert system.getNumForces() == 5 and integrator.getControlForceGroup() is None


def test_rejected_call_does_not_modify_the_system(force_class, model, model_file):
    system, integrator = create_peptide().system, doob.DoobIntegrator(model)
    with pytest.raises(doob.InputError, match="is a trained model"):
        doob.add_torch_force(system, integrator, model_file)
    simulation = create_simulation(model)
    with pytest.raises(openmm.OpenMMException, match="before making a Simulation"):
        doob.add_torch_force(system, simulation.integrator)
    assert system.getNumForces() == 5 and simulation.integrator.getControlForceGroup() is None
    doob.add_torch_force(system, integrator)
    with pytest.raises(doob.InputError, match="already takes its control"):
        doob.add_torch_force(system, integrator)
    assert system.getNumForces() == 6


def test_example_rotates_phi(force_class, capsys):
    script = Path(__file__).parents[2] / "examples" / "torch_control.py"
    namespace = runpy.run_path(script, run_name="__main__")
    assert 30 < compute_dihedrals(get_positions(namespace["simulation"].context), PHI) < 90
    assert capsys.readouterr().out.splitlines()[-1].startswith("2000,2,100.0,0,")
