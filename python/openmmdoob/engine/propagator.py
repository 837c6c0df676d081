"""The interface that advances walkers, on any device."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import to_numpy
from ..core.units import Array
from ..potentials.batched import BatchedForces
from .observables import Observables
from .segment import Segment
from .walkers import WalkerState

# The kernels count steps in 32 bits, and return a frame index as a float.
MAX_STEP_COUNT, MAX_FRAME_COUNT = 2**30, 2**24


def compute_frame_steps(step_count: int, stride: int) -> Array:
    """The steps that are stored as frames: every multiple of `stride`, and the last."""
    stride = min(stride, step_count or 1)
    return np.arange(0, step_count + stride, stride).clip(max=step_count)


@dataclass(frozen=True)
class Schedule:
    """The validated `step_count`, `stride` and `stop_labels` of one advance."""

    step_count: int
    stride: int
    stop_labels: frozenset[int]

    @cached_property
    def frame_steps(self) -> Array:
        return compute_frame_steps(self.step_count, self.stride)


class Propagator(ABC):
    """Integrates one Dynamics, and evaluates `observables` at each frame."""

    def __init__(self, forces: BatchedForces, observables: Observables | None) -> None:
        self.forces, self.observables = forces, observables or Observables(forces.atom_count)
        if self.observables.atom_count != forces.atom_count:
            raise ValueError(
                f"observables are for {self.observables.atom_count} atoms, but the System has "
                f"{forces.atom_count}"
            )

    def advance(
        self,
        state: WalkerState,
        step_count: int,
        stop_labels: Collection[int] = (),
        *,
        stride: int | None = None,
        record: Collection[str] = (),
    ) -> Segment:
        """Advances every walker by up to `step_count` steps. `state` is not modified.

        Args:
            stop_labels: the stop condition. If it is not empty, a walker stops at its first frame,
                the initial one included, that has one of these state labels or a NaN energy.
            stride: frames are at the multiples of this step and at the last. By default there are
                only the first and the last.
            record: "positions" and "velocities", if frames should include them.
        """
        if not set(stop_labels) <= set(range(len(self.observables.states))):
            raise ValueError(f"stop_labels {stop_labels} are not all indices of states")
        stride = max(1, min(stride or step_count, step_count))
        if step_count > min(MAX_STEP_COUNT, stride * (MAX_FRAME_COUNT - 1)):
            raise ValueError(
                f"step_count {step_count} at stride {stride} exceeds the limit of "
                f"{MAX_STEP_COUNT} steps or {MAX_FRAME_COUNT} frames"
            )
        schedule = Schedule(step_count, stride, frozenset(stop_labels))
        frame_steps = schedule.frame_steps
        buffers = self._allocate_buffers(len(state), len(frame_steps), record)
        last_frames = np.full(len(state), len(frame_steps) - 1)
        if stop_labels:
            buffers["last_frames"] = self._upload(last_frames, np.float32)
        if len(state):
            self._integrate(state, schedule, buffers)
        if stop_labels:
            last_frames = to_numpy(buffers["last_frames"]).astype(int)
        steps_taken = frame_steps[last_frames]
        self.forces.evaluations += self._count_evaluations(steps_taken, last_frames + 1)
        end_state = replace(
            state,
            positions=buffers["end_positions"],
            velocities=buffers["end_velocities"],
            step_counts=state.step_counts + steps_taken.astype(np.uint64),
        )
        return Segment(end_state, frame_steps, last_frames, buffers)

    def _allocate_buffers(
        self, walker_count: int, frame_count: int, record: Collection[str]
    ) -> dict[str, Any]:
        structure = self.forces.atom_count, 3
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(record, (frame_count, *structure))
        shapes |= {"end_positions": structure, "end_velocities": structure, "max_energies": ()}
        shapes |= {"energies": (frame_count,), "kinetic_energies": (frame_count,)}
        if not self.observables.is_empty:
            shapes["observations"] = frame_count, len(self.observables.variables) + 1
        buffers = {name: self._allocate((walker_count, *shape)) for name, shape in shapes.items()}
        return buffers | {"accumulators": self._upload(np.zeros((walker_count, 3)), np.float64)}

    def _allocate(self, shape: tuple[int, ...]) -> Any:
        """An uninitialized float32 array in the memory that `_integrate` uses."""
        return np.empty(shape, np.float32)

    def _upload(self, array: Any, dtype: type) -> Any:
        """`array` as a contiguous one in that memory. It is not copied if it is one already."""
        return np.ascontiguousarray(to_numpy(array), dtype)

    @abstractmethod
    def _integrate(self, state: WalkerState, schedule: Schedule, buffers: dict[str, Any]) -> None:
        """Fills `buffers`."""

    @abstractmethod
    def _count_evaluations(self, step_counts: Array, frame_counts: Array) -> int:
        """The force evaluations of walkers that took these numbers of steps and frames."""
