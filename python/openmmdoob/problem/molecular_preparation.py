"""Prepares a transition of a nonperiodic System."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import openmm
from openmm import app

from ..chemistry.molecule import Molecule
from ..chemistry.stereochemistry import Stereochemistry
from ..chemistry.symmetry import match_equivalent_atoms
from ..chemistry.topology import find_heavy_atoms
from ..core.errors import InputError
from ..core.units import Array
from ..engine.dynamics import Dynamics
from ..potentials.batched import BatchedForces
from ..potentials.contexts import compute_virtual_sites
from ..potentials.flexible import create_flexible_forces
from . import defaults, validation
from .endpoints import Endpoints
from .identity import create_identity
from .invariance import find_energy_symmetries, is_rigidly_invariant
from .minimization import minimize_restrained
from .molecular import MolecularProblem
from .options import TransitionOptions
from .state_validation import check_states
from .thermal import sample_initial_configurations, sample_thermal_rmsds


def prepare_molecular_problem(
    system: openmm.System,
    topology: app.Topology,
    structures: Array,
    options: TransitionOptions,
    system_indices: Array | None = None,
) -> MolecularProblem:
    """Minimizes the endpoints, chooses the defaults and samples the initial configurations.

    Args:
        structures: (2, atoms, 3), the start and the end, in nm.
        system_indices: if `system` is the implicit-solvent model of a periodic System, the index
            of each of its atoms in that System.
    """
    preparation = options.preparation
    dynamics = Dynamics(
        system, options.temperature, options.friction, options.step_size, options.order
    )
    forces = create_flexible_forces(system, dynamics.forces)
    validation.check_energies(forces(structures)[0])
    validation.check_fixed_atoms(topology, dynamics.fixed_atoms, *structures)

    molecule = _create_molecule(topology, dynamics, forces, structures, options, system_indices)
    structures = _minimize_endpoints(topology, dynamics, forces, molecule, structures, options)
    if options.selected_atoms is not None:
        molecule = molecule.restrict_to(_create_atom_mask(options.selected_atoms, molecule))
    structures = _align_endpoints(molecule, *structures)
    stereochemistry = Stereochemistry.from_topology(topology, molecule.symmetries, structures[0])
    _check_transition_exists(molecule, stereochemistry, structures, options)
    structures = compute_virtual_sites(system, structures)

    thermal_rmsds = sample_thermal_rmsds(dynamics, molecule, structures, preparation.thermalization)
    endpoints = _create_endpoints(molecule, stereochemistry, structures, thermal_rmsds, options)
    endpoints, initial_configurations = _sample_with_state_fallback(
        topology, dynamics, endpoints, thermal_rmsds, options
    )
    step_count = options.step_count
    if step_count is None:
        duration = defaults.choose_duration(
            endpoints,
            dynamics,
            is_solvated=system_indices is not None,
            options=preparation.default_duration,
        )
        step_count = validation.count_steps(duration, options.step_size)
    problem = MolecularProblem(
        system=system,
        topology=topology,
        identity=create_identity(system, topology),
        endpoints=endpoints,
        initial_configurations=initial_configurations,
        temperature=options.temperature,
        friction=options.friction,
        step_size=options.step_size,
        steps=step_count,
        end_fluctuation=float(np.sqrt(np.mean(thermal_rmsds[1] ** 2))),
        force_evaluations=dynamics.forces.evaluations + forces.evaluations,
        order=options.order,
        sigma_min=options.sigma_min,
    )
    return problem.with_dynamics(dynamics)


def _create_atom_mask(atoms: Array | list[int], molecule: Molecule) -> Array:
    """Converts indices in the user's System to a mask of `molecule`'s atoms."""
    if molecule.system_indices is None:
        return np.isin(np.arange(len(molecule.heavy_mask)), atoms)
    return np.isin(molecule.system_indices, atoms)


def _create_molecule(
    topology: app.Topology,
    dynamics: Dynamics,
    forces: BatchedForces,
    structures: Array,
    options: TransitionOptions,
    system_indices: Array | None,
) -> Molecule:
    """The Molecule of all heavy atoms, with the invariances that the energy has."""
    molecule = Molecule(
        heavy_mask=find_heavy_atoms(topology, dynamics.masses),
        is_floating=not dynamics.fixed_atoms and is_rigidly_invariant(forces, structures),
        symmetries=[],
        system_indices=system_indices,
    )
    state_atoms = np.flatnonzero(_create_atom_mask(list(options.state_atoms), molecule))
    symmetries = find_energy_symmetries(
        topology,
        forces,
        structures,
        masses=dynamics.masses,
        heavy_mask=molecule.heavy_mask,
        distinguishable_atoms=set(state_atoms.tolist()) | dynamics.fixed_atoms,
        kt=dynamics.kt,
    )
    return replace(molecule, symmetries=symmetries)


def _minimize_endpoints(
    topology: app.Topology,
    dynamics: Dynamics,
    forces: BatchedForces,
    molecule: Molecule,
    structures: Array,
    options: TransitionOptions,
) -> Array:
    """Minimizes both structures, which must have the same chirality."""
    start, end = structures
    end = end[match_equivalent_atoms(molecule.symmetries, end, start)]
    stereochemistry = Stereochemistry.from_topology(topology, molecule.symmetries, start)
    if inverted_centers := stereochemistry.list_inverted_centers(end, start):
        raise InputError(
            f"start and end are different stereoisomers: {inverted_centers[0]} is inverted"
        )
    minimization = options.preparation.minimization
    return np.array(
        [
            minimize_restrained(x, forces, molecule, dynamics.masses, minimization)
            for x in (start, end)
        ]
    )


def _align_endpoints(molecule: Molecule, start: Array, end: Array) -> Array:
    """(2, atoms, 3): `start`, and `end` relabeled to match it and superposed on it."""
    end = end[match_equivalent_atoms(molecule.symmetries, end, start)]
    return np.array([start, molecule.superpose(end, start)])


def _check_transition_exists(
    molecule: Molecule,
    stereochemistry: Stereochemistry,
    structures: Array,
    options: TransitionOptions,
) -> None:
    """Raises an InputError unless the atoms of `molecule.heavy_mask` describe the transition."""
    start, end = structures
    has_selection = options.selected_atoms is not None
    rmsd = molecule.compute_rmsd(end, start)
    min_rmsd = options.preparation.minimization.min_endpoint_rmsd
    if rmsd < min_rmsd:
        measurement = f"RMSD {rmsd:.2g} nm, below {min_rmsd:g} nm"
        if has_selection:
            raise InputError(
                "the atoms that solute selects have the same conformation in start and end "
                f"({measurement}). Also select the atoms relative to which they move"
            )
        raise InputError(
            f"start and end minimize to the same heavy-atom structure ({measurement}). If they "
            "differ only in equivalent atoms, as in a ring flip, list those atoms in TorsionRanges"
        )
    if has_selection:
        center_count = len(stereochemistry.centers)
        for i in np.flatnonzero(stereochemistry.compute_inversions(end, start)[center_count:]):
            if not molecule.heavy_mask[stereochemistry.amides[i]].all():
                raise InputError(
                    f"start and end differ in {stereochemistry.names[center_count + i]}, "
                    "which solute does not select"
                )


def _create_endpoints(
    molecule: Molecule,
    stereochemistry: Stereochemistry,
    structures: Array,
    thermal_rmsds: list[Array],
    options: TransitionOptions,
) -> Endpoints:
    """Endpoints with the user's states, or by default RMSDBalls."""
    start, end = structures
    start_rmsds, end_rmsds = thermal_rmsds
    distance = float(molecule.compute_rmsd(start, end))
    state_options = options.preparation.default_states

    return Endpoints(
        molecule=molecule,
        stereochemistry=stereochemistry,
        start=start,
        end=end,
        start_state=options.start_state
        or defaults.create_rmsd_state(start_rmsds, distance, state_options),
        end_state=options.end_state
        or defaults.create_rmsd_state(end_rmsds, distance, state_options),
        max_start_rmsd=max(distance, 2 * float(start_rmsds.max())),
    )


def _sample_with_state_fallback(
    topology: app.Topology,
    dynamics: Dynamics,
    endpoints: Endpoints,
    thermal_rmsds: list[Array],
    options: TransitionOptions,
) -> tuple[Endpoints, Array]:
    """Returns the final endpoints, and initial configurations in their start state.

    If both states are default RMSDBalls and thermal fluctuations exceed them, ranges of the
    torsions that change replace them.
    """
    thermalization = options.preparation.thermalization
    state_options = options.preparation.default_states
    has_default_states = options.start_state is None and options.end_state is None
    if has_default_states and (
        torsion_states := defaults.create_torsion_states(topology, endpoints, state_options)
    ):
        if not any(
            defaults.exceeds_max_radius(rmsds, endpoints.distance, state_options)
            for rmsds in thermal_rmsds
        ):
            with suppress(InputError):
                return endpoints, sample_initial_configurations(dynamics, endpoints, thermalization)
        endpoints = replace(endpoints, start_state=torsion_states[0], end_state=torsion_states[1])
    check_states(endpoints, topology)
    return endpoints, sample_initial_configurations(dynamics, endpoints, thermalization)
