"""The forces' contribution to the reference drift b, in scaled coordinates."""

from dataclasses import dataclass

import numpy as np

from ...core.units import Array
from ...model.reference_process import ReferenceProcess
from ...potentials.batched import BatchedForces


@dataclass(frozen=True, eq=False)
class ForceDrift:
    """Maps scaled positions (..., coordinates) to the drift of the same shape.

    Attributes:
        precision: the floating-point type in which `forces` is evaluated.
    """

    process: ReferenceProcess
    forces: BatchedForces
    precision: type = np.float64

    def __call__(self, x: Array) -> Array:
        return self._scale_forces(self.forces(self._to_positions(x))[1])

    def compute_jvp(self, x: Array, directions: Array) -> Array:
        """The derivative at `x` along `directions`. All three are (..., coordinates)."""
        vectors = self.process.to_positions(directions, fixed_scale=0)
        return -self._scale_forces(self.forces.hessian_vector(self._to_positions(x), vectors))

    def compute_jacobian(self, x: Array) -> Array:
        """(..., coordinates, coordinates), symmetric. It costs one evaluation per coordinate."""
        return self.compute_jvp(*np.broadcast_arrays(x[..., None, :], np.eye(x.shape[-1])))

    def _to_positions(self, x: Array) -> Array:
        return self.process.to_positions(x).astype(self.precision, copy=False)

    def _scale_forces(self, forces: Array) -> Array:
        return self.process.select_mobile(forces) * self.process.mobilities
