"""The spanning tree along which `cuda/step/PeriodicImages.h` unwraps a solute in a periodic box."""

import numpy as np

from ..core.units import Array


def build_spanning_tree(frames: Array) -> tuple[Array, float]:
    """Builds the minimum spanning tree of the atoms' maximum distances over `frames`.

    Args:
        frames: (frames, atoms, 3), in nm.

    Returns:
        Each atom's 1st, 2nd, 4th, ... ancestor as (levels, atoms), and the longest edge in nm.
    """
    x = np.ascontiguousarray(frames.transpose(0, 2, 1), np.float32)
    atom_count = x.shape[-1]
    parents = np.zeros(atom_count, int)
    is_unvisited = np.ones(atom_count, bool)
    squared_edges = np.full(atom_count, np.inf)  # from each unvisited atom to the tree
    current_atom = 0
    max_squared_edge = 0.0
    for _ in range(atom_count - 1):  # Prim's algorithm, without storing the distance matrix
        is_unvisited[current_atom] = False
        squared_edges[current_atom] = np.inf
        squared_distances = np.square(x - x[..., current_atom, None]).sum(axis=1).max(axis=0)
        is_shorter = is_unvisited & (squared_distances < squared_edges)
        squared_edges[is_shorter] = squared_distances[is_shorter]
        parents[is_shorter] = current_atom
        current_atom = int(squared_edges.argmin())
        max_squared_edge = max(max_squared_edge, float(squared_edges[current_atom]))
    ancestors = [parents]
    while ancestors[-1][ancestors[-1]].any():
        ancestors.append(ancestors[-1][ancestors[-1]])
    return np.array(ancestors), max_squared_edge**0.5
