"""The Levenberg-Marquardt solver, on objectives with known minima and a dense linear solve."""

import numpy as np
import pytest
from openmmdoob.training.solvers.least_squares import Iterate, Step
from openmmdoob.training.solvers.levenberg_marquardt import (
    LevenbergMarquardt,
    LevenbergMarquardtOptions,
)
from openmmdoob.training.solvers.step_search import (
    CurvatureCorrection,
    FullStep,
    GeodesicBacktracking,
)


class RosenbrockObjective:
    """Its minimum is at (1, 1). The parameters are (2,), or (2, problems) for a batch."""

    def evaluate(self, parameters):
        x, y = parameters
        residuals = np.array([10 * (y - x**2), 1 - x])
        return Iterate(parameters, residuals, (residuals**2).sum(axis=0))


class RosenbrockSystem:
    """The damped normal equations, with D = I."""

    def __init__(self, iterate, history):
        x = iterate.parameters[0]
        self.residuals = iterate.residuals
        self.jacobian = np.multiply.outer(x, [[-20, 0], [0, 0]]) + np.array([[0, 10], [-1, 0]])

    def factorize(self, damping):
        self.matrix = self.jacobian.mT @ self.jacobian + np.multiply.outer(damping, np.eye(2))
        return True

    def compute_step(self):
        change = self.solve(self.residuals)
        return Step(change, (self.jacobian @ change.T[..., None])[..., 0].T)

    def solve(self, residuals):
        return -np.linalg.solve(self.matrix, self.jacobian.mT @ residuals.T[..., None])[..., 0].T


def create_solver(parameters, step_search, linear_solver=RosenbrockSystem, max_attempt_count=12):
    options = LevenbergMarquardtOptions(
        step_search,
        initial_damping=1e-3,
        decrease_factor=0.25,
        increase_factor=4,
        max_attempt_count=max_attempt_count,
    )
    return LevenbergMarquardt(RosenbrockObjective(), linear_solver, np.array(parameters), options)


@pytest.mark.parametrize("step_search", [FullStep(), GeodesicBacktracking(), CurvatureCorrection()])
def test_converges_monotonically_with_each_step_search(step_search):
    solver = create_solver([-1.2, 1.0], step_search)
    for actions in solver.iterate_steps(100):
        if actions[-1] < 1e-20:
            break
    np.testing.assert_allclose(solver.parameters, 1, atol=1e-8)
    assert (np.diff(solver.history.actions) < 0).all()


def test_batched_problems_have_independent_damping():
    starts = np.array([[-1.2, 1.0], [3.0, 8.0], [np.nan, 0.0]])
    batch, *individual_solvers = (
        create_solver(start, FullStep(), max_attempt_count=1) for start in (starts.T, *starts)
    )
    for _ in range(15):
        for solver in (batch, *individual_solvers):
            solver.take_step()
    expected = [solver.parameters for solver in individual_solvers]
    np.testing.assert_allclose(batch.parameters.T, expected, rtol=1e-9)


def test_failed_factorization_increases_damping():
    dampings = []

    class SingularSystem(RosenbrockSystem):
        def factorize(self, damping):
            dampings.append(damping)
            return False

    solver = create_solver([-1.2, 1.0], FullStep(), SingularSystem, max_attempt_count=3)
    assert not solver.take_step()
    assert dampings == pytest.approx([1e-3, 4e-3, 16e-3])
