"""Equivalent atoms, such as a methyl's hydrogens or the two sides of a phenyl ring.

`labels` (..., atoms) is a permutation of the atom indices: atom `labels[i]` of a structure
corresponds to atom `i` of the reference.
"""

from dataclasses import dataclass
from itertools import combinations

import networkx as nx
import numpy as np

from ..core.geometry import compute_signed_volume, compute_torsions
from ..core.units import Array

# A self-inverse automorphism of the bond graph, as the image of each atom that it moves.
Swap = dict[int, int]

CHIRALITY_PENALTY = 100  # exceeds any torsion cost, which is a sum of at most three cosines


@dataclass(frozen=True)
class Symmetry:
    """The permutations of the equivalent branches of one central atom."""

    # The permutations of the branches' atom indices. The first is the identity.
    permutations: list[list[int]]
    # The central atom's neighbors, if it has four. Their chirality distinguishes mirror images.
    neighbors: list[int]
    # The torsions that rotate with the branches, if a single bond attaches the central atom.
    torsions: list[tuple[int, ...]]

    @property
    def atoms(self) -> list[int]:
        """The sorted indices of the atoms that are permuted."""
        return self.permutations[0]

    def permute_labels(self, labels: Array, permutation: list[int]) -> Array:
        """Returns a copy of `labels` with one of this symmetry's permutations applied."""
        result = labels.copy()
        result[..., self.atoms] = labels[..., permutation]
        return result

    def select_best_labels(self, x: Array, labels: Array, reference: Array) -> Array:
        """Permutes `labels` to match the chirality of `reference`, and then its torsions.

        Args:
            x: (structures, atoms, 3).
            labels: (structures, atoms).
            reference: (atoms, 3).
        """
        costs = [
            self._compute_cost(x, self.permute_labels(labels, permutation), reference)
            for permutation in self.permutations
        ]
        best_permutations = np.array(self.permutations)[np.argmin(costs, axis=0)]
        result = labels.copy()
        result[:, self.atoms] = np.take_along_axis(labels, best_permutations, axis=1)
        return result

    def _compute_cost(self, x: Array, labels: Array, reference: Array) -> Array:
        cost = np.zeros(len(x))
        if self.neighbors:
            volume = compute_signed_volume(
                permute_atoms(x, labels[:, self.neighbors]), [0, 1, 2, 3]
            )
            is_inverted = volume * compute_signed_volume(reference, self.neighbors) < 0
            cost += CHIRALITY_PENALTY * is_inverted
        for quartet in self.torsions:
            angle = compute_torsions(permute_atoms(x, labels[:, quartet]), [(0, 1, 2, 3)])[:, 0]
            cost -= np.cos(angle - compute_torsions(reference, [quartet]))
        return cost


def permute_atoms(x: Array, labels: Array) -> Array:
    """Reorders each structure of `x` (..., atoms, 3) by its row of `labels`."""
    return np.take_along_axis(x, labels[..., None], axis=-2)


def match_equivalent_atoms(symmetries: list[Symmetry], x: Array, reference: Array) -> Array:
    """(..., atoms): the labels that best match each structure of `x` to `reference`."""
    batch = x.reshape(-1, *x.shape[-2:])
    labels = np.tile(np.arange(x.shape[-2]), (len(batch), 1))
    for symmetry in symmetries:
        labels = symmetry.select_best_labels(batch, labels, reference)
    return labels.reshape(x.shape[:-1])


