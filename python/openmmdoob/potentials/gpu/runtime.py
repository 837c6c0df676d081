"""Launches kernels on one GPU, on torch's current stream."""

import time
from functools import cache
from typing import Any

import numpy as np
import torch

from .compiler import call_cuda, compile_kernel, import_cuda
from .launch import KernelConfig

# A wait spins for this many seconds, and then sleeps for this many between polls.
_SPIN_DURATION, _POLL_INTERVAL = 1e-3, 5e-4


class CudaRuntime:
    """One GPU. Torch owns its context, its memory and its streams."""

    def __init__(self, name: str) -> None:
        self.device = torch.device(name)
        properties = torch.cuda.get_device_properties(self.device)
        self.multiprocessor_count: int = properties.multi_processor_count
        self._architecture = 10 * properties.major + properties.minor
        self._driver, self._kernels = import_cuda("bindings.driver"), dict[str, Any]()
        driver, handle = self._driver, call_cuda(self._driver.cuDeviceGet, self.device.index)
        self._context = call_cuda(driver.cuDevicePrimaryCtxRetain, handle)
        attribute = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        self.shared_bytes: int = call_cuda(driver.cuDeviceGetAttribute, attribute, handle)

    def launch(self, config: KernelConfig, block_count: int, arguments: list[int]) -> None:
        """Runs the source's `kernel`, every argument of which has 64 bits."""
        driver, stream = self._driver, torch.cuda.current_stream(self.device).cuda_stream
        values = np.array(arguments, np.uint64)
        pointers = values.ctypes.data + values.itemsize * np.arange(len(values), dtype=np.uint64)
        call_cuda(driver.cuCtxPushCurrent, self._context)  # a thread may not have used the GPU yet
        try:
            if config.source not in self._kernels:
                self._kernels[config.source] = self._load_kernel(config.source)
            shape = block_count, 1, 1, config.thread_count, 1, 1, config.shared_bytes
            kernel = self._kernels[config.source]
            call_cuda(driver.cuLaunchKernel, kernel, *shape, stream, pointers.ctypes.data, 0)
        finally:
            driver.cuCtxPopCurrent()

    def _load_kernel(self, source: str) -> Any:
        driver, attributes = self._driver, self._driver.CUfunction_attribute
        module = call_cuda(driver.cuModuleLoadData, compile_kernel(source, self._architecture))
        kernel = call_cuda(driver.cuModuleGetFunction, module, b"kernel")
        static_bytes = call_cuda(
            driver.cuFuncGetAttribute, attributes.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel
        )
        limit = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call_cuda(driver.cuFuncSetAttribute, kernel, limit, self.shared_bytes - static_bytes)
        return kernel

    def create_cancel_flag(self) -> torch.Tensor:
        """An int on the device, which a running kernel polls."""
        return torch.zeros(1, dtype=torch.int32, device=self.device)

    def wait(self, cancel_flag: torch.Tensor) -> None:
        """Waits until the stream is idle. An exception sets `cancel_flag` to end the kernel."""
        stream, start_time = torch.cuda.current_stream(self.device), time.monotonic()
        try:
            while not stream.query():
                if time.monotonic() - start_time > _SPIN_DURATION:
                    time.sleep(_POLL_INTERVAL)
        except BaseException:
            # A copy on another stream needs no multiprocessor, so it overtakes the kernel.
            with torch.cuda.stream(torch.cuda.Stream(self.device)):
                cancel_flag.copy_(torch.ones(1, dtype=cancel_flag.dtype, device="cpu"))
            stream.synchronize()
            raise


@cache
def get_runtime(name: str) -> CudaRuntime:
    return CudaRuntime(name)
