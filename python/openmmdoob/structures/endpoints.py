"""Reads two structure files as one topology and two sets of positions."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openmm
from openmm import app
from scipy.spatial import KDTree

from ..chemistry.limits import check_atom_count
from ..chemistry.periodic_images import gather_molecules, get_box, make_molecules_whole, set_box
from ..chemistry.selections import find_solute, resolve_selection
from ..chemistry.topology import (
    describe_atom,
    describe_residue,
    extract_subtopology,
    find_molecules,
    get_bond_array,
    is_water,
)
from ..core.errors import InputError
from ..core.units import Array
from .assembly import assemble_structure, create_unbonded_structure
from .desolvation import CONTACT_DISTANCE, find_solvent
from .formats import read_structure_file
from .hydrogens import complete_hydrogens
from .matching import DifferentMoleculesError, find_atom_order, pair_heavy_atoms
from .records import FileContents
from .structure import Structure
from .termini import add_terminal_oxygens, check_chain_breaks, find_unsubstituted_carbonyls


def read_ends(
    start: str | os.PathLike[str],
    end: str | os.PathLike[str],
    topology: app.Topology | None = None,
    *,
    system: openmm.System | None = None,
    solute: Any = None,
) -> tuple[app.Topology, Array, Array]:
    """Reads the two endpoints of a transition.

    The files are PDB, mmCIF, GRO, CHARMM or Amber coordinates. Atoms are paired by their elements
    and bonds, and missing hydrogens and C-terminal oxygens are added. If the start is solvated in
    a periodic box, its box and solvent are kept, and the end is returned as its solute alone.
    Otherwise the box, the waters and the unbound ions are removed.

    Args:
        topology: the start's atoms and bonds, as from a prmtop or psf file. Amber's coordinates
            need it. Its box is used if the start has none.
        system: an existing System for the start. With `system` or `topology`, no atom is added to
            or removed from the start.
        solute: in a box, an mdtraj selection of the molecules to match. By default they are all
            but the solvent and its ions.

    Returns:
        The topology, and the start and end positions (atoms, 3) in its atom order, in nm.
    """
    start_path, end_path = Path(start), Path(end)
    has_fixed_atom_list = topology is not None or system is not None
    start_contents = read_structure_file(start_path, topology)
    start_structure, is_periodic = _prepare_start(start_contents, start_path, topology, system)

    def find_shared_atoms(structure: Structure) -> list[int]:
        """The indices of the start's atoms that the end must also have."""
        return _find_solute(structure, solute) if is_periodic else list(range(len(structure.atoms)))

    check_atom_count(len(find_shared_atoms(start_structure)), "the solute")
    end_contents = read_structure_file(end_path, topology)
    with _prefix_errors(end_path):
        if topology is not None and _have_same_atoms(start_contents, end_contents):
            end_structure = _apply_topology(topology, end_contents)
        else:
            end_structure = assemble_structure(end_contents)
    end_structure = _remove_end_solvent(
        end_structure, end_path, start_structure, solute, is_periodic
    )
    if not (has_fixed_atom_list and find_unsubstituted_carbonyls(start_structure)):
        with _prefix_errors(end_path):
            end_structure = add_terminal_oxygens(end_structure)
    try:
        # Called first, so that an error names the start and the end correctly.
        shared_atoms = find_shared_atoms(start_structure)
        pair_heavy_atoms(start_structure.select_atoms(shared_atoms), end_structure)
        if not has_fixed_atom_list:
            with _prefix_errors(start_path):
                check_chain_breaks(start_structure)
            start_structure = complete_hydrogens(start_structure, end_structure, shared_atoms)
            shared_atoms = find_shared_atoms(start_structure)
        end_structure = complete_hydrogens(
            end_structure, start_structure.select_atoms(shared_atoms)
        )
        if not has_fixed_atom_list:
            # If only the end has standard residue names, its default hydrogens are now known.
            start_structure = complete_hydrogens(start_structure, end_structure, shared_atoms)
            shared_atoms = find_shared_atoms(start_structure)
        order = find_atom_order(start_structure.select_atoms(shared_atoms), end_structure)
    except DifferentMoleculesError as error:
        raise InputError(f"{start} and {end} are different molecules: {error}") from None
    return start_structure.topology, start_structure.positions, end_structure.positions[order]


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _prepare_start(
    contents: FileContents, path: Path, topology: app.Topology | None, system: openmm.System | None
) -> tuple[Structure, bool]:
    """The start with all its heavy atoms, and whether it is simulated in its box."""
    with _prefix_errors(path):
        if topology is None:
            structure = assemble_structure(contents, infer_protonation=system is None)
        else:
            structure = _apply_topology(topology, contents)
    if system is not None:
        is_periodic = system.usesPeriodicBoundaryConditions()
    else:
        has_box = topology is not None and get_box(topology) is not None
        is_periodic = has_box or structure.is_solvated
    if topology is not None or system is not None:
        structure = structure.freeze_hydrogens()
    else:
        structure = structure if is_periodic else _remove_solvent(structure, path)
        with _prefix_errors(path):
            structure = add_terminal_oxygens(structure)
    if is_periodic:
        return structure, True
    check_atom_count(len(structure.atoms), "a System that is not periodic")
    return _remove_box(structure, path), False


