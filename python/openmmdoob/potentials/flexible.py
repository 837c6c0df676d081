"""The constraint-free potential on which structures are minimized and mean paths are optimized."""

import openmm

from .batched import BatchedForces
from .system_properties import read_constraints
from .terms import create_bond_table

# The typical force constant of a bond to hydrogen, in kJ/mol/nm².
CONSTRAINT_STIFFNESS = 3e5


def create_flexible_forces(system: openmm.System, forces: BatchedForces) -> BatchedForces:
    """A copy of `forces` with a harmonic bond for each constraint of `system`."""
    bonds = [(*constraint, CONSTRAINT_STIFFNESS) for constraint in read_constraints(system)]
    return forces.with_terms({"bonds": create_bond_table(bonds)})
