"""Unwraps molecules in a periodic box.

A `box` is a (3, 3) array of box vectors as rows, in nm and in OpenMM's reduced form.
"""

from typing import Any

import networkx as nx
import numpy as np
from openmm import Vec3, app, unit

from ..core.units import Array

# In nm. A longer bond is assumed to cross a periodic boundary.
MAX_BOND_LENGTH = 0.35


def get_box(topology: app.Topology) -> Array | None:
    """The box of `topology`, or None if it has none."""
    box = topology.getPeriodicBoxVectors()
    return None if box is None else np.array(box.value_in_unit(unit.nanometer), float)


def set_box(topology: app.Topology, box: Any) -> None:
    """Sets the box of `topology`. None removes it."""
    vectors = None if box is None else [Vec3(*map(float, row)) for row in box] * unit.nanometer
    topology.setPeriodicBoxVectors(vectors)


def is_physical_box(box: Array) -> bool:
    """False for a placeholder unit cell, so small that any minimum image could be a bond."""
    return bool(box.diagonal().min() > 2 * MAX_BOND_LENGTH)


def compute_minimum_image(vectors: Array, box: Array) -> Array:
    """Applies OpenMM's minimum image convention to `vectors` (..., 3)."""
    for axis in (2, 1, 0):
        vectors = vectors - np.round(vectors[..., axis, None] / box[axis, axis]) * box[axis]
    return vectors


def make_molecules_whole(x: Array, bonds: Array, box: Array | None) -> Array:
    """Unwraps each molecule that has a bond across a periodic boundary.

    A bond that exceeds MAX_BOND_LENGTH in its minimum image too does not count as one.

    Args:
        x: (atoms, 3), in nm.
        bonds: (bonds, 2), atom indices.
    """
    if box is None or not is_physical_box(box):
        return x
    bond_vectors = x[bonds[:, 1]] - x[bonds[:, 0]]
    lengths = np.linalg.norm(bond_vectors, axis=1)
    image_lengths = np.linalg.norm(compute_minimum_image(bond_vectors, box), axis=1)
    crosses_boundary = (lengths > MAX_BOND_LENGTH) & (image_lengths < MAX_BOND_LENGTH)
    x = x.copy()
    graph = nx.Graph(bonds.tolist() if crosses_boundary.any() else [])
    unwrapped_atoms: set[int] = set()
    for atom in bonds[crosses_boundary, 0].tolist():
        if atom not in unwrapped_atoms:
            molecule = nx.node_connected_component(graph, atom)
            for i, j in nx.bfs_edges(graph, min(molecule)):
                x[j] = x[i] + compute_minimum_image(x[j] - x[i], box)
            unwrapped_atoms |= molecule
    return x


def gather_molecules(x: Array, molecules: list[list[int]], box: Array | None) -> Array:
    """Translates each molecule to its periodic image that is nearest to the larger molecules.

    Args:
        x: (atoms, 3), in nm, with unwrapped molecules.
        molecules: the atom indices of each molecule.
    """
    if box is None or not is_physical_box(box):
        return x
    largest_molecule, *other_molecules = sorted(molecules, key=len, reverse=True)
    x = x.copy()
    gathered_atoms = list(largest_molecule)
    for atoms in other_molecules:
        displacements = x[atoms].mean(axis=0) - x[gathered_atoms]
        images = compute_minimum_image(displacements, box)
        nearest_index = np.square(images).sum(axis=1).argmin()
        x[atoms] += images[nearest_index] - displacements[nearest_index]
        gathered_atoms += atoms
    return x
