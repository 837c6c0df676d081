"""The linear solve for a mixture in few dimensions: sparse LU factorization.

There, a Hessian costs only a few force evaluations, so the Jacobian is formed explicitly.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ...core.units import Array
from ...model.mixture import Mixture
from ..action.drift import ForceDrift
from ..action.quadrature import QuadratureRule
from .least_squares import Iterate, SolverHistory, Step
from .levenberg_marquardt import LevenbergMarquardt, LevenbergMarquardtOptions
from .mixture_objective import MixtureObjective
from .step_search import CurvatureCorrection

_SOLVER_OPTIONS = LevenbergMarquardtOptions(
    step_search=CurvatureCorrection(),
    initial_damping=1e-3,
    decrease_factor=0.1,
    increase_factor=10,
    max_attempt_count=8,
)
# Added to D, as a fraction of its median, so that D is positive definite.
_DIAGONAL_REGULARIZATION = 1e-12

MixtureSolver = LevenbergMarquardt[MixtureObjective]


def create_mixture_solver(
    mixture: Mixture, force_drift: ForceDrift, rule: QuadratureRule
) -> MixtureSolver:
    """A solver for the means, widths and weights jointly, which starts from `mixture`."""
    objective = MixtureObjective(mixture, force_drift, rule)
    linear_solver = partial(SparseDirectSystem, objective)
    return LevenbergMarquardt(
        objective, linear_solver, objective.initial_parameters, _SOLVER_OPTIONS
    )


def get_mixture(solver: MixtureSolver) -> Mixture:
    """The mixture at the current iterate of `solver`."""
    return solver.objective.create_mixture(solver.parameters)


class SparseDirectSystem:
    """A LinearSystem whose D is the diagonal of JᵀJ."""

    def __init__(self, objective: MixtureObjective, iterate: Iterate, _: SolverHistory) -> None:
        self._iterate = iterate
        self._free_indices, self._to_local = objective.free_indices, objective.free_to_local
        self._jacobian = jacobian = objective.compute_local_jacobian(iterate)
        self._is_finite = bool(np.isfinite(jacobian).all())
        if self._is_finite:
            indices = np.arange(len(jacobian) + 1)
            blocks = sparse.bsr_array((jacobian @ jacobian.mT, indices[:-1], indices))
            self._normal_matrix = (self._to_local.T @ blocks.tocsr() @ self._to_local).tocsc()
            diagonal = self._normal_matrix.diagonal()
            regularization = _DIAGONAL_REGULARIZATION * np.median(diagonal)
            self._scaling = sparse.diags_array(diagonal + regularization)

    def factorize(self, damping: float) -> bool:
        if self._is_finite:
            matrix = self._normal_matrix + self._scaling * damping
            self._factors = splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)
        return self._is_finite

    def compute_step(self) -> Step:
        change = self.solve(self._iterate.residuals)
        local_change = self._to_local @ change[self._free_indices]
        jvp = local_change.reshape(len(self._jacobian), 1, -1) @ self._jacobian
        return Step(change, jvp[:, 0])

    def solve(self, residuals: Array) -> Array:
        gradient = self._to_local.T @ (self._jacobian @ residuals[..., None]).ravel()
        change = np.zeros_like(self._iterate.parameters)
        change[self._free_indices] = -self._factors.solve(gradient)
        return change
