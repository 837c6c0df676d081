"""Bond lengths, angles and torsions along a spanning tree, for any set of molecules."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ...core.units import Array
from ...model import jets
from ...model.jets import Jet


@dataclass(frozen=True)
class InternalCoordinateOptions:
    """The typical change of each type of coordinate along a path, in nm or radians.

    Attributes:
        sibling_torsion_scale: for a torsion that is measured from that of a sibling atom.
        min_sine: a bond's torsion is ill-defined if the sine of its angle with the parent bond is
            below this in any frame.
    """

    translation_scale: float = 0.05
    length_scale: float = 0.002
    angle_scale: float = 0.05
    torsion_scale: float = 1.0
    sibling_torsion_scale: float = 0.05
    min_sine: float = 0.35


_DEFAULT_OPTIONS = InternalCoordinateOptions()


class InternalCoordinates(torch.nn.Module):
    """Converts internal coordinates to Cartesian ones.

    Each atom's local frame is its parent's, rotated by a torsion and an angle and then translated
    along the new x axis. The torsions of siblings are relative to that of the first sibling.

    The coordinates of a molecule's central atom are its position. Its first neighbor is defined in
    the laboratory frame, and the others relative to that bond. Only the forces keep rings closed.

    Args:
        bond_graph: the bonds between the mobile atoms, which are numbered from 0.
        frames: (times, atoms, 3) in nm, structures along the path.

    Attributes:
        values: (times, 3 × atoms), the coordinates of `frames`, with unwrapped torsions.
        scales: (3 × atoms,), the typical change of each coordinate.
    """

    def __init__(
        self,
        bond_graph: nx.Graph,
        frames: Array,
        options: InternalCoordinateOptions = _DEFAULT_OPTIONS,
    ) -> None:
        super().__init__()
        time_count, atom_count = frames.shape[:2]
        self._options = options
        self.values = np.zeros((time_count, 3 * atom_count))
        self.scales = np.full(3 * atom_count, options.translation_scale)
        # There is a node for each atom, and a last one for the laboratory frame. Each has the
        # columns of its length, angle and torsion, and of its first sibling's torsion. The column
        # 3 × atom_count is a constant zero.
        self._columns = np.full((atom_count + 1, 4), 3 * atom_count)
        self._parents = np.full(atom_count + 1, atom_count)
        self._fixed_rotations = np.tile(np.eye(4), (atom_count + 1, 1, 1))
        self._central_atoms = np.empty(atom_count, int)
        for atoms in nx.connected_components(bond_graph):
            self._add_molecule(bond_graph.subgraph(atoms), frames)
        rotations = torch.from_numpy(self._fixed_rotations)
        self.fixed_rotations = torch.nn.Buffer(rotations, persistent=False)

    def forward(self, values: Jet) -> Jet:
        """The jet of positions in nm. Its terms and those of `values` are (..., 3 × atoms)."""
        gathered = [torch.nn.functional.pad(term, (0, 1))[..., self._columns] for term in values]
        length, angle = ([term[..., column] for term in gathered] for column in range(2))
        torsion = [term[..., 2] + term[..., 3] for term in gathered]
        local_transforms = _create_transforms(length, angle, torsion)
        transforms = [self.fixed_rotations @ term for term in local_transforms]
        # Pointer jumping: each iteration doubles the number of ancestors in every transform.
        ancestors = self._parents
        while (ancestors < len(self._central_atoms)).any():
            ancestor_transforms = [term[..., ancestors, :, :] for term in transforms]
            transforms = _compose_transforms(ancestor_transforms, transforms)
            ancestors = ancestors[ancestors]
        origins = [term.unflatten(-1, (-1, 3))[..., self._central_atoms, :] for term in values]
        return [
            (transform[..., :-1, :3, 3] + origin).flatten(-2)
            for transform, origin in zip(transforms, origins, strict=True)
        ]

    def _add_molecule(self, graph: nx.Graph, frames: Array) -> None:
        peripheral_atom = _find_longest_shortest_path(graph, min(graph))[-1]
        diameter = _find_longest_shortest_path(graph, peripheral_atom)
        center = diameter[len(diameter) // 2]
        self._central_atoms[list(graph)] = center
        self.values[:, 3 * center : 3 * center + 3] = frames[:, center]
        axes: dict[int, Array] = {}
        first_torsion_columns: dict[int, int] = {}
        for parent, atom in nx.bfs_edges(graph, center, sort_neighbors=sorted):
            bond_vectors = frames[:, atom] - frames[:, parent]
            if axes:
                self._parents[atom] = parent
                axes[atom] = self._add_atom(atom, axes[parent], bond_vectors, first_torsion_columns)
                continue
            axes[atom] = self._add_atom(atom, np.eye(3), bond_vectors, {})
            # The central atom's frame is reached by traversing the first bond in reverse.
            self._parents[center], self._columns[center, 0] = atom, 3 * atom
            self._fixed_rotations[center] = np.diag([-1.0, -1, 1, 1])
            axes[center] = axes[atom] @ self._fixed_rotations[center, :3, :3]

    def _add_atom(
        self,
        atom: int,
        parent_axes: Array,
        bond_vectors: Array,
        first_torsion_columns: dict[int, int],
    ) -> Array:
        """Sets the coordinates of `atom`, and returns its axes (times, 3, 3).

        `first_torsion_columns` maps each parent to its first child's column, and is updated.
        """
        options, fixed_rotation = self._options, self._fixed_rotations[atom, :3, :3]
        local = (bond_vectors[:, None] @ parent_axes)[:, 0]
        length = np.linalg.norm(local, axis=1)
        is_collinear = (np.hypot(local[:, 1], local[:, 2]) < options.min_sine * length).any()
        if is_collinear:  # moves the polar axis to the direction least aligned with the bond
            pole, second_axis, _ = np.linalg.eigh(local.T @ local).eigenvectors.T
            fixed_rotation[:] = np.transpose([pole, second_axis, np.cross(pole, second_axis)])
        x, y, z = (local @ fixed_rotation).T
        angle, torsion = np.arctan2(np.hypot(y, z), x), np.arctan2(z, y)
        columns, torsion_column = 3 * atom + np.arange(3), 3 * atom + 2
        self._columns[atom, :3] = columns
        self.values[:, columns] = np.transpose([length, angle, np.unwrap(torsion)])
        self.scales[columns] = options.length_scale, options.angle_scale, options.torsion_scale
        if not is_collinear:
            sibling_column = first_torsion_columns.setdefault(self._parents[atom], torsion_column)
            if sibling_column != torsion_column:
                self._columns[atom, 3] = sibling_column
                self.scales[torsion_column] = options.sibling_torsion_scale
                self.values[:, torsion_column] = np.unwrap(torsion - self.values[:, sibling_column])
        rotation = Rotation.from_euler("XZ", np.transpose([torsion, angle])).as_matrix()
        return parent_axes @ fixed_rotation @ rotation


def _find_longest_shortest_path(graph: nx.Graph, source: int) -> list[int]:
    return next(reversed(nx.single_source_shortest_path(graph, source).values()))


def _create_transforms(length: Jet, angle: Jet, torsion: Jet) -> list[Tensor]:
    """The 4 × 4 matrices that rotate about x by `torsion`, about z by `angle`, and translate."""
    (cos_a, sin_a), (cos_t, sin_t) = _compute_cos_sin(angle), _compute_cos_sin(torsion)
    x = [cos_a, jets.multiply(cos_t, sin_a), jets.multiply(sin_t, sin_a)]
    y = [[-term for term in sin_a], jets.multiply(cos_t, cos_a), jets.multiply(sin_t, cos_a)]
    zero = [torch.zeros_like(term) for term in length]
    z = [zero, [-term for term in sin_t], cos_t]
    rows = [[x[i], y[i], z[i], jets.multiply(length, x[i])] for i in range(3)]
    entries = [*rows[0], *rows[1], *rows[2], zero, zero, zero, [zero[0] + 1, *zero[1:]]]
    return [torch.stack(terms, -1).unflatten(-1, (4, 4)) for terms in zip(*entries, strict=True)]


def _compose_transforms(a: Jet, b: Jet) -> Jet:
    """The jet of `a` `b`. One product of block matrices is faster than six small products."""
    blocks = (torch.cat(a, -2) @ torch.cat(b, -1)).unflatten(-1, (-1, 4)).unflatten(-3, (-1, 4))
    products = [row.unbind(-2) for row in blocks.unbind(-4)]
    return jets.multiply(list(range(len(a))), list(range(len(b))), lambda i, j: products[i][j])


def _compute_cos_sin(angle: Jet) -> tuple[Jet, Jet]:
    cosine, sine = angle[0].cos(), angle[0].sin()
    cosine_jet = jets.apply_chain_rule(angle, cosine, -sine, -cosine)
    return cosine_jet, jets.apply_chain_rule(angle, sine, cosine, -sine)
