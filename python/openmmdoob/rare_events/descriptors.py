"""A few dozen structural descriptors, selected by their variance along the mean paths."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..chemistry.molecule import find_heavy_torsions
from ..core.geometry import compute_torsion_components, compute_torsions, dot, wrap_angle
from ..core.units import Array
from ..engine.states import TorsionRanges
from ..problem.base import TransitionProblem


@dataclass(frozen=True)
class DescriptorOptions:
    """Limits on the number of descriptors of each type.

    Attributes:
        max_atom_count: the limit on atoms whose Cartesian coordinates are descriptors.
        candidate_atom_count: pairs are selected among this many heavy atoms, which bounds the cost
            on a large molecule.
    """

    max_torsion_count: int = 24
    max_pair_count: int = 24
    max_atom_count: int = 8
    candidate_atom_count: int = 300


_DEFAULT_OPTIONS = DescriptorOptions()


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Cartesian coordinates (in a fixed frame), distances, and the cosines and sines of torsions.

    Attributes:
        quartets, pairs: the atom indices of the torsions and of the distances.
        coordinate_indices: indices into the flattened positions.
        length_scale: the unit of the distances and the coordinates, in nm.
    """

    quartets: Array
    pairs: Array
    coordinate_indices: Array
    length_scale: float

    def compute_values(self, x: Array) -> Array:
        """Maps positions (structures, atoms, 3) to values (descriptors, structures).

        Structures are the last axis because NumPy is fastest along a long last axis.
        """
        coordinates = np.ascontiguousarray(x.reshape(len(x), -1).T, np.float32)
        blocks = [coordinates[self.coordinate_indices] / self.length_scale]
        by_axis = coordinates.reshape(-1, 3, len(x)).swapaxes(0, 1)
        if len(self.pairs):
            displacements = by_axis[:, self.pairs[:, 0]] - by_axis[:, self.pairs[:, 1]]
            blocks.append(np.sqrt(dot(displacements, displacements)) / self.length_scale)
        if len(self.quartets):
            bonds = (by_axis[:, j] - by_axis[:, i] for i, j in pairwise(self.quartets.T))
            sine, cosine = compute_torsion_components(*bonds)
            norm = np.sqrt(cosine * cosine + sine * sine) + 1e-20
            blocks += [cosine / norm, sine / norm]
        return np.concatenate(blocks)

    def compute_net_rotations(self, values: Array) -> Array:
        """Each torsion's net rotation in radians, along values (descriptors, ..., frames)."""
        cosines, sines = np.split(values[len(values) - 2 * len(self.quartets) :], 2)
        return wrap_angle(np.diff(np.arctan2(sines, cosines))).sum(axis=-1)


def select_descriptors(
    problem: TransitionProblem, mean_paths: Array, options: DescriptorOptions = _DEFAULT_OPTIONS
) -> Descriptors:
    """The descriptors with the largest variance along `mean_paths` (channels, points, atoms, 3)."""
    x = mean_paths.reshape(-1, *mean_paths.shape[2:])
    molecule = problem.endpoints.molecule
    quartets = find_candidate_torsions(problem)
    torsion_variances = np.var(np.exp(1j * compute_torsions(x, quartets)), axis=0)

    heavy_atoms = np.flatnonzero(molecule.heavy_mask)
    atom_variances = np.var(x[:, heavy_atoms], axis=0).sum(axis=-1)
    candidates = np.sort(select_largest(heavy_atoms, atom_variances, options.candidate_atom_count))
    pairs = candidates[np.transpose(np.triu_indices(len(candidates), 1))]
    pair_variances = np.linalg.norm(x[:, pairs[:, 0]] - x[:, pairs[:, 1]], axis=-1).var(axis=0)
    atom_count = 0 if molecule.is_floating else options.max_atom_count
    atoms = select_largest(heavy_atoms, atom_variances, atom_count)

    total_variance = (
        np.sort(pair_variances)[-options.max_pair_count :].sum() + np.var(x[:, atoms], axis=0).sum()
    )
    return Descriptors(
        quartets=select_largest(quartets, torsion_variances, options.max_torsion_count),
        pairs=select_largest(pairs, pair_variances, options.max_pair_count),
        coordinate_indices=(3 * atoms[:, None] + np.arange(problem.dimensions)).ravel(),
        # All lengths together then have the variance of one freely rotating torsion.
        length_scale=max(float(total_variance) ** 0.5, 0.01 * problem.endpoints.distance),
    )


def find_candidate_torsions(problem: TransitionProblem) -> Array:
    """(torsions, 4): every heavy-atom torsion, and the torsions that define the states."""
    molecule = problem.endpoints.molecule
    quartets = find_heavy_torsions(problem.solute_problem.topology, molecule)
    for state in problem.start_state, problem.end_state:
        if isinstance(state, TorsionRanges):
            quartets += map(tuple, molecule.to_solute_indices(list(state.ranges)).tolist())
    unique_quartets = {min(quartet, quartet[::-1]) for quartet in quartets}
    return np.array(sorted(unique_quartets), int).reshape(-1, 4)


def select_largest(items: Array, scores: Array, count: int) -> Array:
    """The `count` items with the largest scores, in descending order of score."""
    return items[np.argsort(-scores, kind="stable")[:count]]
