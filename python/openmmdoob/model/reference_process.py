"""The reference dynamics, and the scaled coordinates in which the model is defined."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.units import BOLTZMANN, Array
from ..problem.base import TransitionProblem


@dataclass(frozen=True, eq=False)
class ReferenceProcess:
    """First-order dynamics is dx = F/(γ m) dt + Ξ dW, and second-order dw = (F/m - γ w) dt + Ξ dW.

    G = ΞΞᵀ/2 is diagonal. The scaled coordinates are the mobile Cartesian coordinates, each divided
    by its element of √G. A coordinate is mobile if its atom has mass and its axis is among the
    first `dimensions`.

    Attributes:
        masses: (atoms,), in Da.
        kt: the thermal energy, in kJ/mol.
        friction: γ, in 1/ps.
        duration: T, in ps.
        fixed_positions: (atoms, 3), in nm. It supplies the coordinates that are not mobile.
    """

    masses: Array
    kt: float
    friction: float
    duration: float
    order: int
    dimensions: int
    fixed_positions: Array

    @classmethod
    def from_problem(cls, problem: TransitionProblem) -> "ReferenceProcess":
        return cls(
            masses=np.array(problem.identity.masses),
            kt=BOLTZMANN * problem.temperature,
            friction=problem.friction,
            duration=problem.duration,
            order=problem.order,
            dimensions=problem.dimensions,
            fixed_positions=problem.endpoints.start,
        )

    @cached_property
    def mobile_atoms(self) -> Array:
        """The indices of the atoms that have mass."""
        return np.flatnonzero(self.masses > 0)

    @cached_property
    def coordinate_indices(self) -> Array:
        """(coordinates,): the index of each mobile coordinate in flattened positions."""
        return (3 * self.mobile_atoms[:, None] + np.arange(self.dimensions)).ravel()

    @cached_property
    def noise_scales(self) -> Array:
        """(coordinates,): the diagonal of √G."""
        return (
            np.sqrt(self.friction * self.kt / self.masses[self.coordinate_indices // 3])
            / self.inertia
        )

    @cached_property
    def mobilities(self) -> Array:
        """(coordinates,): the scaled drift per unit force."""
        return 1 / (self.inertia * self.masses[self.coordinate_indices // 3] * self.noise_scales)

    @property
    def inertia(self) -> float:
        """The force per unit mass and unit drift: γ in first order, and 1 in second order."""
        return self.friction if self.order == 1 else 1.0

    def compute_required_drift(self, derivatives: list[Any]) -> Any:
        """Returns the drift that forces must supply for the `derivatives` [x'] or [x', x'']."""
        if self.order == 1:
            return derivatives[0]
        return derivatives[1] + self.friction * derivatives[0]

    def select_mobile(self, vectors: Array) -> Array:
        """Returns the mobile coordinates of `vectors`, (..., atoms, 3), as (..., coordinates)."""
        return vectors.reshape(*vectors.shape[:-2], -1)[..., self.coordinate_indices]

    def to_scaled(self, positions: Array) -> Array:
        """Converts positions (..., atoms, 3) in nm to scaled coordinates (..., coordinates)."""
        return self.select_mobile(positions) / self.noise_scales

    def to_positions(self, scaled: Array, fixed_scale: float = 1) -> Array:
        """The inverse of `to_scaled`.

        Args:
            fixed_scale: multiplies the non-mobile coordinates. Use 0 for a displacement.
        """
        positions = mobile = scaled * self.noise_scales
        if len(self.coordinate_indices) < self.fixed_positions.size:
            positions = np.tile(fixed_scale * self.fixed_positions.ravel(), (*mobile.shape[:-1], 1))
            positions[..., self.coordinate_indices] = mobile
        return positions.reshape(*scaled.shape[:-1], -1, 3)
