"""Prepares a transition in a periodic box: first in implicit solvent, then in the full System."""

from typing import Any

import numpy as np
import openmm
from openmm import app
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from ..chemistry.limits import check_atom_count
from ..chemistry.periodic_images import gather_molecules
from ..chemistry.selections import find_solute
from ..chemistry.spanning_tree import build_spanning_tree
from ..chemistry.topology import describe_atom, extract_subtopology, find_molecules, is_water
from ..core.errors import InputError
from ..core.units import Array, to_nanometers
from ..potentials.system_properties import read_box
from .endpoints import Endpoints
from .implicit_solvent import create_implicit_solvent_system
from .molecular import SolvatedProblem
from .molecular_preparation import prepare_molecular_problem
from .options import TransitionOptions
from .solvent_equilibration import equilibrate_solvent
from .validation import validate_structure

_MIN_IMAGE_DISTANCE = 0.2  # nm, between the solute and its periodic images
_COINCIDENCE_DISTANCE = 1e-3  # nm


def prepare_solvated_problem(
    system: openmm.System, topology: app.Topology, start: Any, end: Any, options: TransitionOptions
) -> SolvatedProblem:
    """`start` has the positions of the full System. `end` may omit or replace the solvent."""
    box = read_box(system)
    solute_indices = find_solute(topology, options.selected_atoms)
    check_atom_count(len(solute_indices), "the solute")
    atoms = list(topology.atoms())
    solute_atoms = set(solute_indices.tolist())
    if solvent_state_atoms := options.state_atoms - solute_atoms:
        atom = atoms[min(solvent_state_atoms)]
        raise InputError(f"a state refers to {describe_atom(atom)}, which is not in the solute")
    positions = validate_structure(start, "start", system, topology, box)

    solute_topology = extract_subtopology(topology, solute_atoms)
    has_water = any(is_water(atom.residue) for atom in atoms if atom.index not in solute_atoms)
    # Generalized Born is singular for coincident atoms, such as a dummy atom and its parent.
    coincident_pairs = KDTree(positions[solute_indices]).query_pairs(_COINCIDENCE_DISTANCE)
    solute_system = create_implicit_solvent_system(
        system,
        solute_indices,
        solute_topology,
        use_generalized_born=has_water and not coincident_pairs,
    )

    molecules = find_molecules(solute_topology)
    solute_start = gather_molecules(positions[solute_indices], molecules, box)
    end = to_nanometers(end, "end")
    solute_end = _extract_end_solute(end, solute_indices, topology)
    solute_end = validate_structure(solute_end, "end", solute_system, solute_topology, box)
    if len(end) > len(solute_indices):  # with solvent, its molecules may be in any periodic images
        solute_end = gather_molecules(solute_end, molecules, box)
    _check_solute_diameter(solute_start, solute_end, box)

    solute_problem = prepare_molecular_problem(
        solute_system,
        solute_topology,
        np.array([solute_start, solute_end]),
        options,
        solute_indices,
    )
    endpoints = solute_problem.endpoints
    if len(molecules) > 1 and endpoints.molecule.is_floating:
        _check_molecule_separation(endpoints, box)
    positions[solute_indices] = endpoints.molecule.superpose(endpoints.start, solute_start)
    return equilibrate_solvent(solute_problem, system, topology, positions, options.preparation)


def _extract_end_solute(end: Array, solute_indices: Array, topology: app.Topology) -> Array:
    """The solute's rows of `end`.

    `end` may contain the solute, the default solute, the full System, or the solute followed by
    any amount of solvent.
    """
    solute_atom_count = len(solute_indices)
    if end.ndim != 2 or len(end) == solute_atom_count:
        return end
    if len(end) != topology.getNumAtoms():
        default_indices = find_solute(topology, None)
        if len(end) == len(default_indices) and np.isin(solute_indices, default_indices).all():
            return end[np.searchsorted(default_indices, solute_indices)]
        if len(end) < solute_atom_count or solute_indices[-1] >= solute_atom_count:
            raise InputError(
                f"end has {len(end):,} positions, but must contain the solute's "
                f"{solute_atom_count:,} atoms or the System's {topology.getNumAtoms():,}"
            )
    return end[solute_indices]


def _check_solute_diameter(start: Array, end: Array, box: Array) -> None:
    """Raises an InputError if `end` is larger than `start` and too large for `box`."""
    start_diameter, end_diameter = (pdist(x).max(initial=0) for x in (start, end))
    box_length = np.linalg.norm(box, axis=1).min()
    if end_diameter > max(start_diameter, box_length - _MIN_IMAGE_DISTANCE):
        raise InputError(
            f"end has a diameter of {end_diameter:.2f} nm, and would contact its periodic images "
            f"in a box of {box_length:.2f} nm. Solvate start in a larger box"
        )


def _check_molecule_separation(endpoints: Endpoints, box: Array) -> None:
    """Raises an InputError if the minimum image convention cannot unwrap both endpoints."""
    heavy_positions = np.array([endpoints.start, endpoints.end])[:, endpoints.molecule.heavy_mask]
    _, separation = build_spanning_tree(heavy_positions)
    box_height = box.diagonal().min()
    if 2 * separation > box_height:
        raise InputError(
            f"the solute's molecules separate by {separation:.2f} nm, which is over half of the "
            f"periodic box ({box_height:.2f} nm). Solvate start in a larger box"
        )
