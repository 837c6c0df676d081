"""Elastic band relaxation, which removes the steric clashes that would stall Gauss-Newton."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from ...chemistry.topology import build_bond_graph, find_heavy_atoms
from ...core.geometry import compute_centroid, compute_rms_distance, remove_rotation, superpose
from ...core.units import Array
from ...model.spline import fit_coefficients
from ...potentials.batched import BatchedForces
from ...potentials.terms import read_terms
from ...problem.base import TransitionProblem
from ...problem.minimization import minimize_lbfgs
from .torsion_interpolation import align_to_end

_MAX_SUBDIVISIONS = 100


@dataclass(frozen=True)
class ElasticBandOptions:
    """Settings of the soft band (`relax_path`) and the stiff one (`shorten_path`).

    Attributes:
        soft_spring_energy: in kT, the springs' energy per image of an evenly spaced band.
        stiff_spring_energy: the same, per heavy atom.
        soft_clash_energy, stiff_clash_energy: in kT above the endpoints. Higher energies enter the
            objective logarithmically.
        stiff_min_mass: in Da, a lower bound on the springs' mass weights. Without it, hydrogens
            would be discontinuous between images.
        crossing_distance: in nm. Heavy atoms more than three bonds apart are closer than this only
            where bonds pass through each other.
        crossing_resolution: in nm, the largest displacement between frames tested for crossings.
    """

    soft_spring_energy: float = 8.0
    soft_clash_energy: float = 100.0
    soft_iteration_count: int = 120
    stiff_spring_energy: float = 1.5
    stiff_clash_energy: float = 400.0
    stiff_min_mass: float = 3.0
    crossing_distance: float = 0.17
    crossing_resolution: float = 0.05


_DEFAULT_OPTIONS = ElasticBandOptions()


class ElasticBand:
    """Relaxes and validates paths of `problem`, given as images (images, atoms, 3) in nm.

    Attributes:
        restraints: the terms that preserve the stereochemistry during relaxation.
        heavy_mask: (atoms,), true for every heavy atom, whether or not the guide steers it.
    """

    def __init__(
        self,
        problem: TransitionProblem,
        forces: BatchedForces,
        options: ElasticBandOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._endpoints, self._forces, self._options = problem.endpoints, forces, options
        self._masses, self._kt = problem.dynamics.masses, problem.dynamics.kt
        self.heavy_mask = find_heavy_atoms(problem.topology, self._masses)
        self._heavy_masses = self._masses * self.heavy_mask
        restraint_force = problem.endpoints.stereochemistry.create_restraint_force(
            problem.topology, problem.start, problem.end
        )
        self.restraints = read_terms(restraint_force) or {}
        self._restrained_forces = forces.with_terms(self.restraints, share_counter=True)
        bond_graph = build_bond_graph(problem.topology)
        self._bonded_neighbors = dict(nx.all_pairs_shortest_path_length(bond_graph, cutoff=3))

    def relax_path(self, images: Array) -> Array:
        """Lowers the energies of the interior images, with soft springs between neighbors."""
        options = self._options
        return self._minimize_band(
            images,
            spring_masses=self._masses,
            spring_energy=options.soft_spring_energy,
            clash_energy=options.soft_clash_energy,
            iteration_count=options.soft_iteration_count,
            precision=np.float64,
        )

    def shorten_path(self, images: Array, image_count: int, iteration_count: int) -> Array:
        """Relaxes with stiff springs, which spread each torsional transition over several images.

        The result has `image_count` images. It is not finite if the relaxation diverged.
        """
        options, is_floating = self._options, self._endpoints.molecule.is_floating
        s = np.linspace(0, 1, image_count)
        start, end = images[[0, -1]]
        for _ in range(2):
            images = self.resample_path(images, s)
            images = self._minimize_band(
                remove_rotation(images, self._heavy_masses) if is_floating else images,
                spring_masses=np.maximum(self._masses, options.stiff_min_mass),
                spring_energy=options.stiff_spring_energy * self.heavy_mask.sum(),
                clash_energy=options.stiff_clash_energy,
                iteration_count=iteration_count // 2,
                precision=np.float32,
            )
            if not np.isfinite(images).all():
                return images
        if is_floating:
            centroids = compute_centroid(np.linspace(start, end, image_count), self._heavy_masses)
            images = align_to_end(images, end, self._heavy_masses, s) + centroids
        return images

    def compute_segment_lengths(self, images: Array) -> Array:
        """(images - 1,): the mass-weighted heavy-atom RMSD between consecutive images, in nm."""
        previous, following = images[:-1], images[1:]
        if self._endpoints.molecule.is_floating:
            following = superpose(following, previous, self._heavy_masses)
        return compute_rms_distance(following, previous, self._heavy_masses)

    def resample_path(self, images: Array, fractions: Array) -> Array:
        """The structures at `fractions` of the path's arc length."""
        arc_lengths = np.concatenate([[0], np.cumsum(self.compute_segment_lengths(images) + 1e-9)])
        return CubicSpline(arc_lengths / arc_lengths[-1], images)(fractions)

    def is_valid_path(self, images: Array) -> bool:
        """Whether it is finite, preserves the stereochemistry and has no bond crossing."""
        return (
            bool(np.isfinite(images).all())
            and not self._has_inversion(images)
            and not self._has_bond_crossing(images)
        )

    def _has_inversion(self, images: Array) -> bool:
        """Ignores the stereocenters and bonds in which the endpoints themselves differ."""
        endpoints = self._endpoints
        is_conserved = ~endpoints.stereochemistry.compute_inversions(endpoints.start, endpoints.end)
        inversions = endpoints.stereochemistry.compute_inversions(images, endpoints.end)
        return bool(inversions[:, is_conserved].any())

    def _has_bond_crossing(self, images: Array) -> bool:
        options, heavy_atoms = self._options, np.flatnonzero(self.heavy_mask)
        displacements = np.linalg.norm(np.diff(images[:, heavy_atoms], axis=0), axis=-1).max(axis=1)
        for first, second, displacement in zip(images, images[1:], displacements, strict=False):
            count = 1 + int(min(displacement / options.crossing_resolution, _MAX_SUBDIVISIONS))
            for x in np.linspace(first, second, count, endpoint=False):
                tree = KDTree(x[heavy_atoms])
                pairs = tree.query_pairs(options.crossing_distance, output_type="ndarray")
                has_contact = any(
                    j not in self._bonded_neighbors[i] for i, j in heavy_atoms[pairs].tolist()
                )
                if has_contact and self._has_clash_energy(x):
                    return True
        return False

    def _has_clash_energy(self, x: Array) -> bool:
        """A close contact is allowed in a System that has no repulsion between those atoms."""
        structures = np.array([x, self._endpoints.start, self._endpoints.end])
        energy, *endpoint_energies = self._forces(structures)[0]
        return not energy < max(endpoint_energies) + self._options.soft_clash_energy * self._kt

    def _minimize_band(
        self,
        images: Array,
        spring_masses: Array,
        spring_energy: float,
        clash_energy: float,
        iteration_count: int,
        precision: type,
    ) -> Array:
        """`spring_energy` and `clash_energy` are in kT."""
        weights, energy_scale = spring_masses[:, None], clash_energy * self._kt
        mean_squared_spacing = (weights * np.diff(images, axis=0) ** 2).sum((1, 2)).mean()
        k = spring_energy * self._kt / mean_squared_spacing
        reference_energy = self._restrained_forces(images[[0, -1]])[0].min()

        def compute_energy_and_forces(interior_images: Array) -> tuple[float, Array]:
            energies, forces = self._restrained_forces(interior_images.astype(precision))
            excess = (energies.astype(float) - reference_energy) / energy_scale
            segments = np.diff(interior_images, axis=0, prepend=images[:1], append=images[-1:])
            energy = energy_scale * np.arcsinh(excess).sum() + k * (weights * segments**2).sum()
            forces = forces / np.hypot(1, excess)[:, None, None]
            return energy, forces + 2 * k * weights * np.diff(segments, axis=0)

        interior_images = minimize_lbfgs(
            images[1:-1],
            compute_energy_and_forces,
            self._masses,
            maxiter=iteration_count,
            maxfun=2 * iteration_count,
        )
        return np.concatenate([images[:1], interior_images, images[-1:]])


def fit_spline_to_images(images: Array, spline_size: int, order: int) -> Array:
    """Coefficients (spline_size, atoms, 3) of a path through `images` that starts and ends slowly.

    `order` coefficients are fixed at each endpoint.
    """
    # The image at the fraction 3s² - 2s³ of the band is reached at s.
    image_s = 0.5 - np.sin(np.arcsin(1 - 2 * np.linspace(0, 1, len(images))) / 3)
    s = np.linspace(0, 1, 8 * spline_size)
    path = CubicSpline(image_s, images, bc_type="clamped")(s)
    return fit_coefficients(s, path, spline_size, fixed_count=order)
