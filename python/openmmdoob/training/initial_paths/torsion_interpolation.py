"""Interpolation between the endpoints in torsion angles, in either direction about each bond.

A *winding* is the set of rotatable bonds that rotate by the complement of their shorter rotation.
"""

from collections.abc import Collection
from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.spatial.transform import Rotation

from ...core.geometry import (
    compute_centroid,
    compute_optimal_rotation,
    compute_torsions,
    remove_rotation,
    superpose,
)
from ...core.units import Array

Winding = frozenset[int]


@dataclass(frozen=True)
class InterpolationOptions:
    """Angles in degrees.

    Attributes:
        min_reversible_rotation: for a smaller rotation, the opposite direction is never better.
        max_bond_angle: above it, three atoms are too nearly collinear to define a torsion.
    """

    min_reversible_rotation: float = 70
    max_bond_angle: float = 165


_DEFAULT_OPTIONS = InterpolationOptions()


@dataclass(frozen=True)
class RotatableBond:
    """An acyclic bond.

    Attributes:
        moving_atoms: the smaller part of the molecule, which contains `pivot_atom`.
        rotation: their shorter rotation from the start to the end structure, in radians.
    """

    fixed_atom: int
    pivot_atom: int
    moving_atoms: list[int]
    rotation: float


class TorsionInterpolator:
    """Creates paths from `start` to `end`, (atoms, 3) in nm, that keep bond lengths and angles.

    Attributes:
        fragments: the atoms of each connected component of the mobile atoms.
        reversible_bonds: the indices in `rotatable_bonds` that a winding may contain, in order of
            decreasing rotation.
    """

    def __init__(
        self,
        bond_graph: nx.Graph,
        masses: Array,
        heavy_mask: Array,
        start: Array,
        end: Array,
        options: InterpolationOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._start, self._end, self._masses, self._options = start, end, masses, options
        graph = bond_graph.subgraph(np.flatnonzero(masses > 0).tolist()).copy()
        self.fragments = [sorted(atoms) for atoms in nx.connected_components(graph)]
        bonds = (self._create_rotatable_bond(graph, a, b) for a, b in list(nx.bridges(graph)))
        self.rotatable_bonds = [bond for bond in bonds if bond is not None]
        min_rotation = np.radians(options.min_reversible_rotation)
        self.reversible_bonds = [
            index
            for index, bond in enumerate(self.rotatable_bonds)
            if abs(bond.rotation) > min_rotation and heavy_mask[bond.moving_atoms].sum() > 1
        ]
        self.reversible_bonds.sort(key=lambda index: -abs(self.rotatable_bonds[index].rotation))

    def interpolate_path(self, winding: Collection[int], fractions: Array) -> Array:
        """(fractions, atoms, 3): the structures at `fractions` of the path, from 0 to 1."""
        s = fractions[:, None, None]
        forward, backward = (np.repeat(x[None], len(s), axis=0) for x in (self._start, self._end))
        for index, bond in enumerate(self.rotatable_bonds):
            angle = bond.rotation - (2 * np.pi * np.sign(bond.rotation) if index in winding else 0)
            _rotate_about_bond(forward, bond, fractions * angle)
            _rotate_about_bond(backward, bond, (fractions - 1) * angle)
        path = (1 - s) * self._start + s * self._end
        for atoms in self.fragments:
            # The two paths now differ only in bonds, angles and rings, which interpolate linearly.
            masses, from_start = self._masses[atoms], forward[:, atoms]
            frames = (1 - s) * from_start + s * superpose(backward[:, atoms], from_start, masses)
            frames = align_to_end(frames, self._end[atoms], masses, fractions)
            path[:, atoms] = frames + compute_centroid(path[:, atoms], masses)
        return path

    def _create_rotatable_bond(self, graph: nx.Graph, a: int, b: int) -> RotatableBond | None:
        """None if no torsion is defined about the bond from `a` to `b`."""
        quartets = [
            (i, a, b, j)
            for i in graph[a]
            for j in graph[b]
            if i != b and j != a and self._is_bent(i, a, b) and self._is_bent(a, b, j)
        ]
        if not quartets:
            return None
        rotations = compute_torsions(self._end, quartets) - compute_torsions(self._start, quartets)
        graph.remove_edge(a, b)
        components = {atom: sorted(nx.node_connected_component(graph, atom)) for atom in (a, b)}
        graph.add_edge(a, b)
        fixed_atom, pivot_atom = sorted(components, key=lambda atom: -len(components[atom]))
        circular_mean = float(np.angle(np.exp(1j * rotations).sum()))
        return RotatableBond(fixed_atom, pivot_atom, components[pivot_atom], circular_mean)

    def _is_bent(self, i: int, vertex: int, j: int) -> bool:
        u, v = self._start[[i, j]] - self._start[vertex]
        min_cosine = np.cos(np.radians(self._options.max_bond_angle))
        return bool(u @ v > min_cosine * np.linalg.norm(u) * np.linalg.norm(v))


def align_to_end(frames: Array, end: Array, masses: Array, fractions: Array) -> Array:
    """Centers `frames` (frames, atoms, 3), and gives them the least rotation that ends at `end`.

    That rotation is distributed over the frames in proportion to `fractions`.
    """
    frames = remove_rotation(frames - compute_centroid(frames, masses), masses)
    final_rotation = Rotation.from_matrix(compute_optimal_rotation(frames[-1], end, masses))
    rotations = Rotation.from_rotvec(fractions[:, None] * final_rotation.as_rotvec())
    return frames @ rotations.as_matrix()


def _rotate_about_bond(frames: Array, bond: RotatableBond, angles: Array) -> None:
    """Modifies `frames` in place, by one angle per frame."""
    pivot, atoms = frames[:, [bond.pivot_atom]], bond.moving_atoms
    axis = frames[:, bond.pivot_atom] - frames[:, bond.fixed_atom]
    rotations = Rotation.from_rotvec(axis * (angles / np.linalg.norm(axis, axis=1))[:, None])
    frames[:, atoms] = pivot + (frames[:, atoms] - pivot) @ rotations.inv().as_matrix()
