"""A sparse model of the Hessian from geometry alone: K = Σ k b bᵀ over internal coordinates.

Each b is a row of Wilson's B matrix. K contains the stiff directions that make the action
ill-conditioned, and costs no force evaluation. It is only a preconditioner, so its constants
affect the speed of training and not the minimum.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import networkx as nx
import numpy as np
import openmm

from ...core.units import Array
from ...potentials.flexible import CONSTRAINT_STIFFNESS
from ...potentials.system_properties import read_constraints
from ...potentials.terms import read_terms

_ForceConstants = dict[tuple[int, ...], float]


@dataclass(frozen=True)
class StiffnessOptions:
    """Force constants, in kJ/mol/nm² for bonds and otherwise in kJ/mol/rad².

    Attributes:
        default_bond_constant, default_angle_constant: used where the System provides none.
        min_torsion_constant: softer torsions are omitted, as nonbonded terms of that size are.
    """

    default_bond_constant: float = 3e5
    default_angle_constant: float = 400.0
    min_torsion_constant: float = 10.0


_DEFAULT_OPTIONS = StiffnessOptions()


class _TermGroup(NamedTuple):
    """The internal coordinates of one type. `atoms` is (terms, atoms per term)."""

    compute_gradient: Callable[[Array], Array]
    atoms: Array
    sqrt_constants: Array


class StiffnessModel:
    """K for the bonds, constraints, angles and planar torsions of `system`."""

    def __init__(
        self,
        system: openmm.System,
        bond_graph: nx.Graph,
        masses: Array,
        options: StiffnessOptions = _DEFAULT_OPTIONS,
    ) -> None:
        bonds, angles, torsions = _read_force_constants(system, options.min_torsion_constant)
        for i, j in bond_graph.edges:
            if (i, j) not in bonds and (j, i) not in bonds and masses[i] + masses[j] > 0:
                bonds[i, j] = options.default_bond_constant
        if not angles:
            triples = ((i, j, m) for j in bond_graph for i, m in combinations(bond_graph[j], 2))
            angles = dict.fromkeys(triples, options.default_angle_constant)
        self._groups = [
            _TermGroup(gradient, np.array(list(terms)), np.sqrt(np.abs(list(terms.values()))))
            for gradient, terms in (
                (_compute_bond_gradient, bonds),
                (_compute_angle_gradient, angles),
                (_compute_torsion_gradient, torsions),
            )
            if terms
        ]
        self._inverse_sqrt_masses = np.divide(1, np.sqrt(masses), where=masses > 0, out=masses * 0)

    def compute_blocks(self, frames: Array, atom_range: range) -> Array:
        """(frames, 2, n, n): the diagonal blocks of the mass-weighted K and K² for `atom_range`."""
        b_matrices, involved_atoms = self._compute_b_matrices(frames, atom_range)
        size, offset = 3 * len(atom_range), 3 * np.searchsorted(involved_atoms, atom_range.start)
        columns = slice(offset, offset + size)
        blocks = np.empty((len(frames), 2, size, size), np.float32)
        for b_matrix, block in zip(b_matrices, blocks, strict=True):  # one frame fits in the cache
            k = b_matrix[:, columns].T @ b_matrix
            block[0] = k[:, columns]
            np.matmul(k, k.T, out=block[1])
        return blocks

    def _compute_b_matrices(self, frames: Array, atom_range: range) -> tuple[Array, Array]:
        """√k b for the terms with an atom in `atom_range`, and the sorted atoms of those terms.

        The matrices are mass-weighted, with shape (frames, terms, 3 × those atoms).
        """
        masks = [np.isin(group.atoms, atom_range).any(axis=1) for group in self._groups]
        involved_atoms = np.array(atom_range)
        for group, mask in zip(self._groups, masks, strict=True):
            involved_atoms = np.union1d(involved_atoms, group.atoms[mask])
        term_count = sum(mask.sum() for mask in masks)
        matrices = np.zeros((len(frames), term_count, len(involved_atoms), 3), np.float32)
        row_offset = 0
        for group, mask in zip(self._groups, masks, strict=True):
            atoms = group.atoms[mask]
            rows = row_offset + np.arange(len(atoms))[:, None]
            scales = group.sqrt_constants[mask, None] * self._inverse_sqrt_masses[atoms]
            gradients = scales[..., None] * group.compute_gradient(frames[:, atoms])
            matrices[:, rows, np.searchsorted(involved_atoms, atoms)] = gradients
            row_offset += len(atoms)
        return matrices.reshape(len(frames), term_count, 3 * len(involved_atoms)), involved_atoms


def _read_force_constants(
    system: openmm.System, min_torsion_constant: float
) -> tuple[_ForceConstants, _ForceConstants, _ForceConstants]:
    """The constants of the bonds, angles and torsions, keyed by their atom indices."""
    bonds: _ForceConstants = {(i, j): CONSTRAINT_STIFFNESS for i, j, _ in read_constraints(system)}
    angles: _ForceConstants = {}
    torsions: _ForceConstants = {}
    for force in system.getForces():
        tables = read_terms(force) or {}
        for i, j, _, k in tables.get("bonds", ()):
            bonds[i, j] = bonds.get((i, j), 0) + k
        for i, j, m, _, k in tables.get("angles", ()):
            angles[i, j, m] = k
        for *quartet, first_harmonic, order, _ in tables.get("torsions", ()):
            # A negative cos 2φ term restrains its atoms to a plane.
            k = (
                -4 * tables["fourier_coefficients"][first_harmonic + 1]["cosine"]
                if order > 1
                else 0
            )
            if k > min_torsion_constant:
                torsions[tuple(quartet)] = k
    return bonds, angles, torsions


def _compute_dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)[..., None]


def _normalize_vectors(vectors: Array) -> Array:
    return vectors / np.sqrt(_compute_dot(vectors, vectors) + 1e-20)


def _compute_bond_gradient(x: Array) -> Array:
    direction = _normalize_vectors(x[..., 1, :] - x[..., 0, :])
    return np.stack([-direction, direction], axis=-2)


def _compute_angle_gradient(x: Array) -> Array:
    a, b = x[..., 0, :] - x[..., 1, :], x[..., 2, :] - x[..., 1, :]
    normal = _normalize_vectors(np.cross(a, b))
    first, last = np.cross(a, normal) / _compute_dot(a, a), np.cross(normal, b) / _compute_dot(b, b)
    return np.stack([first, -first - last, last], axis=-2)


def _compute_torsion_gradient(x: Array) -> Array:
    b1, b2, b3 = np.moveaxis(np.diff(x, axis=-2), -2, 0)
    m, n, squared_length = np.cross(b1, b2), np.cross(b2, b3), _compute_dot(b2, b2)
    first, last = (np.sqrt(squared_length) * v / (_compute_dot(v, v) + 1e-10) for v in (-m, n))
    projection = (_compute_dot(b3, b2) * last - _compute_dot(b1, b2) * first) / squared_length
    return np.stack([first, projection - first, -projection - last, last], axis=-2)
