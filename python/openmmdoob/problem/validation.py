"""Validates the System, the structures and the duration of a transition."""

import math
from typing import Any

import numpy as np
import openmm
from openmm import app, unit

from ..chemistry.limits import MAX_ATOMS_IN_BOX, check_atom_count
from ..chemistry.periodic_images import make_molecules_whole
from ..chemistry.topology import describe_atom, get_bond_array
from ..core.errors import InputError
from ..core.native import native
from ..core.units import Array, to_nanometers
from ..core.validation import validate_integer, validate_positive, validate_system_type
from ..potentials.flexible import CONSTRAINT_STIFFNESS
from ..potentials.system_properties import read_constraints
from ..potentials.tables import read_rows
from ..potentials.validation import validate_system

MIN_STEP_COUNT = 50
MAX_STEP_COUNT = 1_000_000
# A bond is broken if it exceeds both this strain and this energy, in kJ/mol.
_MAX_BOND_STRAIN = 0.5
_MAX_BOND_ENERGY = 250.0
# A bond that is this many times too long suggests positions in Å.
_MIN_ANGSTROM_LENGTH_RATIO = 7
_MAX_FIXED_ATOM_DISPLACEMENT = 1e-3  # nm


def check_system(system: Any, topology: Any) -> None:
    """Raises an InputError unless `system` can be simulated and `topology` matches it."""
    check_system_contents(system, topology)
    check_integrator(system)
    validate_system(system)


def check_system_size(system: openmm.System) -> None:
    if system.usesPeriodicBoundaryConditions():
        check_atom_count(system.getNumParticles(), "a periodic System", MAX_ATOMS_IN_BOX)
    else:
        check_atom_count(system.getNumParticles(), "a System that is not periodic")


def check_integrator(system: openmm.System) -> None:
    """Raises an InputError if the System needs an integrator other than Langevin or Brownian."""
    if conflict := native.find_integrator_conflict(system):
        raise InputError(conflict)


def check_system_contents(system: Any, topology: Any) -> None:
    """Checks the types and the atom count: the part of `check_system` that `load` runs."""
    validate_system_type(system)
    if not isinstance(topology, app.Topology):
        raise InputError(f"topology must be an openmm.app.Topology, not {type(topology).__name__}")
    atom_count = system.getNumParticles()
    if topology.getNumAtoms() != atom_count:
        raise InputError(
            f"the System has {atom_count} particles, but the topology has "
            f"{topology.getNumAtoms()} atoms"
        )
    check_system_size(system)
    if not any(system.getParticleMass(i)._value > 0 for i in range(atom_count)):
        raise InputError("the System has no particle with a positive mass")


def validate_order(order: Any) -> int:
    """Returns `order`, which must be 1 or 2."""
    return validate_integer(order, "order (1 for Brownian dynamics, 2 for Langevin)", 1, 2)


def count_steps(duration: Any, step_size: float) -> int:
    """Validates `duration`, and rounds it up to an integer number of steps of `step_size` ps."""
    duration = validate_positive(duration, unit.picosecond, "duration")
    step_count = duration / step_size - 1e-6  # a rounding error must not add a step
    if not MIN_STEP_COUNT - 1 < step_count <= MAX_STEP_COUNT:
        raise InputError(
            f"a duration of {duration:g} ps is {step_count:,.0f} steps of {step_size:g} ps, "
            f"but a path takes from {MIN_STEP_COUNT} to {MAX_STEP_COUNT:,} steps"
        )
    return math.ceil(step_count)


def validate_structure(
    positions: Any, name: str, system: openmm.System, topology: app.Topology, box: Array | None
) -> Array:
    """Returns `positions` as (atoms, 3) in nm, with the molecules unwrapped from `box`."""
    x = to_nanometers(positions, name).astype(np.float64)
    atoms = list(topology.atoms())
    if x.shape != (len(atoms), 3):
        raise InputError(
            f"{name} must have a position for each of the System's {len(atoms)} atoms, "
            f"but its shape is {x.shape}"
        )
    if invalid_indices := np.flatnonzero(~np.isfinite(x).all(axis=1)).tolist():
        atom = atoms[invalid_indices[0]]
        raise InputError(f"in {name}, the position of {describe_atom(atom)} is not finite")
    x = make_molecules_whole(x, get_bond_array(topology), box)
    check_bonds(x[None], name, system, topology)
    return x


def check_bonds(x: Array, name: str, system: openmm.System, topology: app.Topology) -> None:
    """Raises an InputError if a bond is broken in any structure of `x` (count, atoms, 3)."""
    atoms = list(topology.atoms())
    bonds = _read_harmonic_bonds(system, topology)
    first_atoms, second_atoms = bonds[:, :2].T.astype(int)
    rest_lengths, force_constants = bonds[:, 2:].T
    for structure in x:
        lengths = np.linalg.norm(structure[first_atoms] - structure[second_atoms], axis=-1)
        deviations = np.abs(lengths - rest_lengths)
        energies = force_constants * deviations**2 / 2
        is_broken = (deviations > _MAX_BOND_STRAIN * rest_lengths) & (energies > _MAX_BOND_ENERGY)
        if is_broken.any():
            i = is_broken.argmax()
            is_in_angstroms = lengths[i] > _MIN_ANGSTROM_LENGTH_RATIO * rest_lengths[i]
            requirement = "are in nm" if is_in_angstroms else "follow the topology's atom order"
            raise InputError(
                f"in {name}, {describe_atom(atoms[first_atoms[i]])} is {lengths[i]:.3f} nm from "
                f"{describe_atom(atoms[second_atoms[i]])}, but their bond is "
                f"{rest_lengths[i]:.3f} nm long. Check that the positions {requirement}"
            )


def _read_harmonic_bonds(system: openmm.System, topology: app.Topology) -> Array:
    """(bonds, 4): the atom indices, rest length and force constant of bonds and constraints."""
    rows = [(*constraint, CONSTRAINT_STIFFNESS) for constraint in read_constraints(system)]
    for force in system.getForces():
        if isinstance(force, openmm.HarmonicBondForce):
            rows += read_rows(force.getBondParameters, force.getNumBonds())
    bonded_pairs = {frozenset(pair) for pair in get_bond_array(topology).tolist()}
    return np.array([row for row in rows if frozenset(row[:2]) in bonded_pairs]).reshape(-1, 4)


def check_energies(energies: Array) -> None:
    """Raises an InputError unless the energies (2,) of the start and the end are finite."""
    for name, energy in zip(("start", "end"), energies, strict=True):
        if not np.isfinite(energy):
            raise InputError(f"the energy of {name} is {energy}. Check it for coincident atoms")


def check_fixed_atoms(
    topology: app.Topology, fixed_atoms: set[int], start: Array, end: Array
) -> None:
    """Raises an InputError if any of `fixed_atoms` has different positions in `start` and `end`."""
    displacements = np.linalg.norm(end - start, axis=1)
    for atom in topology.atoms():
        if atom.index in fixed_atoms and displacements[atom.index] > _MAX_FIXED_ATOM_DISPLACEMENT:
            raise InputError(
                f"{describe_atom(atom)} has no mass and cannot move, but its positions in start "
                f"and end are {displacements[atom.index]:.3g} nm apart"
            )
