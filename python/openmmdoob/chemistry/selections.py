"""Resolves atom selections, and separates the solute from the solvent."""

import numbers
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from openmm import app

from ..core.errors import InputError
from ..core.units import Array
from .topology import find_molecules, is_water

# A species with this many copies and this few residues is a cosolvent or a membrane lipid.
_MIN_BULK_COPY_COUNT = 10
_MAX_BULK_RESIDUE_COUNT = 3


def partition_solvent(topology: app.Topology) -> tuple[list[list[int]], list[list[int]]]:
    """Returns the solute molecules and the solvent molecules, each as a list of atom indices.

    The solvent is water and every bulk species.
    """
    molecules = find_molecules(topology)
    atoms = list(topology.atoms())
    residue_lists = [
        list(dict.fromkeys(atoms[i].residue for i in molecule)) for molecule in molecules
    ]
    sequences = [tuple(residue.name for residue in residues) for residues in residue_lists]
    copy_counts = Counter(sequences)
    solute: list[list[int]] = []
    solvent: list[list[int]] = []
    for molecule, residues, sequence in zip(molecules, residue_lists, sequences, strict=True):
        is_bulk = (
            copy_counts[sequence] >= _MIN_BULK_COPY_COUNT
            and len(residues) <= _MAX_BULK_RESIDUE_COUNT
        )
        (solvent if is_bulk or is_water(residues[0]) else solute).append(molecule)
    return solute, solvent


def find_solute(topology: app.Topology, selected_atoms: Array | None) -> Array:
    """The sorted atom indices of the molecules that contain any of `selected_atoms`.

    With None, those of all molecules except the solvent and monatomic ions.
    """
    if selected_atoms is not None:
        selection = set(selected_atoms.tolist())
        molecules = [atoms for atoms in find_molecules(topology) if not selection.isdisjoint(atoms)]
    elif molecules := partition_solvent(topology)[0]:
        molecules = [atoms for atoms in molecules if len(atoms) > 1] or molecules
    else:
        raise InputError("every molecule is classified as solvent. Select the atoms with solute")
    return np.sort(np.concatenate(molecules))


def resolve_selection(selection: Any, topology: app.Topology) -> Array | None:
    """Converts an mdtraj selection, or indices, atoms, residues or chains, to sorted indices."""
    if selection is None:
        return None
    if isinstance(selection, str):
        import mdtraj

        try:
            indices = list(mdtraj.Topology.from_openmm(topology).select(selection))
        except Exception as error:  # mdtraj's parser raises several exception types
            raise InputError(
                f"cannot parse solute {selection!r} as an mdtraj selection, "
                "such as 'chainid 0 or resname LIG'"
            ) from error
    else:
        indices = _collect_atom_indices(selection)
    if not indices:
        raise InputError(f"solute {selection!r} selects no atom")
    atom_count = topology.getNumAtoms()
    for index in (min(indices), max(indices)):
        if not 0 <= index < atom_count:
            raise InputError(f"solute indices must be from 0 to {atom_count - 1}, not {index}")
    return np.unique(indices)


def _collect_atom_indices(selection: Any) -> list[int]:
    if isinstance(selection, numbers.Integral) and not isinstance(selection, bool):
        return [int(selection)]
    if isinstance(selection, app.Atom):
        return [selection.index]
    if isinstance(selection, app.Residue | app.Chain):
        selection = selection.atoms()
    if isinstance(selection, str) or not isinstance(selection, Iterable):
        raise InputError(
            "solute must be an mdtraj selection, or contain indices, atoms, residues or chains, "
            f"not {selection!r}"
        )
    return [index for item in selection for index in _collect_atom_indices(item)]
