"""Validates the start and end states. The errors give the measured RMSD or torsion angle."""

from typing import Any

import numpy as np
from openmm import app

from ..chemistry.molecule import Molecule
from ..chemistry.topology import describe_residue
from ..core.errors import InputError
from ..core.geometry import compute_torsions
from ..engine.states import RMSDBall, State, TorsionRanges
from .endpoints import Endpoints


def check_state_argument(state: Any, name: str, atom_count: int) -> None:
    """Raises an InputError unless `state` is None, or a state with valid atom indices."""
    if state is None:
        return
    if not isinstance(state, State):
        raise InputError(f"{name} must be an RMSDBall or TorsionRanges, not {type(state).__name__}")
    if (max_index := max(state.atoms, default=0)) >= atom_count:
        raise InputError(
            f"{name} refers to atom {max_index}, but indices must be from 0 to {atom_count - 1}"
        )


def check_states(endpoints: Endpoints, topology: app.Topology) -> None:
    """Raises an InputError unless each state contains its endpoint and the states are disjoint."""
    structures = np.array([endpoints.start, endpoints.end])
    is_in_start_state = endpoints.is_in_start_state(structures)
    is_in_end_state = endpoints.end_state.contains(structures, endpoints.end, endpoints.molecule)
    if not is_in_start_state[0]:
        raise InputError(_describe_membership(endpoints, topology, "start", "start"))
    if not is_in_end_state[1]:
        raise InputError(_describe_membership(endpoints, topology, "end", "end"))

    start_state, end_state = endpoints.start_state, endpoints.end_state
    if isinstance(start_state, RMSDBall) and isinstance(end_state, RMSDBall):
        radius_sum = start_state.radius + end_state.radius
        if radius_sum < endpoints.distance:
            return
        reason = (
            f"their radii sum to {radius_sum:g} nm, but the RMSD between the minimized endpoints "
            f"is {endpoints.distance:.3f} nm"
        )
    elif is_in_start_state[1]:
        reason = _describe_membership(endpoints, topology, "end", "start")
    elif is_in_end_state[0]:
        reason = _describe_membership(endpoints, topology, "start", "end")
    elif (
        isinstance(start_state, TorsionRanges)
        and isinstance(end_state, TorsionRanges)
        and not start_state.is_disjoint_from(end_state)
    ):
        reason = "no torsion has disjoint ranges in the two states"
    else:
        return
    raise InputError(f"start_state ({start_state}) overlaps end_state ({end_state}): {reason}")


def _describe_membership(
    endpoints: Endpoints, topology: app.Topology, structure_name: str, state_name: str
) -> str:
    """States the measurement that puts a structure inside or outside a state.

    `structure_name` and `state_name` are each "start" or "end". For TorsionRanges, the text gives
    the first torsion that is out of range, or the first torsion if none is.
    """
    structures = {"start": endpoints.start, "end": endpoints.end}
    state = endpoints.start_state if state_name == "start" else endpoints.end_state
    x, center = structures[structure_name], structures[state_name]
    molecule = endpoints.molecule
    subject = f"the minimized {structure_name} structure"
    relation = (
        f"{'inside' if state.contains(x, center, molecule) else 'outside'} {state_name}_state"
    )
    if isinstance(state, RMSDBall):
        return (
            f"the RMSD of {subject} from the {state_name} structure is "
            f"{molecule.compute_rmsd(x, center):.3g} nm, {relation} (radius {state.radius:g} nm)"
        )
    quartet, (low, high) = min(
        state.ranges.items(),
        key=lambda item: bool(TorsionRanges(dict([item])).contains(x, center, molecule)),
    )
    angle = np.degrees(compute_torsions(x, molecule.to_solute_indices([quartet])))[0]
    return (
        f"{_describe_torsion(quartet, topology, molecule)} of {subject} is {angle:.1f}°, "
        f"{relation} ({low:g}° to {high:g}°)"
    )


def _describe_torsion(quartet: tuple[int, ...], topology: app.Topology, molecule: Molecule) -> str:
    """`quartet` indexes the user's System, and `topology` has only `molecule`'s atoms."""
    topology_atoms = list(topology.atoms())
    atoms = [topology_atoms[i] for i in molecule.to_solute_indices(quartet)]
    indices = "-".join(map(str, quartet))
    names = "-".join(atom.name for atom in atoms)
    return f"torsion {indices} [{names} in {describe_residue(atoms[1].residue)}]"
