"""Finds bonds: those that a file states, then those of standard residues, then by distance."""

from collections.abc import Container, Iterator
from itertools import compress, product

import networkx as nx
import numpy as np
from openmm import app
from scipy.spatial import KDTree

from ..chemistry.periodic_images import MAX_BOND_LENGTH, compute_minimum_image
from ..chemistry.topology import describe_atom, describe_residue, is_water
from ..core.errors import InputError
from ..core.units import Array
from .records import ConnectionKind
from .structure import (
    Bond,
    Structure,
    get_covalent_radius,
    get_residue_number,
    is_heavy,
    is_hydrogen,
    is_metal,
)
from .templates import DISULFIDE_NAMES, STANDARD_RESIDUES, is_amino_acid

# In nm: how far a bond may exceed the sum of the covalent radii, within and between residues.
_BOND_TOLERANCE, _LINK_TOLERANCE = 0.045, 0.033
_SEARCH_RADIUS = 0.33
# In nm, as in OpenMM.
_MAX_DISULFIDE_LENGTH = 0.3
# The elements that join one residue to another, as in peptides, disulfides, nucleic acids, sugars.
_LINK_ELEMENTS = [{"C", "N"}, {"S"}, {"O", "P"}, {"C", "O"}, {"C", "S"}]
_POLYMER_LINK_NAMES = [{"C", "N"}, {"O3'", "P"}]
_LINK_VALENCES = {"C": 4, "N": 3, "O": 2, "P": 4, "S": 2}
_MAX_VALENCES = {"C": 4, "N": 4, "O": 2}


def find_bonds(
    structure: Structure,
    connections: dict[Bond, ConnectionKind],
    metal_donors: Container[int],
    protonation_names: dict[int, str],
) -> list[Bond]:
    """All bonds, as sorted pairs of atom indices.

    Args:
        structure: with the bonds that the names of standard residues imply.
        connections: those that the file states.
        metal_donors: the indices of the atoms that coordinate a metal.
        protonation_names: by residue index, names such as CYX.
    """
    finder = _BondFinder(structure, connections)
    for residue in structure.topology.residues():
        finder.add_residue_bonds(residue)
    finder.add_polymer_links()
    finder.add_disulfides(metal_donors, protonation_names)
    finder.add_links_by_distance()
    finder.check_stated_valences()
    return sorted((min(bond), max(bond)) for bond in [*finder.bonds.edges, *finder.other_bonds])


