"""A System's energies and forces for many configurations in one call."""

import copy
import pickle
import warnings
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import openmm
from array_api_compat import is_torch_array

from ..core import hardware
from ..core.arrays import convert_like, to_numpy
from ..core.errors import InputError
from ..core.native import native
from ..core.units import Array, to_nanometers
from ..core.validation import validate_integer, validate_system_type
from .contexts import create_contexts
from .ewald import read_ewald
from .subsystems import create_subsystem
from .system_properties import BAROSTATS, has_virtual_sites
from .tables import Tables, merge_tables
from .terms import read_terms
from .validation import validate_system
from .verification import is_copyable, is_fused_kernel_accurate

# These act on the dynamics and have no energy.
_NON_POTENTIAL_TYPES = (openmm.AndersenThermostat, openmm.CMMotionRemover, *BAROSTATS)
# The maximum displacement of an atom in a central difference, in nm.
_DIFFERENCE_STEP = 2e-5
_CHUNK_ELEMENT_COUNT = 2**18


class BatchedForces:
    """Energies (kJ/mol) and forces (kJ/mol/nm) of a System, for batches of configurations.

    The forces of the standard force fields are fused into one kernel, after each is verified
    against OpenMM. Every other force runs in a pool of OpenMM Contexts. `repr` lists where each
    runs. Create a new instance after changing the System.

    Args:
        system: any OpenMM System. A periodic one is evaluated in its default box.
        threads: by default OpenMM's Threads property, or else every core that the process may use.
        device: "cpu" or a CUDA device, for the fused forces and the pool. The fused forces of a
            CUDA tensor are computed on the tensor's device, regardless of this argument.

    Attributes:
        fused: the names of the forces that are fused.
        meshed: the name of the force that the PME kernels run, if any. In double precision or on a
            GPU, it too runs in Contexts.
        pooled: the names of the forces that run in Contexts.
    """

    def __init__(
        self, system: openmm.System, threads: int | None = None, device: Any = "cpu"
    ) -> None:
        validate_system_type(system)
        self.atom_count: int = system.getNumParticles()
        if self.atom_count == 0:
            raise InputError("the System has no particles")
        self._requested_threads = (
            None
            if threads is None
            else validate_integer(threads, "threads", 1, hardware.MAX_THREADS)
        )
        self.threads = self._requested_threads or hardware.get_default_thread_count()
        self.device = hardware.validate_device(device)
        parameters = validate_system(system, self.device)
        self._counter = [0]
        self.periodic: bool = system.usesPeriodicBoundaryConditions()
        self.fused: list[str] = []
        self.meshed: list[str] = []
        self._tables: Tables = {}
        self._ewald_tables: Tables = {}
        self._pooled_system: openmm.System | None = system
        self._pooled_system_without_ewald: openmm.System | None = None
        pooled_forces = [f for f in system.getForces() if not isinstance(f, _NON_POTENTIAL_TYPES)]
        self._is_copyable = is_copyable(system)
        if self._is_copyable:  # otherwise the System cannot be split
            pooled_forces = self._partition_forces(system, pooled_forces, parameters)
        self.pooled: list[str] = [force.getName() for force in pooled_forces]
        self._evaluators: dict[tuple[Any, ...], Any] = {}
        # Creating the Contexts makes OpenMM report an invalid force now.
        self.get_host_evaluator(single_precision=bool(self._ewald_tables), fused=not self.is_on_gpu)

    @property
    def evaluations(self) -> int:
        """The number of force evaluations so far, including those of dynamics."""
        return self._counter[0]

    @evaluations.setter
    def evaluations(self, count: int) -> None:
        self._counter[0] = count

    @property
    def has_context_pool(self) -> bool:
        return self._pooled_system is not None

    @property
    def may_use_openmm_pme(self) -> bool:
        """Whether an evaluation can start OpenMM's FFT threads, which do not survive a fork."""
        return self.periodic and self.has_context_pool

    @property
    def is_on_gpu(self) -> bool:
        return self.device != hardware.CPU

    @property
    def cost_microseconds(self) -> float:
        """The single-core time of one evaluation, estimated from the term counts."""
        evaluator = self.get_host_evaluator(single_precision=True, pooled=False)
        return evaluator.estimate_microseconds(self.periodic, bool(self.pooled))

    @property
    def tensor_device(self) -> Any:
        """The torch device on which inputs need no copy."""
        if not self.is_on_gpu:
            return self.device
        return self.get_device_evaluator(single_precision=True, device=self.device).device

    def __call__(self, positions: Any) -> tuple[Any, Any]:
        """Energies (batch,) and forces (batch, atoms, 3) at positions (batch, atoms, 3) in nm.

        The results have the input's type, precision and device. Torch tensors are differentiable,
        through the forces as well as the energies. Any number of batch dimensions is accepted.
        """
        x = self._validate_array(positions, "positions")
        if is_torch_array(x):
            return _import_autograd().compute_differentiable_forces(self, x)
        return self.evaluate(x)

    def evaluate(self, x: Any) -> tuple[Any, Any]:
        """Like `__call__`, without validating `x` and without automatic differentiation."""
        batch = x.reshape(-1, self.atom_count, 3)
        self.evaluations += len(batch)
        single_precision = x.itemsize == 4
        if not self._uses_gpu(x):
            results = self.get_host_evaluator(single_precision).compute_forces(to_numpy(batch))
        else:
            results = self._get_device_evaluator_for(x).evaluate(batch)
            if self.has_context_pool:
                pool = self.get_host_evaluator(single_precision, fused=False)
                pooled = pool.compute_forces(to_numpy(batch))
                results = [a + convert_like(a, b) for a, b in zip(results, pooled, strict=True)]
        energies, forces = results[0].reshape(x.shape[:-2]), results[1].reshape(x.shape)
        return convert_like(x, energies), convert_like(x, forces)

    def hessian_vector(self, positions: Any, vectors: Any) -> Any:
        """Each configuration's Hessian times its vector.

        Fused terms are differentiated exactly, and pooled ones by a central difference.
        """
        x = self._validate_array(positions, "positions")
        v = self._validate_array(vectors, "vectors")
        if x.shape != v.shape:
            raise InputError(f"vectors have shape {v.shape}, but positions have {x.shape}")
        batch, v = x.reshape(-1, self.atom_count, 3), v.reshape(-1, self.atom_count, 3)
        self.evaluations += len(batch) * (3 if self.has_context_pool else 1)
        if self._uses_gpu(x):
            products = self._get_device_evaluator_for(x).evaluate(batch, v)[1]
        else:
            evaluator = self.get_host_evaluator(single_precision=x.itemsize == 4)
            products = evaluator.compute_fused_hessian_vector(to_numpy(batch), to_numpy(v))
        for chunk in self._split_batch(len(batch)) if self.has_context_pool else ():
            pooled = self._compute_central_difference(to_numpy(batch[chunk]), to_numpy(v[chunk]))
            products[chunk] += convert_like(products, pooled)
        return convert_like(x, products.reshape(x.shape))

    def hessian(self, positions: Any) -> Any:
        """(batch, 3 × atoms, 3 × atoms), at the cost of one product for each coordinate."""
        x, size = self._validate_array(positions, "positions"), 3 * self.atom_count
        batch = x.reshape(-1, self.atom_count, 3)
        shape = len(batch) * size, self.atom_count, 3
        rows = x.new_empty(shape) if is_torch_array(x) else np.empty(shape, x.dtype)
        for chunk in self._split_batch(len(rows)):
            configuration, coordinate = np.divmod(np.arange(chunk.start, chunk.stop), size)
            basis = (np.arange(size) == coordinate[:, None]).astype(np.float32)
            rows[chunk] = self.hessian_vector(
                batch[configuration], basis.reshape(-1, self.atom_count, 3)
            )
        return rows.reshape(*x.shape[:-2], size, size)

    def get_host_evaluator(
        self, single_precision: bool, fused: bool = True, pooled: bool = True
    ) -> Any:
        """The C++ ForceEngine in one precision, for the fused forces, the pooled ones or both."""
        pooled = pooled and self.has_context_pool
        key = single_precision, fused, pooled
        if key not in self._evaluators:
            tables = self._tables if fused else {}
            system = self._pooled_system if pooled else None
            if pooled and single_precision and self._ewald_tables and not self.is_on_gpu:
                tables, system = tables | self._ewald_tables, self._pooled_system_without_ewald
            contexts = []
            if system is not None:
                contexts = create_contexts(system, self.threads, single_precision, self.device)
            engine_type = native.SingleForceEngine if single_precision else native.DoubleForceEngine
            self._evaluators[key] = engine_type(self.atom_count, tables, contexts, self.threads)
        return self._evaluators[key]

    def get_device_evaluator(self, single_precision: bool, device: str) -> Any:
        """The DeviceEvaluator of the fused forces."""
        if (single_precision, device) not in self._evaluators:
            from .gpu.evaluator import DeviceEvaluator

            host = self.get_host_evaluator(single_precision, pooled=False)
            self._evaluators[single_precision, device] = DeviceEvaluator(
                host, self.atom_count, single_precision, device
            )
        return self._evaluators[single_precision, device]

    def to_device(self, device: str) -> "BatchedForces":
        """A copy on another device, with a separate evaluation counter."""
        result = copy.copy(self)
        result.device, result._counter = device, [0]
        if device == self.device:
            result._evaluators = self._evaluators
        return result

    def with_terms(self, tables: Tables, share_counter: bool = False) -> "BatchedForces":
        """A copy with additional bonded or custom terms, and by default a separate counter."""
        result, merged_tables = copy.copy(self), merge_tables(self._tables, tables)
        assert merged_tables is not None, "bonded and custom terms merge with any tables"
        result._tables, result._counter = merged_tables, self._counter if share_counter else [0]
        return result

    def __repr__(self) -> str:
        instruction_set = native.get_instruction_set()
        fused = f"on {self.device}" if self.is_on_gpu else f"in SIMD ({instruction_set})"
        pooled = f"in OpenMM Contexts on {self.device}"
        mesh = pooled if self.is_on_gpu else "in the PME kernels"
        backends = [(f"fused {fused}", self.fused), (mesh, self.meshed), (pooled, self.pooled)]
        lines = [f"\n  {backend}: {', '.join(names)}" for backend, names in backends if names]
        return f"Forces of {self.atom_count} atoms{''.join(lines)}"

    def __getstate__(self) -> dict[str, Any]:
        if not self._is_copyable:
            raise pickle.PicklingError(
                "OpenMM cannot serialize one of the System's forces, or its copy has another energy"
            )
        return self.__dict__ | {"_evaluators": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The default thread count is that of the process that unpickles."""
        self.__dict__ = state | {
            "threads": state["_requested_threads"] or hardware.get_default_thread_count()
        }

    def __copy__(self) -> "BatchedForces":
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__ | {"_evaluators": {}}
        return other

    def _partition_forces(
        self, system: openmm.System, forces: list[openmm.Force], parameters: dict[str, float]
    ) -> list[openmm.Force]:
        """Assigns forces to the fused kernels and the PME kernels. Returns those that remain."""
        if has_virtual_sites(system):  # the kernels do not compute their positions
            self._pooled_system = create_subsystem(system, forces, parameters)
            return forces
        forces = [force for force in forces if not self._try_fusing(system, force)]
        self._pooled_system = create_subsystem(system, forces, parameters) if forces else None
        # The PME kernels serve single precision on the CPU. Other cases pool that force too.
        for force in forces:
            if tables := read_ewald(system, force):
                self._ewald_tables, self.meshed = tables, [force.getName()]
                self.evaluations += 2
                if forces := [other for other in forces if other is not force]:
                    self._pooled_system_without_ewald = create_subsystem(system, forces, parameters)
                break
        return forces

    def _try_fusing(self, system: openmm.System, force: openmm.Force) -> bool:
        tables = read_terms(force)
        merged_tables = None if tables is None else merge_tables(self._tables, tables)
        if tables is None or merged_tables is None:
            return False
        self.evaluations += 2
        if not is_fused_kernel_accurate(create_subsystem(system, [force]), tables):
            warnings.warn(
                f"The fused kernel for {force.getName()} disagrees with OpenMM, "
                "so OpenMM computes that force.",
                stacklevel=2,
            )
            return False
        self._tables = merged_tables
        self.fused.append(force.getName())
        return True

    def _validate_array(self, positions: Any, name: str) -> Any:
        x: Any = positions if is_torch_array(positions) else to_nanometers(positions, name)
        if is_torch_array(x) and not (x.is_floating_point() and x.itemsize >= 4):
            raise InputError(f"{name} must be float32 or float64, not {x.dtype}")
        if x.shape[-2:] != (self.atom_count, 3):
            raise InputError(
                f"{name} must have shape (batch, {self.atom_count}, 3), not {tuple(x.shape)}"
            )
        return x

    def _uses_gpu(self, x: Any) -> bool:
        return self.is_on_gpu or getattr(x, "is_cuda", False)

    def _get_device_evaluator_for(self, x: Any) -> Any:
        device = str(x.device) if getattr(x, "is_cuda", False) else self.device
        return self.get_device_evaluator(x.itemsize == 4, device)

    def _split_batch(self, count: int) -> list[slice]:
        size = max(64, _CHUNK_ELEMENT_COUNT // (3 * self.atom_count))
        return [slice(first, min(first + size, count)) for first in range(0, count, size)]

    def _compute_central_difference(self, x: Array, v: Array) -> Array:
        max_component = np.abs(v).max(axis=(1, 2), keepdims=True).astype(np.float64)
        step = _DIFFERENCE_STEP / np.where(max_component > 0, max_component, 1)
        pool = self.get_host_evaluator(single_precision=False, fused=False)
        backward_forces = pool.compute_forces(x - step * v)[1]
        forward_forces = pool.compute_forces(x + step * v)[1]
        return (backward_forces - forward_forces) / (2 * step)


@cache
def _import_autograd() -> Any:
    return import_module(".autograd", __package__)
