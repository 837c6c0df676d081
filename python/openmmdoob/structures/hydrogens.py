"""Adds missing hydrogens, reproducibly and with the same protonation at both endpoints."""

import random
from dataclasses import replace
from typing import Any

import numpy as np
import openmm
from openmm import app, unit
from scipy.spatial import KDTree

from ..chemistry.periodic_images import get_box, set_box
from ..chemistry.topology import describe_atom, extract_subtopology
from ..core.errors import InputError
from ..core.hardware import get_platforms
from .matching import pair_heavy_atoms
from .protonation import (
    IMIDAZOLE_NITROGENS,
    count_default_hydrogens,
    get_known_counts,
    lacks_hydrogens,
)
from .residues import split_residues
from .structure import Structure, is_heavy, is_hydrogen
from .templates import CAP_HYDROGENS, create_unique_name, load_hydrogen_templates

# By residue, as Modeller takes them: a list of (hydrogen name, parent name), a variant or None.
Variants = dict[app.Residue, Any]
# In nm. It exceeds the length of a hydrogen bond in Modeller's choice of histidine tautomers.
_ENVIRONMENT_RADIUS = 0.4


def complete_hydrogens(
    structure: Structure, reference: Structure, shared_atoms: list[int] | None = None
) -> Structure:
    """Adds the hydrogens that the file implies, or else the reference's, or else those of pH 7.

    Hydrogens that are present are never removed.

    Args:
        shared_atoms: the indices of the atoms that `reference` has too; by default all.
    """
    residues = [r for r in structure.topology.residues() if lacks_hydrogens(structure, r)]
    if not residues:
        return structure
    for atom in filter(is_hydrogen, structure.atoms):  # Modeller would delete it
        if all(
            other.residue is not atom.residue for other in structure.get_covalent_neighbors(atom)
        ):
            raise InputError(f"{describe_atom(atom)} is not bonded to a heavy atom of its residue")
    shared = list(range(len(structure.atoms))) if shared_atoms is None else shared_atoms
    pairing = pair_heavy_atoms(structure.select_atoms(shared), reference)
    known_counts = get_known_counts(reference)
    counts = {shared[i]: known_counts[j] for i, j in pairing.items() if j in known_counts}
    counts |= structure.stated_hydrogens
    counts |= _choose_tautomers(structure, [r for r in residues if r.name == "HIS"], counts)
    counts = _count_peptide_hydrogens(structure, residues, counts) | counts
    variants, stated = Variants(), dict(structure.stated_hydrogens)
    for residue in residues:
        heavy_atoms = list(filter(is_heavy, residue.atoms()))
        if residue.name not in load_hydrogen_templates() and any(
            atom.index not in counts for atom in heavy_atoms
        ):
            continue
        for atom in heavy_atoms:
            count = counts.get(atom.index, count_default_hydrogens(structure, atom))
            stated[atom.index] = max(count, len(structure.get_hydrogens(atom)))
        hydrogens = _name_hydrogens(structure, residue, stated)
        if len(hydrogens) > sum(map(is_hydrogen, residue.atoms())):
            variants[residue] = hydrogens
    structure = replace(structure, stated_hydrogens=stated)
    return add_hydrogens(structure, variants) if variants else structure


def _count_peptide_hydrogens(
    structure: Structure, residues: list[app.Residue], counts: dict[int, int]
) -> dict[int, int]:
    """The default counts in those nonstandard residues that contain an entire peptide."""
    candidates = {
        residue
        for residue in residues
        if residue.name not in load_hydrogen_templates()
        and any(is_heavy(atom) and atom.index not in counts for atom in residue.atoms())
    }
    if not candidates:
        return {}
    split_structure, order = split_residues(structure, candidates)
    atoms = [
        atom
        for atom, source_index in zip(split_structure.atoms, order, strict=True)
        if structure.atoms[source_index].residue in candidates
        and atom.residue.name in load_hydrogen_templates()
    ]
    defaults = {atom.index: count_default_hydrogens(split_structure, atom) for atom in atoms}
    histidines = list(dict.fromkeys(a.residue for a in atoms if a.residue.name == "HIS"))
    known_counts = {i: counts[source] for i, source in enumerate(order) if source in counts}
    defaults |= _choose_tautomers(split_structure, histidines, known_counts)
    return {order[i]: count for i, count in defaults.items()}


