"""Converts Coulomb and Lennard-Jones forces without a cutoff to the tables of the pair loop."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import openmm

from ..core.units import Array
from .tables import MAX_LENNARD_JONES_ENTRY_COUNT, Tables, create_table, read_rows

# 1/4πε₀ in kJ nm/(mol e²), from the CODATA 2018 constants that OpenMM uses.
COULOMB_CONSTANT = 1.602176634e-19**2 * 6.02214076e23 / (4 * math.pi * 8.8541878128e-12 * 1e-6)
# The tabulated Lennard-Jones expressions that OpenMM generates, and the exponent of acoef in each.
_ACOEF_EXPONENTS = {
    "acoef(type1,type2)/r^12-bcoef(type1,type2)/r^6": 1,
    "(a/r6)^2-b/r6;r6=r^6;a=acoef(type1,type2);b=bcoef(type1,type2)": 2,
}
_FUNCTION_NAMES = ("acoef", "bcoef")


def has_supported_settings(force: openmm.NonbondedForce) -> bool:
    """Whether `force` includes direct space and has no parameter offsets."""
    offset_count = force.getNumParticleParameterOffsets() + force.getNumExceptionParameterOffsets()
    return offset_count == 0 and force.getIncludeDirectSpace()


def create_exception_table(exceptions: Iterable[tuple[float, ...]]) -> Array:
    """Each exception is (i, j, charge product in e², sigma in nm, epsilon in kJ/mol)."""
    rows = (
        (i, j, COULOMB_CONSTANT * charge_product, *_compute_coefficients(sigma, epsilon))
        for i, j, charge_product, sigma, epsilon in exceptions
    )
    return create_table(rows, "i j", "coulomb repulsion attraction")


def read_nonbonded_force(force: openmm.NonbondedForce) -> Tables | None:
    """The tables of `force`, or None if the fused kernels do not support it."""
    if force.getNonbondedMethod() != force.NoCutoff or not has_supported_settings(force):
        return None
    atom_count = force.getNumParticles()
    particles = np.reshape(read_rows(force.getParticleParameters, atom_count), (-1, 3))
    charges, sigmas, epsilons = particles.T
    type_parameters, atom_types = np.unique(particles[:, 1:], axis=0, return_inverse=True)
    if len(type_parameters) * atom_count > MAX_LENNARD_JONES_ENTRY_COUNT:
        return None
    # The Lorentz-Berthelot combining rules, with shape (types, atoms).
    pair_sigmas = (type_parameters[:, :1] + sigmas) / 2
    pair_epsilons = np.sqrt(type_parameters[:, 1:] * epsilons)
    exceptions = read_rows(force.getExceptionParameters, force.getNumExceptions())
    nonzero_exceptions = (row for row in exceptions if row[2] != 0 or row[4] != 0)
    return {
        "pair_ranges": _create_pair_ranges(atom_count, (row[:2] for row in exceptions)),
        "charges": charges * math.sqrt(COULOMB_CONSTANT),
        "atom_types": atom_types.ravel(),
        "lennard_jones_table": np.stack(_compute_coefficients(pair_sigmas, pair_epsilons), axis=1),
        "exceptions": create_exception_table(nonzero_exceptions),
    }


def read_tabulated_lennard_jones(force: openmm.CustomNonbondedForce) -> Tables | None:
    """Reads coefficients that are tabulated by pair of atom types, as for CHARMM and NBFIX.

    Returns None for any other CustomNonbondedForce.
    """
    acoef_exponent = _ACOEF_EXPONENTS.get("".join(force.getEnergyFunction().split()).rstrip(";"))
    functions = {
        force.getTabulatedFunctionName(i): force.getTabulatedFunction(i)
        for i in range(force.getNumTabulatedFunctions())
    }
    if (
        acoef_exponent is None
        or force.getNonbondedMethod() != force.NoCutoff
        or force.getNumInteractionGroups()
        or force.getNumPerParticleParameters() != 1
        or not all(
            isinstance(functions.get(name), openmm.Discrete2DFunction) for name in _FUNCTION_NAMES
        )
    ):
        return None
    atom_count = force.getNumParticles()
    openmm_types = np.rint(read_rows(force.getParticleParameters, atom_count)).astype(int)
    used_types, atom_types = np.unique(openmm_types.ravel(), return_inverse=True)
    if not 0 < len(used_types) * atom_count <= MAX_LENNARD_JONES_ENTRY_COUNT:
        return None
    acoef, bcoef = (_read_type_matrix(functions[name], used_types) for name in _FUNCTION_NAMES)
    if acoef is None or bcoef is None:
        return None
    exclusions = read_rows(force.getExclusionParticles, force.getNumExclusions())
    return {
        "pair_ranges": _create_pair_ranges(atom_count, exclusions),
        "charges": np.zeros(atom_count),
        "atom_types": atom_types,
        "lennard_jones_table": np.stack([acoef**acoef_exponent, bcoef], axis=1)[..., atom_types],
    }


def _read_type_matrix(function: openmm.Discrete2DFunction, types: Array) -> Array | None:
    """The submatrix for the sorted `types`. None if a type is out of range or it is asymmetric."""
    column_count, row_count, values = function.getFunctionParameters()
    if types[0] < 0 or types[-1] >= min(column_count, row_count):
        return None
    matrix = np.reshape(values, (row_count, column_count))[np.ix_(types, types)]
    return matrix if np.array_equal(matrix, matrix.T) else None


def _compute_coefficients(sigma: Any, epsilon: Any) -> tuple[Array, Array]:
    """The Lennard-Jones coefficients of r⁻¹² and -r⁻⁶."""
    return 4 * epsilon * sigma**12, 4 * epsilon * sigma**6


def _create_pair_ranges(atom_count: int, exclusions: Iterable[tuple[int, ...]]) -> Array:
    """For each atom i, the ranges [begin, end) of the atoms j > i that are not excluded."""
    excluded_partners = defaultdict(list)
    for i, j in exclusions:
        excluded_partners[min(i, j)].append(max(i, j))
    ranges = []
    for i in range(atom_count):
        excluded = sorted(excluded_partners[i])
        bounds = zip([i, *excluded], [*excluded, atom_count], strict=True)
        ranges += [(i, previous + 1, end) for previous, end in bounds if previous + 1 < end]
    return create_table(ranges, "i begin end", "")
