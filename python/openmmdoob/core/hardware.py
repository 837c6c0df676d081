"""Detects the machine's OpenMM platforms, threads, memory and GPUs."""

import ctypes
import os
import re
import sys
from typing import Any

import openmm

from .errors import InputError
from .validation import validate_integer

CPU = "cpu"
MAX_THREADS = 4096


def get_platforms() -> dict[str, openmm.Platform]:
    platforms = map(openmm.Platform.getPlatform, range(openmm.Platform.getNumPlatforms()))
    return {platform.getName(): platform for platform in platforms}


def get_default_thread_count() -> int:
    """OPENMM_CPU_THREADS if it is set, or else OpenMM's default, limited by CPU affinity."""
    if setting := os.environ.get("OPENMM_CPU_THREADS"):
        return validate_integer(
            int(setting) if setting.isdigit() else setting, "OPENMM_CPU_THREADS", 1, MAX_THREADS
        )
    core_count, platform = len(os.sched_getaffinity(0)), get_platforms().get("CPU")
    return (
        min(core_count, max(1, int(platform.getPropertyDefaultValue("Threads"))))
        if platform
        else core_count
    )


def get_physical_memory_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def count_gpus() -> int:
    """The number of GPUs that torch can use. Without a visible GPU it does not import torch."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    if driver.cuInit(0) != 0:  # as on a cluster's CPU node, which has the driver but no device
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def validate_device(device: Any) -> str:
    """Returns "cpu", or "cuda:" followed by the device index."""
    match = re.fullmatch(r"(cpu)|cuda(?::(\d+))?", str(device))
    if not match:
        raise InputError(f"device must be 'cpu', 'cuda' or such as 'cuda:1', not {device!r}")
    if match[1]:
        return CPU
    gpu_count, torch = count_gpus(), sys.modules.get("torch")
    current_index = torch.cuda.current_device() if torch and torch.cuda.is_initialized() else 0
    if (index := int(match[2] or current_index)) >= gpu_count:
        raise InputError(f"cannot use the device {device!r}: torch finds {gpu_count} CUDA devices")
    return f"cuda:{index}"
