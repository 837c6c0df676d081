"""The Onsager-Machlup action: Doob's Lagrangian on a path of zero width.

As Σ → 0, and up to a divergent constant, the action of `lagrangian.py` becomes

    S = ∫ dt Σ_atoms |m μ'' + γ m μ' - F(μ)|² / (4 γ m kT),

with μ' = 0 at both endpoints. First order omits m μ''. On a spline with a fixed quadrature, S is a
sum of squares.
"""

import numpy as np

from ...core.units import Array
from ...model.reference_process import ReferenceProcess
from ...model.spline import compute_quadrature, evaluate_basis
from ...potentials.batched import BatchedForces


class OnsagerMachlupAction:
    """The action, in nats, of spline coefficients (spline_size, atoms, 3) in nm.

    Positions, control forces and residuals are (quadrature points, atoms, 3).

    Args:
        quadrature_order: the number of quadrature points in each spline interval.

    Attributes:
        basis: (quadrature points, spline_size), the values of the basis functions.
        motion_basis: the same for d²/dt² + γ d/dt of them, or in first order γ d/dt.
        free_slice: the coefficients that the boundary conditions do not fix.
        weights: the quadrature weights divided by 4 γ kT.
    """

    def __init__(
        self,
        process: ReferenceProcess,
        forces: BatchedForces,
        spline_size: int,
        quadrature_order: int,
    ) -> None:
        self.process, self.forces = process, forces
        self.free_slice = slice(process.order, -process.order)
        duration = process.duration
        s, weights = compute_quadrature(spline_size, quadrature_order)
        self.basis = evaluate_basis(spline_size, s)
        derivatives = [evaluate_basis(spline_size, s, n) / duration**n for n in (1, 2)]
        self.motion_basis = process.inertia * process.compute_required_drift(derivatives)
        self.weights = weights * duration / (4 * process.friction * process.kt)
        self._gram_matrix = self.basis.T @ (self.weights[:, None] * self.basis)
        # Shape (atoms, 3), since broadcasting along a last axis of length 3 is slow.
        self._masses = process.masses[:, None].repeat(3, axis=1)
        is_mobile = self._masses > 0
        self._free_mask = np.zeros((spline_size, *self._masses.shape))
        self._free_mask[self.free_slice] = is_mobile
        mobile_masses = np.where(is_mobile, self._masses, np.inf)
        self._residual_scales = np.sqrt(self.weights[:, None, None] / mobile_masses)

    def compute_positions(self, coefficients: Array) -> Array:
        return _apply_along_time(self.basis, coefficients)

    def compute_control_forces(self, coefficients: Array) -> Array:
        """m μ'' + γ m μ' - F(μ) in kJ/mol/nm: the external force that generates the path."""
        forces = self.forces(self.compute_positions(coefficients))[1]
        return self._masses * _apply_along_time(self.motion_basis, coefficients) - forces

    def compute_residuals(self, coefficients: Array) -> Array:
        """The terms whose squares sum to the action."""
        return self._residual_scales * self.compute_control_forces(coefficients)

    def compute_action(self, coefficients: Array) -> float:
        return compute_squared_norm(self.compute_residuals(coefficients))

    def compute_jvp(self, positions: Array, change: Array) -> Array:
        """J δ: the change in the residuals at `positions` for a `change` in the coefficients."""
        hessian_term = self._apply_hessian(positions, self.compute_positions(change))
        motion_term = self._masses * _apply_along_time(self.motion_basis, change)
        return self._residual_scales * (motion_term + hessian_term)

    def compute_vjp(self, positions: Array, residuals: Array) -> Array:
        """Jᵀ r at `positions`. It is zero on the fixed coefficients."""
        scaled = self._residual_scales * residuals
        gradient = _apply_along_time(self.motion_basis.T, self._masses * scaled)
        gradient += _apply_along_time(self.basis.T, self._apply_hessian(positions, scaled))
        return self._free_mask * gradient

    def apply_metric(self, change: Array) -> Array:
        """D δ, where δᵀ D δ is the mass-weighted squared norm of `change` under `weights`."""
        return self._free_mask * self._masses * _apply_along_time(self._gram_matrix, change)

    def _apply_hessian(self, positions: Array, vectors: Array) -> Array:
        """Uses single precision: products only propose a step, which the action then tests."""
        return self.forces.hessian_vector(positions.astype(np.float32), vectors.astype(np.float32))


def compute_squared_norm(array: Array) -> float:
    return float(np.vdot(array, array))


def _apply_along_time(matrix: Array, array: Array) -> Array:
    return (matrix @ array.reshape(len(array), -1)).reshape(-1, *array.shape[1:])
