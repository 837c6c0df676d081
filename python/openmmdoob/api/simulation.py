"""Unbiased dynamics of many replicas of a System."""

import warnings
import zlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import openmm
from openmm import unit

from ..core.errors import InputError
from ..core.hardware import get_physical_memory_bytes
from ..core.random_streams import RandomStream
from ..core.units import Array, to_array
from ..core.validation import validate_integer, validate_range, validate_seed, validate_system_type
from ..engine.device_selection import select_device, verify_on_device
from ..engine.dynamics import Dynamics
from ..engine.propagator import MAX_FRAME_COUNT, MAX_STEP_COUNT, compute_frame_steps
from ..engine.recording import record_trajectory
from ..engine.walkers import WalkerState
from ..potentials.system_properties import BAROSTATS, read_constraints
from ..problem import ranges
from ..problem.validation import check_integrator, check_system_size

# A replica has diverged if its temperature exceeds this multiple of the thermostat's, or of room
# temperature (K) if that is higher. Relaxing an unminimized structure stays well below it.
_DIVERGENCE_FACTOR, _ROOM_TEMPERATURE = 1000, 300
# A constrained distance of this multiple of its length cannot be a thermal or rounding error.
_MAX_CONSTRAINT_STRETCH = 2


@dataclass(frozen=True, eq=False, repr=False)
class ReplicaBatch:
    """The result of `simulate_batch`, in single precision.

    Attributes:
        times: (frames,) in ps.
        positions: (replicas, frames, atoms, 3) in nm. They are not wrapped into a periodic box.
        velocities: the same shape in nm/ps. As in OpenMM, they lag the positions by half a step.
        energies: (replicas, frames), the potential energy in kJ/mol.
        temperatures: (replicas, frames), the kinetic temperature in K.
        has_diverged: (replicas,), whether a frame is not finite or far too hot. The results of such
            a replica are meaningless.
        device: the device that ran the replicas.
    """

    times: Array
    positions: Array
    velocities: Array
    energies: Array
    temperatures: Array
    has_diverged: Array
    device: str

    def __repr__(self) -> str:
        replica_count, frame_count, atom_count, _ = self.positions.shape
        return (
            f"ReplicaBatch(replicas={replica_count}, frames={frame_count}, atoms={atom_count}, "
            f"duration={self.times[-1]:g} ps)"
        )


