"""The linear solve for diagonal widths: one small dense system per coordinate, in a batch."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.units import Array
from ...model.matrices import DiagonalMatrices
from ...model.mixture import Mixture, create_marginals
from ...model.spline import evaluate_basis
from ..action.lagrangian import compute_residuals
from .least_squares import Iterate, SolverHistory, Step
from .levenberg_marquardt import LevenbergMarquardt, LevenbergMarquardtOptions
from .step_search import FullStep

# A damping of 1 gives the full Gauss-Newton step.
_SOLVER_OPTIONS = LevenbergMarquardtOptions(
    step_search=FullStep(),
    initial_damping=1.0,
    min_damping=1.0,
    decrease_factor=0.5,
    increase_factor=4,
    max_attempt_count=1,
)
_FINITE_DIFFERENCE_STEP = 1e-6
# Added to the diagonal of JᵀJ, as a fraction of it, so that the matrix is invertible.
_DIAGONAL_REGULARIZATION = 1e-9
# (order, points, 1): two points along x and one along w, scaled by the root of their weight.
_NORMALS = np.sqrt(np.array([[0.5, 0.5, 0], [0, 0, 1]]))[..., None]


@dataclass(frozen=True, eq=False)
class WidthBasis:
    """The width splines of one coordinate, at the quadrature times.

    Attributes:
        values: (derivatives, times, size), the basis functions and their time derivatives.
        sqrt_weights: (times, 1, 1), the square roots of the quadrature weights.
        free_mask: (order, size), the coefficients that the boundary conditions do not fix.
    """

    values: Array
    sqrt_weights: Array
    free_mask: Array

    @classmethod
    def from_mixture(cls, mixture: Mixture, s: Array, weights: Array) -> "WidthBasis":
        process, size = mixture.process, len(mixture.widths)
        values = [
            evaluate_basis(size, s, n, mixture.level_count) / process.duration**n
            for n in range(process.order + 1)
        ]
        sqrt_weights = np.sqrt(process.duration * weights)[:, None, None]
        return cls(np.array(values), sqrt_weights, mixture.get_trainable_masks()[1][:, 0, :, 0].T)


class WidthObjective:
    """The action under linear forces, for coefficients (size, order, coordinates).

    Each coordinate is an independent problem.

    Args:
        hessian_diagonal, off_diagonal_norms: (times, coordinates), from `estimate_curvatures`.
    """

    def __init__(
        self,
        mixture: Mixture,
        basis: WidthBasis,
        hessian_diagonal: Array,
        off_diagonal_norms: Array,
    ) -> None:
        self.basis, self._process = basis, mixture.process
        # The slopes at the two points along x reproduce the norm of the Hessian's whole row.
        upper, lower = hessian_diagonal + off_diagonal_norms, hessian_diagonal - off_diagonal_norms
        self._slopes = -np.stack([upper, lower, hessian_diagonal], axis=1)

    def evaluate(self, parameters: Array) -> Iterate:
        widths = np.tensordot(self.basis.values, parameters, 1)
        residuals = self.compute_residuals(widths)
        return Iterate(parameters, residuals, (residuals**2).sum((0, 1)), (widths,))

    def compute_residuals(self, widths: Array) -> Array:
        """(times, points, coordinates), from `widths` (derivatives, times, order, coordinates)."""
        coordinate_count = widths.shape[-1]
        mean = [np.zeros((1, coordinate_count))] * len(widths)
        q = create_marginals(
            DiagonalMatrices(coordinate_count), mean, list(widths[:, :, None]), None
        )
        v = compute_residuals(self._process, q, list(_NORMALS), lambda x: self._slopes[:, None] * x)
        return self.basis.sqrt_weights * v[:, 0]

    def compute_jacobian(self, iterate: Iterate) -> Array:
        """(coordinates, times × points, order × size), by finite differences."""
        (widths,), residuals, basis = iterate.intermediates, iterate.residuals, self.basis.values
        order, size = self.basis.free_mask.shape
        partials = np.empty((len(widths), order, *residuals.shape))
        for n, i in np.ndindex(partials.shape[:2]):
            increment = _FINITE_DIFFERENCE_STEP * np.abs(basis[n]).max(axis=1, keepdims=True)
            perturbed = widths.copy()
            perturbed[n, :, i] += increment
            partials[n, i] = (self.compute_residuals(perturbed) - residuals) / increment[..., None]
        # (times, points × coordinates × order, derivatives) @ (times, derivatives, size)
        partials = partials.transpose(2, 3, 4, 1, 0).reshape(len(residuals), -1, len(widths))
        jacobian = (partials @ basis.swapaxes(0, 1)).reshape(-1, residuals.shape[-1], order * size)
        return np.ascontiguousarray(jacobian.swapaxes(0, 1))


def create_width_solver(
    objective: WidthObjective, coefficients: Array
) -> LevenbergMarquardt[WidthObjective]:
    """A solver that starts from `coefficients` (size, order, coordinates)."""
    linear_solver = partial(BatchedDenseSystem, objective)
    return LevenbergMarquardt(objective, linear_solver, coefficients, _SOLVER_OPTIONS)


class BatchedDenseSystem:
    """A LinearSystem with D = JᵀJ and `damping` = 1 + λ, which divides the Gauss-Newton step."""

    def __init__(self, objective: WidthObjective, iterate: Iterate, _: SolverHistory) -> None:
        self._residuals, self._free_mask = iterate.residuals, objective.basis.free_mask
        self._jacobian = jacobian = objective.compute_jacobian(iterate)
        self._free_indices = free = np.flatnonzero(self._free_mask)
        self._normal_matrix = (jacobian.mT @ jacobian)[:, free[:, None], free]
        self._normal_matrix *= 1 + _DIAGONAL_REGULARIZATION * np.eye(len(free))

    def factorize(self, damping: Array) -> bool:
        self._damping = damping
        return True

    def compute_step(self) -> Step:
        change = self.solve(self._residuals)
        jvp = self._jacobian @ change.T.reshape(len(self._jacobian), -1, 1)
        return Step(change, jvp[..., 0].T.reshape(self._residuals.shape))

    def solve(self, residuals: Array) -> Array:
        coordinate_count, free = residuals.shape[-1], self._free_indices
        gradient = self._jacobian.mT @ residuals.reshape(-1, coordinate_count).T[..., None]
        change = np.zeros((coordinate_count, self._free_mask.size))
        change[:, free] = -np.linalg.solve(self._normal_matrix, gradient[:, free])[..., 0]
        return change.reshape(-1, *self._free_mask.shape).T / self._damping
