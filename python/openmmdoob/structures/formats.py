"""Selects the reader for a structure file, and reads the fixed-column coordinate formats."""

import gzip
import re
import warnings
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from openmm import Vec3, app, unit
from openmm.app.internal.unitcell import reducePeriodicBoxVectors

from ..chemistry.limits import MAX_ATOMS_IN_BOX, check_atom_count
from ..core.errors import InputError
from ..core.units import Array
from .mmcif_reader import parse_mmcif
from .pdb_reader import parse_pdb
from .records import AtomRecord, FileContents, ResidueRecord

MAX_FILE_BYTES = 2**28
_AMBER_SUFFIXES = (".inpcrd", ".rst7", ".rst", ".restrt", ".crd", ".ncrst")
# Title lines and an atom count. In Amber's .crd, the first coordinate follows, not an integer.
_CHARMM_CRD_HEADER = re.compile(r"\s*(?:\*.*\n\s*)*(\d+) *(EXT)? *\n(?= *\d+ )")
# The column boundaries of the residue index, residue name, atom name, x, y, z, segment and residue
# number, in CHARMM's standard and extended formats.
_CHARMM_COLUMNS = (5, 10, 15, 20, 30, 40, 50, 55, 60)
_CHARMM_EXTENDED_COLUMNS = (10, 20, 30, 40, 60, 80, 100, 110, 120)


def check_file_size(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} exceeds the size limit of {MAX_FILE_BYTES >> 20} MiB")


def read_text(path: Path) -> str:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            text = file.read(MAX_FILE_BYTES + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} cannot be decompressed: {error}") from error
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path} exceeds the size limit of {MAX_FILE_BYTES >> 20} MiB")
    return text


def read_structure_file(path: Path, topology: app.Topology | None) -> FileContents:
    """Parses any supported format. Amber coordinate files take their atoms from `topology`."""
    suffix, text = Path(path.name.lower().removesuffix(".gz")).suffix, read_text(path)
    text = text.replace("\xa0", " ")
    if not text.strip():
        raise InputError(f"{path} is empty: it has no atom records")
    if text.startswith(("PSF", "%VERSION")):
        raise InputError(f"{path} is a topology file without coordinates. Pass it as --topology")
    if suffix == ".cor" or (suffix == ".crd" and _CHARMM_CRD_HEADER.match(text)):
        contents = _run_parser(path, text, "a CHARMM coordinate", _parse_charmm_crd)
    elif suffix in _AMBER_SUFFIXES:
        contents = _read_amber(path, text, topology)
    elif suffix in (".cif", ".mmcif", ".pdbx"):
        contents = _run_parser(path, text, "an mmCIF", parse_mmcif)
    elif suffix == ".gro":
        contents = _run_parser(path, text, "a GRO", _parse_gro)
    else:
        contents = _run_parser(path, text, "a PDB", parse_pdb)
    for i in np.flatnonzero(~np.isfinite(contents.positions).all(axis=1)):
        atom = contents.atoms[i]
        raise InputError(
            f"in {path}, the position of atom {atom.name} of {atom.residue.name} "
            f"{atom.residue.number} is not finite"
        )
    if contents.model_count > 1:
        warnings.warn(f"{path} has {contents.model_count} models. The first is used", stacklevel=3)
    return contents


def _run_parser(
    path: Path, text: str, format_name: str, parser: Callable[[str], FileContents]
) -> FileContents:
    try:
        return parser(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # the parsers raise many types
        raise InputError(
            f"{path} cannot be read as {format_name} file in UTF-8: {error}"
        ) from error


def _parse_gro(text: str) -> FileContents:
    """Reads coordinates of any precision. The field width is the spacing of the decimal points."""
    lines = text.rstrip().splitlines()
    check_atom_count(atom_count := int(lines[1]), "a file", MAX_ATOMS_IN_BOX)
    rows = lines[2 : atom_count + 2]
    box_values = list(map(float, lines[atom_count + 2].split()))
    first_decimal_point = rows[0].index(".", 20)
    width = rows[0].index(".", first_decimal_point + 1) - first_decimal_point
    positions = np.array([[row[20 + i * width :][:width] for i in range(3)] for row in rows], float)
    atoms = [
        AtomRecord(ResidueRecord(" ", str(int(row[:5])), "", row[5:10].strip()), row[10:15].strip())
        for row in rows
    ]
    contents = FileContents(atoms, positions, model_count=len(lines) // (atom_count + 3))
    if not all(box_values[:3]):
        return contents
    box = np.pad(box_values, (0, 9 - len(box_values)))[[[0, 3, 4], [5, 1, 6], [7, 8, 2]]]
    return replace(
        contents, box=_convert_to_nm(reducePeriodicBoxVectors([Vec3(*row) for row in box]))
    )


def _parse_charmm_crd(text: str) -> FileContents:
    """OpenMM's CharmmCrdFile drops the residue numbers, and hangs on a file without atoms."""
    if not (header := _CHARMM_CRD_HEADER.match(text)):
        raise ValueError("expected title lines that begin with '*', an atom count and atom records")
    rows = text[header.end() :].rstrip().splitlines()
    check_atom_count(atom_count := int(header[1]) or len(rows), "a file", MAX_ATOMS_IN_BOX)
    if len(rows) < atom_count:
        raise ValueError(f"it has {len(rows)} atom records, expected {atom_count}")
    columns = _CHARMM_EXTENDED_COLUMNS if header[2] or atom_count > 99_999 else _CHARMM_COLUMNS
    atoms, positions = [], []
    for row in rows[:atom_count]:
        index, residue_name, name, *position, segment, label = (
            row[begin:end].strip() for begin, end in pairwise(columns)
        )
        number = (label or index).rstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
        residue = ResidueRecord(segment, number, label[len(number) :], residue_name, None, index)
        atoms.append(AtomRecord(residue, name))
        positions.append([float(value) / 10 for value in position])
        if min(positions[-1]) >= 999.9:
            raise InputError(
                f"atom {name} of {residue_name} {label} has CHARMM's undefined position, 9999"
            )
    return FileContents(atoms, np.array(positions))


def _read_amber(path: Path, text: str, topology: app.Topology | None) -> FileContents:
    if text.startswith("REST"):
        raise InputError(f"{path} is a CHARMM restart file. Write its coordinates as a .crd file")
    if text.startswith("*") and topology is None:
        raise InputError(f"{path} has a CHARMM title, but no CHARMM atom count and atom records")
    if topology is None:
        raise InputError(f"{path} contains only coordinates. Give its prmtop file with --topology")
    try:
        file = app.AmberInpcrdFile(str(path))
    except Exception as error:  # the parser raises many types
        raise InputError(f"{path} cannot be read as Amber coordinates ({error})") from error
    positions, atom_count = _convert_to_nm(file.positions), topology.getNumAtoms()
    if len(positions) != atom_count:
        raise InputError(
            f"{path} has {len(positions):,} atoms, but its topology has {atom_count:,}"
        )
    atoms = [
        AtomRecord(
            ResidueRecord(residue.chain.id, residue.id, "", residue.name, None, residue.index),
            atom.name,
            atom.element.symbol if atom.element else "EP",
        )
        for residue in topology.residues()
        for atom in residue.atoms()
    ]
    return FileContents(
        atoms, positions, None if file.boxVectors is None else _convert_to_nm(file.boxVectors)
    )


def _convert_to_nm(vectors: Any) -> Array:
    return np.array(unit.Quantity(vectors).value_in_unit(unit.nanometer), float)
