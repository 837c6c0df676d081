"""An importance function from an approximation of Doob's h, the probability of ending in B.

The backward recursion for log h alternates a convolution with the noise and transport along the
noiseless flow, on a phase-space grid around the mean paths. Interpolating log h instead of h means
that a rarer transition needs no finer grid.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline, NdBSpline
from scipy.ndimage import map_coordinates
from scipy.sparse import csr_array

from ...core.units import Array
from ...engine.dynamics import Dynamics
from ...engine.states import RMSDBall
from ...problem.analytic_preparation import compute_endpoint_curvature
from ...problem.base import TransitionProblem
from ..reference_paths import AnalyticReferencePaths
from ..runner import Runner
from .phase_space import pack_phase_points, unpack_phase_points


@dataclass(frozen=True)
class ImportanceOptions:
    """The discretization of the recursion. One iteration of it spans several integration steps.

    Attributes:
        min_stage_count, stages_per_nat: the duration of the mean paths has at least this many
            stages, and at least this many for each nat of their action.
        max_stage_count: the limit over the problem's duration.
        min_axis_size, max_axis_size, max_node_count: limits on grid nodes per axis and in total.
        max_node_update_count: the limit on nodes × iterations, which bounds the time.
        max_relaxation_fraction: the limit on an iteration, relative to the fastest relaxation time.
        max_iteration_action: the limit on the action of one iteration, in nats.
        variance_floor: added to the relative variance of h over a stage, so that walkers that wait
            in a basin keep a nonzero importance.
        max_log_variance: the limit on the log of that relative variance.
        padding_fraction, padding_deviations: the grid extends past the mean paths by this fraction
            of their extent, or by this many standard deviations if larger.
    """

    min_stage_count: int = 32
    stages_per_nat: int = 5
    max_stage_count: int = 2000
    min_axis_size: int = 4
    max_axis_size: int = 400
    max_node_count: int = 2 * 10**5
    max_node_update_count: int = 5 * 10**7
    max_relaxation_fraction: float = 0.3
    max_iteration_action: float = 0.25
    variance_floor: float = 0.1
    max_log_variance: float = 10.0
    padding_fraction: float = 0.4
    padding_deviations: float = 5.0


_DEFAULT_OPTIONS = ImportanceOptions()


@dataclass(frozen=True, eq=False)
class _Grid:
    """A regular grid in phase space. Each attribute has one entry per axis."""

    origin: Array
    spacing: Array
    shape: Array

    def compute_nodes(self) -> Array:
        """(nodes, axes), in C order."""
        return (
            self.origin
            + self.spacing * np.indices(self.shape.tolist()).reshape(len(self.shape), -1).T
        )

    def compute_knots(self) -> tuple[Array, ...]:
        """The knots of linear B-splines along each axis, in grid coordinates."""
        return tuple(np.pad(np.arange(size, dtype=float), 1, "edge") for size in self.shape)

    def to_grid_coordinates(self, points: Array) -> Array:
        """In spacings from the origin. A point that is not finite maps to the origin."""
        return np.nan_to_num((points - self.origin) / self.spacing, posinf=0, neginf=0)


class ImportanceFunction:
    """The target number of walkers per unit weight at a phase point, at the start of each stage.

    It approximates the standard deviation of h at the end of the stage, which allocates walkers to
    where the outcome is being determined.

    Attributes:
        stage_step_count: the steps in each stage but the last.
        stage_boundaries: the step at which each stage begins, followed by the last step.
    """

    def __init__(
        self,
        problem: TransitionProblem,
        reference: AnalyticReferencePaths,
        runner: Runner,
        options: ImportanceOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._options = options
        stage_count = max(options.min_stage_count, options.stages_per_nat * reference.action)
        stage_length = min(problem.steps, reference.step_count) / stage_count
        max_stride = _compute_max_stride(problem, reference, runner, options)
        stride = max(1, int(min(stage_length, max_stride)))  # the steps in one iteration
        self.stage_step_count = stride * max(
            1,
            round(stage_length / stride),
            math.ceil(problem.steps / options.max_stage_count / stride),
        )
        self.stage_boundaries = problem.get_frame_steps(self.stage_step_count)

        noise_deviation = _compute_noise_deviation(problem, stride)
        self._grid = grid = _create_grid(problem, reference, stride, noise_deviation, options)
        flow_matrix = _create_flow_matrix(problem, grid, runner, stride)
        knots = grid.compute_knots()
        shift_matrices = {
            axis: _create_shift_matrices(knots[axis], noise_deviation / grid.spacing[axis])
            for axis in range(len(knots))[-problem.dimensions :]
        }
        self._log_importances = self._solve_backward(problem, stride, flow_matrix, shift_matrices)

    def compute_log_importance(self, stage: int, points: Array) -> Array:
        """(walkers,), at phase points (walkers, order × dimensions)."""
        coordinates = self._grid.to_grid_coordinates(points).T
        return map_coordinates(
            self._log_importances[stage], coordinates, output=float, order=1, mode="nearest"
        )

    def _solve_backward(
        self,
        problem: TransitionProblem,
        stride: int,
        flow_matrix: csr_array,
        shift_matrices: dict[int, list[Array]],
    ) -> list[Array]:
        """The log importance on the grid, for each stage."""
        log_h = _compute_terminal_log_h(problem, self._grid)
        log_importances, iteration_count = [], 0
        for boundary in self.stage_boundaries[-2::-1]:
            log_moments = np.stack([log_h, 2 * log_h])  # log E[h] and log E[h²]
            while iteration_count < (problem.steps - boundary) / stride:
                for axis, matrices in shift_matrices.items():
                    transposed = log_moments.swapaxes(1 + axis, -1)
                    log_moments = _convolve_noise(transposed, *matrices).swapaxes(1 + axis, -1)
                log_moments = np.stack(
                    [(flow_matrix @ moment.ravel()).reshape(log_h.shape) for moment in log_moments]
                )
                iteration_count += 1
            log_h = log_moments[0]
            log_ratio = np.clip(log_moments[1] - 2 * log_h, 0, self._options.max_log_variance)
            relative_variance = self._options.variance_floor + np.expm1(log_ratio)
            log_importances.append(log_h + np.log(relative_variance) / 2)
        return log_importances[::-1]


def _compute_max_stride(
    problem: TransitionProblem,
    reference: AnalyticReferencePaths,
    runner: Runner,
    options: ImportanceOptions,
) -> float:
    """The limit on the integration steps in one iteration."""
    runner.charge_evaluations(2 + 2 * problem.dimensions)
    endpoints = np.array([problem.endpoints.start, problem.endpoints.end])
    curvature = compute_endpoint_curvature(problem.dynamics.forces, endpoints, problem.dimensions)
    stiffness = max(curvature / problem.dynamics.masses[0], 1e-300)
    if problem.order == 1:
        relaxation_rate = stiffness / problem.friction
    else:
        relaxation_rate = stiffness**0.5 + problem.friction
    return min(
        options.max_relaxation_fraction / (relaxation_rate * problem.step_size),
        options.max_iteration_action * reference.step_count / max(reference.action, 1),
    )


def _compute_velocity_variance(problem: TransitionProblem) -> float:
    return problem.dynamics.kt / problem.dynamics.masses[0]


def _compute_noise_deviation(problem: TransitionProblem, step_count: int) -> float:
    """Over `step_count` steps: of the position in first order, and of the velocity in second."""
    time = step_count * problem.step_size
    if problem.order == 1:
        factor = 2 * time / problem.friction
    else:
        factor = -math.expm1(-2 * problem.friction * time)
    return math.sqrt(_compute_velocity_variance(problem) * factor)


def _create_grid(
    problem: TransitionProblem,
    reference: AnalyticReferencePaths,
    stride: int,
    noise_deviation: float,
    options: ImportanceOptions,
) -> _Grid:
    """A grid around the mean paths, no finer than `noise_deviation` on the axes with noise."""
    x = reference.stepwise_paths
    v = np.diff(x, axis=1) / problem.step_size
    x_padding = max(
        options.padding_fraction * np.ptp(x, axis=(0, 1)).max(),
        options.padding_deviations * reference.width,
    )
    v_padding = options.padding_deviations * math.sqrt(_compute_velocity_variance(problem))
    bounds = [
        (values.min(axis=(0, 1)) - padding, values.max(axis=(0, 1)) + padding)
        for values, padding in [(x, x_padding), (v, v_padding)][: problem.order]
    ]
    lower, upper = np.hstack(bounds)
    node_count = min(options.max_node_count, options.max_node_update_count * stride / problem.steps)
    sizes = np.full(len(upper), node_count ** (1 / len(upper)))
    noise_axes = np.s_[-problem.dimensions :]
    sizes[noise_axes] = np.minimum(sizes, (upper - lower) / noise_deviation)[noise_axes]
    shape = np.clip(sizes, options.min_axis_size, options.max_axis_size).astype(int)
    return _Grid(origin=lower, spacing=(upper - lower) / (shape - 1), shape=shape)


def _create_flow_matrix(
    problem: TransitionProblem, grid: _Grid, runner: Runner, step_count: int
) -> csr_array:
    """(nodes, nodes): interpolates at each node's image after `step_count` noiseless steps."""
    noiseless_dynamics = Dynamics(
        problem.system, 0, problem.friction, problem.step_size, problem.order, problem.dimensions
    )
    x, v = unpack_phase_points(problem, grid.compute_nodes())
    propagator = noiseless_dynamics.create_propagator()
    walkers = runner.advance_walkers(propagator, runner.create_walkers(x, v), step_count).state
    images = grid.to_grid_coordinates(pack_phase_points(problem, walkers))
    matrix = NdBSpline.design_matrix(np.clip(images, 0, grid.shape - 1), grid.compute_knots(), 1)
    matrix = matrix.astype(np.float32)
    matrix.resize(len(x), len(x))
    return matrix


