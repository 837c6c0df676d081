"""Initial paths from steered MD, along a target path that may intersect itself.

The force field stays active, so the steered trajectory has no bond crossings. It starts from the
more compact endpoint, since a chain does not entangle as it is extended.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ...chemistry.symmetry import match_equivalent_atoms, permute_atoms
from ...core.geometry import compute_centroid, compute_rms_distance, superpose
from ...core.random_streams import RandomStream
from ...core.units import Array
from ...model.guide import GAIN_NAMES, MAX_STEP_RATE, create_guide_tables
from ...model.spline import create_spline, fit_coefficients
from ...problem.base import TransitionProblem
from .elastic_band import ElasticBand
from .torsion_interpolation import TorsionInterpolator


@dataclass(frozen=True)
class SteeredMDOptions:
    """Settings of the steered trajectories and of their target paths.

    Attributes:
        restraint_frequencies: in 1/ps, at evenly spaced times. The restraint is weak until the end,
            so that the molecule can deviate from the target.
        friction: in 1/ps.
        speed: that of the target, in nm/ps.
        min_duration: in ps.
        candidate_count: the number of walkers per target whose trajectories are used.
        blend_fraction: the fraction of the path at each end over which the trajectory is blended
            into the endpoint structure.
        radial_scalings: the relative expansions of the target at mid-path, in successive attempts.
            They serve a chain that must unfold before it can refold differently.
        reversal_probability: that of each reversible bond in the winding of such an attempt.
    """

    restraint_frequencies: tuple[float, ...] = (3.0, 3, 3, 3, 4, 6, 15)
    friction: float = 5.0
    speed: float = 0.35
    min_duration: float = 4.0
    walker_count: int = 16
    candidate_count: int = 2
    frame_count: int = 100
    spline_size: int = 40
    blend_fraction: float = 0.06
    radial_scalings: tuple[float, ...] = (0.2, 0.6, 1.2)
    reversal_probability: float = 0.3


@dataclass(frozen=True, eq=False)
class SteeredMD:
    """Generates initial paths of `problem`."""

    problem: TransitionProblem
    band: ElasticBand
    interpolator: TorsionInterpolator
    options: SteeredMDOptions

    def generate_valid_paths(self, relax_path: Callable[[Array], Array]) -> Iterator[Array]:
        """Yields the valid results of `relax_path` on the trajectories, (images, atoms, 3)."""
        for seed, target_path in enumerate(self._generate_targets()):
            trajectories = self._generate_trajectories(target_path, seed)
            for trajectory in islice(trajectories, self.options.candidate_count):
                if self.band.is_valid_path(images := relax_path(trajectory)):
                    yield images

    def _generate_targets(self) -> Iterator[Array]:
        """Target paths, in order of increasing deviation from the straight line."""
        problem, interpolator, options = self.problem, self.interpolator, self.options
        s, masses = np.linspace(0, 1, options.frame_count + 1), problem.dynamics.masses
        line = np.linspace(problem.start, problem.end, len(s))
        yield line
        yield interpolator.interpolate_path([], s)
        rng, envelope = np.random.default_rng(0), np.sin(np.pi * s)[:, None, None]
        for scaling in options.radial_scalings:
            bonds = interpolator.reversible_bonds
            winding = [bond for bond in bonds if rng.random() < options.reversal_probability]
            for path in (line.copy(), interpolator.interpolate_path(winding, s)):
                path += scaling * envelope * (path - compute_centroid(path, masses))
                radius = np.linalg.norm(path - compute_centroid(path, masses), axis=-1).max()
                # Each smaller molecule also gets a lateral offset, in case another obstructs it.
                for atoms in sorted(interpolator.fragments, key=len)[:-1]:
                    direction = rng.normal(size=3)
                    path[:, atoms] += envelope * radius * direction / np.linalg.norm(direction)
                yield path

    def _generate_trajectories(self, target_path: Array, seed: int) -> Iterator[Array]:
        """Smoothed trajectories from start to end, in order of increasing final RMSD."""
        problem, options, heavy_mask = self.problem, self.options, self.band.heavy_mask
        molecule, heavy_masses = problem.endpoints.molecule, problem.dynamics.masses * heavy_mask
        start_radius, end_radius = (
            compute_rms_distance(x, compute_centroid(x, heavy_masses), heavy_masses)
            for x in (problem.start, problem.end)
        )
        time_order = slice(None, None, -1 if end_radius < start_radius else 1)
        s = np.linspace(0, 1, options.frame_count + 1)
        target_frames = self.band.resample_path(target_path, s)
        target = fit_coefficients(s, target_frames, options.spline_size, fixed_count=2)
        length = self.band.compute_segment_lengths(target_path).sum()
        duration = max(options.min_duration, length / options.speed)
        positions = self._run_walkers(target[time_order], duration, seed)

        final_rmsds = molecule.compute_rmsd(positions[:, -1], target[time_order][-1])
        hydrogen_symmetries = [
            symmetry
            for symmetry in molecule.symmetries
            if not heavy_mask[symmetry.permutations[0]].any()
        ]
        blend = np.clip(1 - s / options.blend_fraction, 0, 1)[:, None, None]
        for walker in np.argsort(final_rmsds)[: np.isfinite(final_rmsds).sum()]:
            x = positions[walker, time_order].astype(float)
            # Methyl groups rotate freely, so their hydrogens are relabeled.
            x = permute_atoms(x, match_equivalent_atoms(hydrogen_symmetries, x, problem.start))
            if molecule.is_floating:
                x = superpose(x, create_spline(target)(s), heavy_masses)
            x += blend * (problem.start - x[0]) + blend[::-1] * (problem.end - x[-1])
            yield create_spline(fit_coefficients(s, x, options.spline_size, fixed_count=1))(s)

    def _run_walkers(self, target: Array, duration: float, seed: int) -> Array:
        """(walkers, frames, atoms, 3), restrained to the spline coefficients `target`."""
        options, is_floating = self.options, self.problem.endpoints.molecule.is_floating
        dynamics = self.problem.dynamics.to_langevin()
        dynamics = dynamics.with_terms(self.band.restraints, share_counter=True)
        frequencies = np.minimum(options.restraint_frequencies, MAX_STEP_RATE / dynamics.step_size)
        gains = np.zeros((len(frequencies), len(GAIN_NAMES)))
        gains[:, GAIN_NAMES.index("position_gain")] = frequencies**2
        gains[:, GAIN_NAMES.index("nonlinear_length")] = 1
        groups = [np.flatnonzero(self.band.heavy_mask).tolist()]
        stride = dynamics.count_steps(duration / options.frame_count)
        batch = dynamics.run(
            np.repeat(target[:1], options.walker_count, axis=0),
            stride * options.frame_count,
            seed,
            RandomStream.STEERED_MD,
            stride=stride,
            control=create_guide_tables(groups, is_floating, target) | {"gains": gains},
            friction=options.friction,
        )
        return batch.positions
