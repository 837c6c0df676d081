"""Records whole trajectories on the host, with bounded memory on a GPU."""

import numpy as np

from ..core.units import Array
from .dynamics import Dynamics
from .propagator import compute_frame_steps
from .walkers import WalkerState

_MAX_DEVICE_FRAME_BYTES = 2**29
_ARRAY_NAMES = ("positions", "velocities", "energies", "kinetic_energies")


def record_trajectory(
    dynamics: Dynamics, state: WalkerState, step_count: int, stride: int
) -> dict[str, Array]:
    """Positions, velocities, energies and kinetic_energies, each (walkers, frames, ...)."""
    propagator, frame_steps = dynamics.create_propagator(), compute_frame_steps(step_count, stride)
    frames_per_advance = len(frame_steps)
    if dynamics.runs_on_gpu:
        frames_per_advance = max(1, _MAX_DEVICE_FRAME_BYTES // (2 * state.positions.nbytes))
    arrays: dict[str, Array] = {}
    for first in range(0, max(1, len(frame_steps) - 1), frames_per_advance):
        steps = frame_steps[first : first + frames_per_advance + 1]
        segment = propagator.advance(
            state, int(steps[-1] - steps[0]), stride=stride, record=_ARRAY_NAMES[:2]
        )
        if len(steps) == len(frame_steps):
            return {name: segment.fetch_frames(name) for name in _ARRAY_NAMES}
        for name in _ARRAY_NAMES:
            frames = segment.fetch_frames(name)
            if name not in arrays:
                shape = len(state), len(frame_steps), *frames.shape[2:]
                arrays[name] = np.empty(shape, frames.dtype)
            arrays[name][:, first : first + len(steps)] = frames
        state = segment.state
    return arrays
