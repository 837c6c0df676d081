"""Equilibrates explicit solvent around a restrained solute."""

import copy
from dataclasses import fields

import numpy as np
import openmm
from openmm import app

from ..chemistry.periodic_images import make_molecules_whole, set_box
from ..chemistry.topology import get_bond_array
from ..core.errors import InputError
from ..core.random_streams import RandomStream
from ..core.units import Array
from ..engine.dynamics import Dynamics
from ..potentials.contexts import compute_virtual_sites, select_platform
from ..potentials.flexible import create_flexible_forces
from ..potentials.serialization import copy_system
from ..potentials.subsystems import create_constant_volume_system
from ..potentials.system_properties import BAROSTATS, read_box
from ..potentials.terms import read_terms
from ..potentials.verification import is_copyable
from .minimization import relax_clashes
from .molecular import MolecularProblem, SolvatedProblem
from .options import PreparationOptions, SolventEquilibrationOptions
from .thermal import sample_initial_configurations

_STEPS_PER_CALL = 20  # Python handles Ctrl-C only between calls to OpenMM
_EVALUATIONS_PER_VOLUME_MOVE = 2


def equilibrate_solvent(
    solute_problem: MolecularProblem,
    system: openmm.System,
    topology: app.Topology,
    positions: Array,
    options: PreparationOptions,
) -> SolvatedProblem:
    """Equilibrates the temperature, and the pressure if `system` has a barostat.

    Args:
        solute_problem: the prepared implicit-solvent model.
        positions: (atoms, 3), in nm: the full System, with the solute at its minimized start.

    Returns:
        The problem at constant volume, with initial configurations of the full System.
    """
    solvent_options = options.solvent
    box = read_box(system)
    evaluation_count = solute_problem.force_evaluations
    has_barostat = any(isinstance(force, BAROSTATS) for force in system.getForces())
    if has_barostat and is_copyable(system):
        positions, box, barostat_evaluation_count = _equilibrate_pressure(
            solute_problem, system, positions, solvent_options
        )
        positions = make_molecules_whole(positions, get_bond_array(topology), box)
        evaluation_count += barostat_evaluation_count
    problem = _create_solvated_problem(solute_problem, system, topology, box)

    langevin = problem.dynamics.to_langevin()
    restraint = _create_restraint(solute_problem, positions, solvent_options, is_periodic=False)
    restrained_dynamics = langevin.with_terms(read_terms(restraint) or {})
    flexible_forces = create_flexible_forces(system, restrained_dynamics.forces)
    positions = relax_clashes(
        positions, flexible_forces, langevin.masses, solvent_options.minimization_iteration_count
    )
    friction = options.thermalization.friction
    x = _thermalize_walkers(
        restrained_dynamics, positions[None], solvent_options.heating_time, friction
    )
    x = x.repeat(solvent_options.walker_count, axis=0)
    x = _thermalize_walkers(restrained_dynamics, x, solvent_options.decorrelation_time, friction)
    samples = sample_initial_configurations(langevin, problem.endpoints, options.thermalization, x)
    configurations = compute_virtual_sites(
        problem.system, samples[-solvent_options.configuration_count :]
    )
    for forces in (langevin.forces, restrained_dynamics.forces, flexible_forces):
        evaluation_count += forces.evaluations
    return problem.with_dynamics(
        problem.dynamics, initial_configurations=configurations, force_evaluations=evaluation_count
    )


def _create_solvated_problem(
    solute_problem: MolecularProblem, system: openmm.System, topology: app.Topology, box: Array
) -> SolvatedProblem:
    """Copies `solute_problem`'s fields, with the full System at the constant volume of `box`."""
    topology = copy.copy(topology)
    set_box(topology, box)
    values = {field.name: getattr(solute_problem, field.name) for field in fields(solute_problem)}
    values |= {"system": create_constant_volume_system(system, box), "topology": topology}
    return SolvatedProblem(**values, implicit_solvent_problem=solute_problem)


def _thermalize_walkers(dynamics: Dynamics, x: Array, time: float, friction: float) -> Array:
    """Advances `x` (walkers, atoms, 3) by `time` ps."""
    seed = len(x)  # differs between heating one walker and decorrelating its copies
    positions = dynamics.run(
        x, dynamics.count_steps(time), seed, RandomStream.THERMALIZATION, friction=friction
    ).positions
    if not np.isfinite(positions).all():
        raise InputError(
            "dynamics of start in its solvent diverges at a Langevin step of "
            f"{dynamics.step_size:g} ps. Check that the System's default box is that of start, "
            "and that step_size suits its water model"
        )
    return positions[:, -1]


def _equilibrate_pressure(
    solute_problem: MolecularProblem,
    system: openmm.System,
    positions: Array,
    options: SolventEquilibrationOptions,
) -> tuple[Array, Array, int]:
    """Runs `system`'s barostat. Returns the positions, the box and an evaluation count."""
    langevin = solute_problem.dynamics.to_langevin()
    system = copy_system(system)
    system.addForce(_create_restraint(solute_problem, positions, options, is_periodic=True))
    for force in system.getForces():
        if isinstance(force, BAROSTATS):
            force.setRandomNumberSeed(1)
            force.setFrequency(min(force.getFrequency(), options.max_barostat_interval))
    integrator = openmm.LangevinMiddleIntegrator(
        solute_problem.temperature, options.barostat_friction, langevin.step_size
    )
    integrator.setRandomNumberSeed(1)
    platform, properties = select_platform(system, single_precision=True)
    if properties:
        properties = {"DeterministicForces": "true", "Threads": str(langevin.forces.threads)}
    context = openmm.Context(system, integrator, platform, properties)
    context.setPositions(positions)
    context.computeVirtualSites()
    openmm.LocalEnergyMinimizer.minimize(
        context, options.minimization_tolerance, options.minimization_iteration_count
    )
    step_count = langevin.count_steps(options.barostat_time)
    try:
        for _ in range(step_count // _STEPS_PER_CALL):
            integrator.step(_STEPS_PER_CALL)
    except openmm.OpenMMException as error:
        raise InputError(
            f"equilibrating start with the System's barostat failed: {error}"
        ) from error
    state = context.getState(getPositions=True)
    evaluations_per_step = 1 + _EVALUATIONS_PER_VOLUME_MOVE / options.max_barostat_interval
    return (
        state.getPositions(asNumpy=True)._value,
        state.getPeriodicBoxVectors(asNumpy=True)._value,
        round(evaluations_per_step * step_count) + options.minimization_iteration_count,
    )


def _create_restraint(
    solute_problem: MolecularProblem,
    positions: Array,
    options: SolventEquilibrationOptions,
    is_periodic: bool,
) -> openmm.CustomExternalForce:
    """A harmonic restraint of the solute's heavy atoms to their rows of `positions`."""
    squared_distance = (
        "periodicdistance(x, y, z, a, b, c)^2" if is_periodic else "(x-a)^2 + (y-b)^2 + (z-c)^2"
    )
    force = openmm.CustomExternalForce(f"{options.force_constant / 2} * ({squared_distance})")
    for name in "abc":
        force.addPerParticleParameter(name)
    molecule = solute_problem.endpoints.molecule
    for atom in np.asarray(molecule.system_indices)[molecule.heavy_mask].tolist():
        force.addParticle(atom, positions[atom].tolist())
    return force
