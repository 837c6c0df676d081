"""Trajectory segments that run forward and backward in time from a shooting point."""

from dataclasses import dataclass

import numpy as np

from ...core.errors import InputError
from ...core.units import Array
from ...problem.base import TransitionProblem
from ...problem.endpoints import END_LABEL, START_LABEL
from ..runner import Runner
from ..statistics.weighted_paths import PathArrays

# Limits on the coordinates in memory at once. One SIMD batch may exceed them by this factor.
MAX_CPU_COORDINATE_COUNT = 2**23
_MAX_GPU_COORDINATE_COUNT = 2**27
_MAX_OVERSIZE_FACTOR = 8
_SIMD_BATCH_SIZE = 16
_MAX_SHOT_BYTES = 2**30


@dataclass(frozen=True)
class ShooterOptions:
    """How often segments are tested for being in a state.

    Attributes:
        max_check_stride: the largest number of steps between tests.
        min_check_count: the smallest number of tests in a segment.
    """

    max_check_stride: int = 10
    min_check_count: int = 50


_DEFAULT_OPTIONS = ShooterOptions()


@dataclass(frozen=True)
class Windows:
    """Paths cut from shots: back along one segment to the shooting point, then along the other.

    Attributes:
        past_directions: (windows,), the index of the segment that precedes the shooting point.
        shot_indices: (windows,).
        offsets: (windows,), the number of frames before the shooting point.
    """

    past_directions: Array
    shot_indices: Array
    offsets: Array

    def compute_frame_indices(self, interval_count: int) -> tuple[Array, Array, Array]:
        """Direction, shot and frame indices, which broadcast to (windows, interval_count + 1)."""
        times = np.arange(interval_count + 1) - self.offsets[:, None]
        directions = self.past_directions[:, None] ^ (times > 0)
        return directions, self.shot_indices[:, None], np.abs(times)


@dataclass(frozen=True)
class Segments:
    """Arrays (2, shots, frames, ...) of forward and backward segments from the shooting points.

    Attributes:
        checked_positions: the solute's positions at multiples of `TwoWayShooter.check_stride`.
        in_start_state, in_end_state: masks over the frames of `checked_positions`.
    """

    positions: Array
    energies: Array
    kinetic_energies: Array
    checked_positions: Array
    in_start_state: Array
    in_end_state: Array

    def extract_paths(self, windows: Windows, frame_steps: Array, indices: Array) -> PathArrays:
        """The windows at `indices`, at `frame_steps`. The segments must store every step."""
        selected = Windows(
            windows.past_directions[indices],
            windows.shot_indices[indices],
            windows.offsets[indices],
        )
        directions, shots, steps = selected.compute_frame_indices(frame_steps[-1])
        frames = directions[:, frame_steps], shots, steps[:, frame_steps]
        return {
            "positions": self.positions[frames],
            "energies": self.energies[frames],
            "kinetic_energies": self.kinetic_energies[frames],
            "max_energy": self.energies[directions, shots, steps].max(axis=1),
            "log_densities": np.full(len(indices), np.nan),
        }


class TwoWayShooter:
    """Launches a forward and a backward segment, each of the problem's duration.

    Attributes:
        check_stride: the steps between the frames that are tested for being in a state.
    """

    def __init__(
        self,
        problem: TransitionProblem,
        runner: Runner,
        stores_every_step: bool,
        options: ShooterOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._problem = problem
        self._runner = runner
        self.stores_every_step = stores_every_step
        step_count = problem.steps
        max_stride = min(max(step_count // options.min_check_count, 1), options.max_check_stride)
        self.check_stride = max(n for n in range(1, max_stride + 1) if step_count % n == 0)
        self._storage_stride = 1 if stores_every_step else self.check_stride
        self._coordinates_per_shot = 2 * problem.positions.size * step_count // self._storage_stride
        shot_bytes = 4 * self._coordinates_per_shot
        if shot_bytes > _MAX_SHOT_BYTES:
            raise InputError(
                f"one trial path of {step_count:,} steps needs {shot_bytes / 2**30:.1f} GiB, "
                f"above the limit of {_MAX_SHOT_BYTES >> 30} GiB. Shorten the duration"
            )

    def split_into_chunks(self, shot_indices: Array) -> list[Array]:
        """Chunks that fit the memory limit, in whole SIMD batches where possible."""
        is_on_gpu = self._runner.dynamics.runs_on_gpu
        capacity = _MAX_GPU_COORDINATE_COUNT if is_on_gpu else MAX_CPU_COORDINATE_COUNT
        size = _SIMD_BATCH_SIZE * (capacity // self._coordinates_per_shot // _SIMD_BATCH_SIZE)
        if size == 0:
            max_size = _MAX_OVERSIZE_FACTOR * capacity // self._coordinates_per_shot
            size = min(max(max_size, 1), _SIMD_BATCH_SIZE)
        return [shot_indices[first : first + size] for first in range(0, len(shot_indices), size)]

    def launch_shots(self, x: Array, v: Array | None = None) -> Segments:
        """Shoots from positions (shots, atoms, 3). A `v` of None is drawn thermally."""
        runner, endpoints = self._runner, self._problem.endpoints
        if v is None:
            v = runner.run_dynamics(x, None, 0).velocities
        batch = runner.run_dynamics(
            np.concatenate([x, x]),
            np.concatenate([v, runner.reverse_velocities(x, v)]),
            self._problem.steps,
            stride=self._storage_stride,
        )
        positions, energies, kinetic_energies = (
            values.reshape(2, len(x), *values.shape[1:])
            for values in (batch.positions, batch.energies, batch.kinetic_energies)
        )
        kinetic_energies[1, :, 0] = kinetic_energies[0, :, 0]
        frame_stride = self.check_stride // self._storage_stride
        checked_positions = endpoints.molecule.select_solute(positions[:, :, ::frame_stride])
        labels = endpoints.label_states(checked_positions)
        return Segments(
            positions,
            energies,
            kinetic_energies,
            checked_positions,
            in_start_state=labels == START_LABEL,
            in_end_state=labels == END_LABEL,
        )
