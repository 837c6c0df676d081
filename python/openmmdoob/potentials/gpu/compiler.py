"""Compiles kernels with NVRTC, which needs no CUDA toolkit, and caches them on disk."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import torch

from ...core.errors import DeviceError


def import_cuda(name: str) -> Any:
    """Imports a module of the optional `cuda` packages."""
    try:
        return import_module(f"cuda.{name}")
    except ImportError as error:
        raise _create_installation_error(error) from error


def call_cuda(function: Any, *arguments: Any) -> Any:
    """Calls a function of cuda.bindings, checks its status, and returns its first result."""
    try:
        status, *results = function(*arguments)
    except RuntimeError as error:  # the library or the function was not found
        raise _create_installation_error(error) from error
    if status:
        raise DeviceError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None


@cache
def compile_kernel(source: str, architecture: int) -> bytes:
    """A cubin or PTX. Compiling takes seconds, so it runs in a thread that Ctrl-C can abandon."""
    executor = ThreadPoolExecutor(1)
    try:
        return executor.submit(_compile, source, architecture).result()
    finally:
        executor.shutdown(wait=False)


def choose_target(architecture: int, supported: list[int]) -> str:
    """Machine code if NVRTC supports the GPU, and otherwise PTX, which the driver compiles."""
    if architecture in supported:
        return f"sm_{architecture}"
    if architecture < min(supported):
        raise DeviceError(
            f"this GPU has compute capability {architecture / 10}, but NVRTC needs at least "
            f"{min(supported) / 10}. Install a torch that is built for an older CUDA"
        )
    return f"compute_{max(a for a in supported if a < architecture)}"


def _compile(source: str, architecture: int) -> bytes:
    core, nvrtc = import_cuda("core"), import_cuda("bindings.nvrtc")
    target = choose_target(architecture, call_cuda(nvrtc.nvrtcGetSupportedArchs))
    options = core.ProgramOptions(
        arch=target,
        std="c++17",
        device_as_default_execution_space=True,
        prec_div=False,
        prec_sqrt=False,
        ftz=True,
    )
    program = core.Program(source, "c++", options)
    code_type = "cubin" if target.startswith("sm_") else "ptx"
    try:
        with suppress(OSError):  # the cache directory may be read-only or full
            disk_cache = import_cuda("core.utils").FileStreamProgramCache()
            return bytes(program.compile(code_type, cache=disk_cache).code)
        return bytes(program.compile(code_type).code)
    except Exception as error:  # cuda.core does not export the type of NVRTC's errors
        raise DeviceError(f"NVRTC cannot compile for {target}: {error}") from error


def _create_installation_error(error: Exception) -> DeviceError:
    """The bindings must match torch's CUDA version, because torch supplies their NVRTC."""
    major_version = (torch.version.cuda or "13").partition(".")[0]
    return DeviceError(f"a GPU needs 'pip install openmm-doob[cuda{major_version}]' ({error})")
