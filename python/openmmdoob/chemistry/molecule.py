"""Symmetry-aware superposition and RMSD of structures with the same atoms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from openmm import app

from ..core.errors import InputError
from ..core.geometry import compute_rms_distance, superpose
from ..core.units import Array
from .symmetry import Symmetry, match_equivalent_atoms, permute_atoms
from .topology import build_bond_graph


@dataclass(frozen=True, eq=False)
class Molecule:
    """The atoms of a transition, in one molecule or several.

    Methods take positions `x` (..., atoms, 3) and a `reference` (atoms, 3), in nm.

    Attributes:
        heavy_mask: (atoms,), True for the atoms in the RMSD and the guide.
        is_floating: whether the energy is invariant under global rotation and translation. With an
            external field or a fixed atom it is not, and structures are never superposed.
        symmetries: the permutations of equivalent atoms.
        dimensions: the number of Cartesian axes in use. Only an analytic potential has under three.
        system_indices: for a solute in a periodic box, the index of each atom in the full System.
            Methods that compare structures then accept positions of the solute or of the System.
    """

    heavy_mask: Array
    is_floating: bool
    symmetries: list[Symmetry]
    dimensions: int = 3
    system_indices: Array | None = None

    def select_solute(self, x: Array) -> Array:
        """(..., solute atoms, 3): `x` without the solvent, if it has any."""
        has_solvent = self.system_indices is not None and x.shape[-2] != len(self.heavy_mask)
        return x[..., self.system_indices, :] if has_solvent else x

    def to_solute_indices(self, system_indices: Any) -> Array:
        """Converts indices of solute atoms in the full System to indices in the solute."""
        if self.system_indices is None:
            return np.asarray(system_indices)
        return np.searchsorted(self.system_indices, system_indices)

    def restrict_to(self, selection_mask: Array) -> "Molecule":
        """A copy whose `heavy_mask` has only the selected atoms and their equivalent atoms."""
        heavy_mask = self.heavy_mask & selection_mask
        if not heavy_mask.any():
            raise InputError("solute selects no mobile heavy atom")
        for symmetry in self._heavy_symmetries:
            atoms = symmetry.atoms
            heavy_mask[atoms] |= heavy_mask[atoms].any() & self.heavy_mask[atoms]
        return replace(self, heavy_mask=heavy_mask)

    def relabel(self, x: Array, reference: Array) -> Array:
        """Returns `x` with its equivalent heavy atoms permuted to match `reference`."""
        solute_positions = self.select_solute(x)
        labels = self.match_heavy_atoms(solute_positions, reference)
        solute_positions = permute_atoms(solute_positions, labels)
        if solute_positions.shape == x.shape:
            return solute_positions
        x = x.copy()
        x[..., self.system_indices, :] = solute_positions
        return x

    @cached_property
    def _heavy_symmetries(self) -> list[Symmetry]:
        return [symmetry for symmetry in self.symmetries if self.heavy_mask[symmetry.atoms].any()]

    def superpose(self, x: Array, reference: Array) -> Array:
        """Superposes `x` on `reference` by the heavy atoms, if `is_floating`."""
        return superpose(x, reference, self.heavy_mask.astype(float)) if self.is_floating else x

    def match_heavy_atoms(self, x: Array, reference: Array) -> Array:
        """(..., atoms): `match_equivalent_atoms` for the symmetries that involve heavy atoms."""
        return match_equivalent_atoms(self._heavy_symmetries, x, reference)

    def compute_rmsd(self, x: Array, reference: Array) -> Array:
        """(...): the symmetry-aware heavy-atom RMSD in nm, or NaN where `x` is not finite."""
        x = self.select_solute(x)
        is_finite = np.asarray(np.isfinite(x).all(axis=(-1, -2)))
        x = np.where(is_finite[..., None, None], x, reference)
        x = self.superpose(self.relabel(x, reference), reference)
        axes = slice(self.dimensions)
        rmsd = compute_rms_distance(
            x[..., axes], reference[..., axes], self.heavy_mask.astype(float)
        )
        return np.where(is_finite, rmsd, np.nan)


def find_heavy_torsions(topology: app.Topology, molecule: Molecule) -> list[tuple[int, ...]]:
    """The four atom indices of every proper torsion within `molecule.heavy_mask`."""
    graph = build_bond_graph(topology).subgraph(np.flatnonzero(molecule.heavy_mask).tolist())
    return [
        (a, b, c, d)
        for b, c in graph.edges
        for a in graph[b]
        for d in graph[c]
        if len({a, b, c, d}) == 4
    ]