def _choose_tautomers(
    structure: Structure, histidines: list[app.Residue], counts: dict[int, int]
) -> dict[int, int]:
    """The hydrogen counts of the ring nitrogens that `counts` lacks, for a neutral ring."""
    chosen_counts, undecided = dict[int, int](), []
    for residue in histidines:
        ring = [atom for atom in residue.atoms() if atom.name in IMIDAZOLE_NITROGENS]
        unknown = [atom.index for atom in ring if atom.index not in counts]
        if any(len(structure.get_covalent_neighbors(atom)) > 2 for atom in ring):
            chosen_counts |= dict.fromkeys(unknown, 0)
        elif len(unknown) == 2:
            undecided += ring
        elif unknown:
            chosen_counts[unknown[0]] = int(not any(counts.get(atom.index) for atom in ring))
    if not undecided:
        return chosen_counts
    # Modeller chooses by hydrogen bonds, for which it needs only the surrounding atoms.
    residues = list(dict.fromkeys(atom.residue for atom in undecided))
    tree = KDTree(structure.positions[[atom.index for atom in undecided]])
    is_near = tree.query(structure.positions)[0] < _ENVIRONMENT_RADIUS
    indices = [
        atom.index
        for atom in structure.atoms
        if is_heavy(atom) and (is_near[atom.index] or atom.residue in residues)
    ]
    environment = structure.select_atoms(indices)
    copies = [environment.atoms[indices.index(atom.index)] for atom in undecided]
    completed = add_hydrogens(environment, {atom.residue: None for atom in copies})
    atoms = {(atom.residue.index, atom.name): atom for atom in completed.atoms}
    for atom, copy in zip(undecided, copies, strict=True):
        chosen_counts[atom.index] = len(
            completed.get_hydrogens(atoms[copy.residue.index, copy.name])
        )
    return chosen_counts


def _name_hydrogens(
    structure: Structure, residue: app.Residue, counts: dict[int, int]
) -> list[tuple[str, str]]:
    """The present hydrogens and those to add, as (name, parent name)."""
    template = load_hydrogen_templates().get(residue.name, {})
    used_names, hydrogens = {atom.name for atom in residue.atoms()}, []
    reserved_names = {hydrogen.name for row in template.values() for hydrogen in row}
    for atom in filter(is_heavy, residue.atoms()):
        names = [hydrogen.name for hydrogen in structure.get_hydrogens(atom)]
        preferred = [hydrogen.name for hydrogen in template.get(atom.name, [])]
        preferred += CAP_HYDROGENS.get(atom.name, ())
        while len(names) < counts[atom.index]:
            name = next((name for name in preferred if name not in used_names), None)
            names.append(name or create_unique_name("H", used_names | reserved_names))
            used_names.add(names[-1])
        hydrogens += [(name, atom.name) for name in names]
    return hydrogens


def add_hydrogens(structure: Structure, variants: Variants) -> Structure:
    """Completes the residues in `variants` with OpenMM's Modeller, and keeps the others."""
    topology, atoms, residue_variants = app.Topology(), [], list[Any]()
    for source_chain in structure.topology.chains():
        chain = topology.addChain(source_chain.id)
        first_residue = next(source_chain.residues())
        if any(
            atom.name == "N" and atom.residue is first_residue
            for bond in (first_residue.external_bonds() if first_residue in variants else ())
            for atom in bond
        ):
            # A placeholder stops Modeller from protonating a cyclic peptide as an N terminus.
            topology.addResidue("", chain)
            residue_variants.append(None)
        for source in source_chain.residues():
            residue = topology.addResidue(source.name, chain, source.id, source.insertionCode)
            atoms += [topology.addAtom(a.name, a.element, residue, a.id) for a in source.atoms()]
            # Modeller deletes the hydrogens that a list omits, or whose parent is absent.
            parents = {h: a.name for a in source.atoms() for h in structure.get_hydrogens(a)}
            present = [(a.name, parents.get(a, "")) for a in source.atoms() if is_hydrogen(a)]
            residue_variants.append(variants.get(source, present))
    for first, second in structure.topology.bonds():
        topology.addBond(atoms[first.index], atoms[second.index])
    positions = [openmm.Vec3(*row) for row in structure.positions.tolist()] * unit.nanometer
    modeller, random_state = app.Modeller(topology, positions), random.getstate()
    random.seed(0)  # Modeller draws from the global generator
    try:
        modeller.addHydrogens(variants=residue_variants, platform=get_platforms()["Reference"])
    except ValueError as error:
        raise InputError(f"cannot add the missing hydrogens: {error}") from error
    finally:
        random.setstate(random_state)
    topology = extract_subtopology(modeller.topology, range(modeller.topology.getNumAtoms()))
    set_box(topology, get_box(structure.topology))
    indices = {(atom.residue.index, atom.name): atom.index for atom in structure.atoms}
    sources = [indices.get((atom.residue.index, atom.name)) for atom in topology.atoms()]
    positions = np.array(modeller.positions.value_in_unit(unit.nanometer))
    return structure.reindex(topology, positions, sources)