def find_symmetries(graph: nx.Graph, atom_types: list[str], heavy_mask: Array) -> list[Symmetry]:
    """Finds the local symmetries of a bond graph, in order of decreasing branch size.

    Heavy-atom branches are equivalent only if their central atom has another, unique heavy
    neighbor. Exchanging the two halves of a chain, or reflecting a saturated ring, would make
    the endpoints of a real transition identical.
    """
    graph = graph.copy()
    nx.set_node_attributes(graph, dict(enumerate(atom_types)), "type")
    hashes = nx.weisfeiler_lehman_subgraph_hashes(graph, node_attr="type", iterations=4)
    colors = [atom_type + "".join(hashes[atom]) for atom, atom_type in enumerate(atom_types)]
    symmetries: dict[frozenset[int], Symmetry] = {}
    for center in graph:
        if swaps := _find_branch_swaps(graph, colors, heavy_mask, center):
            symmetry = _create_symmetry(graph, heavy_mask, center, swaps)
            symmetries.setdefault(frozenset(symmetry.atoms), symmetry)
    return sorted(
        symmetries.values(),
        key=lambda symmetry: (-len(symmetry.atoms) // len(symmetry.permutations), symmetry.atoms),
    )


def _find_branch_swaps(
    graph: nx.Graph, colors: list[str], heavy_mask: Array, center: int
) -> list[Swap]:
    neighbors = sorted(graph[center])
    if len(neighbors) > 4:
        return []
    neighbor_colors = [colors[atom] for atom in neighbors]
    unique_neighbors = [atom for atom in neighbors if neighbor_colors.count(colors[atom]) == 1]
    swaps = []
    for a, b in combinations(neighbors, 2):
        if colors[a] == colors[b] and (not heavy_mask[a] or heavy_mask[unique_neighbors].any()):
            swap = _find_automorphism(graph, colors, center, a, b)
            if swap and (len(neighbors) == 3 or _has_disjoint_branches(graph, swap, a, b)):
                swaps.append(swap)
    return swaps


def _find_automorphism(
    graph: nx.Graph, colors: list[str], center: int, a: int, b: int
) -> Swap | None:
    """The automorphism that swaps the neighbors `a` and `b` of `center` and moves fewest atoms."""
    swap = {a: b, b: a}
    queue = [(a, b)]

    def list_unmapped_neighbors(atom: int, image: int) -> list[int]:
        neighbors = set(graph[atom]) - set(graph[image]) - swap.keys()
        return sorted(neighbors, key=lambda i: (colors[i], i))

    for u, v in queue:
        left, right = list_unmapped_neighbors(u, v), list_unmapped_neighbors(v, u)
        if [colors[i] for i in left] != [colors[i] for i in right]:
            return None
        for i, j in zip(left, right, strict=True):
            swap |= {i: j, j: i}
            queue.append((i, j))
    preserves_bonds = all(graph.has_edge(swap[u], swap.get(v, v)) for u in swap for v in graph[u])
    return swap if preserves_bonds and center not in swap else None


def _has_disjoint_branches(graph: nx.Graph, swap: Swap, a: int, b: int) -> bool:
    """Whether the branches at `a` and `b` are connected only through the central atom."""
    return len(nx.node_boundary(graph, swap)) == 1 and not nx.has_path(graph.subgraph(swap), a, b)


def _create_symmetry(
    graph: nx.Graph, heavy_mask: Array, center: int, swaps: list[Swap]
) -> Symmetry:
    """Generates one permutation for each arrangement of `center`'s neighbors by `swaps`."""
    atoms = sorted(set().union(*swaps))
    neighbors = sorted(graph[center])
    root_indices = [atoms.index(atom) for atom in neighbors if atom in atoms]

    def get_roots(permutation: list[int]) -> list[int]:
        return [permutation[i] for i in root_indices]

    permutations = [atoms]
    for permutation in permutations:
        for swap in swaps:
            product = [swap.get(atom, atom) for atom in permutation]
            if get_roots(product) not in map(get_roots, permutations):
                permutations.append(product)
    fixed_neighbors = [atom for atom in neighbors if atom not in atoms]
    torsions: list[tuple[int, ...]] = []
    if len(fixed_neighbors) == 1 and (outer_atoms := set(graph[fixed_neighbors[0]]) - {center}):
        first_atom = min(outer_atoms, key=lambda atom: (not heavy_mask[atom], atom))
        torsions = [(first_atom, fixed_neighbors[0], center, root) for root in get_roots(atoms)]
    return Symmetry(permutations, neighbors if len(neighbors) == 4 else [], torsions)
