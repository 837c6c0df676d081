"""Quadrature rules over time and over each Gaussian, for fitting and for reporting the action."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ...core.units import Array
from ...model.chunks import split_time_indices
from ...model.mixture import Mixture
from ...model.spline import compute_quadrature
from .drift import ForceDrift
from .lagrangian import compute_residuals

_MAX_CHUNK_ELEMENTS = 2**21


@dataclass(frozen=True)
class QuadratureOptions:
    """The resolution of a quadrature rule.

    Attributes:
        time_order: the number of times in each spline interval.
        hermite_orders: the Gauss-Hermite nodes per axis of a Gaussian in 1, 2 and 3 dimensions.
        random_pair_count: the antithetic pairs per time that replace them in more dimensions.
    """

    time_order: int
    hermite_orders: tuple[int, ...]
    random_pair_count: int = 2


_GAUSSIAN_FITTING = QuadratureOptions(time_order=3, hermite_orders=(7, 4, 3))
# A mixture needs more nodes, because its posterior changes steeply between components.
_MIXTURE_FITTING = QuadratureOptions(time_order=4, hermite_orders=(14, 6, 4))
_REPORTING = QuadratureOptions(time_order=5, hermite_orders=(24, 8, 6))


@dataclass(frozen=True, eq=False)
class QuadratureRule:
    """A quadrature rule for ∫ dt E[·].

    Attributes:
        s: (times,), fractions of the duration.
        normals: for x and in second order for w, each (times, 1, points, coordinates).
        weights: (times, 1, points, 1).
        repeat_count: the number of consecutive points that share their x, and so their forces.
    """

    s: Array
    normals: list[Array]
    weights: Array
    repeat_count: int

    def select_unique(self, x: Array) -> Array:
        """Keeps one point of `x` (..., points, coordinates) in every `repeat_count`."""
        return x[..., :: self.repeat_count, :]

    def repeat_values(self, values: Array) -> Array:
        """The inverse of `select_unique`."""
        return values.repeat(self.repeat_count, axis=-2)

    def evaluate_drift(self, force_drift: ForceDrift, x: Array) -> Array:
        """`force_drift(x)`, with one force evaluation per unique point."""
        return self.repeat_values(force_drift(self.select_unique(x)))

    def compute_action(self, mixture: Mixture, force_drift: ForceDrift) -> float:
        """The action of `mixture`, in nats."""
        element_count = self.weights.size * len(mixture) ** 2 * mixture.matrices.parameter_count
        action = 0.0
        for chunk in split_time_indices(len(self.s), element_count // _MAX_CHUNK_ELEMENTS):
            v = compute_residuals(
                mixture.process,
                mixture.evaluate_marginals(self.s[chunk]),
                [normals[chunk] for normals in self.normals],
                lambda x: self.evaluate_drift(force_drift, x),
            )
            action += (self.weights[chunk] * v**2).sum()
        return float(action)


def create_fitting_rule(mixture: Mixture, rng: np.random.Generator) -> QuadratureRule:
    """The rule on which the action of `mixture` is minimized."""
    return _create_rule(mixture, rng, _MIXTURE_FITTING if len(mixture) > 1 else _GAUSSIAN_FITTING)


def create_reporting_rule(mixture: Mixture, rng: np.random.Generator) -> QuadratureRule:
    """A finer rule, whose points were not used in the fit."""
    return _create_rule(mixture, rng, _REPORTING)


def _create_rule(
    mixture: Mixture, rng: np.random.Generator, options: QuadratureOptions
) -> QuadratureRule:
    dimensions, order = mixture.matrices.size, mixture.widths.shape[-2]
    s, time_weights = compute_quadrature(
        len(mixture.widths), options.time_order, mixture.level_count
    )
    normals: list[Array]
    if order == 0:  # zero width
        normals, point_weights, repeat_count = [], np.ones(1), 1
    elif dimensions <= len(options.hermite_orders):
        node_count = options.hermite_orders[dimensions - 1]
        normals, point_weights = _create_hermite_points(len(s), dimensions, order, node_count, rng)
        repeat_count = order
    else:
        pair_count = options.random_pair_count
        samples = rng.standard_normal((order, len(s), pair_count, dimensions))
        normals = list(np.concatenate([samples, -samples], axis=2))
        point_weights, repeat_count = np.full(2 * pair_count, 0.5 / pair_count), 1
    weights = mixture.process.duration * time_weights[:, None, None, None] * point_weights[:, None]
    return QuadratureRule(s, [array[:, None] for array in normals], weights, repeat_count)


def _create_hermite_points(
    time_count: int, dimensions: int, order: int, node_count: int, rng: np.random.Generator
) -> tuple[list[Array], Array]:
    """A product rule and its weights, rotated at random at each time to decorrelate its errors."""
    nodes, node_weights = np.polynomial.hermite_e.hermegauss(node_count)
    weights = np.prod(list(product(node_weights / node_weights.sum(), repeat=dimensions)), axis=1)
    grid = np.array(list(product(nodes, repeat=dimensions)))
    rotations = np.linalg.qr(rng.standard_normal((order, time_count, dimensions, dimensions))).Q
    positions, *velocities = grid @ rotations
    # One Gaussian's residual is linear in w, so one antithetic pair of velocities per x suffices.
    normals = [positions.repeat(order, axis=1)]
    normals += [np.stack([w, -w], axis=2).reshape(time_count, -1, dimensions) for w in velocities]
    return normals, weights.repeat(order) / order
