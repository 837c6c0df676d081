"""The native contacts of an endpoint, and the fraction of them that a structure forms."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.spatial import KDTree

from ..chemistry.topology import build_bond_graph
from ..core.units import Array
from ..problem.base import TransitionProblem

_MAX_CONTACT_COUNT = 500


@dataclass(frozen=True)
class ContactOptions:
    """The definition of a native contact.

    Attributes:
        cutoff: the maximum distance of two heavy atoms in the endpoint, in nm.
        tolerance_factor: a contact is formed up to this multiple of its native distance, which
            allows for thermal motion.
        excluded_bond_count: pairs within this many bonds are excluded. Seven bonds span about
            three residues.
        small_excluded_bond_count: replaces it in a molecule with at most `small_heavy_atom_count`
            heavy atoms, which has few pairs so far apart.
    """

    cutoff: float = 0.45
    tolerance_factor: float = 1.2
    excluded_bond_count: int = 7
    small_excluded_bond_count: int = 3
    small_heavy_atom_count: int = 30


CONTACT_OPTIONS = ContactOptions()


def find_native_contacts(problem: TransitionProblem, endpoint: Array) -> Array:
    """(contacts, 2): the atom indices of the contacts in `endpoint` (atoms, 3), in nm."""
    options = CONTACT_OPTIONS
    heavy_atoms = np.flatnonzero(problem.endpoints.molecule.heavy_mask)
    tree = KDTree(endpoint[heavy_atoms])
    pairs = heavy_atoms[tree.query_pairs(options.cutoff, output_type="ndarray")]
    is_small = problem.heavy_atom_count <= options.small_heavy_atom_count
    bond_count = options.small_excluded_bond_count if is_small else options.excluded_bond_count
    graph = build_bond_graph(problem.topology)
    excluded = dict(nx.all_pairs_shortest_path_length(graph, cutoff=bond_count))
    pairs = pairs[np.array([j not in excluded[i] for i, j in pairs.tolist()], bool)]
    return pairs[:: 1 + len(pairs) // _MAX_CONTACT_COUNT]


def compute_contact_fractions(positions: Array, endpoint: Array, contacts: Array) -> Array:
    """(...): the fraction of `endpoint`'s `contacts` that `positions` (..., atoms, 3) form."""
    max_distances = CONTACT_OPTIONS.tolerance_factor * _compute_distances(endpoint, contacts)
    return (_compute_distances(positions, contacts) < max_distances).mean(axis=-1)


def _compute_distances(positions: Array, pairs: Array) -> Array:
    return np.linalg.norm(positions[..., pairs[:, 0], :] - positions[..., pairs[:, 1], :], axis=-1)
