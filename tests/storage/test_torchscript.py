"""`model.save(path, torchscript=True)`. `make test-conda` has a torch that can write it."""

import numpy as np
import openmmdoob as doob
import pytest
import torch
from cases import scale_gains
from openmmdoob_arguments import main
from oracles import (
    assert_close,
    create_reference_context,
    get_masses,
    get_positions,
    get_velocities,
)

EXPRESSION_OPTIONS = [
    *("--expression", "x^4-2*x^2", "--start", "-1", "--end", "1"),
    *("--noise", "0.5", "--duration", "2"),
]


def test_analytic_module_matches_plugin_control(valley_model, jit, tmp_path):
    valley_model.save(tmp_path / "model.pt", torchscript=True)
    module, problem = jit.load(tmp_path / "model.pt"), valley_model.transition
    integrators = [doob.DoobIntegrator(valley_model) for _ in range(2)]
    for integrator in integrators:
        integrator.setRandomNumberSeed(1)
    guided, unbiased = (create_reference_context(problem.system, i) for i in integrators)
    guided.setPositions(problem.positions)
    integrators[0].startPath()
    for step in range(402):
        unbiased.setPositions(x := get_positions(guided))
        for integrator in integrators:
            integrator.step(1)
        force = 2 * 0.7 * (get_positions(guided) - get_positions(unbiased)) / 0.01
        time = torch.tensor(step * 0.01, dtype=torch.float64)
        np.testing.assert_allclose(
            module(torch.tensor(x), time, torch.tensor(0))[1], force, atol=1e-9
        )


def test_molecular_module_matches_plugin_control(flexible_model, jit, tmp_path):
    """The plugin's control force is the momentum difference after one step, over the step size."""
    model = scale_gains(flexible_model, group_velocity_gain=0, tangent_velocity_gain=0)
    model.save(tmp_path / "model.pt", torchscript=True)
    module, problem = jit.load(tmp_path / "model.pt"), model.transition
    integrators = [doob.DoobIntegrator(model) for _ in range(2)]
    for integrator in integrators:
        integrator.setRandomNumberSeed(1)
    guided, unbiased = (create_reference_context(problem.system, i) for i in integrators)
    guided.setPositions(problem.initial_configurations[0].astype(float))
    integrators[0].startPath(1)
    for step in range(0, 1100, 50):
        x = get_positions(guided)
        unbiased.setPositions(x)
        unbiased.setVelocities(get_velocities(guided))
        for integrator in integrators:
            integrator.step(1)
        velocity_change = get_velocities(guided) - get_velocities(unbiased)
        impulse = get_masses(problem.system)[:, None] * velocity_change
        energy, forces = module(torch.tensor(x), torch.tensor(step * 0.001), torch.tensor(1.0))
        assert energy == 0 and forces.dtype == torch.float64
        assert bool(forces.any()) == (step < 1000)
        assert_close(forces.numpy(), impulse / 0.001, 1e-5)
        for integrator in integrators:
            integrator.step(49)


def test_solvated_module_applies_force_only_to_solute_heavy_atoms(solvated_model, jit, tmp_path):
    solvated_model.save(path := tmp_path / "model.pt", torchscript=True)
    problem = solvated_model.transition
    inputs = map(torch.tensor, (problem.positions, problem.box, 0.5, 0.0))
    forces = jit.load(path)(*inputs)[1].numpy()
    expected = problem.solute[problem.endpoints.molecule.heavy_mask]
    np.testing.assert_array_equal(np.flatnonzero(forces.any(axis=1)), expected)


def test_train_command_writes_module_and_model_data(jit, tmp_path):
    path = tmp_path / "model.pt"
    assert main(["train", *EXPRESSION_OPTIONS, "--torchscript", "--out", str(path)]) == 0
    assert jit.load(path).duration == doob.load(path).transition.duration == 2


def test_missing_torchscript_error_names_torch_version(valley_model, tmp_path, monkeypatch, capsys):
    monkeypatch.delattr(torch.jit, "save", raising=False)
    (path := tmp_path / "model.pt").write_text("earlier")
    with pytest.raises(doob.InputError, match=r"torch 2\.15 and earlier.*'torch<2\.16'"):
        valley_model.save(path, torchscript=True)
    options = ["--torchscript", "--overwrite", "--out", str(path)]
    assert main(["train", *EXPRESSION_OPTIONS, *options]) == 1
    output = capsys.readouterr()
    assert "torch<2.16" in output.err and not output.out  # the command fails before training
    assert path.read_text() == "earlier"
