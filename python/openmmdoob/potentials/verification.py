"""Compares the kernels, and copies of a System, with OpenMM on a probe configuration."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import openmm

from ..core.native import native
from ..core.units import Array
from .contexts import create_contexts, preserve_random_state
from .serialization import copy_system, has_only_standard_forces
from .system_properties import read_box
from .tables import Tables

EnergiesAndForces = tuple[Array, Array]


@dataclass(frozen=True)
class VerificationOptions:
    """The probe configuration and the tolerances of each comparison.

    Attributes:
        probe_spacing: the lattice spacing in nm, small enough to cover every branch of every term.
        fused_tolerance: the relative tolerance of a fused kernel, in double precision.
        copy_tolerance: the relative tolerance of a copy, which only rounding should affect.
        copy_noise_factor: a copy of a nondeterministic force may differ by this multiple of the
            difference between two evaluations of the original.
        ewald_force_tolerance, ewald_energy_tolerance: the relative tolerances of the PME kernels,
            in single precision.
        ewald_force_offset: added to each force norm, in kJ/mol/nm, since a sum of pair forces can
            be much smaller than its terms.
        ewald_energy_offset, ewald_energy_offset_per_atom: the absolute tolerance, in kJ/mol.
    """

    probe_spacing: float = 0.22
    fused_tolerance: float = 1e-9
    copy_tolerance: float = 1e-12
    copy_noise_factor: float = 10
    ewald_force_tolerance: float = 1e-3
    ewald_energy_tolerance: float = 1e-4
    ewald_force_offset: float = 100
    ewald_energy_offset: float = 0.1
    ewald_energy_offset_per_atom: float = 1e-3


_OPTIONS = VerificationOptions()


def create_probe_positions(atom_count: int, box: Array | None = None) -> Array:
    """A perturbed lattice (1, atoms, 3) in nm without collinear atoms. It fills `box`, if given."""
    points_per_axis = int(np.ceil(atom_count ** (1 / 3)))
    lattice = np.indices((points_per_axis,) * 3).reshape(3, -1).T[:atom_count]
    offsets = np.random.default_rng(0).uniform(-0.25, 0.25, (1, atom_count, 3))
    spacing = _OPTIONS.probe_spacing if box is None else box.diagonal() / points_per_axis
    return (lattice + offsets) * spacing


def evaluate_in_contexts(contexts: list[openmm.Context], positions: Array) -> EnergiesAndForces:
    """OpenMM's energies (batch,) and forces (batch, atoms, 3) at `positions`, in its units."""
    return native.DoubleForceEngine(positions.shape[1], {}, contexts, 1).compute_forces(positions)


def is_fused_kernel_accurate(subsystem: openmm.System, tables: Tables) -> bool:
    """Whether the fused kernels with `tables` match `subsystem` on the Reference platform."""
    atom_count = subsystem.getNumParticles()
    probe = create_probe_positions(atom_count)
    # OpenMM runs first, because it rejects out-of-range indices that the kernels would dereference.
    expected = evaluate_in_contexts(create_contexts(subsystem, 1, single_precision=False), probe)
    actual = native.DoubleForceEngine(atom_count, tables, [], 1).compute_forces(probe)
    absolute_tolerance = _OPTIONS.fused_tolerance * (1 + _compute_max_norm(expected[1]))
    # An expression may be undefined on the probe, in which case both results must be NaN.
    return all(
        np.allclose(a, b, rtol=_OPTIONS.fused_tolerance, atol=absolute_tolerance, equal_nan=True)
        for a, b in zip(actual, expected, strict=True)
    )


def is_ewald_result_accurate(actual: EnergiesAndForces, expected: EnergiesAndForces) -> bool:
    """Whether a result of the PME kernels matches OpenMM's, within single-precision error."""
    (energies, forces), (expected_energies, expected_forces) = actual, expected
    force_norms = np.linalg.norm(expected_forces, axis=-1, keepdims=True)
    force_scales = force_norms + np.median(force_norms) + _OPTIONS.ewald_force_offset
    if not np.all(
        np.abs(forces - expected_forces) <= _OPTIONS.ewald_force_tolerance * force_scales
    ):
        return False
    atom_count = forces.shape[1]
    offset = _OPTIONS.ewald_energy_offset + _OPTIONS.ewald_energy_offset_per_atom * atom_count
    return np.allclose(
        energies, expected_energies, rtol=_OPTIONS.ewald_energy_tolerance, atol=offset
    )


def is_copyable(system: openmm.System) -> bool:
    """Whether `copy_system` succeeds, and its result has the original's energy and forces.

    OpenMM copies by serializing. That fails for a PythonForce of a lambda or a closure, and loses
    any state that a plugin's serializer or a function's pickle omits.
    """
    if has_only_standard_forces(system):
        return True
    try:
        duplicate = copy_system(system)
    except openmm.OpenMMException:
        return False
    # A match on the faster platform suffices. Reference, being deterministic, confirms a mismatch.
    with preserve_random_state():
        return any(
            _is_copy_accurate(system, duplicate, single_precision)
            for single_precision in (True, False)
        )


def _is_copy_accurate(
    original: openmm.System, duplicate: openmm.System, single_precision: bool
) -> bool:
    """Compares energies and forces on a probe. True if `original` cannot be evaluated there."""
    box = read_box(original) if original.usesPeriodicBoundaryConditions() else None
    probe = create_probe_positions(original.getNumParticles(), box)

    def evaluate_probe(system: openmm.System) -> EnergiesAndForces:
        return evaluate_in_contexts(create_contexts(system, 1, single_precision), probe)

    try:
        expected = evaluate_probe(original)
    except openmm.OpenMMException:  # such as induced dipoles that do not converge on the lattice
        return True
    try:
        actual = evaluate_probe(duplicate)
    except openmm.OpenMMException:
        return False

    def is_within_tolerance(noise_levels: Iterable[float]) -> bool:
        for a, b, noise in zip(actual, expected, noise_levels, strict=True):
            rounding_error = _OPTIONS.copy_tolerance * _compute_max_norm(b)
            tolerance = _OPTIONS.copy_noise_factor * noise + rounding_error
            if not np.allclose(a, b, rtol=0, atol=tolerance, equal_nan=True):
                return False
        return True

    # A nondeterministic force, such as a neural network on a GPU, differs between evaluations.
    return is_within_tolerance([0, 0]) or is_within_tolerance(
        _compute_max_norm(a - b) for a, b in zip(evaluate_probe(original), expected, strict=True)
    )


def _compute_max_norm(values: Array) -> float:
    """The largest finite magnitude in `values`."""
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))
