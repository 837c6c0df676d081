"""Converts a NonbondedForce with PME to the tables of `plugin/simd/EwaldTables.h`."""

import itertools
import math

import numpy as np
import openmm
from scipy.interpolate import BSpline
from scipy.special import erf

from ..core.native import native
from ..core.units import Array
from .contexts import create_contexts
from .nonbonded import COULOMB_CONSTANT, create_exception_table, has_supported_settings
from .subsystems import create_subsystem
from .system_properties import read_box
from .tables import Tables, create_table, read_rows
from .verification import create_probe_positions, evaluate_in_contexts, is_ewald_result_accurate

# These must equal the constants in EwaldTables.h.
_SPLINE_ORDER = 5
_SCREENING_COEFFICIENT_COUNT = 12
# The polynomial approximates erf(α r) / r up to this α × cutoff, an Ewald error tolerance of 1e-5.
_MAX_ALPHA_CUTOFF_PRODUCT = 3.3
_CHEBYSHEV_NODE_COUNT = 200
# As in OpenMM, a smaller B-spline modulus is replaced by the mean of its neighbors.
_MIN_SPLINE_MODULUS = 1e-7
_SETTINGS_DTYPE = [
    ("meshSize", "i4", 3),
    ("cutoff", "f8"),
    ("switchingDistance", "f8"),
    ("alpha", "f8"),
    ("box", "f8", 9),
    ("inverseBox", "f8", 9),
    ("constantEnergy", "f8"),
]


def read_ewald(system: openmm.System, force: openmm.Force) -> Tables | None:
    """The tables of `force` in the default box of `system`.

    Returns None unless the PME kernels support the force and match OpenMM on a probe configuration.
    """
    if (
        type(force) is not openmm.NonbondedForce
        or force.getNonbondedMethod() != force.PME
        or force.getExceptionsUsePeriodicBoundaryConditions()
        or not has_supported_settings(force)
    ):
        return None
    atom_count = system.getNumParticles()
    subsystem = create_subsystem(system, [force])
    (context,) = create_contexts(subsystem, 1, single_precision=True)
    probe = create_probe_positions(atom_count, read_box(system))
    expected = evaluate_in_contexts([context], probe)
    # The CPU platform reports its mesh size only after the first evaluation.
    alpha, *mesh_size = subsystem.getForce(0).getPMEParametersInContext(context)
    if alpha * force.getCutoffDistance()._value > _MAX_ALPHA_CUTOFF_PRODUCT:
        return None
    tables = _create_tables(system, force, alpha, mesh_size)
    actual = native.SingleForceEngine(atom_count, tables, [], 1).compute_forces(probe)
    return tables if is_ewald_result_accurate(actual, expected) else None


def _create_tables(
    system: openmm.System, force: openmm.NonbondedForce, alpha: float, mesh_size: list[int]
) -> Tables:
    box = read_box(system)
    volume = box.diagonal().prod()
    particles = read_rows(force.getParticleParameters, force.getNumParticles())
    charges, sigmas, epsilons = np.transpose(particles)
    charges = charges * math.sqrt(COULOMB_CONSTANT)
    self_energy = -alpha / math.sqrt(math.pi) * (charges @ charges)
    background_energy = -math.pi * charges.sum() ** 2 / (2 * volume * alpha**2)  # of a net charge
    constant_energy = self_energy + background_energy
    if force.getUseDispersionCorrection():
        constant_energy += native.compute_dispersion_correction(system, force) / volume
    cutoff = force.getCutoffDistance()._value
    has_switching = force.getUseSwitchingFunction()
    switching_distance = force.getSwitchingDistance()._value if has_switching else cutoff
    box_matrices = box.ravel(), np.linalg.inv(box).ravel()
    settings = mesh_size, cutoff, switching_distance, alpha, *box_matrices, constant_energy
    atoms = zip(charges, sigmas / 2, 2 * np.sqrt(epsilons), strict=True)
    exceptions = read_rows(force.getExceptionParameters, force.getNumExceptions())
    return {
        "ewald": np.array([settings], _SETTINGS_DTYPE),
        "ewald_atoms": create_table(atoms, "", "charge halfSigma twoRootEpsilon"),
        "ewald_exceptions": create_exception_table(exceptions),
        "screening_coefficients": _fit_screening_polynomial(alpha, cutoff),
        "influence": _compute_influence_function(box, alpha, mesh_size),
    }


def _fit_screening_polynomial(alpha: float, cutoff: float) -> Array:
    """erf(α r) / r as a polynomial in u = 2 r² / cutoff² - 1, the highest power first."""
    u = np.cos(np.pi * (np.arange(_CHEBYSHEV_NODE_COUNT) + 0.5) / _CHEBYSHEV_NODE_COUNT)
    r = cutoff * np.sqrt((u + 1) / 2)
    return np.polyfit(u, erf(alpha * r) / r, _SCREENING_COEFFICIENT_COUNT - 1)


def _compute_influence_function(box: Array, alpha: float, mesh_size: list[int]) -> Array:
    """The influence function of smooth PME (Essmann et al.), split by parity if `box` is skewed."""
    wave_numbers = np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in mesh_size), indexing="ij")
    wave_vectors = np.stack(wave_numbers, axis=-1) @ np.linalg.inv(box).T
    squared_norms = np.square(wave_vectors).sum(axis=-1)
    squared_norms[0, 0, 0] = np.inf
    volume = box.diagonal().prod()
    influence = np.exp(-((np.pi / alpha) ** 2) * squared_norms) / (np.pi * volume * squared_norms)
    for axis, point_count in enumerate(mesh_size):
        influence /= _compute_spline_moduli(point_count).reshape(-1, *[1] * (2 - axis))
    is_triclinic = np.tril(box, -1).any()
    return _split_by_parity(influence) if is_triclinic else influence


def _compute_spline_moduli(point_count: int) -> Array:
    """The squared modulus of the B-spline's discrete Fourier transform along one axis."""
    knot_values = BSpline.basis_element(np.arange(_SPLINE_ORDER + 1))(np.arange(_SPLINE_ORDER))
    moduli = np.abs(np.fft.fft(knot_values, point_count)) ** 2
    neighbor_means = (np.roll(moduli, 1) + np.roll(moduli, -1)) / 2
    return np.where(moduli < _MIN_SPLINE_MODULUS, neighbor_means, moduli)


def _split_by_parity(influence: Array) -> Array:
    """(4, *mesh size): the part that is even in each wave number, and those odd in xy, xz, yz."""
    parts = np.zeros((4, *influence.shape))
    for x, y, z in itertools.product((1, -1), repeat=3):
        axes = (sign * np.arange(n) for sign, n in zip((x, y, z), influence.shape, strict=True))
        parts += np.multiply.outer([1, x * y, x * z, y * z], influence[np.ix_(*axes)]) / 8
    return parts
