"""Writes PDB files from which OpenMM reads back every atom, residue and bond.

OpenMM's reader drops atoms that share a name within a residue, merges adjacent residues that share
a number, and derives bonds from standard names. Its writer guards against none of these.
"""

import io
import string
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain as concatenate
from itertools import cycle

from openmm import app, unit

from ..core.units import Array
from .structure import get_residue_number, is_hydrogen
from .templates import (
    STANDARD_RESIDUES,
    create_unique_name,
    get_atom_aliases,
    get_standard_name,
    load_heavy_atom_templates,
    load_hydrogen_templates,
)

_CHAIN_IDS = string.ascii_uppercase + string.ascii_lowercase + string.digits


def format_pdb(topology: app.Topology, positions: Array) -> str:
    """The text of a PDB file, for `positions` (atoms, 3) in nm.

    Names and identifiers change only where the format or OpenMM's reader requires it.
    """
    atoms = list(topology.atoms())
    bonds = {frozenset((first.index, second.index)) for first, second in topology.bonds()}
    names = [name for residue in topology.residues() for name in _make_names_unique(residue)]
    chain_starts = {next(chain.residues()) for chain in topology.chains() if len(chain)}
    for bond in sorted(map(sorted, _find_implied_bonds(topology, names, chain_starts) - bonds)):
        first, second = (atoms[i] for i in bond)
        if first.residue is not second.residue:
            chain_starts.add(second.residue)
        else:
            atom = first if is_hydrogen(first) else second
            used_names = {names[other.index] for other in atom.residue.atoms()}
            names[atom.index] = _create_name(atom, used_names)
    renamed = _copy_atoms(topology, names, chain_starts)
    app.PDBFile.writeHeader(topology, stream := io.StringIO())
    app.PDBFile.writeModel(renamed, positions * unit.nanometer, stream, keepIds=True)
    lines = stream.getvalue().splitlines()
    rows = [n for n, line in enumerate(lines) if line.startswith(("ATOM", "HETATM"))]
    for n, atom in zip(rows, atoms, strict=True):
        if len(atom.residue.name) > 3:  # OpenMM reads four characters, but writes three
            lines[n] = lines[n][:20] + atom.residue.name[3] + lines[n][21:]
    implied = _find_implied_bonds(topology, names, chain_starts)
    explicit_bonds = [
        sorted(bond)
        for bond in bonds
        if bond not in implied or any(atoms[i].residue.name not in STANDARD_RESIDUES for i in bond)
    ]
    serials = [lines[n][6:11] for n in rows]
    return "\n".join([*lines, *_format_connections(explicit_bonds, serials), "END", ""])


def _make_names_unique(residue: app.Residue) -> list[str]:
    """Unique in four columns, and after OpenMM has replaced aliases such as HN with H."""
    aliases = get_atom_aliases(get_standard_name(residue.name[:4]))
    names = [atom.name[:4].strip() for atom in residue.atoms()]
    used_names, seen = set(names), set()
    for i, atom in enumerate(residue.atoms()):
        if not names[i] or aliases.get(names[i], names[i]) in seen:
            names[i] = _create_name(atom, used_names)
            used_names.add(names[i])
        seen.add(aliases.get(names[i], names[i]))
    return names


def _create_name(atom: app.Atom, used_names: set[str]) -> str:
    """A name that implies no bond in the atom's residue."""
    residue_name = get_standard_name(atom.residue.name[:4])
    hydrogens = load_hydrogen_templates().get(residue_name, {}).values()
    reserved_names = {*get_atom_aliases(residue_name), *(h.name for row in hydrogens for h in row)}
    reserved_names.update(load_heavy_atom_templates().get(residue_name, ()))
    symbol = atom.element.symbol if atom.element else "EP"
    return create_unique_name(symbol, used_names | reserved_names)


def _find_implied_bonds(
    topology: app.Topology, names: list[str], chain_starts: set[app.Residue]
) -> set[frozenset[int]]:
    """The bonds that OpenMM's reader derives from these names."""
    copy = _copy_atoms(topology, names, chain_starts)
    for residue in copy.residues():
        residue.name = get_standard_name(residue.name[:4])
        aliases = get_atom_aliases(residue.name)
        for atom in residue.atoms():
            atom.name = aliases.get(atom.name, atom.name)
    copy.createStandardBonds()
    return {frozenset((first.index, second.index)) for first, second in copy.bonds()}


def _copy_atoms(
    topology: app.Topology, names: list[str], chain_starts: set[app.Residue]
) -> app.Topology:
    """Without bonds, and with identifiers that fit their columns and separate the residues."""
    chain_ids = {chain.id: chain.id for chain in topology.chains()}
    unused_ids = concatenate((i for i in _CHAIN_IDS if i not in chain_ids), cycle(_CHAIN_IDS))
    chain_ids |= {chain_id: next(unused_ids) for chain_id in chain_ids if len(chain_id) != 1}
    copy = app.Topology()
    previous: tuple[int, str] | None = None
    for source in topology.residues():
        if source in chain_starts:
            chain, previous = copy.addChain(chain_ids[source.chain.id]), None
        number = get_residue_number(source)
        code = source.insertionCode.strip()[:1]
        if number is not None and not -1000 < number < 10_000:
            number %= 10_000
        if number is None or (number, code) == previous:
            number = (previous[0] + 1) % 10_000 if previous else 1
        previous = number, code
        residue = copy.addResidue(source.name, chain, str(number), code)
        for atom in source.atoms():
            copy.addAtom(names[atom.index], atom.element, residue, formalCharge=atom.formalCharge)
    return copy


def _format_connections(bonds: list[list[int]], serials: list[str]) -> Iterator[str]:
    partners = defaultdict(list)
    for i, j in sorted(bonds):
        partners[i].append(serials[j])
        partners[j].append(serials[i])
    for i, row in sorted(partners.items()):
        for begin in range(0, len(row), 4):
            yield "".join(["CONECT", serials[i], *row[begin : begin + 4]])
