"""Finds the atoms that coordinate a metal."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from openmm import app

from .structure import Bond, Structure, get_covalent_radius, is_metal

ALKALI_METALS = frozenset(("Li", "Na", "K", "Rb", "Cs"))
ALKALINE_EARTH_METALS = frozenset(("Mg", "Ca", "Sr", "Ba"))
DONOR_ELEMENTS = frozenset(("N", "O", "S", "Se"))
# In nm, beyond the sum of the covalent radii: 0.24 nm for Zn-N, and 0.28 nm for Zn-S.
_DISTANCE_TOLERANCE = 0.05


class MetalSite(NamedTuple):
    """`is_stated`: from a connection record, and not from the distance."""

    metal: int
    is_stated: bool


def find_metal_sites(structure: Structure, connections: Iterable[Bond]) -> dict[int, MetalSite]:
    """By donor atom index. Distances count only for metals that can displace a proton."""
    atoms, sites = structure.atoms, {}
    metals = [
        atom
        for atom in atoms
        if is_metal(atom)
        and atom.element.symbol not in (ALKALI_METALS | ALKALINE_EARTH_METALS) - {"Mg"}
    ]
    donors = [atom for atom in atoms if metals and is_donor(atom) and atom.residue.name != "HOH"]
    radii = np.array(list(map(get_covalent_radius, donors)))
    for metal in metals:
        distances = structure.compute_distances([(metal.index, atom.index) for atom in donors])
        for n in np.flatnonzero(
            distances < radii + get_covalent_radius(metal) + _DISTANCE_TOLERANCE
        ):
            sites[donors[n].index] = MetalSite(metal.index, False)
    for bond in connections:
        for i, j in (bond, bond[::-1]):
            is_lewis_acid = is_metal(atoms[i]) and atoms[i].element.symbol not in ALKALI_METALS
            if is_lewis_acid and is_donor(atoms[j]):
                sites[j] = MetalSite(i, True)
    return sites


def is_donor(atom: app.Atom) -> bool:
    return atom.element is not None and atom.element.symbol in DONOR_ELEMENTS
