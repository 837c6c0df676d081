"""Converts OpenMM forces to the tables of the fused kernels, whose structs `cuda/` defines."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import openmm
from openmm import unit

from ..core.native import native
from ..core.units import Array, strip_units
from .generalized_born import read_custom_gb_force, read_obc_force
from .nonbonded import read_nonbonded_force, read_tabulated_lennard_jones
from .tables import CUSTOM_TABLE_KEYS, Tables, create_table, read_rows


def read_terms(force: openmm.Force) -> Tables | None:
    """The tables of `force`, or None if the fused kernels do not support it."""
    reader = _READERS.get(type(force))
    return reader(force) if reader and not force.usesPeriodicBoundaryConditions() else None


def create_bond_table(rows: list[tuple[Any, ...]]) -> Array:
    """Each row has two atom indices, a length in nm and a force constant in kJ/mol/nm²."""
    return create_table(rows, "i j", "length k")


def _read_bonds(force: openmm.HarmonicBondForce) -> Tables:
    return {"bonds": create_bond_table(read_rows(force.getBondParameters, force.getNumBonds()))}


def _read_angles(force: openmm.HarmonicAngleForce) -> Tables:
    rows = read_rows(force.getAngleParameters, force.getNumAngles())
    return {"angles": create_table(rows, "i j l", "angle k")}


def _read_torsions(force: openmm.PeriodicTorsionForce) -> Tables:
    """Combines the terms on the same four atoms into one Fourier series."""
    terms_by_atoms = defaultdict(list)
    rows = read_rows(force.getTorsionParameters, force.getNumTorsions())
    for *atoms, periodicity, phase, k in rows:
        if k != 0:
            terms_by_atoms[min(tuple(atoms), tuple(reversed(atoms)))].append(
                (periodicity, phase, k)
            )
    torsions: list[tuple[Any, ...]] = []
    coefficients: list[tuple[Any, ...]] = []
    for torsion_atoms, terms in terms_by_atoms.items():
        series = _compute_fourier_series(terms)
        torsions.append((*torsion_atoms, len(coefficients), len(series) - 1, series[0, 0]))
        coefficients += map(tuple, series[1:])
    return {
        "torsions": create_table(torsions, "i j k l coefficientOffset maxPeriodicity", "constant"),
        "fourier_coefficients": create_table(coefficients, "", "cosine sine"),
    }


def _compute_fourier_series(terms: list[tuple[int, float, float]]) -> Array:
    """Row n has the coefficients of cos nφ and sin nφ in Σ k (1 + cos(periodicity φ - phase))."""
    max_periodicity = max(1, *(abs(periodicity) for periodicity, _, _ in terms))
    series = np.zeros((max_periodicity + 1, 2))
    for periodicity, phase, k in terms:
        series[0, 0] += k
        series[abs(periodicity)] += k * math.cos(phase), np.sign(periodicity) * k * math.sin(phase)
    return series


def _read_cmap_torsions(force: openmm.CMAPTorsionForce) -> Tables | None:
    rows = read_rows(force.getTorsionParameters, force.getNumTorsions())
    offsets_and_sizes = {}
    parameters: list[float] = []
    for map_index in {row[0] for row in rows}:
        if not 0 <= map_index < force.getNumMaps():
            return None
        grid_size, energies = force.getMapParameters(map_index)
        energies = strip_units(energies, unit.kilojoule_per_mole, f"CMAP map {map_index}")
        offsets_and_sizes[map_index] = len(parameters), grid_size
        parameters += np.ravel(native.compute_cmap_coefficients(grid_size, energies)).tolist()
    terms = [(*atoms, *offsets_and_sizes[map_index]) for map_index, *atoms in rows]
    return {
        "cmap_torsions": create_table(terms, "i j k l m n o q parameterOffset gridSize", ""),
        "parameters": np.array(parameters),
    }


def _read_custom_terms(
    force: Any, term_name: str, arity: int, variables: list[str]
) -> Tables | None:
    """Reads a CustomExternalForce, CustomBondForce, CustomAngleForce or CustomTorsionForce.

    Args:
        term_name: the noun in the force's method names, such as "Bond" in `getNumBonds`.
        arity: the number of atoms in a term.
        variables: the names of the coordinates in the energy expression.
    """
    parameter_count = getattr(force, f"getNumPer{term_name}Parameters")()
    get_parameter_name = getattr(force, f"getPer{term_name}ParameterName")
    parameter_names = [get_parameter_name(i) for i in range(parameter_count)]
    constants = {
        force.getGlobalParameterName(i): force.getGlobalParameterDefaultValue(i)
        for i in range(force.getNumGlobalParameters())
    }
    expression = force.getEnergyFunction()
    try:
        program = native.compile_expression(expression, variables, parameter_names, constants)
    except openmm.OpenMMException:  # a Context then evaluates the force or reports the error
        return None
    term_count = getattr(force, f"getNum{term_name}s")()
    rows = read_rows(getattr(force, f"get{term_name}Parameters"), term_count)
    if not len(program) or any(len(row[-1]) != parameter_count for row in rows):
        return None
    padding = [0] * (4 - arity)
    terms = [
        (*row[:-1], *padding, 0, len(program), index * parameter_count)
        for index, row in enumerate(rows)
    ]
    fields = "i j k l programOffset instructionCount parameterOffset"
    return {
        CUSTOM_TABLE_KEYS[arity - 1]: create_table(terms, fields, ""),
        "instructions": program,
        "parameters": np.array([row[-1] for row in rows], float).ravel(),
    }


_READERS: dict[type, Callable[[Any], Tables | None]] = {
    openmm.HarmonicBondForce: _read_bonds,
    openmm.HarmonicAngleForce: _read_angles,
    openmm.PeriodicTorsionForce: _read_torsions,
    openmm.CMAPTorsionForce: _read_cmap_torsions,
    openmm.NonbondedForce: read_nonbonded_force,
    openmm.CustomNonbondedForce: read_tabulated_lennard_jones,
    openmm.CustomGBForce: read_custom_gb_force,
    openmm.GBSAOBCForce: read_obc_force,
    openmm.CustomExternalForce: partial(
        _read_custom_terms, term_name="Particle", arity=1, variables=["x", "y", "z"]
    ),
    openmm.CustomBondForce: partial(_read_custom_terms, term_name="Bond", arity=2, variables=["r"]),
    openmm.CustomAngleForce: partial(
        _read_custom_terms, term_name="Angle", arity=3, variables=["theta"]
    ),
    openmm.CustomTorsionForce: partial(
        _read_custom_terms, term_name="Torsion", arity=4, variables=["theta"]
    ),
}
