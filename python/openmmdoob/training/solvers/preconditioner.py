"""An approximate inverse of the Gauss-Newton matrix, in time and memory linear in the atoms."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import cho_solve_banded, cholesky_banded

from ...core.units import Array
from ...model.spline import DEGREE
from ..action.onsager_machlup import OnsagerMachlupAction
from .stiffness import StiffnessModel


@dataclass(frozen=True)
class PreconditionerOptions:
    """Settings that affect the convergence rate of conjugate gradients.

    Attributes:
        max_block_atom_count: atoms are coupled within consecutive blocks of at most this size.
        nonbonded_damping: in ps⁻⁴. It replaces the nonbonded curvature that K omits.
        diagonal_regularization: the fraction by which the diagonal is increased, to keep the matrix
            positive definite in single precision.
    """

    max_block_atom_count: int = 48
    nonbonded_damping: float = 1e6
    diagonal_regularization: float = 2e-5


_DEFAULT_OPTIONS = PreconditionerOptions()


class BandedPreconditioner:
    """Factorizes JᵀJ + λ D, with the sparse stiffness matrix K substituted for the Hessian.

    In mass-weighted coordinates, J = motion_basis + K basis at each quadrature point. A basis
    function overlaps only DEGREE others on each side, so each atom block's matrix is banded.
    """

    def __init__(
        self,
        action: OnsagerMachlupAction,
        stiffness: StiffnessModel,
        positions: Array,
        damping: float,
        options: PreconditionerOptions = _DEFAULT_OPTIONS,
    ) -> None:
        masses, self._free_slice = action.process.masses, action.free_slice
        self._sqrt_masses = np.repeat(np.sqrt(np.where(masses > 0, masses, np.inf)), 3)
        stiffness_weights, identity_weights = _compute_basis_products(
            action, damping + options.nonbonded_damping
        )
        self._factors = []
        block_count = -(-len(masses) // options.max_block_atom_count)
        for atoms in np.array_split(np.arange(len(masses)), block_count):
            atom_range = range(atoms[0], atoms[-1] + 1)
            blocks = stiffness.compute_blocks(positions, atom_range)
            band = _assemble_banded_matrix(stiffness_weights, identity_weights, blocks)
            band[0] *= 1 + options.diagonal_regularization
            factor = cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
            self._factors.append((slice(3 * atom_range.start, 3 * atom_range.stop), factor))

    def solve(self, gradient: Array) -> Array:
        """Applies the inverse to `gradient` (spline size, atoms, 3)."""
        free_rows = gradient.reshape(len(gradient), -1)[self._free_slice]
        rhs = (free_rows / self._sqrt_masses).astype(np.float32)
        solution = np.zeros((len(gradient), rhs.shape[1]))
        for columns, factor in self._factors:
            block = cho_solve_banded((factor, True), rhs[:, columns].ravel(), check_finite=False)
            solution[self._free_slice, columns] = block.reshape(len(rhs), -1)
        return (solution / self._sqrt_masses).reshape(gradient.shape)


def _compute_basis_products(action: OnsagerMachlupAction, damping: float) -> tuple[Array, Array]:
    """The weights in the block (a, a + d) of K and K² at each point, and of the identity.

    Their shapes are (a, d, points, 2) and (a, d), where a runs over the free basis functions.
    """
    basis, motion = action.basis.T[action.free_slice], action.motion_basis.T[action.free_slice]
    neighbor_indices = np.arange(len(basis))[:, None] + np.arange(DEGREE + 1)

    def multiply_neighbors(left: Array, right: Array) -> Array:
        padded = np.pad(right, ((0, DEGREE), (0, 0)))
        return (left * action.weights)[:, None] * padded[neighbor_indices]

    basis_products = multiply_neighbors(basis, basis)
    cross_products = multiply_neighbors(basis, motion) + multiply_neighbors(motion, basis)
    identity_weights = (multiply_neighbors(motion, motion) + damping * basis_products).sum(-1)
    return np.stack([cross_products, basis_products], axis=-1), identity_weights


def _assemble_banded_matrix(
    stiffness_weights: Array, identity_weights: Array, blocks: Array
) -> Array:
    """The matrix of the free coefficients, in LAPACK's lower band storage."""
    block_size = blocks.shape[-1]
    bandwidth = (DEGREE + 1) * block_size
    band = np.empty((len(stiffness_weights), block_size, bandwidth), np.float32)
    # One basis function's row of blocks, padded with a zero block. The skewed view starts each
    # matrix row one entry later than the previous one, which puts the diagonal in column 0.
    block_row = np.zeros((block_size, DEGREE + 2, block_size), np.float32)
    strides = block_row.strides[0] + block_row.itemsize, block_row.itemsize
    skewed = as_strided(block_row, (block_size, bandwidth), strides)
    for a, weights in enumerate(stiffness_weights.astype(np.float32)):
        first, *_, last = np.flatnonzero(weights[0, :, 1])
        support = slice(first, last + 1)
        flat_blocks = blocks[support].reshape(-1, block_size**2)
        sums = weights[:, support].reshape(DEGREE + 1, -1) @ flat_blocks
        sums[:, :: block_size + 1] += identity_weights[a, :, None]
        block_row[:, :-1] = sums.reshape(-1, block_size, block_size).swapaxes(0, 1)
        band[a] = skewed
    return band.reshape(-1, bandwidth).T
