"""Local energy minimization. Positions are in nm, and particles without mass stay fixed."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from ..chemistry.molecule import Molecule
from ..core.geometry import compute_rms_distance
from ..core.units import Array
from ..potentials.batched import BatchedForces
from .options import MinimizationOptions

_LENGTH_SCALE = 0.01  # nm per unit of the optimizer's variables


def minimize_restrained(
    x: Array, forces: BatchedForces, molecule: Molecule, masses: Array, options: MinimizationOptions
) -> Array:
    """Minimizes `x` (atoms, 3) under a flat-bottomed restraint on the heavy-atom RMSD from it."""
    weights = molecule.heavy_mask.astype(float)
    k, rmsd_0 = options.force_constant, options.flat_bottom_rmsd

    def evaluate_restrained(positions: Array) -> tuple[float, Array]:
        energy, atom_forces = forces(positions)
        reference = molecule.superpose(x, positions)
        rmsd = float(compute_rms_distance(positions, reference, weights))
        if rmsd > rmsd_0:
            energy = energy + k * weights.sum() * (rmsd - rmsd_0) ** 2 / 2
            atom_forces -= k * (1 - rmsd_0 / rmsd) * weights[:, None] * (positions - reference)
        return energy, atom_forces

    return minimize_lbfgs(
        x,
        evaluate_restrained,
        masses,
        maxiter=options.max_iteration_count,
        ftol=options.energy_tolerance,
        gtol=options.force_tolerance * _LENGTH_SCALE,
    )


def relax_clashes(x: Array, forces: BatchedForces, masses: Array, iteration_count: int) -> Array:
    """Minimizes `x` (atoms, 3) briefly, in single precision, so that dynamics is stable."""
    return minimize_lbfgs(
        x, lambda positions: forces(positions.astype(np.float32)), masses, maxiter=iteration_count
    )


def minimize_lbfgs(
    x: Array, evaluate: Callable[[Array], tuple[float, Array]], masses: Array, **options: float
) -> Array:
    """Minimizes an energy by L-BFGS, starting from `x` (..., atoms, 3).

    Args:
        evaluate: maps positions to their total energy and their forces.
        options: those of SciPy's L-BFGS-B method.
    """
    scales = _LENGTH_SCALE * (masses > 0)[:, None]

    def evaluate_objective(variables: Array) -> tuple[float, Array]:
        energy, atom_forces = evaluate(x + scales * variables.reshape(x.shape))
        return float(energy), -(scales * atom_forces).ravel()

    result = minimize(
        evaluate_objective, np.zeros(x.size), jac=True, method="L-BFGS-B", options=options
    )
    return x + scales * result.x.reshape(x.shape)
