"""Transition problems of molecules, with and without explicit solvent."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.units import Array
from ..engine.dynamics import Dynamics
from ..potentials.system_properties import read_box
from . import ranges, thermal
from .base import TransitionProblem, UnitLabels
from .options import TargetRMSDOptions


@dataclass(frozen=True, eq=False, repr=False)
class MolecularProblem(TransitionProblem):
    """Molecules in vacuum or in implicit solvent."""

    units = UnitLabels(time="ps", rate="/ps", energy="kJ/mol")
    temperature_parameter = "temperature"
    # At a larger mean RMSD from the end structure, side chains are in other rotamers.
    _target_rmsd_options = TargetRMSDOptions(max_rmsd=0.07)

    def validate_sigma_min(self, sigma_min: Any) -> float:
        return ranges.validate_sigma_min(sigma_min)

    def draw_start_positions(self, dynamics: Dynamics, seed: int, path_indices: Array) -> Array:
        return thermal.draw_start_positions(
            dynamics, self.endpoints, self.initial_configurations, seed, path_indices
        )

    def _describe_system(self) -> str:
        return f"of {len(self.start)} atoms"

    def __repr__(self) -> str:
        return self._format_summary(
            self._describe_system(),
            f"at {self.temperature:g} K, friction {self.friction:g}/ps",
            f"{1000 * self.step_size:g} fs",
            f"{self.endpoints.distance:.3f} nm",
        )


@dataclass(frozen=True, eq=False, repr=False)
class SolvatedProblem(MolecularProblem):
    """A solute in a periodic box.

    `identity` and `endpoints` describe the solute. The other fields describe the full System.

    Attributes:
        implicit_solvent_problem: the solute alone, with generalized Born in place of water.
    """

    implicit_solvent_problem: MolecularProblem

    @property
    def positions(self) -> Array:
        return self.initial_configurations[0].astype(float)

    @property
    def solute(self) -> Array:
        return np.asarray(self.endpoints.molecule.system_indices)

    @property
    def solute_problem(self) -> MolecularProblem:
        return self.implicit_solvent_problem

    @property
    def box(self) -> Array:
        return read_box(self.system)

    def with_duration(self, duration: Any) -> Self:
        solute_problem = self.implicit_solvent_problem.with_duration(duration)
        return self.with_dynamics(
            self.dynamics, steps=solute_problem.steps, implicit_solvent_problem=solute_problem
        )

    def to_device(self, device: str) -> Self:
        return self.with_dynamics(
            super().to_device(device).dynamics,
            implicit_solvent_problem=self.implicit_solvent_problem.to_device(device),
        )

    def map_control_to_system(self, control: dict[str, Any]) -> dict[str, Any]:
        return control | {"atoms": self.solute[control["atoms"]]}

    def _describe_system(self) -> str:
        lengths = " × ".join(f"{length:.3g}" for length in np.linalg.norm(self.box, axis=1))
        return (
            f"{super()._describe_system()}, among {self.system.getNumParticles():,} "
            f"in a box of {lengths} nm"
        )
