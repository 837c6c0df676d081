"""Explains why the heavy atoms of two structures cannot be paired."""

from collections import Counter
from collections.abc import Hashable, Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

import networkx as nx
from openmm import app

from ..chemistry.topology import describe_atom, describe_residue
from .residues import create_heavy_atom_graph, split_residues
from .structure import Structure, is_heavy

Chain = list[app.Residue]
ResiduePair = tuple[app.Residue | None, app.Residue | None]


def describe_difference(start: Structure, end: Structure) -> str:
    """The first missing or substituted residue, or else missing atom, or else missing bond."""
    start, end = (split_residues(s, set(s.topology.residues()))[0] for s in (start, end))
    graphs = create_heavy_atom_graph(start), create_heavy_atom_graph(end)
    hashes = {
        residue: nx.weisfeiler_lehman_graph_hash(
            graph.subgraph(atom.index for atom in residue.atoms()), node_attr="element"
        )
        for structure, graph in zip((start, end), graphs, strict=True)
        for residue in structure.topology.residues()
    }
    pairs = list(_align_residues(start, end))
    aligned = [(first, second) for first, second in pairs if first and second]
    different = [(first, second) for first, second in aligned if hashes[first] != hashes[second]]
    substituted = [(first, second) for first, second in different if first.name != second.name]
    if substituted and len(aligned) < len(pairs):  # the residues may be delimited differently
        formulas = list(map(_format_formula, graphs))
        if formulas[0] == formulas[1]:
            return f"both have the heavy atoms {formulas[0]}, but with different bonds"
        return (
            f"the start has the heavy atoms {formulas[0]} and the end has {formulas[1]}. "
            f"The first residues that differ are {describe_residue(substituted[0][0])} and "
            f"{describe_residue(substituted[0][1])}"
        )
    for first, second in pairs:
        if first is None or second is None:
            return f"only the {'start' if first else 'end'} has {describe_residue(first or second)}"
    for first, second in substituted:
        return (
            f"the start has {describe_residue(first)} where the end has {describe_residue(second)}"
        )
    for first, second in different:
        return f"in {describe_residue(first)}, {_describe_missing_atoms(first, second)}"
    return _describe_link(start, end, graphs, aligned)


def _align_residues(start: Structure, end: Structure) -> Iterator[ResiduePair]:
    """Aligns each chain with the most similar one. An equal chain identifier breaks a tie."""
    start_chains, end_chains = _group_chains(start), _group_chains(end)
    if 1 in (len(start_chains), len(end_chains)):  # a format may lack chain identifiers
        start_chains, end_chains = ([list(s.topology.residues())] for s in (start, end))
    for chain in sorted(start_chains, key=len, reverse=True):
        scores = [
            (_match_sequences(chain, other).ratio(), chain[0].chain.id == other[0].chain.id)
            for other in end_chains
        ]
        other = end_chains.pop(scores.index(max(scores))) if scores else []
        for _, i, i_end, j, j_end in _match_sequences(chain, other).get_opcodes():
            yield from zip_longest(chain[i:i_end], other[j:j_end])
    yield from ((None, residue) for chain in end_chains for residue in chain)


def _match_sequences(first: Chain, second: Chain) -> SequenceMatcher[Hashable]:
    """By residue name and number, unless the names alone match more residues."""

    def create_matcher(use_numbers: bool) -> SequenceMatcher[Hashable]:
        first_keys, second_keys = (
            [(r.name, use_numbers and r.id + r.insertionCode.strip()) for r in chain]
            for chain in (first, second)
        )
        return SequenceMatcher[Hashable](None, first_keys, second_keys, autojunk=False)

    return max(create_matcher(True), create_matcher(False), key=SequenceMatcher.ratio)


def _group_chains(structure: Structure) -> list[Chain]:
    chains: dict[str, Chain] = {}
    for residue in structure.topology.residues():
        chains.setdefault(residue.chain.id, []).append(residue)
    return list(chains.values())


def _format_formula(graph: nx.Graph) -> str:
    counts = Counter(element for _, element in graph.nodes(data="element"))
    return " ".join(f"{element}{count}" for element, count in sorted(counts.items()))


def _describe_missing_atoms(first: app.Residue, second: app.Residue) -> str:
    start_names = {atom.name for atom in first.atoms() if is_heavy(atom)}
    end_names = {atom.name for atom in second.atoms() if is_heavy(atom)}
    missing_names = {"start": end_names - start_names, "end": start_names - end_names}
    clauses = [
        f"the {endpoint} lacks {', '.join(sorted(names))}"
        for endpoint, names in missing_names.items()
        if names
    ]
    return " and ".join(clauses) or "the elements or the bonds differ"


def _describe_link(
    start: Structure,
    end: Structure,
    graphs: tuple[nx.Graph, nx.Graph],
    aligned: list[tuple[app.Residue, app.Residue]],
) -> str:
    """A bond between residues that only one structure has."""
    ordinals = {residue: n for n, pair in enumerate(aligned) for residue in pair}
    links = [
        {
            frozenset((ordinals[atom.residue], atom.name) for atom in pair): pair
            for pair in ((structure.atoms[i], structure.atoms[j]) for i, j in graph.edges)
            if pair[0].residue is not pair[1].residue
        }
        for structure, graph in zip((start, end), graphs, strict=True)
    ]
    for side, endpoint in enumerate(("start", "end")):
        for key, (first, second) in links[side].items():
            if key not in links[1 - side]:
                return (
                    f"only the {endpoint} bonds {describe_atom(first)} to {describe_atom(second)}"
                )
    return "their residues are bonded differently"
