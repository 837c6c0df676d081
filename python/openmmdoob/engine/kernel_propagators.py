"""The propagators that run `cuda/paths/`: on SIMD lanes, or on CUDA thread blocks."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from ..core.native import native
from ..core.units import Array
from ..potentials.batched import BatchedForces
from .observables import Observables
from .propagator import Propagator, Schedule
from .walkers import WalkerState


class KernelPropagator(Propagator):
    """Launches a C++ PathJob.

    Args:
        settings: the integrator's parameters, as the PathJob reads them.
        control: a model's guide or feedback law with its "step_count", or empty.
    """

    def __init__(
        self,
        forces: BatchedForces,
        observables: Observables | None,
        settings: dict[str, Any],
        control: dict[str, Any],
    ) -> None:
        super().__init__(forces, observables)
        self._settings, self._control = settings, control

    @cached_property
    def job(self) -> Any:
        evaluator = self.forces.get_host_evaluator(single_precision=True)
        tables = self.observables.native_tables
        return native.PathJob(evaluator, self._settings, self._control, tables)

    def __getstate__(self) -> dict[str, Any]:
        """Omits the cached properties, which hold C++ objects and device memory."""
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    def _integrate(self, state: WalkerState, schedule: Schedule, buffers: dict[str, Any]) -> None:
        if tuple(state.positions.shape) != (len(state), self.forces.atom_count, 3):
            raise ValueError(
                f"positions have shape {tuple(state.positions.shape)}, expected "
                f"({len(state)}, {self.forces.atom_count}, 3)"
            )
        inputs = {
            "start_positions": self._upload(state.positions, np.float32),
            "noise_indices": self._upload(state.noise_indices.view(np.int32), np.int32),
            "step_offsets": self._upload(state.step_counts.view(np.int64), np.int64),
        }
        if state.velocities is not None:
            inputs["start_velocities"] = self._upload(state.velocities, np.float32)
        if (gains := self._control.get("gains")) is not None:
            gains = np.broadcast_to(gains, (len(state), *gains.shape[-2:]))
            inputs["gains"] = self._upload(gains, np.float32)
        parameters = {
            "walker_count": len(state),
            "seed": state.seed,
            "stream": int(state.stream),
            "step_count": schedule.step_count,
            "frame_stride": schedule.stride,
            "stop_mask": sum(1 << label for label in schedule.stop_labels),
        }
        self._launch(parameters, inputs | buffers)

    def _count_evaluations(self, step_counts: Array, frame_counts: Array) -> int:
        return int((step_counts + 1).sum()) if self._settings["evaluates_energies"] else 0

    @abstractmethod
    def _launch(self, parameters: dict[str, int], arrays: dict[str, Any]) -> None:
        """Runs the kernel to completion."""


class SimdPropagator(KernelPropagator):
    """One walker per SIMD lane. The kernel calls OpenMM Contexts for forces that are not fused."""

    def _launch(self, parameters: dict[str, int], arrays: dict[str, Any]) -> None:
        self.job.run(parameters | {name: array.ctypes.data for name, array in arrays.items()})


class CudaPropagator(KernelPropagator):
    """One walker per thread block. The tables are uploaded once, and the state stays on the GPU."""

    @cached_property
    def _evaluator(self) -> Any:
        return self.forces.get_device_evaluator(True, self.forces.device)

    @cached_property
    def _image(self) -> Any:
        return self._evaluator.upload_image(self.job.create_image)

    def _allocate(self, shape: tuple[int, ...]) -> Any:
        return self._evaluator.allocate(shape, np.float32)

    def _upload(self, array: Any, dtype: type) -> Any:
        return self._evaluator.upload(array, dtype)

    def _launch(self, parameters: dict[str, int], arrays: dict[str, Any]) -> None:
        addresses = {name: tensor.data_ptr() for name, tensor in arrays.items()}
        self._evaluator.run_paths(
            self.job.create_launch_layout(self._image.host_bytes, parameters | addresses),
            parameters["walker_count"],
            is_gaussian=self.job.is_gaussian,
            has_observables=not self.observables.is_empty,
        )
