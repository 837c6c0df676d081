"""Reads PDB files: atoms with OpenMM's parser, and LINK and SSBOND records with gemmi.

gemmi is not used for the atoms. It takes the fourth character of a residue name, as in CHARMM's
TIP3, for part of the chain identifier, and reads a malformed coordinate as zero.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator

import gemmi
import numpy as np
from openmm import unit
from openmm.app.internal.pdbstructure import PdbStructure

from ..chemistry.limits import MAX_ATOMS_IN_BOX, check_atom_count
from ..core.errors import InputError
from .records import (
    AtomRecord,
    Connection,
    ConnectionKind,
    FileContents,
    ResidueRecord,
    select_alternate_locations,
)

_ATOM_RECORDS = ("ATOM  ", "HETATM")


def parse_pdb(text: str) -> FileContents:
    lines = [line.ljust(80) for line in text.splitlines()]
    for number in (i for i, line in enumerate(lines, 1) if "\x1b" in line):
        raise InputError(f"line {number} contains terminal escape codes")
    models = _split_models(lines)
    if not models:
        raise ValueError("it has no atom records")
    model, locations = _remove_alternate_locations(models[0])
    check_atom_count(len(locations), "a file", MAX_ATOMS_IN_BOX)
    cell = [line for line in lines if line.startswith("CRYST1") and line[6:54].strip()][:1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about duplicate atom names, which are made unique later
        pdb = PdbStructure(cell + model + [line for line in lines if line.startswith("CONECT")])
    atoms, positions, serials = list[AtomRecord](), [], defaultdict[int, list[int]](list)
    for chain_index, chain in enumerate(pdb.iter_chains()):
        for residue in chain.iter_residues():
            segment = residue.atoms[0].segment_id
            segment = segment if segment.isalnum() else ""
            record = ResidueRecord(
                chain.chain_id.strip() or segment or " ",
                str(residue.number),
                residue.insertion_code.strip(),
                residue.get_name(),
                (chain_index, segment),
            )
            for atom in residue.atoms:
                serials[atom.serial_number].append(len(atoms))
                atoms.append(
                    AtomRecord(record, atom.name, atom.element_symbol, atom.formal_charge or 0)
                )
                positions.append(atom.get_position().value_in_unit(unit.angstrom))
    connections = [
        Connection(serials[first], serials[second], ConnectionKind.BOND)
        for first, *partners in pdb.models[-1].connects
        for second in partners
    ]
    connections += _parse_links(lines, atoms, locations)
    box = pdb.get_periodic_box_vectors()
    box = None if box is None else np.array(box.value_in_unit(unit.nanometer))
    return FileContents(atoms, np.array(positions) / 10, box, connections, len(models))


def _split_models(lines: list[str]) -> list[list[str]]:
    """The atom and TER records of each model. The serial numbers of models are not needed."""
    models: list[list[str]] = [[]]
    for line in lines:
        if line.startswith(("MODEL", "END")) and not line.startswith(("ENDROOT", "ENDBRANCH")):
            models.append([])
        elif line.startswith(_ATOM_RECORDS) or (line.startswith("TER") and models[-1]):
            models[-1].append(line)
    return [model for model in models if model]


def _remove_alternate_locations(lines: list[str]) -> tuple[list[str], list[str]]:
    """The remaining lines, and the alternate location that each remaining atom had."""
    locations = [line[16].strip(" .?") if line.startswith(_ATOM_RECORDS) else "" for line in lines]
    is_kept = select_alternate_locations(
        (line[21:27], location, float(line[54:60].strip() or 0) if location else 1.0)
        for line, location in zip(lines, locations, strict=True)
    )
    kept = np.flatnonzero(is_kept)
    return (
        [f"{lines[i][:16]} {lines[i][17:]}" for i in kept],
        [locations[i] for i in kept if lines[i].startswith(_ATOM_RECORDS)],
    )


def _parse_links(
    lines: list[str], atoms: list[AtomRecord], locations: list[str]
) -> Iterator[Connection]:
    records = [line for line in lines if line.startswith(("LINK", "SSBOND"))]
    if not records:
        return
    indices = defaultdict(list)
    for i, atom in enumerate(atoms):
        residue = atom.residue
        chain_id = residue.chain_id if len(residue.chain_id) == 1 else ""  # else it is a segment
        indices[chain_id.strip(), residue.number + residue.insertion_code, atom.name].append(i)

    def find_atoms(address: gemmi.AtomAddress) -> list[int]:
        location = address.altloc.strip("\0 ")
        key = address.chain_name, str(address.res_id.seqid), address.atom_name or "SG"
        return [i for i in indices[key] if not location or locations[i] in ("", location)]

    for link in gemmi.read_pdb_string("\n".join(records)).connections:
        kind = ConnectionKind.BOND
        if link.asu == gemmi.Asu.Different:
            kind = ConnectionKind.SYMMETRY_MATE
        elif link.type == gemmi.ConnectionType.MetalC:
            kind = ConnectionKind.COORDINATION
        yield Connection(find_atoms(link.partner1), find_atoms(link.partner2), kind)
