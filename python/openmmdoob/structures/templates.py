"""The standard residues, from OpenMM's tables of names, bonds and hydrogens."""

from collections.abc import Container
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import networkx as nx
import numpy as np
from openmm import app

STANDARD_RESIDUES = frozenset(app.PDBFile._standardResidues)
# The atoms that CHARMM's ACE, CT2 and CT3 patches add to a terminal residue, and their hydrogens.
CAP_HYDROGENS = {
    "CAY": ("HY1", "HY2", "HY3"),
    "CY": (),
    "OY": (),
    "NT": ("HNT", "HT2"),
    "CAT": ("HT1", "HT2", "HT3"),
}
_PH = 7.0


class ProtonationState(NamedTuple):
    residue_name: str
    hydrogen_counts: dict[str, int]


# The residue names with which Amber, CHARMM and GROMACS state a protonation.
PROTONATION_STATES = {
    name: ProtonationState(residue_name, counts)
    for names, residue_name, counts in (
        ("HID HSD HISD HISA", "HIS", {"ND1": 1, "NE2": 0}),
        ("HIE HSE HISE HISB", "HIS", {"ND1": 0, "NE2": 1}),
        ("HIP HSP HSH HIH HISP HISH", "HIS", {"ND1": 1, "NE2": 1}),
        ("HIN", "HIS", {"ND1": 0, "NE2": 0}),
        ("ASH ASPP ASPH", "ASP", {"OD1": 0, "OD2": 1}),
        ("GLH GLUP GLUH", "GLU", {"OE1": 0, "OE2": 1}),
        ("LYN LSN LYSN", "LYS", {"NZ": 2}),
        ("LYP LYSH", "LYS", {"NZ": 3}),
        ("CYM CYX CYS2", "CYS", {"SG": 0}),
        ("CYSH", "CYS", {"SG": 1}),
    )
    for name in names.split()
}
DISULFIDE_NAMES = ("CYX", "CYS2")


class TemplateHydrogen(NamedTuple):
    """`is_default`: present in the free residue at pH 7. `is_required`: present in every state."""

    name: str
    is_default: bool
    is_required: bool


def get_standard_name(residue_name: str) -> str:
    """The name that OpenMM's readers give to a residue, such as HOH for WAT."""
    app.PDBFile._loadNameReplacementTables()
    return str(app.PDBFile._residueNameReplacements.get(residue_name, residue_name))


def get_atom_aliases(residue_name: str) -> dict[str, str]:
    app.PDBFile._loadNameReplacementTables()
    aliases: dict[str, str] = app.PDBFile._atomNameReplacements.get(residue_name, {})
    return aliases


@cache
def load_hydrogen_templates() -> dict[str, dict[str, list[TemplateHydrogen]]]:
    """By residue name and parent atom name, with the default hydrogens first."""
    templates: dict[str, dict[str, list[TemplateHydrogen]]] = {}
    for residue in _load_table("hydrogens.xml"):
        template = templates[residue.attrib["name"]] = {}
        for row in residue.iter("H"):
            hydrogens = template.setdefault(row.attrib["parent"], [])
            is_default = float(row.get("maxph", "inf")) >= _PH
            is_required = row.attrib.keys() <= {"name", "parent"}
            if all(hydrogen.name != row.attrib["name"] for hydrogen in hydrogens):
                hydrogens.append(TemplateHydrogen(row.attrib["name"], is_default, is_required))
                hydrogens.sort(key=lambda hydrogen: not hydrogen.is_default)
    return templates


@cache
def load_heavy_atom_templates() -> dict[str, nx.Graph]:
    """By residue name, the bonds between its heavy atoms. Nodes have an `element` symbol."""
    templates = {}
    for residue in _load_table("residues.xml"):
        graph = nx.Graph((bond.attrib["from"], bond.attrib["to"]) for bond in residue.iter("Bond"))
        graph.remove_nodes_from([name for name in graph if name[0] in "H+-"])
        nx.set_node_attributes(graph, {name: name[0] for name in graph}, "element")
        templates[residue.attrib["name"]] = graph
    return templates


def is_amino_acid(residue_name: str) -> bool:
    return "CA" in load_heavy_atom_templates().get(residue_name, ())


def create_unique_name(symbol: str, used_names: Container[str]) -> str:
    """An atom name of at most four characters that begins with the element symbol."""
    symbol = symbol.upper()
    decimal_count = 10 ** (4 - len(symbol))
    names = (
        f"{symbol}{number if number < decimal_count else np.base_repr(number, 36)}"
        for number in count(1)
    )
    return next(name for name in names if name not in used_names)


def _load_table(file_name: str) -> list[ElementTree.Element]:
    return list(ElementTree.parse(Path(app.__file__).with_name("data") / file_name).iter("Residue"))
