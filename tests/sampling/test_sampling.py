"""Guided paths against OpenMM, and the arguments and progress reports of `sample`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import PHI, PSI, replace_channel_weights, scale_gains
from hypothesis import given, settings
from hypothesis import strategies as st
from openmmdoob.api.progress import ProgressBar
from openmmdoob.core.progress import ProgressSink
from openmmdoob.sampling.exact import ExactSampler
from oracles import (
    assert_close,
    assert_mean,
    assert_same_mean,
    compute_dihedrals,
    compute_reference_forces,
    create_reference_context,
    get_positions,
)

# Exceeds every step count, so only the first and last frames are stored.
ENDPOINT_STRIDE = 10**6


@pytest.mark.parametrize("model_name", ["model", "flexible_model"])
def test_zero_control_matches_langevin_middle_distribution(model_name, request):
    model = request.getfixturevalue(model_name)
    problem = model.transition
    paths = doob.sample(scale_gains(model, 0), 400, stride=ENDPOINT_STRIDE)
    assert not paths.log_weights.any()
    integrator = openmm.LangevinMiddleIntegrator(300, 1, problem.step_size)
    integrator.setRandomNumberSeed(1)
    context = create_reference_context(problem.system, integrator)
    final_positions, energies = [], []
    for seed, start in enumerate(paths.positions[:, 0], 1):
        context.setPositions(start.astype(float))
        context.setVelocitiesToTemperature(300, seed)
        integrator.step(problem.steps)
        final_positions.append(get_positions(context))
        state = context.getState(getEnergy=True)
        energies.append((state.getPotentialEnergy()._value, state.getKineticEnergy()._value))
    potential, kinetic = np.transpose(energies)
    energy_per_kelvin = problem.dynamics.degrees_of_freedom * 0.0083144626 / 2
    assert_same_mean(paths.energies[:, -1], potential, resolution=4)
    assert_same_mean(paths.temperatures[:, -1], kinetic / energy_per_kelvin, resolution=18)
    torsions = np.radians(compute_dihedrals(paths.positions[:, -1], PHI, PSI))
    expected = np.radians(compute_dihedrals(final_positions, PHI, PSI))
    for index in range(2):
        assert_same_mean(np.cos(torsions[:, index]), np.cos(expected[:, index]), resolution=0.2)


@pytest.mark.parametrize("model_name", ["model", "flexible_model"])
def test_girsanov_weights_remove_bias_of_weak_control(model_name, request):
    model = request.getfixturevalue(model_name)
    guided = doob.sample(scale_gains(model, 0.0025), 6000, seed=1, stride=ENDPOINT_STRIDE)
    assert 0.15 < guided.costs.mean() < 1.5
    assert_mean(np.exp(guided.log_weights), 1, resolution=0.2)
    assert_mean(guided.log_weights + guided.costs, 0, resolution=0.2)
    unbiased = doob.sample(scale_gains(model, 0), 6000, seed=2, stride=ENDPOINT_STRIDE)
    compute_rmsd = model.transition.endpoints.molecule.compute_rmsd
    guided_rmsds = compute_rmsd(guided.positions[:, -1], model.transition.end)
    unbiased_rmsds = compute_rmsd(unbiased.positions[:, -1], model.transition.end)
    with pytest.raises(AssertionError, match="abs"):
        assert_same_mean(guided_rmsds, unbiased_rmsds, resolution=0.01)
    mean_rmsd = unbiased_rmsds.mean()
    reweighted = np.exp(guided.log_weights) * (guided_rmsds - mean_rmsd)
    assert_same_mean(reweighted, unbiased_rmsds - mean_rmsd, resolution=0.01)


def test_columns_are_consistent_with_positions(model):
    problem, paths = model.transition, doob.sample(model, 3)
    assert paths.kind == "guided" and "steered" in repr(paths)
    assert paths.positions.shape == (3, 501, 22, 3)
    np.testing.assert_allclose(paths.times, np.linspace(0, 1, 501))
    np.testing.assert_allclose(paths.weights, 1 / 3)
    expected_energies, _ = compute_reference_forces(problem.system, paths.positions[1])
    assert_close(paths.energies[1], expected_energies, 1e-4)
    np.testing.assert_array_equal(paths.max_energy, paths.energies.max(axis=1))
    assert 3 * 501 <= paths.force_evaluations < 3 * 600
    trajectory = paths.to_mdtraj(1)
    np.testing.assert_array_equal(trajectory.xyz, paths.positions[1])
    assert [residue.name for residue in trajectory.topology.residues] == ["ACE", "ALA", "NME"]


def test_constraints_are_satisfied_in_every_frame(model):
    system, x = model.transition.system, doob.sample(model, 20).positions
    assert system.getNumConstraints() == 12
    for i, j, length in map(system.getConstraintParameters, range(12)):
        lengths = np.linalg.norm(x[:, :, i] - x[:, :, j], axis=-1)
        np.testing.assert_allclose(lengths, length._value, rtol=3e-5)


@settings(max_examples=15)
@given(path_count=st.integers(1, 40), stride=st.integers(1, 600), seed=st.integers(0, 2**64 - 1))
def test_path_depends_only_on_seed_and_index(model, path_count, stride, seed):
    paths = doob.sample(model, path_count, seed=seed, stride=stride)
    superset = doob.sample(model, 41, seed=seed)
    frames = sorted({*range(0, 500, stride), 500})
    np.testing.assert_array_equal(paths.positions, superset.positions[:path_count, frames])
    np.testing.assert_array_equal(paths.log_weights, superset.log_weights[:path_count])
    assert len(set(superset.log_weights)) == 41


def test_paths_are_independent_of_thread_count(model_file, monkeypatch):
    runs = []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("OPENMM_CPU_THREADS", thread_count)
        runs.append(doob.sample(doob.load(model_file), 70, stride=ENDPOINT_STRIDE).positions)
    np.testing.assert_array_equal(*runs)


def test_channel_is_drawn_by_weight_unless_specified(model):
    reweighted_model = replace_channel_weights(model, 3, 1)
    assert_mean(
        doob.sample(reweighted_model, 1000, stride=ENDPOINT_STRIDE).channels, 0.25, resolution=0.06
    )
    paths = doob.sample(model, 50, stride=250, channel=1)
    assert (paths.channels == 1).all() and paths.reached.mean() > 0.9
    compute_rmsd = model.transition.endpoints.molecule.compute_rmsd
    rmsds = [compute_rmsd(paths.positions[:, 1], x[250]) for x in model.mean_paths()[:2]]
    assert (rmsds[1] < rmsds[0]).all()


def test_diverged_paths_do_not_count_as_reached(model):
    paths = doob.sample(scale_gains(model, position_gain=1e6), 5, stride=ENDPOINT_STRIDE)
    assert paths.blew_up.all() and not paths.reached.any()
    assert "diverged      5" in repr(paths)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "number of paths"),
        ({"n": 10**8}, "number of paths"),
        ({"n": 10**7}, "Increase stride"),
        ({"n": 1, "kind": "steered"}, "kind must be"),
        ({"n": 1, "stride": 0.5}, "stride"),
        ({"n": 1, "seed": -1}, "seed"),
        ({"n": 1, "channel": 9}, "channel"),
        ({"n": 1, "duration": 3}, "duration=3 requires kind 'exact'"),
    ],
)
def test_rejects_invalid_request(model, options, message):
    with pytest.raises(doob.InputError, match=message):
        doob.sample(model, **options)


@pytest.mark.parametrize("has_executor", [False, True])
def test_evaluation_bar_is_serial_only_and_is_not_pickled(valley_model, monkeypatch, has_executor):
    samplers, initialize = [], ExactSampler.__init__

    def record_sampler(sampler, *arguments):
        initialize(sampler, *arguments)
        samplers.append(sampler)

    monkeypatch.setattr(ExactSampler, "__init__", record_sampler)
    with ThreadPoolExecutor(1) as executor:
        doob.sample(valley_model, 1, "exact", executor=executor if has_executor else None)
    (sampler,) = samplers
    assert type(sampler.progress) is (ProgressSink if has_executor else ProgressBar)
    assert type(pickle.loads(pickle.dumps(sampler)).progress) is ProgressSink
