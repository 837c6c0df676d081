"""Exact paths and rates on analytic potentials, compared with a grid and unbiased simulation."""

import numpy as np
import openmmdoob as doob
import pytest
from cases import create_mueller_brown, create_unequal_channels
from conftest import train
from grid import GridSolver
from oracles import assert_estimates_agree, compute_reference_forces, compute_standard_error
from scipy.stats import ncx2


@pytest.fixture(scope="module")
def mueller_brown_model():
    return train(create_mueller_brown())


@pytest.fixture(scope="module")
def mueller_brown_grid(mueller_brown_model):
    return GridSolver(mueller_brown_model.transition, (-1.8, -0.6), (1.4, 2.3))


@pytest.fixture(scope="module")
def two_channel_model():
    return train(create_unequal_channels())


@pytest.fixture(scope="module")
def two_channel_grid(two_channel_model):
    return GridSolver(two_channel_model.transition, (-2, -2), (2, 2))


def estimate_mean(values, paths):
    """The mean of one value per path, and its standard error."""
    return values.mean(axis=0), values.std(axis=0) / paths.effective_paths**0.5


def test_grid_solver_matches_harmonic_closed_form():
    problem = doob.Transition.from_expression("(x^2 + y^2)/2", (-1, 0), (1, 0.5), 0.6, 1, 0.01, 0.2)
    mean = 0.99**100 * problem.start
    variance = 0.36 * 0.01 * (1 - 0.99**200) / (1 - 0.99**2)
    expected = ncx2.cdf(0.2**2 / variance, 2, ((mean - problem.end) ** 2).sum() / variance)
    actual = GridSolver(problem, (-3, -3), (3, 3)).compute_probability()
    assert actual == pytest.approx(expected, 1e-5)


def test_mueller_brown_probability_converges_within_ten_million_evaluations(
    mueller_brown_model, mueller_brown_grid
):
    estimate = doob.rate(mueller_brown_model)
    assert estimate.converged and estimate.force_evaluations < 1e7
    assert estimate.standard_error < 0.1 * estimate.probability
    expected = mueller_brown_grid.compute_probability()
    assert_estimates_agree((estimate.probability, estimate.standard_error), (expected, 0), 0.25)
    assert not estimate.plateau and "not a rate constant" in str(estimate)


def test_mueller_brown_ensemble_matches_grid(mueller_brown_model, mueller_brown_grid):
    paths, points = doob.sample(mueller_brown_model, 1250, "exact"), mueller_brown_grid.points
    assert paths.converged and paths.effective_paths >= 1000 and paths.force_evaluations < 5e7
    for step in (30, 137, 250):
        distribution = mueller_brown_grid.compute_ensemble(step)
        center = distribution @ points
        distances = np.linalg.norm(paths.positions[:, step] - center, axis=1)
        expected = distribution @ np.linalg.norm(points - center, axis=1)
        assert_estimates_agree(estimate_mean(distances, paths), (expected, 0), 0.12)
    assert_estimates_agree(estimate_mean(paths.max_energy, paths), (-18.9, 0), 0.11)
    assert_estimates_agree(estimate_mean(paths.log_likelihoods, paths), (869.6, 0), 0.003)


def test_paths_satisfy_unbiased_equation_of_motion(two_channel_model):
    problem = two_channel_model.transition
    step_size, noise_deviation, kt = 0.01, 0.07, 0.245
    paths = doob.sample(two_channel_model, 20, "exact", seed=1)
    x = paths.positions.astype(float)
    assert np.all(x[:, 0] == problem.start)
    assert np.all(np.linalg.norm(x[:, -1] - problem.end, axis=1) < 0.3)
    energies, forces = compute_reference_forces(
        problem.system, np.pad(x, [(0, 0), (0, 0), (0, 1)]).reshape(-1, 1, 3)
    )
    drifts = step_size * forces.reshape(20, -1, 3)[:, :-1, :2]
    noise = (np.diff(x, axis=1) - drifts) / noise_deviation
    assert np.abs(noise).max() < 5.5
    log_normalizer = np.log(noise_deviation * (2 * np.pi) ** 0.5)
    log_densities = (-(noise**2) / 2 - log_normalizer).sum(axis=(1, 2))
    np.testing.assert_allclose(paths.log_likelihoods, log_densities - energies[0] / kt, atol=0.05)
    np.testing.assert_allclose(paths.max_energy, energies.reshape(20, -1).max(axis=1), atol=1e-4)
    assert paths.kind == "exact" and paths.reached.all() and not paths.costs.any()
    strided = doob.sample(two_channel_model, 20, "exact", seed=1, stride=7)
    np.testing.assert_array_equal(strided.positions, paths.positions[:, problem.get_frame_steps(7)])


def test_channel_shares_match_grid(two_channel_model, two_channel_grid):
    model, grid = two_channel_model, two_channel_grid
    x, y = grid.points.T
    total = grid.compute_probability()
    upper, lower = (
        grid.compute_probability(allowed=(abs(x) > 0.2) | (sign * y > 0)) for sign in (1, -1)
    )
    assert upper + lower == pytest.approx(total, 0.005)
    expected_share = upper / (upper + lower), 0
    channel = np.argmax(model.mean_paths()[..., 1].max(axis=1))

    estimate = doob.rate(model, relative_error=0.03)
    assert_estimates_agree((estimate.probability, estimate.standard_error), (total, 0), 0.13)
    assert_estimates_agree(
        (estimate.channel_shares[channel], estimate.channel_errors[channel]), expected_share, 0.25
    )
    paths = doob.sample(model, 1000, "exact", stride=3)
    assert_estimates_agree(estimate_mean(paths.channels == channel, paths), expected_share, 0.25)
    upper_positions = doob.sample(model, 20, "exact", channel=channel).positions
    barrier_frames = np.abs(upper_positions[..., 0]).argmin(axis=1)
    assert np.all(upper_positions[np.arange(20), barrier_frames, 1] > 0)


