"""Default training on small molecules."""

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import PHI, PSI, create_bent_valley, create_double_well, create_peptide
from openmm import app
from oracles import compute_dihedrals, compute_reference_forces


@pytest.mark.parametrize("fixture_name", ["model", "flexible_model"])
def test_best_mean_path_crosses_lowest_saddle(fixture_name, request):
    model = request.getfixturevalue(fixture_name)
    paths, problem = model.mean_paths(), model.transition
    assert paths.shape == (len(model.channel_actions), problem.steps + 1, 22, 3)
    np.testing.assert_allclose(paths[:, [0, -1]] - [problem.start, problem.end], 0, atol=1e-9)
    energies = compute_reference_forces(problem.system, paths[0])[0]
    assert energies.max() < -44
    assert abs(compute_dihedrals(paths[0, energies.argmax()], PHI)) < 10
    assert model.action == min(model.channel_actions) < model.first_action / 5
    assert model.force_evaluations < 1.5e6


@pytest.mark.parametrize("fixture_name", ["model", "flexible_model"])
def test_guided_paths_reach_end_state_at_bath_temperature_and_low_cost(fixture_name, request):
    model = request.getfixturevalue(fixture_name)
    paths = doob.sample(model, 500, seed=1, stride=model.transition.steps // 100)
    final_torsions = compute_dihedrals(paths.positions[:, -1], PHI, PSI)
    torsion_errors = final_torsions - compute_dihedrals(model.transition.end, PHI, PSI)
    assert (np.linalg.norm(np.radians(torsion_errors), axis=1) < 0.75).mean() >= 0.98
    assert paths.reached.mean() >= 0.98
    window_temperatures = paths.temperatures[:, 1:].reshape(500, 10, 10).mean(axis=(0, 2))
    np.testing.assert_allclose(window_temperatures, 300, rtol=0.15)
    assert paths.costs.mean() < 300


def test_reverse_transition_with_torsion_states_in_implicit_solvent():
    system, topology, end, start = create_peptide(
        "amber14-all.xml", "implicit/obc2.xml", constraints=app.HBonds
    )
    transition = doob.Transition(
        system,
        topology,
        start,
        end,
        start_state=doob.TorsionRanges({PHI: (30, 100)}),
        end_state=doob.TorsionRanges({PHI: (160, -50)}),
    )
    paths = doob.sample(doob.train(transition), 200, stride=10**6)
    first_phi, last_phi = (compute_dihedrals(paths.positions[:, i], PHI)[:, 0] for i in (0, -1))
    assert ((first_phi > 30) & (first_phi < 100)).all()
    np.testing.assert_array_equal(paths.reached, (last_phi > 160) | (last_phi < -50))
    assert paths.reached.mean() > 0.95


def test_seed_determines_gains():
    transition = doob.Transition(*create_double_well())
    gains, same_seed_gains, other_seed_gains = (
        doob.train(transition, seed).guide.gains for seed in (3, 3, 4)
    )
    np.testing.assert_array_equal(gains, same_seed_gains)
    assert not np.array_equal(gains, other_seed_gains)


def test_force_evaluations_include_every_force_call():
    case, call_count = create_double_well(), 0

    def count_call(state):
        nonlocal call_count
        call_count += 1
        return 0.0, np.zeros((1, 3))

    case.system.addForce(openmm.PythonForce(count_call))
    model = doob.train(doob.Transition(*case, duration=0.5, step_size=0.01))
    # A Hessian-vector product also counts one evaluation for the fused kernels.
    assert call_count <= model.force_evaluations < 1.5 * call_count


@pytest.mark.parametrize(
    "create_transition",
    [lambda: doob.Transition(*create_double_well()), create_bent_valley],
    ids=["molecular", "analytic"],
)
def test_progress_bar_reaches_completion(create_transition, capsys):
    doob.train(create_transition(), progress=True)
    assert "100%" in capsys.readouterr().err


def test_non_finite_forces_raise_training_error():
    transition = doob.Transition(*create_double_well("sqrt(x^2 - 0.05^2)"))
    with pytest.raises(doob.TrainingError, match="not finite"):
        doob.train(transition)
