"""Graph isomorphism by color refinement and individualization, for graphs of thousands of atoms.

NetworkX's VF2 backtracks exponentially on proteins, whose side chains have many local symmetries.
"""

from collections.abc import Callable, Hashable, Sequence

import networkx as nx
import numpy as np

from ..core.units import Array


def find_isomorphism(
    graphs: Sequence[nx.Graph],
    labels: Sequence[dict[int, Hashable]],
    sort_candidates: Callable[[int, Array], Array],
) -> dict[int, int] | None:
    """Maps the nodes of the first graph to those of the second, or returns None.

    Args:
        labels: for each graph, by node, a value that the mapping must preserve.
        sort_candidates: orders the nodes of the second graph that are equivalent images of a node
            of the first, best first.
    """
    node_count = len(graphs[0])
    if node_count != len(graphs[1]):
        return None
    nodes = np.array([sorted(graph) for graph in graphs], int)
    color_by_label, initial_colors, edge_arrays = dict[Hashable, int](), [], []
    for side, graph in enumerate(graphs):
        sizes = {
            i: len(component) for component in nx.connected_components(graph) for i in component
        }
        for i in nodes[side].tolist():
            initial_colors.append(
                color_by_label.setdefault((labels[side][i], sizes[i]), len(color_by_label))
            )
        bonds = np.searchsorted(nodes[side], np.array(graph.edges, int).reshape(-1, 2))
        edge_arrays += [bonds + side * node_count, bonds[:, ::-1] + side * node_count]
    edges = np.concatenate(edge_arrays)
    weights = np.random.default_rng(0).integers(
        2**64, size=(2, 2 * node_count + 1), dtype=np.uint64
    )
    colors = _refine_colors(np.array(initial_colors, int), edges, weights)
    while colors is not None:
        ambiguous = np.flatnonzero(np.bincount(colors)[colors[:node_count]] > 2)
        if not len(ambiguous):
            images = nodes[1][np.argsort(colors[node_count:])][colors[:node_count]]
            return dict(zip(nodes[0].tolist(), images.tolist(), strict=True))
        node, previous_colors = ambiguous[0], colors
        for image in sort_candidates(nodes[0][node], nodes[1][colors[node_count:] == colors[node]]):
            trial_colors = previous_colors.copy()
            trial_colors[[node, node_count + np.searchsorted(nodes[1], image)]] = (
                previous_colors.max() + 1
            )
            if (colors := _refine_colors(trial_colors, edges, weights)) is not None:
                break
    return None


def _refine_colors(colors: Array, edges: Array, weights: Array) -> Array | None:
    """Splits colors by those of the neighbors until stable. None if the graphs then differ."""
    while True:
        hashes = weights[0][colors]
        np.add.at(hashes, edges[:, 0], weights[1][colors[edges[:, 1]]])
        distinct, refined = np.unique(hashes, return_inverse=True)
        first, second = (
            np.bincount(half, minlength=len(distinct)) for half in np.split(refined, 2)
        )
        if (first != second).any():
            return None
        if len(distinct) == colors.max(initial=-1) + 1:
            return refined
        colors = refined
