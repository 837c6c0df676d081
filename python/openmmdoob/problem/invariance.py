"""Tests numerically which transformations leave a System's energy invariant."""

import numpy as np
from openmm import app
from scipy.spatial.transform import Rotation

from ..chemistry.symmetry import Symmetry, find_symmetries
from ..chemistry.topology import build_bond_graph
from ..core.units import Array
from ..potentials.batched import BatchedForces

# An arbitrary rigid motion, in radians and nm.
_PROBE_ROTATION = Rotation.from_rotvec([0.9, -1.7, 0.4]).as_matrix()
_PROBE_TRANSLATION = np.array([0.31, 0.47, -0.23])
_PERTURBATION_SIZE = 0.002  # nm
# Relative to the largest force. It allows for a force that is computed in single precision.
_FORCE_TOLERANCE = 1e-4


def is_rigidly_invariant(forces: BatchedForces, structures: Array) -> bool:
    """Whether the forces on `structures` (count, atoms, 3) are equivariant under rigid motion."""
    # At a minimum the forces vanish, so they are compared at perturbed positions.
    x = structures + np.random.default_rng(0).normal(0, _PERTURBATION_SIZE, structures.shape)
    _, original_forces = forces(x)
    _, transformed_forces = forces(x @ _PROBE_ROTATION + _PROBE_TRANSLATION)
    max_error = np.abs(transformed_forces - original_forces @ _PROBE_ROTATION).max()
    return bool(max_error <= _FORCE_TOLERANCE * np.abs(original_forces).max())


def find_energy_symmetries(
    topology: app.Topology,
    forces: BatchedForces,
    structures: Array,
    *,
    masses: Array,
    heavy_mask: Array,
    distinguishable_atoms: set[int],
    kt: float,
) -> list[Symmetry]:
    """The bond graph's symmetries that preserve the energies of `structures` (count, atoms, 3).

    Improper torsions make force fields only approximately symmetric, so the tolerance is `kt`, in
    kJ/mol. No symmetry permutes any of `distinguishable_atoms`.
    """
    atom_types = [
        f"#{atom.index}" if atom.index in distinguishable_atoms else f"{atom.element} {mass:.3f}"
        for atom, mass in zip(topology.atoms(), masses, strict=True)
    ]
    energies = forces(structures)[0][:, None]

    def filter_symmetries(symmetries: list[Symmetry]) -> list[Symmetry]:
        """Tests all of them at once, and bisects the list if the energy changes."""
        if not symmetries:
            return []
        row_count = max(len(symmetry.permutations) for symmetry in symmetries)
        labels = np.tile(np.arange(len(masses)), (row_count, 1))
        for symmetry in symmetries:
            for row, permutation in enumerate(symmetry.permutations):
                labels[row] = symmetry.permute_labels(labels[row], permutation)
        if np.abs(forces(structures[:, labels[1:]])[0] - energies).max() < kt:
            return symmetries
        if len(symmetries) == 1:
            return []
        midpoint = len(symmetries) // 2
        return filter_symmetries(symmetries[:midpoint]) + filter_symmetries(symmetries[midpoint:])

    return filter_symmetries(find_symmetries(build_bond_graph(topology), atom_types, heavy_mask))
