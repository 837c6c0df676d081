"""Removes the waters and the bulk solvent of a structure that is simulated without a box."""

from collections import Counter

import numpy as np
from openmm import app

from ..chemistry.selections import partition_solvent
from ..chemistry.topology import is_water
from .metals import ALKALI_METALS, is_donor
from .structure import MIN_SOLVENT_FRACTION, Structure, is_heavy, is_metal

# In nm: a van der Waals contact, and the first coordination shell of an ion.
CONTACT_DISTANCE, _COORDINATION_DISTANCE = 0.45, 0.32
# A monovalent ion with fewer solute donors is a transient ion pair.
_MIN_MONOVALENT_DONORS = 4


def find_solvent(structure: Structure, reference: Structure | None = None) -> list[app.Residue]:
    """The waters, and with them the ions and cosolvents that are not bound to the solute.

    Args:
        reference: the other endpoint, without its solvent. As many ions of each element are kept
            as it has, nearest to the solute first, so that an ion can bind or dissociate.
    """
    residues = list(structure.topology.residues())
    waters = list(filter(is_water, residues))
    if not 0 < len(waters) < len(residues):
        return []
    ions, solvent = _find_ions(structure), set(waters)
    is_solution = len(waters) >= MIN_SOLVENT_FRACTION * sum(map(is_heavy, structure.atoms))
    if is_solution:
        bulk_molecules = partition_solvent(structure.topology)[1]
        solvent |= {structure.atoms[i].residue for molecule in bulk_molecules for i in molecule}
    solvent |= {ion.residue for ion in ions}
    solute = [atom for atom in structure.atoms if is_heavy(atom) and atom.residue not in solvent]
    if not solute:
        return waters
    indices = np.array([atom.index for atom in solute])
    donor_mask = np.array(list(map(is_donor, solute)))
    ranking = []
    for ion in ions:
        distances = structure.compute_distances(np.c_[indices, np.full_like(indices, ion.index)])
        donor_count = int((distances[donor_mask] < _COORDINATION_DISTANCE).sum())
        is_multivalent = is_metal(ion) and ion.element.symbol not in ALKALI_METALS
        if ion.index in structure.stated_metals or (is_multivalent and donor_count):
            is_bound = True
        elif is_solution:
            is_bound = is_metal(ion) and donor_count >= _MIN_MONOVALENT_DONORS and not reference
        else:
            is_bound = distances.min() < CONTACT_DISTANCE
        ranking.append((not is_bound, -donor_count, distances.min(), ion.index))
    expected_counts = Counter(ion.element for ion in (_find_ions(reference) if reference else ()))
    for is_free, _, _, index in sorted(ranking):
        ion = structure.atoms[index]
        if not is_free or expected_counts[ion.element] > 0:
            solvent.remove(ion.residue)
            expected_counts[ion.element] -= 1
    return [residue for residue in residues if residue in solvent]


def _find_ions(structure: Structure) -> list[app.Atom]:
    """The monatomic residues without bonds, except water oxygens."""
    return [
        atom
        for atom in structure.atoms
        if len(atom.residue) == 1
        and is_heavy(atom)
        and not structure.graph[atom.index]
        and not is_water(atom.residue)
    ]
