"""The groups of heavy atoms whose centers of mass the guide controls."""

from dataclasses import dataclass

import networkx as nx

from ...chemistry.topology import build_bond_graph
from ...problem.base import TransitionProblem


@dataclass(frozen=True)
class GroupOptions:
    """Limits on a group, as a number of atoms and as a fraction of all steered atoms.

    The fraction divides a molecule that consists of one residue.
    """

    max_atom_count: int = 16
    max_atom_fraction: float = 0.6


_DEFAULT_OPTIONS = GroupOptions()


def find_atom_groups(
    problem: TransitionProblem, options: GroupOptions = _DEFAULT_OPTIONS
) -> list[list[int]]:
    """The heavy atoms' indices by residue. An oversized residue is bisected by its bond graph."""
    heavy_mask, graph = problem.endpoints.molecule.heavy_mask, build_bond_graph(problem.topology)
    max_size = min(options.max_atom_count, int(options.max_atom_fraction * heavy_mask.sum()))
    queue = [
        [atom.index for atom in residue.atoms() if heavy_mask[atom.index]]
        for residue in problem.topology.residues()
    ]
    groups = []
    for atoms in queue:
        if len(atoms) > max(1, max_size):
            queue += map(
                sorted, nx.community.kernighan_lin_bisection(graph.subgraph(atoms), seed=0)
            )
        elif atoms:
            groups.append(atoms)
    return groups
