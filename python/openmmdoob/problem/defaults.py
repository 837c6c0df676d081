"""The default step size, duration and states of a molecular transition."""

import math

import numpy as np
import openmm
from openmm import app

from ..chemistry.molecule import find_heavy_torsions
from ..core.geometry import compute_torsions, wrap_angle
from ..core.units import Array
from ..engine.dynamics import Dynamics
from ..engine.states import RMSDBall, TorsionRanges
from ..potentials.system_properties import read_constraints
from .endpoints import Endpoints
from .options import DefaultDurationOptions, DefaultStateOptions

# In Da. Lighter atoms vibrate too fast for a step of 2 fs, unless they are constrained.
_MAX_LIGHT_ATOM_MASS = 2.5
_DURATION_SERIES = (1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0)  # ps
# In nm, by the order of the dynamics: slightly less than a stiff bond's standard deviation allows.
SIGMA_MIN_BY_ORDER = {1: 1e-3, 2: 5e-5}


def choose_step_size(system: openmm.System, masses: Array, order: int, friction: float) -> float:
    """Returns 0.002 ps if every light atom is constrained, and otherwise 0.001 ps.

    In first order, it returns the Brownian step that is equally stable.
    """
    light_atoms = set(np.flatnonzero((masses > 0) & (masses < _MAX_LIGHT_ATOM_MASS)).tolist())
    constrained_atoms = {atom for i, j, _ in read_constraints(system) for atom in (i, j)}
    langevin_step_size = 0.002 if light_atoms <= constrained_atoms else 0.001
    return langevin_step_size if order == 2 else friction * langevin_step_size**2 / 2


def choose_duration(
    endpoints: Endpoints, dynamics: Dynamics, is_solvated: bool, options: DefaultDurationOptions
) -> float:
    """The duration T, from 1, 2, 5, 10, ... ps, for which Σ m d² / (kT T³) is nearest to 1/ps.

    Here d is each heavy atom's displacement between the endpoints. At low friction, that ratio
    determines the action of the motion in the absence of a barrier.
    """
    squared_displacements = ((endpoints.end - endpoints.start) ** 2).sum(axis=1)
    second_moment = (dynamics.masses * endpoints.molecule.heavy_mask) @ squared_displacements
    estimate = (second_moment / dynamics.kt) ** (1 / 3)
    if is_solvated:
        estimate *= options.solvent_factor
    duration = min(_DURATION_SERIES, key=lambda time: abs(math.log(time / estimate)))
    return duration if dynamics.order == 2 else duration * dynamics.friction * options.brownian_time


def create_rmsd_state(
    thermal_rmsds: Array, endpoint_rmsd: float, options: DefaultStateOptions
) -> RMSDBall:
    """The ball that contains an endpoint's `thermal_rmsds`, up to the maximum radius."""
    thermal_radius = options.radius_scale * np.quantile(thermal_rmsds, options.rmsd_quantile)
    radius = min(thermal_radius, options.max_radius_fraction * endpoint_rmsd)
    return RMSDBall(float(f"{radius:.2g}"))


def exceeds_max_radius(
    thermal_rmsds: Array, endpoint_rmsd: float, options: DefaultStateOptions
) -> bool:
    """Whether most walkers of `thermal_rmsds` (walkers, frames) start beyond the maximum radius."""
    return bool(np.median(thermal_rmsds[:, 0]) > options.max_radius_fraction * endpoint_rmsd)


def create_torsion_states(
    topology: app.Topology, endpoints: Endpoints, options: DefaultStateOptions
) -> tuple[TorsionRanges, TorsionRanges] | None:
    """Start and end states with one torsion for each bond that rotates, or None if none does."""
    molecule = endpoints.molecule
    equivalent_atoms = {atom for symmetry in molecule.symmetries for atom in symmetry.atoms}
    torsion_by_bond = {
        quartet[1:3]: quartet
        for quartet in find_heavy_torsions(topology, molecule)
        if equivalent_atoms.isdisjoint(quartet)
    }
    quartets = np.array(list(torsion_by_bond.values()), int).reshape(-1, 4)
    angles = compute_torsions(np.array([endpoints.start, endpoints.end]), quartets)
    changes = np.degrees(np.abs(wrap_angle(angles[1] - angles[0])))
    changed_indices = np.flatnonzero(changes > options.min_torsion_change)
    if not len(changed_indices):
        return None
    half_widths = np.minimum(
        options.max_half_width, np.round(options.half_width_fraction * changes)
    )
    if molecule.system_indices is not None:
        quartets = molecule.system_indices[quartets]

    def create_state(endpoint_angles: Array) -> TorsionRanges:
        centers = np.degrees(endpoint_angles).round()
        low, high = centers - half_widths, centers + half_widths
        return TorsionRanges({tuple(quartets[i]): (low[i], high[i]) for i in changed_indices})

    return create_state(angles[0]), create_state(angles[1])
