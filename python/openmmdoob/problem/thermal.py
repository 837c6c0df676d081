"""Measures thermal fluctuations at the endpoints, and samples configurations in the start state."""

import numpy as np

from ..chemistry.molecule import Molecule
from ..core.errors import InputError
from ..core.random_streams import RandomStream
from ..core.units import Array
from ..engine.dynamics import Dynamics
from .endpoints import Endpoints
from .options import ThermalizationOptions

_DEFAULT_OPTIONS = ThermalizationOptions()


def sample_thermal_rmsds(
    dynamics: Dynamics, molecule: Molecule, structures: Array, options: ThermalizationOptions
) -> list[Array]:
    """For each of `structures`, the RMSDs (walkers, frames) from it in unbiased dynamics, in nm."""
    langevin = dynamics.to_langevin()
    start_positions = np.repeat(structures, options.fluctuation_walker_count, axis=0)
    heating = langevin.run(
        start_positions,
        langevin.count_steps(options.heating_time),
        0,
        RandomStream.THERMALIZATION,
        friction=options.friction,
    )
    step_count = langevin.count_steps(options.fluctuation_time)
    frames = langevin.run(
        heating.positions[:, -1],
        step_count,
        0,
        RandomStream.THERMAL_FLUCTUATIONS,
        stride=max(1, step_count // options.fluctuation_frame_count),
        velocities=heating.velocities,
    ).positions
    if not np.isfinite(frames).all():
        raise InputError(
            "unbiased dynamics from the minimized endpoints diverges at a step_size of "
            f"{dynamics.step_size:g} ps. Decrease step_size (0.001 is one femtosecond), "
            "or check the System's forces"
        )
    return [
        molecule.compute_rmsd(x, structure)
        for x, structure in zip(np.split(frames, len(structures)), structures, strict=True)
    ]


def sample_initial_configurations(
    dynamics: Dynamics,
    endpoints: Endpoints,
    options: ThermalizationOptions,
    walker_positions: Array | None = None,
) -> Array:
    """(count, atoms, 3): samples of the Boltzmann distribution within the start state.

    Args:
        walker_positions: (walkers, atoms, 3), the first state of each Markov chain. By default,
            copies of the start structure.
    """
    x = walker_positions
    if x is None:
        x = np.repeat(endpoints.start[None].astype(np.float32), options.walker_count, axis=0)
    walker_indices = np.arange(len(x))
    accepted_counts = np.zeros(len(x), int)
    configurations = []
    for move_index in range(options.move_count):
        proposals = _propose_moves(
            dynamics, x, move_index, RandomStream.INITIAL_CONFIGURATIONS, walker_indices, options
        )
        x, is_accepted = _accept_moves(endpoints, x, proposals)
        accepted_counts += is_accepted
        configurations += list(x[accepted_counts >= options.burn_in_move_count])
    if len(configurations) < options.min_configuration_count:
        thermal_rmsd = np.median(endpoints.molecule.compute_rmsd(proposals, endpoints.start))
        raise InputError(
            f"thermal fluctuations exceed start_state ({endpoints.start_state}): only "
            f"{accepted_counts.sum()} of {len(x) * options.move_count} trajectories of "
            f"{options.move_time:g} ps ended in it. Their median RMSD from the start is "
            f"{thermal_rmsd:.3f} nm, and that of the end is {endpoints.distance:.3f} nm. "
            "Give a wider start_state, or TorsionRanges for both states if the change is local"
        )
    return np.array(configurations)


def draw_start_positions(
    dynamics: Dynamics,
    endpoints: Endpoints,
    initial_configurations: Array,
    seed: int,
    path_indices: Array,
    options: ThermalizationOptions = _DEFAULT_OPTIONS,
) -> Array:
    """(paths, atoms, 3): for each path, an initial configuration after one independent move."""
    stream = RandomStream.START_POSITIONS
    configuration_count = len(initial_configurations)
    permutation = np.random.default_rng([seed, stream]).permutation(configuration_count)
    x = initial_configurations[permutation[path_indices % configuration_count]]
    proposals = _propose_moves(dynamics, x, seed, stream, path_indices, options)
    return _accept_moves(endpoints, x, proposals)[0]


def _propose_moves(
    dynamics: Dynamics,
    x: Array,
    seed: int,
    stream: RandomStream,
    path_indices: Array,
    options: ThermalizationOptions,
) -> Array:
    """The last frames of short Langevin trajectories from `x` (walkers, atoms, 3)."""
    langevin = dynamics.to_langevin()
    step_count = langevin.count_steps(options.move_time)
    trajectories = langevin.run(
        x, step_count, seed, stream, path_indices=path_indices, friction=options.friction
    )
    return trajectories.positions[:, -1]


def _accept_moves(endpoints: Endpoints, x: Array, proposals: Array) -> tuple[Array, Array]:
    """Returns the new positions and the acceptance mask.

    Rejecting the proposals outside the start state is the Metropolis criterion that preserves the
    Boltzmann distribution within it.
    """
    is_accepted = endpoints.is_in_start_state(proposals)
    x = np.where(is_accepted[:, None, None], proposals, x)
    return endpoints.molecule.relabel(x, endpoints.start), is_accepted
