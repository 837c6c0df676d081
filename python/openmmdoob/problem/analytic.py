"""The transition problem of one particle on an analytic potential."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.units import BOLTZMANN, Array
from ..engine.dynamics import Dynamics
from ..engine.states import RMSDBall, State
from . import ranges
from .base import TransitionProblem, UnitLabels


@dataclass(frozen=True, eq=False, repr=False)
class AnalyticProblem(TransitionProblem):
    """Its System is one particle in a CustomExternalForce. Users see positions (..., dimensions).

    Attributes:
        expression: the potential energy, as an OpenMM expression.
        is_step_size_default: whether training may reduce `step_size`, if the potential is stiffer
            between the endpoints than at them.
    """

    expression: str
    is_step_size_default: bool = False

    units = UnitLabels()
    temperature_parameter = "noise"

    def to_user_shape(self, positions: Array) -> Array:
        return positions[..., 0, : self.dimensions]

    def from_user_shape(self, positions: Array) -> Array:
        padding = [(0, 0)] * (positions.ndim - 1) + [(0, 3 - self.dimensions)]
        return np.pad(positions, padding)[..., None, :]

    def describe_state(self, state: State) -> str:
        assert isinstance(state, RMSDBall)
        center = self.start if state is self.start_state else self.end
        return f"within {state.radius:g} of ({', '.join(f'{x:g}' for x in center)})"

    def validate_sigma_min(self, sigma_min: Any) -> float:
        return ranges.validate_sigma_min(sigma_min, self.endpoints.distance)

    def draw_start_positions(self, dynamics: Dynamics, seed: int, path_indices: Array) -> Array:
        return np.broadcast_to(self.positions, (len(path_indices), *self.positions.shape))

    def __repr__(self) -> str:
        return self._format_summary(
            f"on U = {' '.join(self.expression.split())}",
            f"at kT = {BOLTZMANN * self.temperature:g}, friction {self.friction:g}",
            f"{self.step_size:g}",
            f"{self.endpoints.distance:.3g}",
        )