def _remove_end_solvent(
    end: Structure, path: Path, start: Structure, selection: Any, is_periodic: bool
) -> Structure:
    """Removes the solvent that the matched part of the start does not have."""
    is_solvated = end.is_solvated
    if is_periodic:
        end = end.select_atoms(_find_solute(end, selection), keep_box=True)
    elif not any(map(is_water, start.topology.residues())):
        end = _remove_solvent(end, path, start)
    check_atom_count(len(end.atoms), "the solute")
    if is_solvated:
        positions = gather_molecules(end.positions, find_molecules(end.topology), end.box)
        end = replace(end, positions=positions)
    return _remove_box(end, path)


def _find_solute(structure: Structure, selection: Any) -> list[int]:
    selected_atoms = resolve_selection(selection, structure.topology)
    return find_solute(structure.topology, selected_atoms).tolist()


def _remove_solvent(structure: Structure, path: Path, start: Structure | None = None) -> Structure:
    solvent = find_solvent(structure, start)
    if not solvent:
        return structure
    if not structure.is_solvated:
        counts = Counter("waters" if is_water(residue) else residue.name for residue in solvent)
        removed = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common())
        warnings.warn(
            f"{path} is not a solvated box, so these residues are removed: {removed}", stacklevel=4
        )
    residues = set(solvent)
    kept_indices = (atom.index for atom in structure.atoms if atom.residue not in residues)
    return structure.select_atoms(kept_indices, keep_box=True)


def _remove_box(structure: Structure, path: Path) -> Structure:
    """First reimages each molecule whose only contacts cross the periodic boundary."""
    positions, molecules = structure.positions.copy(), find_molecules(structure.topology)
    images = gather_molecules(positions, molecules, structure.box)

    def is_in_contact(coordinates: Array, atoms: list[int]) -> bool:
        others = KDTree(np.delete(coordinates, atoms, axis=0))
        return bool(others.query(coordinates[atoms])[0].min() < CONTACT_DISTANCE)

    for atoms in (atoms for atoms in molecules if not np.allclose(images[atoms], positions[atoms])):
        if is_in_contact(images, atoms) and not is_in_contact(structure.positions, atoms):
            positions[atoms] = images[atoms]
            name = describe_residue(structure.atoms[atoms[0]].residue)
            warnings.warn(
                f"In {path}, the molecule that begins with {name} is in contact with the others "
                "only across the periodic boundary, so it is moved to the adjacent image. If it "
                "is dissociated, remove the box from the file",
                stacklevel=4,
            )
    return replace(structure.select_atoms(range(len(positions))), positions=positions)


def _have_same_atoms(first: FileContents, second: FileContents) -> bool:
    first_names = [atom.name for atom in create_unbonded_structure(first).atoms]
    return first_names == [atom.name for atom in create_unbonded_structure(second).atoms]


def _apply_topology(topology: app.Topology, contents: FileContents) -> Structure:
    """The file's positions and box, with the topology's atoms and bonds."""
    structure = create_unbonded_structure(contents)
    if topology.getNumAtoms() != len(structure.atoms):
        raise InputError(
            f"the file has {len(structure.atoms):,} atoms, but its topology has "
            f"{topology.getNumAtoms():,}"
        )
    for expected, atom in zip(topology.atoms(), structure.atoms, strict=True):
        if expected.name[:4] != atom.name[:4] and expected.element is not atom.element:
            raise InputError(
                f"the file has {describe_atom(atom)} where its topology has "
                f"{describe_atom(expected)}"
            )
    copy = extract_subtopology(topology, range(topology.getNumAtoms()))
    set_box(copy, box := get_box(topology) if structure.box is None else structure.box)
    positions = make_molecules_whole(contents.positions, get_bond_array(copy), box)
    return Structure(copy, positions).freeze_hydrogens()
