"""The prepared transition problem that training, sampling and the estimators take."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import openmm
from openmm import app

from ..chemistry.topology import find_heavy_atoms
from ..core.units import Array
from ..engine.device_selection import verify_on_device
from ..engine.dynamics import Dynamics
from ..engine.observables import Observables
from ..engine.propagator import compute_frame_steps
from ..engine.states import RMSDBall, State
from .endpoints import Endpoints
from .identity import MoleculeIdentity
from .options import TargetRMSDOptions
from .validation import count_steps


@dataclass(frozen=True)
class UnitLabels:
    """Unit symbols for printed values. They are empty for a dimensionless problem."""

    time: str = ""
    rate: str = ""
    energy: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class TransitionProblem(ABC):
    """A System, its dynamics and two endpoints with their states, in nm, ps and K.

    The subclasses are MolecularProblem, SolvatedProblem and AnalyticProblem.

    Attributes:
        initial_configurations: (count, atoms, 3), thermal configurations in the start state.
        steps: the number of integration steps in a path.
        end_fluctuation: the root-mean-square RMSD of thermal motion around the end structure.
        force_evaluations: the number of force evaluations that preparation used.
        order: 2 for Langevin dynamics, and 1 for its overdamped limit, Brownian dynamics.
        sigma_min: the standard deviation of the model's Gaussians at the endpoints.
        temperature_parameter: the name of the user's argument that sets the thermal noise.
    """

    system: openmm.System
    topology: app.Topology
    identity: MoleculeIdentity
    endpoints: Endpoints
    initial_configurations: Array
    temperature: float
    friction: float
    step_size: float
    steps: int
    end_fluctuation: float
    force_evaluations: int
    order: int
    sigma_min: float

    units: ClassVar[UnitLabels]
    temperature_parameter: ClassVar[str]
    _target_rmsd_options: ClassVar[TargetRMSDOptions] = TargetRMSDOptions()

    @property
    def duration(self) -> float:
        return float(f"{self.steps * self.step_size:.12g}")

    @property
    def dimensions(self) -> int:
        return self.endpoints.molecule.dimensions

    @property
    def start(self) -> Array:
        return self.to_user_shape(self.endpoints.start)

    @property
    def end(self) -> Array:
        return self.to_user_shape(self.endpoints.end)

    @property
    def start_state(self) -> State:
        return self.endpoints.start_state

    @property
    def end_state(self) -> State:
        return self.endpoints.end_state

    @property
    def positions(self) -> Array:
        """(atoms, 3): start positions for an OpenMM Context of `system`."""
        return self.endpoints.start

    @property
    def solute(self) -> Array:
        """The index in `system` of each of the model's atoms."""
        return np.arange(len(self.endpoints.start))

    @property
    def solute_problem(self) -> "TransitionProblem":
        """The problem whose System has only the model's atoms."""
        return self

    @property
    def box(self) -> Array | None:
        """(3, 3): the periodic box vectors as rows, or None without periodic boundaries."""
        return None

    @cached_property
    def heavy_atom_count(self) -> int:
        """The number of the model's atoms that have mass and are not hydrogen."""
        masses = np.array(self.identity.masses)
        return int(find_heavy_atoms(self.solute_problem.topology, masses).sum())

    @property
    def target_rmsd(self) -> float:
        """The RMSD from the end structure, in nm, at which guided paths should finish."""
        radius = self.end_state.radius if isinstance(self.end_state, RMSDBall) else np.inf
        options = self._target_rmsd_options
        return min(
            options.fluctuation_scale * self.end_fluctuation,
            options.radius_fraction * radius,
            options.max_rmsd,
        )

    @cached_property
    def dynamics(self) -> Dynamics:
        """Created on first use, because reading a System's forces takes time."""
        return Dynamics(
            self.system,
            self.temperature,
            self.friction,
            self.step_size,
            self.order,
            self.dimensions,
        )

    @cached_property
    def state_observables(self) -> Observables:
        """Labels configurations of `system` with the start and end states."""
        atom_count = self.system.getNumParticles()
        return replace(
            self.endpoints.create_state_observables(self.solute, atom_count), box=self.box
        )

    @property
    def endpoint_energies(self) -> Array:
        """(2,): the potential energies of the start and end structures of `solute_problem`."""
        structures = np.array([self.endpoints.start, self.endpoints.end])
        return self.solute_problem.dynamics.forces(structures)[0]

    def with_dynamics(self, dynamics: Dynamics, **changes: Any) -> Self:
        """A copy with `changes` to its fields, which reuses `dynamics` instead of creating it."""
        problem = replace(self, **changes)
        vars(problem)["dynamics"] = dynamics
        return problem

    def with_duration(self, duration: Any) -> Self:
        """A copy that shares `dynamics`. A `duration` of None keeps the current one."""
        steps = self.steps if duration is None else count_steps(duration, self.step_size)
        return self.with_dynamics(self.dynamics, steps=steps)

    def to_device(self, device: str) -> Self:
        """A copy whose dynamics runs on `device`, after verification against the CPU."""
        probe_positions = self.initial_configurations[:2]
        return self.with_dynamics(verify_on_device(self.dynamics, device, probe_positions))

    def get_frame_steps(self, stride: int) -> Array:
        """The steps that are stored as frames: every multiple of `stride`, and the last."""
        return compute_frame_steps(self.steps, stride)

    def map_control_to_system(self, control: dict[str, Any]) -> dict[str, Any]:
        """Converts the atom indices in `control` from the model's to those of `system`."""
        return control

    def to_user_shape(self, positions: Array) -> Array:
        """Converts positions (..., atoms, 3) to the shape that the public API uses."""
        return positions

    def from_user_shape(self, positions: Array) -> Array:
        """The inverse of `to_user_shape`."""
        return positions

    def describe_state(self, state: State) -> str:
        """Formats `state` for the printed summary."""
        return str(state)

    def format_time(self, time: float) -> str:
        """Formats `time` with its unit, if the problem has one."""
        return f"{time:g} {self.units.time}".rstrip()

    @abstractmethod
    def validate_sigma_min(self, sigma_min: Any) -> float:
        """Returns `sigma_min` in nm, or raises an InputError if it is out of range."""

    @abstractmethod
    def draw_start_positions(self, dynamics: Dynamics, seed: int, path_indices: Array) -> Array:
        """(paths, atoms, 3): the first frame of each path, determined by `seed` and its index."""

    def _format_summary(self, subject: str, thermostat: str, step_size: str, distance: str) -> str:
        duration = self.format_time(self.duration)
        return (
            f"Transition {subject}\n"
            f"  dynamics     {'Langevin' if self.order == 2 else 'Brownian'} {thermostat}\n"
            f"  duration     {duration} in {self.steps} steps of {step_size}\n"
            f"  ends         {distance} apart\n"
            f"  start state  {self.describe_state(self.start_state)}\n"
            f"  end state    {self.describe_state(self.end_state)}"
        ) + "".join(f"\n  ISOMERS      {isomer}" for isomer in self.endpoints.isomers)
