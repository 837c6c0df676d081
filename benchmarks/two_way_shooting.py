"""The paper's baselines for Brownian dynamics: two-way shooting with fixed or variable length.

A move selects a random frame of the path and integrates two segments from it. The backward segment
must finish in the start state and the forward segment in the end state. Paths therefore begin
anywhere in the start state, whereas exact paths begin at its center. The Markov chains are
initialized with guided paths, and a rejected move counts the current path again.
"""

import numpy as np
import openmmdoob as doob
from openmmdoob.core.random_streams import RandomStream
from openmmdoob.core.units import Array
from openmmdoob.sampling.metrics import Metrics

CHAIN_COUNT = 100
BURN_IN_MOVE_COUNT = 100
THINNING_INTERVAL = 20  # moves
# The maximum length of a variable-length segment, as a multiple of the transition's duration.
MAX_SEGMENT_DURATIONS = 4


def run_two_way_shooting(
    model: doob.Model, path_count: int, seed: int, *, is_fixed_length: bool
) -> Metrics:
    """Samples `path_count` paths. The evaluation count is that of running the chains serially."""
    transition, rng = model.transition, np.random.default_rng(seed)
    guided_paths = doob.sample(model, 2 * CHAIN_COUNT, seed=seed)
    chains = list(transition.from_user_shape(guided_paths.positions[guided_paths.reached]))
    chains, samples, evaluation_count = chains[:CHAIN_COUNT], [], 0
    for move in range(BURN_IN_MOVE_COUNT + THINNING_INTERVAL * path_count // CHAIN_COUNT):
        evaluation_count += advance_chains(transition, chains, rng, is_fixed_length)
        if move >= BURN_IN_MOVE_COUNT and (move + 1) % THINNING_INTERVAL == 0:
            samples += chains
    max_energies, log_likelihoods = np.array([measure_path(transition, x) for x in samples]).T
    if not is_fixed_length:  # likelihoods of paths of different lengths are not comparable
        log_likelihoods[:] = np.nan
    return Metrics.from_arrays(evaluation_count, max_energies, log_likelihoods)


def advance_chains(
    transition: doob.Transition,
    chains: list[Array],
    rng: np.random.Generator,
    is_fixed_length: bool,
) -> int:
    """Applies one shooting move to each of `chains` in place, and returns the evaluation count."""
    frame_indices = np.array([rng.integers(1, len(path) - 1) for path in chains])
    shooting_points = [path[index] for path, index in zip(chains, frame_indices, strict=True)]
    step_count = transition.steps * (1 if is_fixed_length else MAX_SEGMENT_DURATIONS)
    noise_seed = int(rng.integers(2**63))
    segments = transition.dynamics.run(
        np.repeat(shooting_points, 2, axis=0), step_count, noise_seed, RandomStream.PATHS, stride=1
    ).positions
    in_start_state = transition.endpoints.is_in_start_state(segments)
    in_end_state = transition.endpoints.is_in_end_state(segments)
    if is_fixed_length:
        lengths = np.column_stack([frame_indices, step_count - frame_indices]).ravel()
    else:
        in_any_state = in_start_state | in_end_state
        lengths = np.where(in_any_state.any(axis=1), in_any_state.argmax(axis=1), step_count)

    for chain_index, current_path in enumerate(chains):
        backward, forward = 2 * chain_index, 2 * chain_index + 1
        if not in_start_state[backward, lengths[backward]]:
            backward, forward = forward, backward
        trial_path = np.concatenate(
            [
                segments[backward, lengths[backward] : 0 : -1],
                segments[forward, : lengths[forward] + 1],
            ]
        )
        is_reactive = (
            in_start_state[backward, lengths[backward]] and in_end_state[forward, lengths[forward]]
        )
        # The Metropolis ratio is that of the two paths' numbers of possible shooting points.
        if is_reactive and rng.random() * (len(trial_path) - 2) < len(current_path) - 2:
            chains[chain_index] = trial_path
    return int(lengths.sum())


def measure_path(transition: doob.Transition, path: Array) -> tuple[float, float]:
    """Returns the maximum energy and the log-likelihood of `path`, with shape (frames, 1, 3)."""
    dynamics = transition.dynamics
    energies, forces = dynamics.forces(path.astype(float))
    drift_per_force = transition.step_size / transition.friction / dynamics.masses[0]
    noise = transition.to_user_shape(np.diff(path, axis=0) - drift_per_force * forces[:-1])
    variance = 2 * dynamics.kt * drift_per_force
    log_densities = -(noise**2) / (2 * variance) - np.log(2 * np.pi * variance) / 2
    return energies.max(), log_densities.sum() - energies[0] / dynamics.kt
