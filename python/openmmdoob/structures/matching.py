"""Pairs the atoms of two structures by elements and bonds, regardless of names and residues."""

from collections import Counter
from collections.abc import Hashable
from itertools import islice

import networkx as nx
import numpy as np

from ..chemistry.topology import describe_atom
from ..core.errors import InputError
from ..core.geometry import compute_signed_volume
from ..core.units import Array
from .differences import describe_difference
from .isomorphism import find_isomorphism
from .protonation import get_known_counts
from .residues import create_heavy_atom_graph, find_peptide_bonds
from .structure import Structure, is_hydrogen

# The number of automorphisms of one fragment that are compared.
_MAX_AUTOMORPHISMS = 2000
# A fragment with more heavy atoms is cut at its peptide bonds, since symmetries multiply.
_MAX_FRAGMENT_SIZE = 50


class DifferentMoleculesError(InputError):
    """The message says how two structures differ."""


def pair_heavy_atoms(start: Structure, end: Structure) -> dict[int, int]:
    """For each heavy atom of the start, the index of the end's."""
    matcher = _Matcher(start, end)
    pairing = matcher.find_pairing(
        [dict(graph.nodes(data="element")) for graph in matcher.graphs]  # by element alone
    )
    if pairing is None:
        raise DifferentMoleculesError(describe_difference(start, end))
    return matcher.match_protonation(pairing)


def find_atom_order(start: Structure, end: Structure) -> list[int]:
    """For each atom of the start, the index of the end's."""
    order = pair_heavy_atoms(start, end)
    for i, j in list(order.items()):
        hydrogens = start.get_hydrogens(start.atoms[i]), end.get_hydrogens(end.atoms[j])
        if len(hydrogens[0]) != len(hydrogens[1]):
            raise DifferentMoleculesError(
                f"they differ in protonation: {describe_atom(start.atoms[i])} carries "
                f"{len(hydrogens[0])} hydrogens in the start and {len(hydrogens[1])} in the end"
            )
        first, second = (sorted(atoms, key=lambda atom: atom.name) for atoms in hydrogens)
        order |= {a.index: b.index for a, b in zip(first, second, strict=True)}
    for atom in start.atoms:  # a virtual site is computed from its parents later
        if atom.index not in order:
            paired = [order[a.index] for a in atom.residue.atoms() if a.index in order]
            if is_hydrogen(atom) or not paired:
                raise InputError(f"{describe_atom(atom)} is not bonded to a heavy atom")
            order[atom.index] = paired[0]
    return [order[i] for i in range(len(start.atoms))]


class _Matcher:
    """Finds one isomorphism, and then the best automorphism of each fragment."""

    def __init__(self, start: Structure, end: Structure) -> None:
        self._start, self._end = start, end
        self.graphs = [create_heavy_atom_graph(structure) for structure in (start, end)]
        self._hydrogen_counts = get_known_counts(start), get_known_counts(end)
        self._identifiers = [_get_identifiers(structure) for structure in (start, end)]

    def find_pairing(self, labels: list[dict[int, Hashable]]) -> dict[int, int] | None:
        pairing = find_isomorphism(self.graphs, labels, self._sort_candidates)
        if pairing is None:
            return None
        fragments = self.graphs[0].copy()
        fragments.remove_edges_from(
            (i, j)
            for i, j in self.graphs[0].edges
            if self._start.atoms[i].residue is not self._start.atoms[j].residue
            or self._end.atoms[pairing[i]].residue is not self._end.atoms[pairing[j]].residue
        )
        sizes = {i: len(nodes) for nodes in nx.connected_components(fragments) for i in nodes}
        fragments.remove_edges_from(
            bond
            for bond in find_peptide_bonds(self.graphs[0])
            if sizes[bond[0]] > _MAX_FRAGMENT_SIZE
        )
        for nodes in nx.connected_components(fragments):
            pairing |= self._optimize_fragment(fragments.subgraph(nodes).copy(), pairing)
        return pairing

    def match_protonation(self, pairing: dict[int, int]) -> dict[int, int]:
        """If hydrogen counts differ, looks for a symmetry of each molecule that reconciles them."""
        first, second = self._hydrogen_counts
        if any(i not in first or j not in second for i, j in pairing.items()) or all(
            first[i] == second[j] for i, j in pairing.items()
        ):
            return pairing
        labels: list[dict[int, Hashable]] = [{}, {}]
        for molecule, nodes in enumerate(nx.connected_components(self.graphs[0])):
            for i in nodes:
                element = self.graphs[0].nodes[i]["element"]
                labels[0][i] = molecule, element, first[i]
                labels[1][pairing[i]] = molecule, element, second[pairing[i]]
        return self.find_pairing(labels) or pairing

    def _sort_candidates(self, index: int, candidates: Array) -> Array:
        differs = self._identifiers[1][candidates] != self._identifiers[0][index]
        return candidates[np.lexsort(differs.T[::-1])]

    def _optimize_fragment(self, fragment: nx.Graph, pairing: dict[int, int]) -> dict[int, int]:
        """The pairing that best keeps hydrogen counts, then chirality, then atom names."""
        start, end, graph = self._start, self._end, self.graphs[0]
        for i in fragment:  # an atom with a bond to another fragment keeps its image
            is_linked = fragment.degree[i] < graph.degree[i]
            fragment.nodes[i]["label"] = i if is_linked else graph.nodes[i]["element"]
        centers = [
            [i, *list(graph[i])[:3]]
            for i in fragment
            if graph.degree[i] >= 3 and 4 in (start.graph.degree[i], end.graph.degree[pairing[i]])
        ]
        chiralities = [compute_signed_volume(start.positions, center) for center in centers]

        def count_mismatches(images: dict[int, int]) -> tuple[int, int, int]:
            first, second = self._hydrogen_counts
            image_centers = ([images.get(i, pairing[i]) for i in center] for center in centers)
            return (
                sum(first[i] != second[j] for i, j in images.items() if i in first and j in second),
                sum(
                    int(chirality * compute_signed_volume(end.positions, indices) < 0)
                    for chirality, indices in zip(chiralities, image_centers, strict=True)
                ),
                sum(start.atoms[i].name != end.atoms[j].name for i, j in images.items()),
            )

        current = {i: pairing[i] for i in fragment}
        if not any(count_mismatches(current)):
            return current
        automorphisms = nx.vf2pp_all_isomorphisms(fragment, fragment, "label")
        alternatives = (
            {i: pairing[j] for i, j in automorphism.items()}
            for automorphism in islice(automorphisms, _MAX_AUTOMORPHISMS)
        )
        return min([current, *alternatives], key=count_mismatches)


def _get_identifiers(structure: Structure) -> Array:
    """(atoms, 4): what decides between equivalent atoms, in order of precedence."""
    rows, residue_counts = [], Counter[str]()
    for residue in structure.topology.residues():
        chain_id = residue.chain.id
        residue_counts[chain_id] += 1
        ordinal = str(residue_counts[chain_id])
        rows += [(residue.name, chain_id, ordinal, atom.name) for atom in residue.atoms()]
    return np.array(rows, str).reshape(-1, 4)
