"""Runs the kernels of `cuda/batch/` for one System's fused terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import to_numpy
from ...core.errors import DeviceError
from ...core.units import Array
from . import runtime
from .launch import BY_THREAD_BLOCK_SIZE, KernelVariant, configure_kernel

# One thread evaluates a whole configuration of up to this many atoms, if the batch has at least
# this many configurations per multiprocessor.
_MAX_BY_THREAD_ATOM_COUNT, _MIN_BY_THREAD_BATCH = 48, 64
_MAX_BLOCK_COUNT, _MAX_SCRATCH_BYTES = 2**20, 2**30
# A new kernel must match the CPU to this relative tolerance, unless a steric clash makes the
# results exceed the second value.
_TOLERANCE, _MAX_VERIFIED_MAGNITUDE = 0.02, 1e12


@dataclass(frozen=True)
class DeviceImage:
    """A layout and its tables on the device, with a copy of those bytes on the host."""

    tensor: Tensor
    host_bytes: bytes


class DeviceEvaluator:
    """One System's fused terms, in one precision, on one device.

    Args:
        host_evaluator: the C++ ForceEngine that holds the tables.
    """

    def __init__(
        self, host_evaluator: Any, atom_count: int, single_precision: bool, device: str
    ) -> None:
        self._host_evaluator, self._atom_count = host_evaluator, atom_count
        self._runtime = runtime.get_runtime(device)
        self.device = self._runtime.device
        self._single_precision = single_precision
        self._requirements = host_evaluator.compute_kernel_requirements()
        self._verified_variants: set[KernelVariant] = set()
        self._forces_image = self.upload_image(host_evaluator.create_image).tensor

    def evaluate(self, positions: Any, vectors: Any = None) -> tuple[Tensor, Tensor]:
        """Energies and forces. With `vectors`, Hessian-vector products replace the forces.

        It copies no tensor that is on the device already, and blocks only to verify a new kernel.
        """
        dtype = np.float32 if self._single_precision else np.float64
        x = self.upload(positions, dtype)
        v = x if vectors is None else self.upload(vectors, dtype)
        count, energies, outputs = len(x), x.new_empty(len(x)), torch.empty_like(x)
        if count == 0:
            return energies, outputs
        kernel, block_count = "FORCES_BY_BLOCK", count
        min_batch = _MIN_BY_THREAD_BATCH * self._runtime.multiprocessor_count
        if self._atom_count <= _MAX_BY_THREAD_ATOM_COUNT and count >= min_batch:
            kernel, block_count = "FORCES_BY_THREAD", -(-count // BY_THREAD_BLOCK_SIZE)
        variant = KernelVariant(kernel, self._single_precision, is_hessian=vectors is not None)
        addresses = [tensor.data_ptr() for tensor in (x, v, energies, outputs)]
        self._launch(variant, block_count, [self._forces_image.data_ptr(), count, *addresses])
        if x.is_cuda:  # this object may be deleted while another stream still reads its tables
            self._forces_image.record_stream(torch.cuda.current_stream(x.device))
        if variant not in self._verified_variants:
            self._verify(variant, *(to_numpy(tensor[:1]) for tensor in (x, v, outputs)))
        return energies, outputs

    def run_paths(
        self, layout: bytes, path_count: int, is_gaussian: bool, has_observables: bool
    ) -> None:
        """Runs the path kernel on a PathsLayout, and waits for it."""
        variant = KernelVariant("PATHS", is_gaussian=is_gaussian, has_observables=has_observables)
        tensor = self.upload(np.frombuffer(layout, np.uint8), np.uint8)
        cancel_flag = self._runtime.create_cancel_flag()
        self._launch(variant, path_count, [tensor.data_ptr(), cancel_flag.data_ptr()])
        self._runtime.wait(cancel_flag)

    def allocate(self, shape: tuple[int, ...], dtype: type) -> Tensor:
        return torch.empty(shape, dtype=_to_torch_dtype(dtype), device=self.device)

    def upload(self, array: Any, dtype: type) -> Tensor:
        """A contiguous tensor on the device. `array` is not copied if it is one already."""
        if isinstance(array, np.ndarray):
            array = torch.from_numpy(np.require(array, dtype, ["C", "W"]))
        return array.detach().to(self.device, _to_torch_dtype(dtype)).contiguous()

    def upload_image(self, create_image: Callable[[int], bytes]) -> DeviceImage:
        """`create_image` returns the image's bytes for a given base address."""
        tensor = self.allocate((len(create_image(0)),), np.uint8)
        host_bytes = create_image(tensor.data_ptr())
        tensor.copy_(torch.frombuffer(bytearray(host_bytes), dtype=torch.uint8))
        return DeviceImage(tensor, host_bytes)

    def _verify(self, variant: KernelVariant, x: Array, v: Array, actual: Array) -> None:
        if variant.is_hessian:
            expected = self._host_evaluator.compute_fused_hessian_vector(x, v)
        else:
            expected = self._host_evaluator.compute_forces(x)[1]
        magnitude, error = np.abs(expected).max(), np.abs(actual - expected).max()
        if magnitude < _MAX_VERIFIED_MAGNITUDE and not error <= _TOLERANCE * (1 + magnitude):
            raise DeviceError(
                f"the {variant.kernel} kernel on {self.device} disagrees with the CPU's by "
                f"{error:.3g}, in values up to {magnitude:.3g}"
            )
        self._verified_variants.add(variant)

    def _launch(self, variant: KernelVariant, block_count: int, arguments: list[int]) -> None:
        """Uses fewer blocks if their scratch memory would exceed its limit."""
        config = configure_kernel(
            variant, self._atom_count, self._requirements, self._runtime.shared_bytes
        )
        max_block_count = _MAX_SCRATCH_BYTES // max(1, config.global_bytes)
        block_count = max(1, min(block_count, _MAX_BLOCK_COUNT, max_block_count))
        scratch = self.allocate((block_count * config.global_bytes,), np.uint8)
        self._runtime.launch(
            config, block_count, [*arguments, scratch.data_ptr(), config.global_bytes]
        )


def _to_torch_dtype(dtype: type) -> torch.dtype:
    return getattr(torch, dtype.__name__)
