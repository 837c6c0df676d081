"""A System's stochastic dynamics, and the choice of a propagator for it."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import openmm
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..core.arrays import to_numpy
from ..core.native import native
from ..core.random_streams import RandomStream
from ..core.units import BOLTZMANN, Array
from ..potentials.batched import BatchedForces
from ..potentials.system_properties import find_motion_removers, read_constraints, read_masses
from ..potentials.tables import Tables, create_table
from .context_propagator import ContextPropagator
from .kernel_propagators import CudaPropagator, KernelPropagator, SimdPropagator
from .observables import Observables
from .propagator import Propagator
from .segment import Segment
from .walkers import WalkerState


@dataclass(frozen=True)
class TrajectoryBatch:
    """Whole paths on the host. A path that diverges holds NaN from that frame on.

    Attributes:
        positions: (paths, frames, atoms, 3) in nm.
        energies, kinetic_energies: (paths, frames) in kJ/mol.
        velocities: (paths, atoms, 3) in nm/ps, at the last step.
        max_energy: (paths,), the maximum potential energy over all steps.
        log_weights: (paths,), the log ratio of a path's unbiased to its controlled probability.
        costs: (paths,), the control cost in nats.
        log_densities: (paths,), the log probability density of the steps in unbiased dynamics.
    """

    positions: Array
    energies: Array
    kinetic_energies: Array
    velocities: Array
    max_energy: Array
    log_weights: Array
    costs: Array
    log_densities: Array

    @classmethod
    def from_segment(cls, segment: Segment, log_noise_scale: float) -> "TrajectoryBatch":
        """`log_noise_scale` is the log normalization constant of one step's density."""
        log_weights, costs, noise_squares = to_numpy(segment.buffers["accumulators"]).T
        return cls(
            positions=segment.fetch_frames("positions"),
            energies=segment.fetch_frames("energies"),
            kinetic_energies=segment.fetch_frames("kinetic_energies"),
            velocities=to_numpy(segment.state.velocities),
            max_energy=to_numpy(segment.buffers["max_energies"]),
            log_weights=log_weights,
            costs=costs,
            log_densities=-noise_squares / 2 - log_noise_scale * segment.frame_steps[-1],
        )


