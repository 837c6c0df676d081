"""Bias potentials that are Fourier series in a torsion, a distance or a Cartesian coordinate."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import openmm

from ..core.geometry import compute_torsions
from ..core.units import Array
from ..potentials.batched import BatchedForces
from ..potentials.subsystems import create_force_free_system
from ..potentials.tables import Tables, merge_tables
from ..potentials.terms import read_terms

# The size of every series, and of the histogram over one period that it is fitted to.
HARMONIC_COUNT = 10
BIN_COUNT = 60


class FourierBias(ABC):
    """A bias on one collective variable: a Fourier series in an angle u. It is initially zero.

    Attributes:
        coefficients: (HARMONIC_COUNT + 1,), the real FFT of the bias in kT over the bins.
        covered_bins: (BIN_COUNT,), the mask that `mark_covered_bins` sets.
    """

    def __init__(self, atoms: Sequence[int]) -> None:
        self.atoms = tuple(atoms)
        self.coefficients = np.zeros(HARMONIC_COUNT + 1, complex)
        self.covered_bins = np.zeros(BIN_COUNT, bool)

    @abstractmethod
    def compute_values(self, x: Array) -> Array:
        """The collective variable, in radians or nm, of positions (..., atoms, 3)."""

    @abstractmethod
    def create_force(self, kt: float, system_indices: Array) -> openmm.Force:
        """The bias as a force, for a System in which atom i is particle `system_indices[i]`."""

    def compute_bin_indices(self, x: Array) -> Array:
        return np.round(self._compute_angles(x) * (BIN_COUNT / (2 * np.pi))).astype(int) % BIN_COUNT

    def mark_covered_bins(self, x: Array) -> None:
        """Marks the bins of positions (..., atoms, 3) as the range that must become flat."""
        self.covered_bins = self._compute_histogram(self.compute_bin_indices(x).ravel(), None) > 0

    def flatten_histogram(
        self,
        bin_indices: Array,
        weights: Array,
        *,
        gain: float,
        max_increment: float,
        depth_margin: float,
    ) -> Array:
        """Adds `gain` × the log of the histogram. Returns the change in each bin, in kT.

        Args:
            max_increment: the approximate limit on the range of that log, in kT.
            depth_margin: how far the bias may fall below its minimum over `covered_bins`, in kT.
        """
        histogram = self._compute_histogram(bin_indices, weights)
        previous = np.fft.irfft(self.coefficients, BIN_COUNT)
        updated = previous + gain * np.log(histogram / histogram.max() + np.exp(-max_increment))
        updated = np.maximum(updated, updated[self.covered_bins].min() - depth_margin)
        self.coefficients = np.fft.rfft(updated - updated.mean())[: HARMONIC_COUNT + 1]
        return np.fft.irfft(self.coefficients, BIN_COUNT) - previous

    def _compute_angles(self, x: Array) -> Array:
        return self.compute_values(x)

    def _compute_histogram(self, bin_indices: Array, weights: Array | None) -> Array:
        return np.bincount(bin_indices, weights, BIN_COUNT)

    def _compute_harmonics(self, kt: float) -> list[tuple[int, complex]]:
        """Each periodicity n ≥ 1, with its complex amplitude in kJ/mol."""
        return list(enumerate((2 * kt / BIN_COUNT * self.coefficients).tolist()))[1:]


class TorsionBias(FourierBias):
    """A bias on the torsion of four atoms, which is u itself."""

    def compute_values(self, x: Array) -> Array:
        return compute_torsions(x, [self.atoms])[..., 0]

    def set_restraint(self, x: Array, strength: float) -> None:
        """Replaces the first harmonic with a cosine well at the circular mean of the torsion in x.

        Args:
            strength: the energy at 90° from that mean in kT, if the torsion is constant in x.
        """
        mean_phase = np.exp(-1j * self.compute_values(x)).mean()
        self.coefficients[1] = -strength * BIN_COUNT / 2 * mean_phase

    def create_force(self, kt: float, system_indices: Array) -> openmm.Force:
        particles = system_indices[list(self.atoms)].tolist()
        force = openmm.PeriodicTorsionForce()
        for periodicity, amplitude in self._compute_harmonics(kt):
            force.addTorsion(*particles, periodicity, -np.angle(amplitude), abs(amplitude))
        return force


class LengthBias(FourierBias):
    """A cosine series in a length, whose range maps onto u from 0 to π.

    A soft wall beyond that range keeps molecules that separate from drifting away.

    Attributes:
        lower_bound, span: the range, in nm.
        wall_distance: from either bound to the wall, in nm.
    """

    lower_bound = 0.0
    span = 1.0
    wall_distance = 1.0

    def set_range(self, lower_bound: float, span: float, wall_distance: float) -> None:
        self.lower_bound, self.span, self.wall_distance = lower_bound, span, wall_distance

    def _compute_angles(self, x: Array) -> Array:
        return np.pi * np.clip((self.compute_values(x) - self.lower_bound) / self.span, 0, 1)

    def _compute_histogram(self, bin_indices: Array, weights: Array | None) -> Array:
        """Mirrored about u = 0, so that the series has only cosines."""
        histogram = super()._compute_histogram(bin_indices, weights)
        return histogram + np.roll(histogram[::-1], 1)

    def _format_energy(self, kt: float, variable: str) -> str:
        series = " + ".join(
            f"({amplitude.real})*cos({periodicity * np.pi}*u)"
            for periodicity, amplitude in self._compute_harmonics(kt)
        )
        wall = f"{kt}*(4*max(0, abs(s - u)*{self.span / self.wall_distance} - 1))^2"
        return (
            f"{series} + {wall};"
            "u = max(0, min(1, s));"
            f"s = ({variable} - ({self.lower_bound}))/{self.span}"
        )


class DistanceBias(LengthBias):
    """A bias on the distance between two atoms."""

    def compute_values(self, x: Array) -> Array:
        return np.linalg.norm(x[..., self.atoms[0], :] - x[..., self.atoms[1], :], axis=-1)

    def create_force(self, kt: float, system_indices: Array) -> openmm.Force:
        force = openmm.CustomBondForce(self._format_energy(kt, "r"))
        force.addBond(*system_indices[list(self.atoms)].tolist())
        return force


class CoordinateBias(LengthBias):
    """A bias on one Cartesian coordinate of one atom."""

    def __init__(self, atom: int, axis: int) -> None:
        super().__init__([atom])
        self.axis = axis

    def compute_values(self, x: Array) -> Array:
        return x[..., self.atoms[0], self.axis]

    def create_force(self, kt: float, system_indices: Array) -> openmm.Force:
        force = openmm.CustomExternalForce(self._format_energy(kt, "xyz"[self.axis]))
        force.addParticle(int(system_indices[self.atoms[0]]))
        return force


class BiasPotential:
    """A sum of one-dimensional biases, which the fused kernels evaluate at little cost.

    Args:
        system: supplies the particles. Its forces are ignored.
        kt: the thermal energy, in kJ/mol.
        adaptive_terms: the terms that `flatten_histograms` updates.
        fixed_terms: the terms that stay constant.
    """

    def __init__(
        self,
        system: openmm.System,
        kt: float,
        adaptive_terms: Sequence[FourierBias],
        fixed_terms: Sequence[FourierBias] = (),
    ) -> None:
        self.adaptive_terms = list(adaptive_terms)
        self.fixed_terms = list(fixed_terms)
        self._kt = kt
        self._zero_forces = BatchedForces(create_force_free_system(system))
        self._update_forces()

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """Energies in kT and forces in kJ/mol/nm, at positions (count, atoms, 3)."""
        energies, forces = self._forces.evaluate(x)
        return energies.astype(float) / self._kt, forces

    def flatten_histograms(
        self, x: Array, *, gain: float, max_increment: float, depth_margin: float
    ) -> None:
        """Calls `flatten_histogram` on each adaptive term, and reweights x after each.

        Args:
            x: (count, atoms, 3), sampled under the current bias.
        """
        weights = np.ones(len(x))
        for term in self.adaptive_terms:
            bin_indices = term.compute_bin_indices(x)
            change = term.flatten_histogram(
                bin_indices,
                weights,
                gain=gain,
                max_increment=max_increment,
                depth_margin=depth_margin,
            )
            weights *= np.exp(-change[bin_indices])
        self._update_forces()

    def create_tables(self, system_indices: Array) -> Tables:
        """The force tables for a System in which atom i is particle `system_indices[i]`."""
        tables: Tables | None = {}
        for term in self.adaptive_terms + self.fixed_terms:
            term_tables = read_terms(term.create_force(self._kt, system_indices))
            assert tables is not None and term_tables is not None
            tables = merge_tables(tables, term_tables)
        assert tables is not None
        return tables

    def _update_forces(self) -> None:
        tables = self.create_tables(np.arange(self._zero_forces.atom_count))
        self._forces = self._zero_forces.with_terms(tables)
