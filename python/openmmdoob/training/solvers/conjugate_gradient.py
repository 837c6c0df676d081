"""The linear solve for a molecule's mean path: matrix-free preconditioned conjugate gradients."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError

from ...core.units import Array
from ..action.onsager_machlup import OnsagerMachlupAction, compute_squared_norm
from .least_squares import Iterate, SolverHistory, Step
from .levenberg_marquardt import LevenbergMarquardt, LevenbergMarquardtOptions
from .preconditioner import BandedPreconditioner
from .step_search import GeodesicBacktracking
from .stiffness import StiffnessModel


@dataclass(frozen=True)
class ConjugateGradientOptions:
    """The numbers of conjugate-gradient iterations.

    Attributes:
        initial_iteration_count: for the first step. It grows by one every second step, since early
            steps are far from linear and gain little from an accurate solve.
        correction_iteration_count: for the geodesic acceleration.
    """

    initial_iteration_count: int = 6
    max_iteration_count: int = 24
    correction_iteration_count: int = 4


_ITERATION_OPTIONS = ConjugateGradientOptions()
# The damping is in ps⁻⁴.
_SOLVER_OPTIONS = LevenbergMarquardtOptions(
    step_search=GeodesicBacktracking(),
    initial_damping=1e6,
    min_damping=1e-2,
    decrease_factor=0.25,
    increase_factor=16,
    max_attempt_count=6,
    recent_step_count=3,
)


@dataclass(frozen=True, eq=False)
class MeanPathObjective:
    """The Onsager-Machlup action as a function of spline coefficients (size, atoms, 3)."""

    action: OnsagerMachlupAction

    def evaluate(self, parameters: Array) -> Iterate:
        residuals = self.action.compute_residuals(parameters)
        return Iterate(parameters, residuals, compute_squared_norm(residuals))


MeanPathSolver = LevenbergMarquardt[MeanPathObjective]


def create_mean_path_solver(
    action: OnsagerMachlupAction, stiffness: StiffnessModel, coefficients: Array
) -> MeanPathSolver:
    """A solver that starts from spline `coefficients` (size, atoms, 3), in nm."""
    linear_solver = partial(ConjugateGradientSystem, action, stiffness, _ITERATION_OPTIONS)
    return LevenbergMarquardt(
        MeanPathObjective(action), linear_solver, coefficients, _SOLVER_OPTIONS
    )


class ConjugateGradientSystem:
    """A LinearSystem that needs only Hessian-vector products. D is the action's metric."""

    def __init__(
        self,
        action: OnsagerMachlupAction,
        stiffness: StiffnessModel,
        options: ConjugateGradientOptions,
        iterate: Iterate,
        history: SolverHistory,
    ) -> None:
        self._action, self._stiffness, self._options = action, stiffness, options
        self._iterate = iterate
        self._positions = action.compute_positions(iterate.parameters)
        self._iteration_count = min(
            options.initial_iteration_count + len(history.actions) // 2, options.max_iteration_count
        )
        self._recent_steps = [
            Step(change, action.compute_jvp(self._positions, change))
            for change in history.recent_changes
        ]

    def factorize(self, damping: float) -> bool:
        self._damping = damping
        try:
            self._preconditioner = BandedPreconditioner(
                self._action, self._stiffness, self._positions, damping
            )
        except LinAlgError:  # on a very distorted path, the rounding error exceeds the damping
            return False
        return True

    def compute_step(self) -> Step:
        """The optimal linear combination of the conjugate-gradient solution and the recent steps.

        The recent steps span the soft directions that a few iterations do not resolve.
        """
        residuals = self._iterate.residuals
        steps = [self._run_iterations(residuals, self._iteration_count), *self._recent_steps]
        changes = np.array([step.change for step in steps])
        jvps = np.array([step.jvp for step in steps])
        metric_products = np.array([self._action.apply_metric(c).ravel() for c in changes])
        jacobian = jvps.reshape(len(steps), -1)
        damping_matrix = self._damping * changes.reshape(len(steps), -1) @ metric_products.T
        normal_matrix = np.nan_to_num(jacobian @ jacobian.T + damping_matrix, posinf=0, neginf=0)
        weights = -np.linalg.pinv(normal_matrix, hermitian=True) @ (jacobian @ residuals.ravel())
        return Step(np.tensordot(weights, changes, 1), np.tensordot(weights, jvps, 1))

    def solve(self, residuals: Array) -> Array:
        return self._run_iterations(residuals, self._options.correction_iteration_count).change

    def _run_iterations(self, residuals: Array, iteration_count: int) -> Step:
        """Reduces |residuals + J δ|² + λ δᵀ D δ, starting from δ = 0."""
        action, positions, damping = self._action, self._positions, self._damping
        change, jvp = np.zeros_like(self._iterate.parameters), np.zeros_like(residuals)
        direction, previous_rho = np.zeros_like(change), math.inf
        for _ in range(iteration_count):
            descent = -action.compute_vjp(positions, residuals + jvp)
            descent -= damping * action.apply_metric(change)
            preconditioned = self._preconditioner.solve(descent)
            rho = float(np.vdot(descent, preconditioned))
            if not rho > 0:
                break
            direction = preconditioned + rho / previous_rho * direction
            previous_rho = rho
            direction_jvp = action.compute_jvp(positions, direction)
            metric_norm = np.vdot(direction, action.apply_metric(direction))
            alpha = rho / (compute_squared_norm(direction_jvp) + damping * metric_norm)
            change += alpha * direction
            jvp += alpha * direction_jvp
        return Step(change, jvp)
