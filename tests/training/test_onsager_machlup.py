"""The action of a mean path, its derivatives and its minimization."""

import numpy as np
import openmmdoob as doob
import pytest
from cases import create_single_atom
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.chemistry.topology import build_bond_graph
from openmmdoob.model.mixture import Mixture
from openmmdoob.model.reference_process import ReferenceProcess
from openmmdoob.model.spline import convert_to_polynomials, create_spline
from openmmdoob.training.action.drift import ForceDrift
from openmmdoob.training.action.onsager_machlup import OnsagerMachlupAction
from openmmdoob.training.action.quadrature import create_reporting_rule
from openmmdoob.training.initial_paths.elastic_band import fit_spline_to_images
from openmmdoob.training.solvers.conjugate_gradient import create_mean_path_solver
from openmmdoob.training.solvers.stiffness import StiffnessModel
from oracles import KT, assert_close, compute_reference_forces, get_masses
from scipy.integrate import quad_vec
from scipy.linalg import expm
from threadpoolctl import threadpool_limits

FREE_COEFFICIENTS = slice(2, -2)


def create_action(system, friction=1.0, duration=1.0):
    masses = get_masses(system)
    process = ReferenceProcess(masses, KT, friction, duration, 2, 3, np.zeros((len(masses), 3)))
    forces = doob.BatchedForces(system)
    return OnsagerMachlupAction(process, forces, spline_size=32, quadrature_order=4)


@given(seed=st.integers(0, 2**32))
def test_vjp_and_jvp_match_finite_differences(flexible_model, seed):
    rng, path = np.random.default_rng(seed), flexible_model.mixture.get_path_coefficients(0)
    action = create_action(flexible_model.transition.system)
    coefficients, direction = path + rng.normal(0, 1e-3, path.shape), np.zeros_like(path)
    direction[FREE_COEFFICIENTS] = rng.normal(size=path[FREE_COEFFICIENTS].shape)
    positions = action.compute_positions(coefficients)
    plus, minus = (coefficients + step * direction for step in (1e-7, -1e-7))
    # The tolerances allow for the single-precision Hessian in both products.
    gradient = 2 * action.compute_vjp(positions, action.compute_residuals(coefficients))
    expected_slope = (action.compute_action(plus) - action.compute_action(minus)) / 2e-7
    tolerance = 1e-4 * np.linalg.norm(gradient)
    assert np.vdot(gradient, direction) == pytest.approx(expected_slope, abs=tolerance)
    expected_jvp = (action.compute_residuals(plus) - action.compute_residuals(minus)) / 2e-7
    assert_close(action.compute_jvp(positions, direction), expected_jvp, 1e-4)


@pytest.mark.parametrize(("force_constant", "friction"), [(0, 1.0), (400, 0.5), (2000, 20.0)])
def test_minimum_action_in_harmonic_well_matches_closed_form(force_constant, friction):
    """For linear dynamics it is ½ dᵀ C⁻¹ d, from the Gaussian transition density."""
    mass, duration, start, end = 40, 1.5, -0.1, 0.25
    drift = np.array([[0, 1], [-force_constant / mass, -friction]])
    diffusion = 2 * friction * KT / mass
    covariance, _ = quad_vec(
        lambda t: diffusion * np.outer(*[expm(drift * t)[:, 1]] * 2), 0, duration
    )
    deviation = [end, 0] - expm(drift * duration) @ [start, 0]
    expected_action = deviation @ np.linalg.solve(covariance, deviation) / 2

    case = create_single_atom(f"{force_constant / 2}*x^2", (start, 0, 0), (end, 0, 0))
    solver = create_mean_path_solver(
        create_action(case.system, friction, duration),
        StiffnessModel(case.system, build_bond_graph(case.topology), get_masses(case.system)),
        fit_spline_to_images(np.linspace(case.start, case.end, 9), spline_size=32, order=2),
    )
    with threadpool_limits(1):
        list(solver.iterate_steps(19))
    assert solver.action == pytest.approx(expected_action, rel=1e-4)


def test_reported_action_matches_discretized_mean_path(flexible_model):
    problem, x = flexible_model.transition, flexible_model.mean_paths()[0]
    masses, dt = get_masses(problem.system)[:, None], problem.step_size
    velocity, acceleration = (x[2:] - x[:-2]) / (2 * dt), np.diff(x, 2, axis=0) / dt**2
    _, forces = compute_reference_forces(problem.system, x[1:-1])
    control_forces = masses * (acceleration + velocity) - forces
    expected_action = dt * (control_forces**2 / (4 * masses * KT)).sum()
    assert flexible_model.action == pytest.approx(expected_action, rel=0.01)


def test_lagrangian_at_zero_width_equals_onsager_machlup_action(flexible_model):
    problem = flexible_model.transition
    process = ReferenceProcess.from_problem(problem)
    mixture = Mixture.from_means(process, flexible_model.mixture.means[:, :1])
    rule = create_reporting_rule(mixture, np.random.default_rng(0))
    action = rule.compute_action(mixture, ForceDrift(process, doob.BatchedForces(problem.system)))
    assert action == pytest.approx(flexible_model.action, rel=0.01)


@given(seed=st.integers(0, 2**32), spline_size=st.integers(6, 40), s=st.floats(0, 0.999))
def test_piecewise_polynomials_equal_spline(seed, spline_size, s):
    coefficients = np.random.default_rng(seed).normal(size=spline_size)
    polynomials = convert_to_polynomials(coefficients)
    interval_index, u = divmod(s * len(polynomials), 1)
    value = np.polyval(polynomials[int(interval_index), ::-1], u)
    assert value == pytest.approx(create_spline(coefficients)(s), abs=1e-9)