def simulate_batch(
    system: openmm.System,
    positions: Any,
    step_count: int,
    temperature: Any = 300,
    friction: Any = 1,
    step_size: Any = 0.002,
    stride: int | None = None,
    velocities: Any = None,
    seed: int = 0,
    device: Any = None,
) -> ReplicaBatch:
    """Runs independent replicas of LangevinMiddle dynamics at constant volume.

    A replica's noise depends on `seed`, its index and its initial state. A call that continues
    from the last frame of another therefore gets new noise, even with the same seed.
    Arguments are OpenMM quantities, or plain numbers in nm, ps and K.

    Args:
        system: any System without a barostat. A periodic one runs in its default box.
        positions: (replicas, atoms, 3), or (atoms, 3) for one replica.
        stride: frames are at the multiples of this step and at the last. By default there are only
            the first and the last.
        velocities: with the shape of `positions`. By default they are drawn at `temperature`.
        device: "cpu" or a CUDA device; by default a GPU if there is one.
    """
    _validate_system(system)
    step_count = validate_integer(step_count, "step_count", 0, MAX_STEP_COUNT)
    stride = max(1, step_count) if stride is None else validate_integer(stride, "stride", 1)
    temperature = validate_range(temperature, unit.kelvin, "temperature", ranges.TEMPERATURE_RANGE)
    friction = validate_range(friction, unit.picosecond**-1, "friction", ranges.FRICTION_RANGE)
    step_size = ranges.validate_step_size(step_size, 2, friction)
    state = _create_walkers(system.getNumParticles(), positions, velocities, validate_seed(seed))
    _check_constraints(system, state.positions)
    _check_frame_memory(state, -(-step_count // stride) + 1)

    dynamics = Dynamics(system, temperature, friction, step_size)
    move_to_device = partial(verify_on_device, dynamics, probe_positions=state.positions[:2])
    dynamics = select_device(dynamics, device, move_to_device)
    frames = record_trajectory(dynamics, state, step_count, stride)
    temperatures = dynamics.compute_temperatures(frames["kinetic_energies"])
    has_diverged = temperatures > _DIVERGENCE_FACTOR * max(temperature, _ROOM_TEMPERATURE)
    has_diverged |= ~np.isfinite(frames["energies"]) | ~np.isfinite(frames["kinetic_energies"])
    batch = ReplicaBatch(
        times=step_size * compute_frame_steps(step_count, stride),
        positions=frames["positions"],
        velocities=frames["velocities"],
        energies=frames["energies"],
        temperatures=temperatures,
        has_diverged=has_diverged.any(axis=1),
        device=dynamics.forces.device,
    )
    if diverged_count := batch.has_diverged.sum():
        warnings.warn(
            f"{diverged_count:,} of {len(state):,} replicas diverged. Make the molecules whole "
            f"and minimize the positions, or reduce step_size from {step_size:g} ps",
            stacklevel=2,
        )
    return batch


def _validate_system(system: Any) -> None:
    validate_system_type(system)
    check_system_size(system)
    check_integrator(system)
    for force in system.getForces():
        if isinstance(force, BAROSTATS) and force.getFrequency() > 0:
            raise InputError(
                f"system has a {type(force).__name__}, but replicas run at constant volume. Remove "
                "it, and set the equilibrated box with system.setDefaultPeriodicBoxVectors"
            )


def _create_walkers(atom_count: int, positions: Any, velocities: Any, seed: int) -> WalkerState:
    x, v = _validate_vectors(positions, "positions", unit.nanometer, atom_count), None
    checksums = [zlib.crc32(replica) for replica in x]
    if velocities is not None:
        v = _validate_vectors(
            velocities, "velocities", unit.nanometer / unit.picosecond, atom_count
        )
        if v.shape != x.shape:
            raise InputError(f"velocities are for {len(v)} replicas, but positions for {len(x)}")
        checksums = list(map(zlib.crc32, v, checksums))
    # Each initial state selects its own range of the noise counter, longer than any one call.
    step_counts = np.array(checksums, np.uint64) * np.uint64(MAX_STEP_COUNT)
    return replace(WalkerState.create(x, seed, RandomStream.REPLICAS, v), step_counts=step_counts)


def _validate_vectors(vectors: Any, name: str, units: unit.Unit, atom_count: int) -> Array:
    """Returns a contiguous float32 array (replicas, atoms, 3) in `units`."""
    array = to_array(vectors, units, name)
    if array.shape[-2:] != (atom_count, 3) or array.ndim > 3 or array.size == 0:
        raise InputError(f"{name} have shape {array.shape}, expected (replicas, {atom_count}, 3)")
    array = array.reshape(-1, atom_count, 3)
    for replica, atom, _ in np.argwhere(~(np.abs(array) <= np.finfo(np.float32).max))[:1]:
        raise InputError(
            f"{name} of replica {replica} are not finite in single precision: atom {atom} has "
            f"{array[replica, atom]}"
        )
    return np.ascontiguousarray(array, np.float32)


def _check_constraints(system: openmm.System, positions: Array) -> None:
    constraints = np.reshape(read_constraints(system), (-1, 3))
    (first_atoms, second_atoms), lengths = constraints[:, :2].T.astype(int), constraints[:, 2]
    distances = np.linalg.norm(positions[:, first_atoms] - positions[:, second_atoms], axis=-1)
    for replica, index in np.argwhere(distances > _MAX_CONSTRAINT_STRETCH * lengths)[:1]:
        raise InputError(
            f"in positions of replica {replica}, atoms {first_atoms[index]} and "
            f"{second_atoms[index]} are {distances[replica, index]:.3f} nm apart, but are "
            f"constrained to {lengths[index]:.3f} nm. Positions must be in nm and in the System's "
            "atom order, with whole molecules"
        )


def _check_frame_memory(state: WalkerState, frame_count: int) -> None:
    required_bytes = frame_count * (2 * state.positions.nbytes + 12 * len(state))
    if required_bytes > get_physical_memory_bytes() / 2 or frame_count > MAX_FRAME_COUNT:
        raise InputError(
            f"{len(state):,} replicas of {frame_count:,} frames need {required_bytes / 2**30:,.1f} "
            f"GiB. The limits are half of this machine's memory and {MAX_FRAME_COUNT:,} frames. "
            "Raise stride"
        )
