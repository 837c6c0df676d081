"""Phase points of one particle: its position and, in second-order dynamics, its velocity."""

import numpy as np

from ...core.arrays import to_numpy
from ...core.units import Array
from ...engine.walkers import WalkerState
from ...problem.base import TransitionProblem


def unpack_phase_points(problem: TransitionProblem, points: Array) -> tuple[Array, Array]:
    """Converts (..., order × dimensions) to positions and velocities, each (..., 1, 3).

    In first order the second array is the positions again, which Brownian dynamics ignores.
    """
    components = np.zeros((problem.order, *points.shape[:-1], 1, 3), np.float32)
    components[..., 0, : problem.dimensions] = np.split(points, problem.order, axis=-1)
    return components[0], components[-1]


def pack_phase_points(problem: TransitionProblem, walkers: WalkerState) -> Array:
    """(walkers, order × dimensions), on the host."""
    components = [walkers.positions, walkers.velocities][: problem.order]
    return np.concatenate(
        [problem.to_user_shape(to_numpy(values)) for values in components], axis=-1
    )
