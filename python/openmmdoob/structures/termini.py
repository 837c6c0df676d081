"""Adds the second carboxylate oxygen to C termini, and rejects chain breaks."""

from itertools import pairwise

import numpy as np
from openmm import app

from ..chemistry.periodic_images import get_box, set_box
from ..chemistry.topology import describe_atom, describe_residue
from ..core.errors import InputError
from ..core.units import Array
from .residues import split_residues
from .structure import Structure, get_residue_number, is_heavy
from .templates import create_unique_name, is_amino_acid, load_heavy_atom_templates

_CARBOXYLATE_BOND_LENGTH = 0.125  # nm
# In nm. A heavy atom this close to the position of OXT is the carbon's third substituent.
_OVERLAP_DISTANCE = 0.05


def find_unsubstituted_carbonyls(structure: Structure) -> list[app.Atom]:
    """The backbone carbonyl carbons that have no third substituent."""
    split_structure, order = structure, list(range(len(structure.atoms)))
    nonstandard = {
        residue
        for residue in structure.topology.residues()
        if len(residue) > 1 and residue.name not in load_heavy_atom_templates()
    }
    if nonstandard:  # one of them may contain an entire peptide
        split_structure, order = split_residues(structure, nonstandard)
    return [
        structure.atoms[order[atom.index]]
        for atom in split_structure.atoms
        if atom.name == "C"
        and is_amino_acid(atom.residue.name)
        and sorted(split_structure.atoms[i].name for i in split_structure.graph[atom.index])
        in (["CA", "O"], ["CA", "OXT"])
    ]


def find_chain_breaks(structure: Structure) -> dict[app.Residue, app.Residue]:
    """Maps each residue with an unsubstituted carbonyl to the next one in its chain, if any."""
    unterminated_residues = {atom.residue for atom in find_unsubstituted_carbonyls(structure)}
    return {
        first: second
        for first, second in pairwise(structure.topology.residues())
        if first in unterminated_residues
        and first.chain.id == second.chain.id
        and {"N", "CA", "C"} <= {atom.name for atom in second.atoms()}
        and (get_residue_number(second) or 0) >= (get_residue_number(first) or 0)
    }


def check_chain_breaks(structure: Structure) -> None:
    for first, second in find_chain_breaks(structure).items():
        raise InputError(
            f"the chain is broken between {describe_residue(first)} and "
            f"{describe_residue(second)}. Model the missing residues, cap the break, or give the "
            "two parts different chain identifiers"
        )


def add_terminal_oxygens(structure: Structure) -> Structure:
    """Adds OXT to each C terminus that lacks it. A chain break is not a terminus."""
    breaks = find_chain_breaks(structure)
    carbons = [
        atom for atom in find_unsubstituted_carbonyls(structure) if atom.residue not in breaks
    ]
    if not carbons:
        return structure
    topology, copies, positions, sources = app.Topology(), [], [], list[int | None]()
    for source_chain in structure.topology.chains():
        chain = topology.addChain(source_chain.id)
        for source in source_chain.residues():
            residue = topology.addResidue(source.name, chain, source.id, source.insertionCode)
            for atom in source.atoms():
                copies.append(topology.addAtom(atom.name, atom.element, residue))
                positions.append(structure.positions[atom.index])
                sources.append(atom.index)
            for carbon in (atom for atom in carbons if atom.residue is source):
                used_names = {atom.name for atom in residue.atoms()}
                names = ("OXT", "O", create_unique_name("O", used_names))
                name = next(name for name in names if name not in used_names)
                oxygen = topology.addAtom(name, app.element.oxygen, residue)
                topology.addBond(copies[carbon.index], oxygen)
                positions.append(_compute_oxygen_position(structure, carbon.index))
                sources.append(None)
    for first, second in structure.topology.bonds():
        topology.addBond(copies[first.index], copies[second.index])
    set_box(topology, get_box(structure.topology))
    return structure.reindex(topology, np.array(positions), sources)


def _compute_oxygen_position(structure: Structure, carbon: int) -> Array:
    """In the plane of the carbon's two bonds, opposite their bisector."""
    bonds = structure.positions[list(structure.graph[carbon])] - structure.positions[carbon]
    bisector = (bonds / np.linalg.norm(bonds, axis=1, keepdims=True)).sum(axis=0)
    offset = _CARBOXYLATE_BOND_LENGTH * bisector / np.linalg.norm(bisector)
    position = np.asarray(structure.positions[carbon] - offset)
    distances = np.linalg.norm(structure.positions - position, axis=1)
    for i in np.flatnonzero(distances < _OVERLAP_DISTANCE):
        if is_heavy(atom := structure.atoms[i]):
            raise InputError(
                f"{describe_residue(structure.atoms[carbon].residue)} is a C terminus, but its "
                f"OXT would overlap {describe_atom(atom)}. If the two are bonded, add a connection "
                "record or give them one chain identifier"
            )
    return position
