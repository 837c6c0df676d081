"""Splits a residue that contains an entire peptide, or an amino acid and its caps."""

from collections.abc import Container, Iterator
from functools import cache
from typing import NamedTuple

import networkx as nx
from openmm import app

from ..chemistry.periodic_images import get_box, set_box
from .structure import Bond, Structure, get_residue_number, is_heavy, is_metal
from .templates import (
    create_unique_name,
    is_amino_acid,
    load_heavy_atom_templates,
    load_hydrogen_templates,
)

_CAPS = ("ACE", "NME", "NH2")


class _Fragment(NamedTuple):
    """`atom_names` is by atom index."""

    residue_name: str
    atom_names: dict[int, str]


def create_heavy_atom_graph(structure: Structure) -> nx.Graph:
    """Nodes have an `element` symbol. Bonds to metals are omitted: coordination can change."""
    graph = nx.Graph()
    graph.add_nodes_from(
        (atom.index, {"element": atom.element.symbol}) for atom in structure.atoms if is_heavy(atom)
    )
    graph.add_edges_from(
        (first.index, second.index)
        for first, second in structure.topology.bonds()
        if all(is_heavy(atom) and not is_metal(atom) for atom in (first, second))
    )
    return graph


def find_peptide_bonds(graph: nx.Graph) -> Iterator[Bond]:
    """The (C, N) of each amide in a heavy-atom graph, except those of ASN and GLN side chains."""

    def find_neighbors(index: int, element: str) -> list[int]:
        return [i for i in graph[index] if graph.nodes[i]["element"] == element]

    for carbon, element in graph.nodes(data="element"):
        if element == "C" and any(graph.degree[i] == 1 for i in find_neighbors(carbon, "O")):
            is_backbone = any(find_neighbors(i, "N") for i in find_neighbors(carbon, "C"))
            for nitrogen in find_neighbors(carbon, "N"):
                if is_backbone or graph.degree[nitrogen] > 1:
                    yield carbon, nitrogen


def split_residues(
    structure: Structure, candidates: Container[app.Residue]
) -> tuple[Structure, list[int]]:
    """Splits those of `candidates` that consist of several amino acids and caps.

    Returns:
        The structure, and the original index of each of its atoms. The order changes only where the
        atoms of a new residue were not contiguous.
    """
    graph = create_heavy_atom_graph(structure)
    topology, copies = app.Topology(), dict[int, app.Atom]()
    for source_chain in structure.topology.chains():
        chain = topology.addChain(source_chain.id)
        for source in source_chain.residues():
            fragments = _find_fragments(structure, graph, source) if source in candidates else None
            fragments = fragments or [
                _Fragment(source.name, {a.index: a.name for a in source.atoms()})
            ]
            names = [fragment.residue_name for fragment in fragments]
            anchor = names.index(source.name) if source.name in names else 0
            for offset, fragment in enumerate(fragments, -anchor):
                number = str((get_residue_number(source) or 0) + offset) if offset else source.id
                residue = topology.addResidue(
                    fragment.residue_name, chain, number, source.insertionCode
                )
                for i, name in sorted(fragment.atom_names.items()):
                    copies[i] = topology.addAtom(name, structure.atoms[i].element, residue)
    for first, second in structure.topology.bonds():
        topology.addBond(copies[first.index], copies[second.index])
    set_box(topology, get_box(structure.topology))
    order = list(copies)
    return structure.reindex(topology, structure.positions[order], order), order


def _find_fragments(
    structure: Structure, heavy_graph: nx.Graph, residue: app.Residue
) -> list[_Fragment] | None:
    """From the N to the C terminus, or None unless there are several and all are standard."""
    graph = heavy_graph.subgraph(atom.index for atom in residue.atoms()).copy()
    peptide_bonds = list(find_peptide_bonds(graph))
    graph.remove_edges_from(peptide_bonds)
    graph.remove_edges_from(
        [bond for bond in graph.edges if {graph.nodes[i]["element"] for i in bond} == {"S"}]
    )
    components = sorted(nx.connected_components(graph), key=min)
    if len(components) < 2:
        return None
    fragments = []
    for nodes in components:
        if (fragment := _identify_fragment(structure, graph.subgraph(nodes))) is None:
            return None
        fragments.append(fragment)
    fragment_by_atom = {i: n for n, fragment in enumerate(fragments) for i in fragment.atom_names}
    if fragment_by_atom.keys() != {atom.index for atom in residue.atoms()}:
        return None
    sequence = nx.empty_graph(len(fragments), nx.DiGraph)
    sequence.add_edges_from(
        (fragment_by_atom[carbon], fragment_by_atom[nitrogen]) for carbon, nitrogen in peptide_bonds
    )
    order: dict[int, None] = {}
    for first in sorted(sequence, key=sequence.in_degree):
        order |= dict.fromkeys(nx.dfs_preorder_nodes(sequence, first))
    return [fragments[n] for n in order]


def _identify_fragment(structure: Structure, graph: nx.Graph) -> _Fragment | None:
    for residue_name, template in _load_peptide_templates():
        if len(template) != len(graph):
            continue
        if not (names := nx.vf2pp_isomorphism(graph, template, "element")):
            continue
        hydrogen_template = load_hydrogen_templates().get(residue_name, {})
        reserved_names = {hydrogen.name for row in hydrogen_template.values() for hydrogen in row}
        for i, parent_name in list(names.items()):
            preferred = iter(hydrogen.name for hydrogen in hydrogen_template.get(parent_name, []))
            for hydrogen in structure.get_hydrogens(structure.atoms[i]):
                names[hydrogen.index] = next(preferred, None) or create_unique_name(
                    "H", reserved_names | set(names.values())
                )
        return _Fragment(residue_name, names)
    return None


@cache
def _load_peptide_templates() -> list[tuple[str, nx.Graph]]:
    """Each cap, and each amino acid with and without OXT."""
    return [
        (name, template.subgraph(node for node in template if node != omitted).copy())
        for name, template in load_heavy_atom_templates().items()
        if name in _CAPS or (is_amino_acid(name) and name in load_hydrogen_templates())
        for omitted in ("OXT", None)
    ]
