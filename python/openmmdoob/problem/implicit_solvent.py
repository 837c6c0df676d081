"""The implicit-solvent model of a periodic System: its solute, with generalized Born for water.

It determines only the endpoints, the default states and the mean paths. Paths run in the full
System, so the terms that this model omits do not change the meaning of any result.
"""

import re
from xml.etree import ElementTree

import numpy as np
import openmm
from openmm import app
from openmm.app.internal.customgbforces import GBSAGBn2Force, GBSAOBC2Force

from ..core.errors import InputError
from ..core.units import Array
from ..potentials.subsystems import create_subsystem
from ..potentials.system_properties import read_constraints
from ..potentials.tables import read_rows

_RETAINED_FORCE_TYPES = (
    openmm.HarmonicBondForce,
    openmm.HarmonicAngleForce,
    openmm.PeriodicTorsionForce,
    openmm.RBTorsionForce,
    openmm.CMAPTorsionForce,
    openmm.CustomCompoundBondForce,
    openmm.CustomBondForce,
    openmm.CustomAngleForce,
    openmm.CustomTorsionForce,
    openmm.CustomExternalForce,
    openmm.CMMotionRemover,
    openmm.NonbondedForce,
    openmm.CustomNonbondedForce,
)
# The attributes of OpenMM's XML that are particle indices.
_INDEX_ATTRIBUTE_PATTERN = re.compile(r"p\d+|[ab][1-4]|index|particle")
# The attributes that enable a force's cutoff or periodic boundary conditions.
_PERIODIC_ATTRIBUTES = ("method", "usesPeriodic", "useSwitchingFunction", "exceptionsUsePeriodic")
# GBn2 is parameterized for these elements. A solute with any other uses OBC2.
_GBN2_ELEMENTS = {"H", "D", "C", "N", "O", "S", "P"}


def create_implicit_solvent_system(
    system: openmm.System,
    solute_indices: Array,
    solute_topology: app.Topology,
    use_generalized_born: bool,
) -> openmm.System:
    """A nonperiodic System with the particles of `system` at `solute_indices`.

    Args:
        use_generalized_born: add that force, if the solute has charges and every atom has an
            element. Otherwise the solute is in vacuum.
    """
    forces = [force for force in system.getForces() if type(force) in _RETAINED_FORCE_TYPES]
    has_bond_force = any("Bond" in type(force).__name__ for force in forces)
    if solute_topology.getNumBonds() and not has_bond_force:
        raise InputError(
            "the mean paths of a periodic System are fitted to the solute's bonded terms, but "
            "system has none. Train on the solute alone, and run the model with DoobIntegrator"
        )
    index_map = {atom: i for i, atom in enumerate(solute_indices.tolist())}
    solute_system = _extract_particles(create_subsystem(system, forces), index_map)
    for i, j, length in read_constraints(system):
        if i in index_map and j in index_map:
            solute_system.addConstraint(index_map[i], index_map[j], length)
    nonbonded_forces = [
        force for force in solute_system.getForces() if type(force) is openmm.NonbondedForce
    ]
    has_elements = all(atom.element for atom in solute_topology.atoms())
    if use_generalized_born and nonbonded_forces and has_elements:
        parameters = read_rows(nonbonded_forces[0].getParticleParameters, len(solute_indices))
        charges = np.array(parameters)[:, 0]
        solute_system.addForce(_create_generalized_born_force(solute_topology, charges))
    return solute_system


def _extract_particles(system: openmm.System, index_map: dict[int, int]) -> openmm.System:
    """A copy with only the particles in `index_map`, and no constraints, cutoffs or periodicity."""
    root = ElementTree.fromstring(openmm.XmlSerializer.serialize(system))
    for rows in [*root.iterfind("Constraints"), *root.iterfind("Forces/Force/ExceptionOffsets")]:
        del rows[:]
    for rows in [*root.iterfind("Particles"), *root.iterfind("Forces/Force/Particles")]:
        if len(rows) and "index" not in rows[0].attrib:  # one row per particle
            rows[:] = [rows[atom] for atom in index_map]
    _remap_indices(root, index_map)
    for force in root.iterfind("Forces/Force"):
        force.attrib |= {name: "0" for name in _PERIODIC_ATTRIBUTES if name in force.attrib}
    return openmm.XmlSerializer.deserializeSystem(ElementTree.tostring(root, encoding="unicode"))


def _remap_indices(parent: ElementTree.Element, index_map: dict[int, int]) -> None:
    """Applies `index_map` recursively, and removes each element that has an unmapped index."""
    retained_children = []
    for child in parent:
        indices = {
            key: int(value)
            for key, value in child.items()
            if _INDEX_ATTRIBUTE_PATTERN.fullmatch(key)
        }
        if all(index in index_map for index in indices.values()):
            child.attrib |= {key: str(index_map[index]) for key, index in indices.items()}
            _remap_indices(child, index_map)
            retained_children.append(child)
    parent[:] = retained_children


def _create_generalized_born_force(topology: app.Topology, charges: Array) -> openmm.CustomGBForce:
    supports_gbn2 = {atom.element.symbol for atom in topology.atoms()} <= _GBN2_ELEMENTS
    force = (GBSAGBn2Force if supports_gbn2 else GBSAOBC2Force)(SA="ACE")
    force.addParticles(np.column_stack([charges, force.getStandardParameters(topology)]))
    force.finalize()
    return force