class _BondFinder:
    """Accumulates bonds in order of precedence. Each counts against its atoms' valences.

    Attributes:
        bonds: the covalent bonds found so far.
        other_bonds: the stated bonds of metals and virtual sites, which use no valence.
    """

    def __init__(self, structure: Structure, connections: dict[Bond, ConnectionKind]) -> None:
        self._structure, self._atoms, self._connections = structure, structure.atoms, connections
        self._radii = np.array([get_covalent_radius(a) if a.element else 0 for a in self._atoms])
        self._fully_stated_residues: set[app.Residue] = set()
        self._stated_bonds = nx.empty_graph(len(self._atoms))
        self.other_bonds: list[Bond] = []
        for (i, j), kind in connections.items():
            pair = self._atoms[i], self._atoms[j]
            if any(map(is_metal, pair)):
                # As in OpenMM, since force fields have no standard residue with a bond to a metal.
                is_standard = any(atom.residue.name in STANDARD_RESIDUES for atom in pair)
                if kind is not ConnectionKind.COORDINATION and not is_standard:
                    self.other_bonds.append((i, j))
            elif not all(atom.element for atom in pair):
                self.other_bonds.append((i, j))
            elif not (all(map(is_hydrogen, pair)) and len(pair[0].residue) > 2):  # rigid water
                self._stated_bonds.add_edge(i, j)
        self.bonds = nx.empty_graph(len(self._atoms))
        self.bonds.add_edges_from(
            bond for bond in self._stated_bonds.edges if all(is_heavy(self._atoms[i]) for i in bond)
        )

    def add_residue_bonds(self, residue: app.Residue) -> None:
        heavy_atoms = [
            atom.index for atom in residue.atoms() if is_heavy(atom) and not is_metal(atom)
        ]
        if len(heavy_atoms) > 1:
            self._add_heavy_atom_bonds(residue, heavy_atoms)
        for i in (atom.index for atom in residue.atoms() if is_hydrogen(atom)):
            pairs = [(i, j) for j in self._stated_bonds[i] or heavy_atoms]
            if len(pairs) > 1:
                pairs = [pairs[self._structure.compute_distances(pairs).argmin()]]
            self.bonds.add_edges_from(pairs)

    def _add_heavy_atom_bonds(self, residue: app.Residue, heavy_atoms: list[int]) -> None:
        stated, template = (
            self._stated_bonds.subgraph(heavy_atoms),
            self._structure.graph.subgraph(heavy_atoms),
        )
        bonds = list(template.edges)
        if nx.is_connected(stated):
            kinds = {self._connections[min(bond), max(bond)] for bond in stated.edges}
            if ConnectionKind.BOND in kinds:
                self._fully_stated_residues.add(residue)
            # Records can connect all atoms of a standard residue and still omit a ring's bond.
            self.bonds.add_edges_from(
                compress(bonds, self._compute_stretch(bonds) < _BOND_TOLERANCE)
            )
            return
        if not nx.is_connected(template) or (self._compute_stretch(bonds) > _BOND_TOLERANCE).any():
            close_pairs = self._find_close_pairs(heavy_atoms, _BOND_TOLERANCE)
            # Exchanged atom names give an isomorphic graph, and a distorted residue does not.
            if not nx.is_connected(template) or nx.is_isomorphic(template, nx.Graph(close_pairs)):
                bonds = close_pairs
        self.bonds.add_edges_from(bonds)

    def add_polymer_links(self) -> None:
        """Between consecutive standard residues, unless there is a gap or a terminus."""
        for first, second in self._structure.topology.bonds():
            if first.residue is second.residue:
                continue
            pair = [(first.index, second.index)]
            numbers = [get_residue_number(atom.residue) or 0 for atom in (first, second)]
            # Across one missing residue, C and N can be within MAX_BOND_LENGTH.
            is_close = (
                self._structure.compute_distances(pair)[0] < MAX_BOND_LENGTH
                if abs(numbers[1] - numbers[0]) <= 1
                else self._compute_stretch(pair)[0] < _BOND_TOLERANCE
            )
            if is_close and not self._is_terminated(first) and not self._is_terminated(second):
                self.bonds.add_edges_from(pair)

    def _is_terminated(self, atom: app.Atom) -> bool:
        """Whether a backbone C has OXT, a cap or a stated link, or a backbone N has a cap."""
        neighbors = [self._atoms[i] for i in self.bonds[atom.index]]
        if atom.name == "C":
            return sum(map(is_heavy, neighbors)) >= 3
        return atom.name == "N" and any(other.name == "CY" for other in neighbors)

    def add_disulfides(self, metal_donors: Container[int], names: dict[int, str]) -> None:
        """Between cysteines without a hydrogen on SG or a name that excludes a disulfide.

        A sulfur in `metal_donors` needs a partner at a covalent bond length.
        """
        sulfurs = [
            atom.index
            for atom in self._atoms
            if (atom.residue.name, atom.name) == ("CYS", "SG")
            and names.get(atom.residue.index, "CYX") in DISULFIDE_NAMES
            and self.bonds.degree[atom.index] == 1
        ]
        named_sulfurs = [
            i for i in sulfurs if self._atoms[i].residue.index in names and i not in metal_donors
        ]
        pairs = [(i, j) for i, j in product(sulfurs, repeat=2) if i < j]
        distances = self._structure.compute_distances(pairs)
        for distance, (i, j) in sorted(zip(distances, pairs, strict=True)):
            is_free = self.bonds.degree[i] == self.bonds.degree[j] == 1
            max_length = _MAX_DISULFIDE_LENGTH
            if i in metal_donors or j in metal_donors:
                max_length = self._radii[i] + self._radii[j] + _LINK_TOLERANCE
            if is_free and distance < max_length:
                self.bonds.add_edge(i, j)
        unpaired = [i for i in named_sulfurs if self.bonds.degree[i] == 1]
        if len(unpaired) == 2:
            self.bonds.add_edge(*unpaired)
        elif len(unpaired) > 2:
            residues = ", ".join(describe_residue(self._atoms[i].residue) for i in unpaired)
            raise InputError(
                f"{residues} are named as disulfides, but have no partner within "
                f"{_MAX_DISULFIDE_LENGTH} nm. Add SSBOND records, or name thiolates CYM"
            )

    def add_links_by_distance(self) -> None:
        candidates = [
            atom.index
            for residue in self._structure.topology.residues()
            if len(residue) > 1 and not is_water(residue)
            for atom in residue.atoms()
            if atom.element and atom.element.symbol in _LINK_VALENCES
        ]
        for i, j in self._find_close_pairs(candidates, _LINK_TOLERANCE):
            if self._can_link(self._atoms[i], self._atoms[j]):
                self.bonds.add_edge(i, j)

    def _can_link(self, *pair: app.Atom) -> bool:
        residues = [atom.residue for atom in pair]
        if (
            residues[0] is residues[1]
            or {atom.element.symbol for atom in pair} not in _LINK_ELEMENTS
            or any(self.bonds.degree[a.index] >= _LINK_VALENCES[a.element.symbol] for a in pair)
        ):
            return False
        is_standard = all(residue.name in STANDARD_RESIDUES for residue in residues)
        if {atom.name for atom in pair} in _POLYMER_LINK_NAMES:
            # With hydrogens present, the free valences show that these are not two termini.
            has_hydrogens = all(any(map(is_hydrogen, residue.atoms())) for residue in residues)
            if is_standard and not has_hydrogens and residues[0].chain.id != residues[1].chain.id:
                return False
            return not any(is_amino_acid(a.residue.name) and self._is_terminated(a) for a in pair)
        # A clash can be as close as a bond.
        return not is_standard and self._fully_stated_residues.isdisjoint(residues)

    def check_stated_valences(self) -> None:
        """Detects records that contradict the atoms, such as CONECT records after renumbering."""
        for i, j in (pair for bond in self._stated_bonds.edges for pair in (bond, bond[::-1])):
            atom, partner = self._atoms[i], self._atoms[j]
            if atom.residue is partner.residue and atom.residue.name not in STANDARD_RESIDUES:
                continue
            neighbors = [self._atoms[k] for k in self.bonds[i]]
            is_thiol = atom.name == "SG" and any(map(is_hydrogen, neighbors))
            if len(neighbors) > (2 if is_thiol else _MAX_VALENCES.get(atom.element.symbol, 6)):
                raise InputError(
                    f"a connection record bonds {describe_atom(atom)} to "
                    f"{describe_atom(partner)}, which gives it {len(neighbors)} bonds: "
                    f"{', '.join(neighbor.name for neighbor in neighbors)}. Remove the record or "
                    "the extra atom"
                )

    def _find_close_pairs(self, indices: list[int], tolerance: float) -> list[Bond]:
        """The pairs within `tolerance` of a covalent bond length, closest first."""
        pairs = sorted(
            {(indices[i], indices[j]) for i, j in self._search_neighbors(indices) if i < j}
        )
        stretch = self._compute_stretch(pairs)
        return [pairs[n] for n in np.argsort(stretch) if stretch[n] < tolerance]

    def _search_neighbors(self, indices: list[int]) -> Iterator[Bond]:
        positions, box, shifts = self._structure.positions[indices], self._structure.box, [0]
        if box is not None and indices:
            positions = compute_minimum_image(positions - positions[0], box)
            shifts = [np.array(cell) @ box for cell in product((-1, 0, 1), repeat=3)]
        tree = KDTree(positions)
        for shift in shifts:
            image = KDTree(positions + shift)
            matches = tree.sparse_distance_matrix(image, _SEARCH_RADIUS, output_type="ndarray")
            yield from zip(matches["i"].tolist(), matches["j"].tolist(), strict=True)

    def _compute_stretch(self, pairs: list[Bond]) -> Array:
        """Each distance minus the sum of the covalent radii."""
        radii = self._radii[np.array(pairs, int).reshape(-1, 2)]
        return np.asarray(self._structure.compute_distances(pairs) - radii.sum(axis=1))