def _compute_terminal_log_h(problem: TransitionProblem, grid: _Grid) -> Array:
    """The log of the end state's indicator, with a Gaussian tail of half a grid spacing."""
    assert isinstance(problem.end_state, RMSDBall)
    distances = np.linalg.norm(grid.compute_nodes()[:, : problem.dimensions] - problem.end, axis=1)
    tail_width = grid.spacing[: problem.dimensions].mean() / 2
    log_h = -0.5 * (np.maximum(distances - problem.end_state.radius, 0) / tail_width) ** 2
    return log_h.astype(np.float32).reshape(grid.shape)


def _create_shift_matrices(knots: Array, deviation: float) -> list[Array]:
    """Matrices that interpolate a row at the outer nodes of the three-point Gauss-Hermite rule."""
    nodes = (np.clip(knots[1:-1] + sign * 3**0.5 * deviation, 0, knots[-1]) for sign in (-1, 1))
    return [BSpline.design_matrix(x, knots, 1).T.toarray().astype(np.float32) for x in nodes]


def _convolve_noise(log_values: Array, lower_shift: Array, upper_shift: Array) -> Array:
    """log E[exp(log_values)] under Gaussian noise along the last axis."""
    lower, upper = log_values @ lower_shift, log_values @ upper_shift
    maximum = np.maximum(np.maximum(lower, upper), log_values)
    total = np.exp(lower - maximum) + np.exp(upper - maximum) + 4 * np.exp(log_values - maximum)
    return maximum + np.log(total / 6)
