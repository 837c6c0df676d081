"""Reads a System's masses, constraints, box and center-of-mass motion removers."""

import numpy as np
import openmm

from ..core.units import Array
from .tables import read_rows

BAROSTATS = (
    openmm.MonteCarloAnisotropicBarostat,
    openmm.MonteCarloBarostat,
    openmm.MonteCarloFlexibleBarostat,
    openmm.MonteCarloMembraneBarostat,
)


def read_box(system: openmm.System) -> Array:
    """The default box vectors in nm, as the rows of a (3, 3) array."""
    return np.array([vector._value for vector in system.getDefaultPeriodicBoxVectors()])


def has_virtual_sites(system: openmm.System) -> bool:
    return any(system.isVirtualSite(i) for i in range(system.getNumParticles()))


def read_masses(system: openmm.System) -> Array:
    """The masses (atoms,) in daltons."""
    masses = map(system.getParticleMass, range(system.getNumParticles()))
    return np.array([mass.value_in_unit(openmm.unit.dalton) for mass in masses])


def find_motion_removers(system: openmm.System) -> list[openmm.CMMotionRemover]:
    return [force for force in system.getForces() if isinstance(force, openmm.CMMotionRemover)]


def read_constraints(system: openmm.System) -> list[tuple[int, int, float]]:
    """The two atom indices and the length in nm of each constraint."""
    return read_rows(system.getConstraintParameters, system.getNumConstraints())
