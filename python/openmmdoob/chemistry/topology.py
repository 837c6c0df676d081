"""Queries on an OpenMM Topology."""

from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np
from openmm import app
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..core.units import Array


def find_heavy_atoms(topology: app.Topology, masses: Array) -> Array:
    """(atoms,): a mask of the non-hydrogen atoms with mass, or if none, of all atoms with mass."""
    is_hydrogen = [
        atom.element is not None and atom.element.atomic_number == 1 for atom in topology.atoms()
    ]
    heavy_mask = (masses > 0) & ~np.array(is_hydrogen)
    return heavy_mask if heavy_mask.any() else masses > 0


def build_bond_graph(topology: app.Topology) -> nx.Graph:
    """A graph with a node for each atom index and an edge for each bond."""
    graph = nx.empty_graph(topology.getNumAtoms())
    graph.add_edges_from((a.index, b.index) for a, b in topology.bonds())
    return graph


def describe_atom(atom: app.Atom) -> str:
    """Formats `atom` for messages, as in "atom CA of ALA 2 (chain A)"."""
    return f"atom {atom.name} of {describe_residue(atom.residue)}"


def describe_residue(residue: app.Residue) -> str:
    """Formats `residue` for messages, as in "ALA 2 (chain A)"."""
    return f"{residue.name} {residue.id}{residue.insertionCode.strip()} (chain {residue.chain.id})"


def get_bond_array(topology: app.Topology) -> Array:
    """(bonds, 2): atom indices. An unbonded virtual site is bonded to its residue's first atom."""
    bonds = [(a.index, b.index) for a, b in topology.bonds()]
    bonded_atoms = {atom for bond in bonds for atom in bond}
    for atom in topology.atoms():
        if atom.element is None and atom.index not in bonded_atoms:
            first_atom = next(atom.residue.atoms())
            if first_atom.element is not None:
                bonds.append((first_atom.index, atom.index))
    return np.array(bonds, int).reshape(-1, 2)


def find_molecules(topology: app.Topology) -> list[list[int]]:
    """The sorted atom indices of each connected component of the bond graph."""
    bonds = get_bond_array(topology)
    atom_count = topology.getNumAtoms()
    adjacency = coo_array((np.ones(len(bonds)), bonds.T), (atom_count, atom_count))
    _, labels = connected_components(adjacency)
    offsets = np.cumsum(np.bincount(labels))[:-1]
    return [atoms.tolist() for atoms in np.split(np.argsort(labels, kind="stable"), offsets)]


def is_water(residue: app.Residue) -> bool:
    """Whether `residue` has the formula H₂O or the name HOH."""
    atomic_numbers = sorted(atom.element.atomic_number for atom in residue.atoms() if atom.element)
    return atomic_numbers == [1, 1, 8] or residue.name == "HOH"


def extract_subtopology(topology: app.Topology, atom_indices: Iterable[int]) -> app.Topology:
    """Copies the atoms at `atom_indices` and their bonds, in topology order and without a box."""
    subtopology = app.Topology()
    selection = set(atom_indices)
    copies: dict[Any, Any] = {}
    for atom in topology.atoms():
        if atom.index not in selection:
            continue
        residue, chain = atom.residue, atom.residue.chain
        if chain not in copies:
            copies[chain] = subtopology.addChain(chain.id)
        if residue not in copies:
            copies[residue] = subtopology.addResidue(
                residue.name, copies[chain], residue.id, residue.insertionCode
            )
        copies[atom] = subtopology.addAtom(atom.name, atom.element, copies[residue], atom.id)
    for a, b in topology.bonds():
        if a in copies and b in copies:
            subtopology.addBond(copies[a], copies[b])
    return subtopology
