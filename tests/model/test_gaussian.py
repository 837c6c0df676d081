"""Paths of kind "gaussian": the paper's Algorithm 2."""

import pickle
from dataclasses import replace

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_bent_valley, create_butanoate, replace_channel_weights
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_close, assert_mean, compute_reference_forces

MODEL_FIXTURES = [
    "model",
    "brownian_model",
    "full_covariance_model",
    "valley_model",
    "inertial_valley_model",
]


def compute_whitened_deviations(model, paths, stride):
    """Returns (paths, frames, coordinates), standard normal if the paths have the marginals q_t."""
    frames = np.round(paths.times / model.transition.step_size).astype(int)
    deviations = paths.positions - model.mean_paths()[:, frames][paths.channels]
    deviations = deviations.reshape(len(paths), len(frames), -1)
    covariances = model.covariances(stride)
    if model.covariance == "diagonal":
        return deviations / np.sqrt(covariances)[paths.channels]
    inverse_factors = np.linalg.inv(np.linalg.cholesky(covariances))[paths.channels]
    return (inverse_factors @ deviations[..., None])[..., 0]


def assert_standard_normal(z):
    for frame in np.moveaxis(z, 1, 0):
        assert_mean(frame.mean(axis=1), 0, resolution=0.1)
        assert_mean((frame**2).mean(axis=1), 1, resolution=0.1)
        assert_mean((frame[:, 1:] * frame[:, :-1]).mean(axis=1), 0, resolution=0.1)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("name", [*MODEL_FIXTURES, "mixture_model"])
def test_paths_have_the_model_marginals(name, deterministic, request):
    model = request.getfixturevalue(name)
    stride = model.transition.steps // 7
    path_count = 4000 if model.transition.dimensions < 3 else 500
    paths = doob.sample(model, path_count, "gaussian", 1, stride, deterministic=deterministic)
    assert_standard_normal(compute_whitened_deviations(model, paths, stride))
    assert paths.reached.mean() > 0.99


@pytest.mark.parametrize("order", [1, 2])
def test_is_stable_with_width_far_below_step_noise(order):
    model = doob.train(create_bent_valley(order=order, sigma_min=2e-5), covariance="diagonal")
    z = compute_whitened_deviations(model, doob.sample(model, 4000, "gaussian"), 1)
    assert_standard_normal(z[:, [0, 1, 2, 200, -3, -2, -1]])


def test_increments_have_thermal_variance_unless_deterministic(valley_model):
    noisy_increments, smooth_increments = (
        np.diff(
            doob.sample(valley_model, 300, "gaussian", deterministic=deterministic).positions,
            axis=1,
        )
        for deterministic in (False, True)
    )
    variance_ratio = noisy_increments[:, 20:-20].var(axis=0).mean() / (0.5**2 * 0.01)
    assert variance_ratio == pytest.approx(1, abs=0.08)
    assert (
        np.abs(np.diff(smooth_increments[:, 20:-20], axis=1)).max() < 0.02 * noisy_increments.std()
    )


def test_second_order_displacements_match_velocities(inertial_valley_model):
    paths = doob.sample(inertial_valley_model, 200, "gaussian")
    squared_speeds = (np.diff(paths.positions, axis=1) ** 2).sum(-1) / 0.01**2
    kinetic_energies = paths.temperatures * 0.0083144626  # kT, for two degrees of freedom
    expected = (kinetic_energies[:, 1:] + kinetic_energies[:, :-1]).mean(0) / 2
    assert_close(0.7 * squared_speeds.mean(0) / 2, expected, 0.02)


def test_channel_is_drawn_by_weight_independently_of_noise(mixture_model):
    model = replace_channel_weights(mixture_model, 3, 1)
    paths = doob.sample(model, 8000, "gaussian", stride=500)
    assert_mean(paths.channels, 0.25, resolution=0.03)
    y_signs = np.sign(model.mean_paths()[:, 500, 1])
    np.testing.assert_array_equal(np.sign(paths.positions[:, 1, 1]), y_signs[paths.channels])
    for channel in range(2):
        z = compute_whitened_deviations(model, paths, 500)[paths.channels == channel]
        for samples in z.reshape(len(z), -1).T:
            assert_mean(samples, 0, resolution=0.1)


def test_energies_are_evaluated_lazily():
    case, calls = create_butanoate(), []

    def record_call(state):
        calls.append(1)
        return 0.0, np.zeros((6, 3))

    model = doob.train(doob.Transition(*case, duration=0.2), components=1)
    model.transition.system.addForce(openmm.PythonForce(record_call))
    model = replace(model, transition=replace(model.transition))  # discards the cached dynamics
    paths = doob.sample(model, 3, "gaussian", stride=50)
    assert "gaussian" in repr(paths) and "not the exact ensemble" in repr(paths)
    assert paths.force_evaluations == len(calls) == 0 and np.isnan(paths.log_weights).all()
    all_frames = doob.sample(model, 3, "gaussian").positions
    energies = np.array([compute_reference_forces(case.system, path)[0] for path in all_frames])
    assert_close(paths.energies, energies[:, ::50], 1e-4)
    assert_close(paths.max_energy, energies.max(axis=1), 1e-4)
    assert len(calls) == 3 * 101


@settings(max_examples=15)
@given(path_count=st.integers(1, 40), stride=st.integers(1, 500), seed=st.integers(0, 2**64 - 1))
def test_path_depends_only_on_seed_and_index(inertial_valley_model, path_count, stride, seed):
    subset = doob.sample(inertial_valley_model, path_count, "gaussian", seed, stride)
    full_set = doob.sample(inertial_valley_model, 41, "gaussian", seed)
    frames = sorted({*range(0, 400, stride), 400})
    np.testing.assert_array_equal(subset.positions, full_set.positions[:path_count, frames])
    np.testing.assert_array_equal(subset.log_likelihoods, full_set.log_likelihoods[:path_count])


def test_paths_can_be_pickled_before_energy_evaluation(valley_model):
    paths = doob.sample(valley_model, 3, "gaussian")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(paths)).max_energy, paths.max_energy)
