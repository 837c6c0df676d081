"""Builds a Structure, with its residues, chains, bonds and protonation, from a file's records."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import groupby, pairwise, product

import numpy as np
from openmm import app
from scipy.spatial.distance import cdist

from ..chemistry.periodic_images import get_box, make_molecules_whole, set_box
from ..chemistry.topology import get_bond_array, is_water
from .bonds import find_bonds
from .metals import find_metal_sites
from .naming import standardize_names
from .protonation import infer_hydrogen_counts
from .records import AtomRecord, ConnectionKind, FileContents
from .structure import Bond, Structure, is_metal, parse_integer

# In nm. Copies of a molecule have no heavy atoms closer than this.
_MIN_CONTACT_DISTANCE = 0.2


def create_unbonded_structure(contents: FileContents) -> Structure:
    """The atoms in the file's order, with standard names and no bonds."""
    return _create_structure(contents, list(_split_residues(contents)))[0]


def assemble_structure(contents: FileContents, infer_protonation: bool = True) -> Structure:
    """Makes each residue contiguous, each molecule whole, and each polymer a separate chain."""
    residues = _merge_fragments(contents.atoms, list(_split_residues(contents)))
    structure, protonation_names = _create_structure(contents, residues)
    structure.topology.createStandardBonds()
    order = [i for residue in residues for i in residue]
    connections = _resolve_connections(contents, structure, order)
    sites = find_metal_sites(structure, connections)
    bonds = find_bonds(structure, connections, sites, protonation_names)
    topology = _split_chains(structure, bonds)
    structure = Structure(
        topology,
        make_molecules_whole(structure.positions, get_bond_array(topology), structure.box),
        stated_metals=frozenset(
            i
            for bond in connections
            for i, j in (bond, bond[::-1])
            if is_metal(structure.atoms[i]) and not is_water(structure.atoms[j].residue)
        ),
    )
    if not infer_protonation:
        return structure
    charges = [contents.atoms[i].formal_charge for i in order]
    counts = infer_hydrogen_counts(structure, protonation_names, charges, sites)
    return replace(structure, stated_hydrogens=counts)


def _split_residues(contents: FileContents) -> Iterator[list[int]]:
    """Runs of atoms with equal identifiers, split where they are copies of one molecule."""
    atoms = contents.atoms
    for _, group in groupby(range(len(atoms)), lambda i: atoms[i].residue):
        indices = list(group)
        names = [atoms[i].name for i in indices]
        period = len(set(names))
        if period < len(names) and names == names[:period] * (len(names) // period):
            copies = [indices[i : i + period] for i in range(0, len(indices), period)]
            first_heavy = [i for i in copies[0] if not _is_hydrogen_record(atoms[i])]
            later_heavy = [i for i in indices[period:] if not _is_hydrogen_record(atoms[i])]
            distances = cdist(contents.positions[first_heavy], contents.positions[later_heavy])
            if distances.size and distances.min() > _MIN_CONTACT_DISTANCE:
                yield from copies
                continue
        yield indices


def _is_hydrogen_record(atom: AtomRecord) -> bool:
    return (atom.symbol or atom.name.lstrip("0123456789")[:1]).upper() in ("H", "D")


def _merge_fragments(atoms: list[AtomRecord], fragments: list[list[int]]) -> list[list[int]]:
    """Some programs write a residue in several runs of lines, such as all hydrogens last."""
    residues: list[list[int]] = []
    latest_by_key: dict[tuple[str, ...], list[int]] = {}
    for fragment in fragments:
        key = atoms[fragment[0]].residue[:4]
        names = {atoms[i].name for i in latest_by_key.get(key, ())}
        if names and (
            all(_is_hydrogen_record(atoms[i]) for i in fragment)
            or names.isdisjoint(atoms[i].name for i in fragment)
        ):
            latest_by_key[key] += fragment
        else:
            residues.append(fragment)
            latest_by_key[key] = fragment

    def get_sort_key(indices: list[int]) -> tuple[str, int, str]:
        record = atoms[indices[0]].residue
        return record.chain_id, parse_integer(record.number) or 0, record.insertion_code

    if len(residues) == len(fragments):
        return residues
    # Sorting would interleave chains that share an identifier and restart their numbering.
    keys = list(map(get_sort_key, residues))
    return sorted(residues, key=get_sort_key) if len(set(keys)) == len(keys) else residues


def _create_structure(
    contents: FileContents, residues: list[list[int]]
) -> tuple[Structure, dict[int, str]]:
    """Also returns, by residue index, the names that state a protonation."""
    topology, protonation_names = app.Topology(), {}

    def get_chain_key(indices: list[int]) -> tuple[str, Hashable]:
        record = contents.atoms[indices[0]].residue
        return record.chain_id, record.segment

    for _, group in groupby(residues, get_chain_key):
        chain = None
        for indices in group:
            atoms = [contents.atoms[i] for i in indices]
            record = atoms[0].residue
            names = standardize_names(atoms, contents.positions[indices])
            chain = chain or topology.addChain(record.chain_id or " ")
            residue = topology.addResidue(
                names.name, chain, record.number or None, record.insertion_code
            )
            for name, element in zip(names.atom_names, names.elements, strict=True):
                topology.addAtom(name, element, residue)
            if names.protonation_name:
                protonation_names[residue.index] = names.protonation_name
    set_box(topology, contents.box)
    positions = contents.positions[[i for indices in residues for i in indices]]
    return Structure(topology, positions), protonation_names


def _resolve_connections(
    contents: FileContents, structure: Structure, order: list[int]
) -> dict[Bond, ConnectionKind]:
    """Where identifiers repeat, as serial numbers do in large files, the nearest pair is used."""
    new_indices, resolved = np.argsort(order).tolist(), dict[Bond, ConnectionKind]()
    excluded = set()
    for first, second, kind in contents.connections:
        pairs = [(new_indices[i], new_indices[j]) for i, j in product(first, second) if i != j]
        if not pairs:  # an atom was deleted, or belongs to another alternate location
            continue
        i, j = sorted(pairs[structure.compute_distances(pairs).argmin() if pairs[1:] else 0])
        if kind is ConnectionKind.SYMMETRY_MATE:
            excluded.add((i, j))
        elif resolved.get((i, j)) is not ConnectionKind.BOND:
            resolved[i, j] = kind
    return {bond: kind for bond, kind in resolved.items() if bond not in excluded}


def _split_chains(structure: Structure, bonds: list[Bond]) -> app.Topology:
    """A topology with these bonds, and a new chain wherever a polymer begins or ends."""
    links = {frozenset(structure.atoms[i].residue for i in bond) for bond in bonds}
    topology, atoms = app.Topology(), []
    for source_chain in structure.topology.chains():
        residues = list(source_chain.residues())
        is_linked = [False, *(frozenset(pair) in links for pair in pairwise(residues)), False]
        for i, source in enumerate(residues):
            if i == 0 or (not is_linked[i] and (is_linked[i + 1] or is_linked[i - 1])):
                chain = topology.addChain(source_chain.id)
            residue = topology.addResidue(source.name, chain, source.id, source.insertionCode)
            atoms += [topology.addAtom(atom.name, atom.element, residue) for atom in source.atoms()]
    for i, j in bonds:
        topology.addBond(atoms[i], atoms[j])
    set_box(topology, get_box(structure.topology))
    return topology
