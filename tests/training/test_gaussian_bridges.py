"""Training recovers the mean, covariance and action of bridges that have closed forms."""

from dataclasses import replace

import numpy as np
import openmmdoob as doob
import pytest
from bridges import GaussianBridge
from cases import create_single_atom
from oracles import KT

ROTATION = np.array([[0.8, -0.6], [0.6, 0.8]])
HESSIANS = {
    "free": np.zeros((1, 1)),
    "harmonic": np.array([[3.0]]),
    "anisotropic": np.diag([0.5, 2, 4]),
    "rotated": ROTATION @ np.diag([0.5, 9]) @ ROTATION.T,
}
START, END = np.array([-1, 0.3, 0.2]), np.array([0.8, -0.5, 1])


def create_transition_and_bridge(hessian_name, order, sigma=0.05):
    hessian = HESSIANS[hessian_name]
    size = len(hessian)
    terms = [f"{hessian[i, j] / 2}*{'xyz'[i]}*{'xyz'[j]}" for i, j in np.ndindex(size, size)]
    settings = {
        "start": START[:size],
        "end": END[:size],
        "noise": 0.7,
        "duration": 2,
        "order": order,
        "friction": 1.5,
        "mass": 0.6,
    }
    transition = doob.Transition.from_expression(
        "+".join(terms), step_size=0.01, sigma_min=sigma, **settings
    )
    return transition, GaussianBridge.from_harmonic_well(hessian, sigma=sigma, **settings)


def assert_matches_bridge(model, bridge, tolerance):
    """Means and covariances are compared after whitening by the bridge's covariance."""
    problem = model.transition
    means = model.mean_paths()[0].reshape(problem.steps + 1, -1)
    covariances, size = model.covariances()[0], means.shape[1]
    for step in [0, 1, 3, *range(10, problem.steps, 19), problem.steps - 2, problem.steps]:
        expected_mean, expected_covariance = bridge.compute_marginal(step * problem.step_size)
        whitening = np.linalg.inv(np.linalg.cholesky(expected_covariance[:size, :size]))
        covariance = covariances[step] if model.covariance == "full" else np.diag(covariances[step])
        mean_error = whitening @ (means[step] - expected_mean[:size])
        np.testing.assert_allclose(mean_error, 0, atol=tolerance)
        whitened_covariance = whitening @ covariance @ whitening.T
        np.testing.assert_allclose(whitened_covariance, np.eye(size), atol=tolerance)
    assert bridge.action - 1e-3 < model.gaussian_action < bridge.action + tolerance


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("hessian_name", "covariance"),
    [
        ("free", "diagonal"),
        ("harmonic", "diagonal"),
        ("anisotropic", "diagonal"),
        ("rotated", "full"),
    ],
)
def test_splines_recover_bridge(hessian_name, covariance, order):
    transition, bridge = create_transition_and_bridge(hessian_name, order)
    model = doob.train(transition, covariance=covariance)
    assert len(model.channel_actions) == 1 and model.action == model.gaussian_action
    assert_matches_bridge(model, bridge, 0.02)


def test_diagonal_covariance_has_excess_action_in_rotated_well():
    transition, bridge = create_transition_and_bridge("rotated", order=1)
    assert doob.train(transition, covariance="diagonal").action > bridge.action + 1


def test_splines_recover_bridge_with_sigma_min_far_below_step_noise():
    transition, bridge = create_transition_and_bridge("harmonic", order=1, sigma=1e-5)
    assert_matches_bridge(doob.train(transition), bridge, 0.03)


@pytest.mark.parametrize(("hessian_name", "order"), [("rotated", 1), ("harmonic", 2)])
def test_network_recovers_bridge_from_cold_start(hessian_name, order):
    transition, bridge = create_transition_and_bridge(hessian_name, order, sigma=0.15)
    network = doob.Network((32, 32), steps=1200, learning_rate=0.01, warm_start=False)
    assert_matches_bridge(doob.train(transition, network=network), bridge, 0.1)


@pytest.mark.parametrize(("order", "step_size"), [(1, 0.002), (2, 0.005)])
def test_molecular_width_solver_recovers_bridge(order, step_size):
    """Preparation needs two stable states, so the harmonic System is substituted after it."""
    two_wells = "-60*(exp(-((x+0.2)^2+y^2+z^2)/0.005) + exp(-((x-0.2)^2+y^2+z^2)/0.005))"
    case = create_single_atom(two_wells, (-0.2, 0, 0), (0.2, 0, 0))
    mass, friction, duration, sigma = 40, 30, 1, 0.005
    transition = doob.Transition(
        *case, 300, friction, duration, step_size, order=order, sigma_min=sigma
    )
    system = create_single_atom("50*x^2 + 200*y^2 + 400*z^2", case.start, case.end).system
    transition = replace(transition, system=system)
    bridge = GaussianBridge.from_harmonic_well(
        hessian=np.diag([100.0, 400, 800]),
        noise=np.sqrt(2 * KT / mass * (friction if order == 2 else 1 / friction)),
        duration=duration,
        start=transition.start[0],
        end=transition.end[0],
        sigma=sigma,
        order=order,
        friction=friction,
        mass=mass,
    )
    assert_matches_bridge(doob.train(transition), bridge, 0.05)