class Dynamics:
    """A System's LangevinMiddle or Brownian dynamics, with its constraints and CMMotionRemover.

    A periodic System keeps its default box. Units are K, 1/ps and ps.

    Args:
        order: 1 for Brownian dynamics, and 2 for LangevinMiddle.
        dimensions: the number of axes that have noise, and count in densities and temperatures.
    """

    def __init__(
        self,
        system: openmm.System,
        temperature: float,
        friction: float,
        step_size: float,
        order: int = 2,
        dimensions: int = 3,
    ) -> None:
        self.forces, self.masses = BatchedForces(system), read_masses(system)
        massless_atoms = np.flatnonzero(self.masses == 0).tolist()
        self.fixed_atoms = {atom for atom in massless_atoms if not system.isVirtualSite(atom)}
        self.kt, self.step_size = BOLTZMANN * temperature, step_size
        self.friction, self.order = friction, order
        constraints = _create_constraint_tables(system, self.masses)
        removers = find_motion_removers(system)
        self.degrees_of_freedom = int(
            dimensions * np.count_nonzero(self.masses)
            - len(constraints["constraints"])
            - 3 * bool(removers)
        )
        self._settings = constraints | {
            "masses": self.masses,
            "com_removal_interval": min((f.getFrequency() for f in removers), default=0),
            "kt": self.kt,
            "dimension_count": dimensions,
        }
        # The System to run in Contexts on a GPU. None if the kernels have all of its forces, or
        # if the dynamics has terms that the System lacks.
        self._context_system = system if self.forces.has_context_pool else None

    @property
    def runs_on_gpu(self) -> bool:
        """Whether the CUDA kernels take the steps. They cannot call OpenMM Contexts for forces."""
        return self.forces.is_on_gpu and not self.forces.has_context_pool

    @property
    def runs_in_contexts(self) -> bool:
        """Whether Contexts take the steps. On the CPU, calling them for forces alone is faster."""
        return self.forces.is_on_gpu and self._context_system is not None

    def to_device(self, device: str) -> "Dynamics":
        """A copy on `device`, with its own count of force evaluations."""
        return self._replace(forces=self.forces.to_device(device))

    def with_terms(self, tables: Tables, share_counter: bool = False) -> "Dynamics":
        """A copy with additional force terms, as in `BatchedForces.with_terms`."""
        forces = self.forces.with_terms(tables, share_counter)
        return self._replace(forces=forces, _context_system=None)

    def with_friction(self, friction: float) -> "Dynamics":
        return self._replace(friction=friction)

    def to_langevin(self) -> "Dynamics":
        """Langevin dynamics that is equally stable, and reaches the same equilibrium sooner."""
        if self.order == 2:
            return self
        step_size = (2 * self.step_size / self.friction) ** 0.5
        return self._replace(order=2, friction=1.0, step_size=step_size)

    def create_propagator(self, observables: Observables | None = None) -> Propagator:
        """The propagator of unbiased dynamics for this device. Reuse it for successive advances."""
        if self.runs_in_contexts:
            kernels = self.create_kernel_propagator()
            return ContextPropagator(
                self._context_system, kernels, self._create_integrator, observables
            )
        return self.create_kernel_propagator(observables)

    def create_kernel_propagator(
        self,
        observables: Observables | None = None,
        control: dict[str, Any] | None = None,
        evaluate_forces: bool = True,
    ) -> KernelPropagator:
        """One that takes its steps in the SIMD or CUDA kernels. See `run` for the arguments."""
        settings = self._settings | {
            "friction": self.friction,
            "step_size": self.step_size,
            "order": self.order,
            "evaluates_energies": evaluate_forces,
        }
        propagator_type = CudaPropagator if self.runs_on_gpu else SimdPropagator
        return propagator_type(self.forces, observables, settings, control or {})

    def run(
        self,
        start_positions: Array,
        step_count: int,
        seed: int,
        stream: RandomStream,
        *,
        path_indices: Array | None = None,
        stride: int | None = None,
        control: dict[str, Any] | None = None,
        evaluate_forces: bool = True,
        velocities: Array | None = None,
        friction: float | None = None,
    ) -> TrajectoryBatch:
        """Integrates one whole path from each of `start_positions`, and fetches all frames.

        Args:
            path_indices: with `seed` and `stream`, they determine each path's noise.
            stride: as in `Propagator.advance`.
            control: a model's guide, whose gains may differ between paths, or its Gaussian
                feedback law, which draws its own start positions.
            evaluate_forces: False lets Gaussian paths skip their energies.
            velocities: (paths, atoms, 3). By default they are drawn at the temperature.
            friction: overrides this object's.
        """
        dynamics = self.with_friction(friction) if friction else self
        control = control and control | {"step_count": step_count}
        propagator = dynamics.create_kernel_propagator(None, control, evaluate_forces)
        state = WalkerState.create(start_positions, seed, stream, velocities, path_indices)
        segment = propagator.advance(state, step_count, stride=stride, record=["positions"])
        return TrajectoryBatch.from_segment(segment, propagator.job.log_noise_scale)

    def compute_half_kick(self, forces: Array) -> Array:
        """The change in velocity over half a step, by which velocities lag positions."""
        inverse = np.divide(1, self.masses, np.zeros_like(self.masses), where=self.masses > 0)
        return forces * (self.step_size / 2 * inverse[:, None]).astype(forces.dtype)

    def count_steps(self, time: float) -> int:
        return max(1, round(time / self.step_size))

    def compute_temperatures(self, kinetic_energies: Array) -> Array:
        """In K. It is NaN in Brownian dynamics, and without degrees of freedom."""
        is_defined = self.order == 2 and self.degrees_of_freedom > 0
        scale = 2 / (self.degrees_of_freedom * BOLTZMANN) if is_defined else np.nan
        return kinetic_energies * scale

    def _replace(self, **changes: Any) -> "Dynamics":
        dynamics = copy.copy(self)
        vars(dynamics).update(changes)
        return dynamics

    def _create_integrator(self) -> openmm.Integrator:
        """A DoobIntegrator without a control."""
        control = {"duration": self.step_size, "order": self.order}
        thermostat = self.kt / BOLTZMANN, self.friction, self.step_size
        return openmm.XmlSerializer.deserialize(
            native.integrator.create_xml(control, [], *thermostat)
        )


def _create_constraint_tables(system: openmm.System, masses: Array) -> dict[str, Any]:
    """The constraints, sorted into clusters that share atoms, and the end index of each cluster."""
    rows = [
        (i, j, length**2, masses[j] / total_mass, masses[i] / total_mass)
        for i, j, length in read_constraints(system)
        if (total_mass := masses[i] + masses[j]) > 0
    ]
    constraints = create_table(rows, "i j", "lengthSquared weightI weightJ")
    edges = np.ones(len(constraints)), (constraints["i"], constraints["j"])
    clusters = connected_components(coo_array(edges, (len(masses),) * 2))[1][constraints["i"]]
    return {
        "constraints": constraints[np.argsort(clusters, kind="stable")],
        "cluster_ends": np.cumsum(np.unique(clusters, return_counts=True)[1]),
    }
