"""Selects an OpenMM platform, and creates the Contexts that evaluate forces on it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import openmm

from ..core.errors import DeviceError
from ..core.hardware import CPU, get_platforms
from ..core.native import native
from ..core.units import Array
from .system_properties import has_virtual_sites, read_box

# Below this size, the overhead of the CPU platform exceeds its gain over Reference.
_MIN_CPU_PLATFORM_ATOM_COUNT = 200


def create_contexts(
    system: openmm.System, thread_count: int, single_precision: bool, device: str = CPU
) -> list[openmm.Context]:
    """One Context per thread on the CPU. A GPU gets only one, to limit its memory use."""
    platform, properties = select_platform(system, single_precision, device)
    # Unlike the stochastic integrators, this one does not reseed OpenMM's global random generator.
    return [
        openmm.Context(system, openmm.VerletIntegrator(0.0), platform, properties)
        for _ in range(thread_count if device == CPU else 1)
    ]


def select_platform(
    system: openmm.System, single_precision: bool, device: str = CPU
) -> tuple[openmm.Platform, dict[str, str]]:
    """A platform and its properties. On the CPU: one thread, and Reference for double precision."""
    platforms = get_platforms()
    if device != CPU:
        if "CUDA" not in platforms:
            raise DeviceError(
                f"on device {device!r}, this System's forces need OpenMM's CUDA platform, which "
                "'pip install openmm[cuda13]' adds"
            )
        precision = "mixed" if single_precision else "double"
        return platforms["CUDA"], {"DeviceIndex": device.partition(":")[2], "Precision": precision}
    prefers_cpu = single_precision and system.getNumParticles() >= _MIN_CPU_PLATFORM_ATOM_COUNT
    if prefers_cpu and "CPU" in platforms and not _has_incomplete_cpu_neighbor_list(system):
        return platforms["CPU"], {"Threads": "1"}
    native.validate_reference_neighbor_list(system)
    return platforms["Reference"], {}


def compute_virtual_sites(system: openmm.System, positions: Array) -> Array:
    """`positions` (..., atoms, 3) in nm, with each virtual site computed from its parent atoms."""
    if not has_virtual_sites(system):
        return positions
    (context,) = create_contexts(system, 1, single_precision=False)
    configurations = []
    for x in positions.reshape(-1, *positions.shape[-2:]):
        context.setPositions(x)
        context.computeVirtualSites()
        configurations.append(context.getState(getPositions=True).getPositions(asNumpy=True)._value)
    return np.reshape(configurations, positions.shape)


@contextmanager
def preserve_random_state() -> Iterator[None]:
    """Restores the generator of all Reference Contexts, which a barostat or thermostat reseeds."""
    random_state = native.get_reference_random_state()
    try:
        yield
    finally:
        if native.get_reference_random_state() != random_state:
            native.set_reference_random_state(random_state)


def _has_incomplete_cpu_neighbor_list(system: openmm.System) -> bool:
    """Before OpenMM 8.6, the CPU platform omits pairs in triclinic boxes."""
    version = tuple(map(int, openmm.version.short_version.split(".")[:2]))
    return (
        version < (8, 6)
        and system.usesPeriodicBoundaryConditions()
        and bool(np.tril(read_box(system), -1).any())
    )
