"""Selects the device on which dynamics runs, and verifies that device against the CPU."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import openmm

from ..core import hardware
from ..core.arrays import to_numpy
from ..core.errors import DeviceError
from ..core.random_streams import RandomStream
from ..core.units import Array
from .dynamics import Dynamics
from .walkers import WalkerState

Result = TypeVar("Result")

_PROBE_STEP_COUNT, _PROBE_TOLERANCE = 4, 1e-3
_MAX_PROBE_FORCE = 1e6  # kJ/mol/nm
# Below this size, a step in an OpenMM Context takes less time than a kernel launch.
_MIN_CONTEXT_ATOM_COUNT = 200
# One particle, as on an analytic potential, would leave all but one of a block's threads idle.
_MIN_KERNEL_ATOM_COUNT = 2
# For each Dynamics on the CPU, its verified copy on each device.
_VERIFIED: WeakKeyDictionary[Dynamics, dict[str, Dynamics]] = WeakKeyDictionary()


def select_device(
    dynamics: Dynamics, device: Any, move_to_device: Callable[[str], Result]
) -> Result:
    """Returns `move_to_device(device)`. None selects a GPU if one works and suits `dynamics`."""
    if device is not None:
        return move_to_device(hardware.validate_device(device))
    if _prefers_gpu(dynamics) and hardware.count_gpus():
        try:
            return move_to_device(hardware.validate_device("cuda"))
        except (RuntimeError, openmm.OpenMMException) as error:
            warnings.warn(f"Running on the CPU, since the GPU failed: {error}", stacklevel=4)
    return move_to_device(hardware.CPU)


def verify_on_device(dynamics: Dynamics, device: str, probe_positions: Array) -> Dynamics:
    """`dynamics` on `device`. Raises a DeviceError if it differs from the CPU's on the probe."""
    if device == hardware.CPU:
        return dynamics
    verified = _VERIFIED.setdefault(dynamics, {})
    if device not in verified:
        candidate = dynamics.to_device(device)
        expected = _run_probe(dynamics, probe_positions)
        # A steric clash amplifies rounding errors, so such a configuration verifies nothing.
        is_stable = np.abs(expected["forces"]).max(axis=(1, 2)) < _MAX_PROBE_FORCE
        is_stable &= np.isfinite(expected["velocities"]).all(axis=(1, 2))
        for name, actual in _run_probe(candidate, probe_positions).items():
            error = np.abs(actual[is_stable] - expected[name][is_stable]).max(initial=0)
            tolerance = _PROBE_TOLERANCE * (1 + np.abs(expected[name][is_stable]).max(initial=0))
            if not error <= tolerance:
                raise DeviceError(
                    f"{name} on {device} disagree with those on the CPU by {error:.3g}, which "
                    f"exceeds the tolerance of {tolerance:.3g}"
                )
        verified[device] = candidate
    return verified[device]


def _prefers_gpu(dynamics: Dynamics) -> bool:
    forces = dynamics.forces
    return forces.atom_count >= (
        _MIN_CONTEXT_ATOM_COUNT if forces.has_context_pool else _MIN_KERNEL_ATOM_COUNT
    )


def _run_probe(dynamics: Dynamics, positions: Array) -> dict[str, Array]:
    state = WalkerState.create(positions, 0, RandomStream.THERMALIZATION)
    segment = dynamics.create_propagator().advance(state, _PROBE_STEP_COUNT)
    energies, forces = dynamics.forces(positions)
    return {
        "energies": energies,
        "forces": forces,
        "velocities": to_numpy(segment.state.velocities),
    }