def test_longer_duration_reaches_plateau(two_channel_model, two_channel_grid):
    compute_probability = two_channel_grid.compute_probability
    estimate = doob.rate(two_channel_model, relative_error=0.04, duration=12)
    steps = np.round(estimate.times / 0.01).astype(int)[9::5]
    expected = np.array([compute_probability(step) for step in steps])
    assert_estimates_agree(
        (estimate.probabilities[9::5], estimate.probability_errors[9::5]), (expected, 0), 0.25
    )
    expected_slope = (compute_probability(1200) - compute_probability(900)) / 3
    assert_estimates_agree((estimate.rate, estimate.rate_error), (expected_slope, 0), 0.27)
    assert estimate.plateau and two_channel_model.transition.duration == 3


def test_confidence_intervals_have_nominal_coverage():
    energy = "2*(x^2 - 1)^2 + y^2"
    model = train(doob.Transition.from_expression(energy, (-1, 0), (1, 0), 0.7, 1, 0.02, 0.4))
    expected = GridSolver(model.transition, (-2.2, -2), (2.2, 2)).compute_probability()
    estimates = [doob.rate(model, seed) for seed in range(40)]
    z_scores = np.array(
        [(estimate.probability - expected) / estimate.standard_error for estimate in estimates]
    )
    assert (np.abs(z_scores) < 1.96).sum() >= 34 and z_scores.std() > 0.6


def test_second_order_probability_matches_unbiased_simulation():
    noise, step_size, friction, mass, trajectory_count = 0.6, 0.05, 0.8, 1.2, 600_000
    problem = doob.Transition.from_expression(
        "(x^2 - 1)^2", -1, 1, noise, 5, step_size, 0.4, order=2, friction=friction, mass=mass
    )
    rng = np.random.default_rng(0)
    decay, thermal_speed = np.exp(-friction * step_size), noise / (2 * friction) ** 0.5
    x, v = np.full(trajectory_count, -1.0), rng.normal(0, thermal_speed, trajectory_count)
    for _ in range(100):
        v -= step_size * 4 * x * (x * x - 1) / mass
        x += step_size / 2 * v
        v = decay * v + rng.normal(0, thermal_speed * (1 - decay**2) ** 0.5, trajectory_count)
        x += step_size / 2 * v
    in_end_state = np.abs(x - 1) < 0.4
    expected = in_end_state.mean(), compute_standard_error(in_end_state)
    estimate = doob.rate(train(problem), relative_error=0.02)
    assert_estimates_agree((estimate.probability, estimate.standard_error), expected, 0.15)


def test_exhausted_budget_warns_and_returns_unconverged_result(mueller_brown_model):
    with pytest.warns(UserWarning, match="not converged.*Raise max_evaluations"):
        estimate = doob.rate(mueller_brown_model, relative_error=0.01, max_evaluations=3e6)
    assert 2.5e6 < estimate.force_evaluations <= 3e6
    assert not estimate.converged and "NOT CONVERGED" in str(estimate)
    with pytest.warns(UserWarning, match="not converged"):
        paths = doob.sample(mueller_brown_model, 500, "exact", stride=25, max_evaluations=2e6)
    assert len(paths) == 500 and paths.reached.all() and paths.force_evaluations <= 2e6
    assert paths.effective_paths < 250 and not paths.converged and "NOT CONVERGED" in str(paths)


def test_shards_contribute_distinct_paths(two_channel_model, monkeypatch):
    monkeypatch.setattr("openmmdoob.sampling.exact.MAX_SHARD_SIZE", 40)
    paths = doob.sample(two_channel_model, 130, "exact", stride=50)
    assert len(np.unique(paths.positions[:, -1], axis=0)) == 130
    assert 100 < paths.effective_paths <= 130 and paths.converged
    with pytest.warns(UserWarning, match="not converged"):
        paths = doob.sample(two_channel_model, 2000, "exact", stride=50, max_evaluations=3e6)
    assert paths.reached.all() and paths.effective_paths < 400


@pytest.mark.parametrize("path_count", [1, 2, 4])
def test_small_sample_converges_before_budget_is_exhausted(two_channel_model, path_count):
    paths = doob.sample(two_channel_model, path_count, "exact", max_evaluations=1e8)
    assert paths.converged and paths.force_evaluations < 2e7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relative_error": 10}, "relative_error"),
        ({"relative_error": float("nan")}, "relative_error"),
        ({"max_evaluations": "many"}, "max_evaluations"),
        ({"max_evaluations": 0}, "max_evaluations"),
        ({"duration": -1}, "duration"),
        ({"duration": 1e6}, "a path takes from"),
        ({"seed": -1}, "seed"),
    ],
)
def test_rate_rejects_invalid_arguments(mueller_brown_model, options, message):
    with pytest.raises(doob.InputError, match=message):
        doob.rate(mueller_brown_model, **options)
