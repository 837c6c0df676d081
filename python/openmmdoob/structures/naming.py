"""Standard names and elements for the atoms of a residue record."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from openmm import app

from ..core.units import Array
from .records import AtomRecord
from .templates import (
    CAP_HYDROGENS,
    PROTONATION_STATES,
    create_unique_name,
    get_atom_aliases,
    get_standard_name,
    is_amino_acid,
    load_heavy_atom_templates,
)

# CHARMM's names for ions, which are not their symbols.
_ION_SYMBOLS = {
    "SOD": "Na",
    "CLA": "Cl",
    "POT": "K",
    "CAL": "Ca",
    "CES": "Cs",
    "RUB": "Rb",
    "LIT": "Li",
}
_ION_SYMBOLS |= {"BAR": "Ba", "IOD": "I"}
_TWO_LETTER_ELEMENTS = ("BR", "CL", "CU", "FE", "LI", "MG", "MN", "SE", "SI", "ZN")
# In nm. An atom named CL or CU that has a neighbor within this distance is a carbon.
_MAX_CARBON_BOND_LENGTH = 0.16


class ResidueNames(NamedTuple):
    """`protonation_name` is a key of PROTONATION_STATES, or empty."""

    name: str
    protonation_name: str
    atom_names: list[str]
    elements: list[app.Element | None]


def standardize_names(atoms: list[AtomRecord], positions: Array) -> ResidueNames:
    """Gives the residue and its atoms OpenMM's names. Atom names are unique in the result."""
    name = atoms[0].residue.name
    if name[:1] in "NC" and (is_amino_acid(name[1:]) or name[1:] in PROTONATION_STATES):
        name = name[1:]  # Amber's terminal residues, such as NALA
    elements = [_find_element(atoms, i, positions) for i in range(len(atoms))]
    protonation_name = ""
    if name not in PROTONATION_STATES:
        name = get_standard_name(name)
    elif _matches_template(atoms, elements, PROTONATION_STATES[name].residue_name):
        protonation_name, name = name, PROTONATION_STATES[name].residue_name
    input_names = [atom.name for atom in atoms]
    aliases = get_atom_aliases(name)
    if is_amino_acid(name) and "NT" in input_names:  # HT1 to HT3 are then on the cap, and not on N
        aliases = {old: new for old, new in aliases.items() if not old.startswith("HT")}
    names = [aliases.get(atom_name, atom_name) for atom_name in input_names]
    used_names, seen = set(names), set()
    for i, (atom_name, element) in enumerate(zip(names, elements, strict=True)):
        if atom_name in seen or not atom_name:
            names[i] = create_unique_name(element.symbol if element else "EP", used_names)
            used_names.add(names[i])
        seen.add(atom_name)
    return ResidueNames(name, protonation_name, names, elements)


def _matches_template(
    atoms: list[AtomRecord], elements: list[app.Element | None], name: str
) -> bool:
    """Some protonation names are also PDB ligand codes: HSE is homoserine, and LSN losartan."""
    formula = Counter(
        element.symbol
        for atom, element in zip(atoms, elements, strict=True)
        if element and element.atomic_number > 1 and atom.name not in CAP_HYDROGENS
    )
    expected = Counter(atom_name[0] for atom_name in load_heavy_atom_templates()[name])
    return formula <= expected and formula["N"] == expected["N"]


def _find_element(atoms: list[AtomRecord], index: int, positions: Array) -> app.Element | None:
    atom = atoms[index]
    letters = atom.name.upper().strip("0123456789+-")
    if len(atoms) == 1 and letters in _ION_SYMBOLS:
        return _get_element(_ION_SYMBOLS[letters])
    if atom.symbol == "EP":
        return None
    if element := _get_element(atom.symbol):
        return element
    if len(atoms) == 1 and (element := _get_element(letters)):
        return element
    is_drude = letters.startswith("D") and any(other.name == atom.name[1:] for other in atoms)
    if is_drude or letters == "OM":
        return None
    if letters[:2] not in _TWO_LETTER_ELEMENTS:
        return _get_element(letters[:1])
    distances = np.delete(np.linalg.norm(positions - positions[index], axis=1), index)
    is_carbon = letters[0] == "C" and (distances < _MAX_CARBON_BOND_LENGTH).any()
    return _get_element("C" if is_carbon else letters[:2])


def _get_element(symbol: str) -> app.Element | None:
    try:
        return app.Element.getBySymbol(symbol)
    except KeyError:
        return None
