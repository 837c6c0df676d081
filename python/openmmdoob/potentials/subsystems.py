"""Creates copies of a System that have a subset of its forces."""

from collections.abc import Iterable, Mapping

import openmm

from ..core.units import Array
from .contexts import create_contexts, preserve_random_state
from .serialization import LosslessSystem, copy_force, copy_system, has_only_standard_forces
from .system_properties import BAROSTATS, has_virtual_sites
from .verification import is_copyable


def create_subsystem(
    system: openmm.System,
    forces: Iterable[openmm.Force],
    parameters: Mapping[str, float] | None = None,
) -> openmm.System:
    """A System with the particles, virtual sites and box of `system`, and copies of `forces`.

    Args:
        parameters: global parameters to define, since a force can read those of an omitted one.
    """
    subset = copy_system(system) if has_virtual_sites(system) else create_force_free_system(system)
    for i in reversed(range(subset.getNumForces())):
        subset.removeForce(i)
    for force in forces:
        subset.addForce(copy_force(force))
    if parameters and not has_only_standard_forces(subset):
        _declare_parameters(subset, parameters)
    return subset


def create_force_free_system(system: openmm.System) -> openmm.System:
    """A System with only the masses and the box of `system`."""
    result = LosslessSystem()
    result.setDefaultPeriodicBoxVectors(*system.getDefaultPeriodicBoxVectors())
    for i in range(system.getNumParticles()):
        result.addParticle(system.getParticleMass(i))
    return result


def create_constant_volume_system(system: openmm.System, box: Array) -> openmm.System:
    """A copy with `box` (3, 3) in nm and no barostat, or `system` itself if it is not copyable."""
    if not is_copyable(system):
        return system
    system = copy_system(system)
    system.setDefaultPeriodicBoxVectors(*box.tolist())
    barostat_indices = [
        i for i, force in enumerate(system.getForces()) if isinstance(force, BAROSTATS)
    ]
    # A PythonForce can read the pressure parameter of a removed barostat.
    if barostat_indices and not has_only_standard_forces(system):
        with preserve_random_state():
            (context,) = create_contexts(system, 1, single_precision=False)
        _declare_parameters(system, dict(context.getParameters()))
    for index in reversed(barostat_indices):
        system.removeForce(index)
    return system


def _declare_parameters(system: openmm.System, parameters: Mapping[str, float]) -> None:
    declaration = openmm.CustomBondForce("0")
    declaration.setName("GlobalParameters")
    for name, value in parameters.items():
        declaration.addGlobalParameter(name, value)
    system.addForce(declaration)
