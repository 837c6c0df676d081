"""Diagonal widths for given mean paths.

Forces are linear across a narrow Gaussian. Each coordinate's width is then an independent problem,
which depends on two values from the Hessian at each time and needs no further force evaluation.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...core.units import Array
from ...model.matrices import Matrices
from ...model.mixture import Mixture
from ...model.reference_process import ReferenceProcess
from ...model.spline import (
    GRADING_RATIO,
    compute_breakpoints,
    compute_quadrature,
    create_spline,
    fit_coefficients,
)
from ..action.drift import ForceDrift
from .batched_dense import WidthBasis, WidthObjective, create_width_solver

_MAX_GRADING_LEVELS = 20
_MAX_CHUNK_COORDINATES = 64


@dataclass(frozen=True)
class WidthOptions:
    """Settings of the width fit.

    Attributes:
        probe_count: the Hessian-vector products per time. With more coordinates than this, the
            probes are random and the curvatures are estimates.
        quadrature_order: the number of times in each spline interval.
        tolerance: the fit stops when a step changes the action by less than this fraction.
    """

    probe_count: int = 24
    quadrature_order: int = 3
    max_step_count: int = 12
    tolerance: float = 5e-4


_DEFAULT_OPTIONS = WidthOptions()


class WidthCandidates(NamedTuple):
    """Mixtures with the same means.

    Attributes:
        constant: has the endpoints' widths at all times.
        stationary: has the stationary widths of the local curvature, away from the endpoints.
        optimized: has the widths of least action under linear forces.
    """

    constant: Mixture
    stationary: Mixture
    optimized: Mixture


def compute_endpoint_variances(
    process: ReferenceProcess, sigma_min: float, step_size: float
) -> Array:
    """(order, coordinates): the scaled variances of x and, in second order, of w.

    The velocities are thermal, unless they would then cover `sigma_min` in less than `step_size`.
    """
    position_variances = (sigma_min / process.noise_scales) ** 2
    velocity_variances = np.minimum(position_variances / step_size**2, 1 / process.friction)
    return np.array([position_variances, velocity_variances][: process.order])


def estimate_curvatures(
    force_drift: ForceDrift,
    x: Array,
    rng: np.random.Generator,
    options: WidthOptions = _DEFAULT_OPTIONS,
) -> tuple[Array, Array]:
    """The diagonal of the scaled Hessian at `x`, and the norm of each row's other entries.

    All three are (..., coordinates).
    """
    coordinate_count, probe_count = x.shape[-1], options.probe_count
    if coordinate_count > probe_count:
        signs = rng.choice([-1.0, 1.0], (*x.shape[:-1], probe_count, coordinate_count))
        probes = signs / math.sqrt(probe_count)
    else:
        probes = np.eye(coordinate_count)
    jvps = np.nan_to_num(force_drift.compute_jvp(*np.broadcast_arrays(x[..., None, :], probes)))
    diagonal = -(probes * jvps).sum(-2)
    return diagonal, np.sqrt(np.maximum((jvps**2).sum(-2) - diagonal**2, 0))


def compute_stationary_variances(
    process: ReferenceProcess, hessian_diagonal: Array, off_diagonal_norms: Array
) -> Array:
    """(..., order, coordinates): the variances of least action at constant curvature."""
    min_rate, row_norms = 2 / process.duration, np.hypot(hessian_diagonal, off_diagonal_norms)
    if process.order == 1:
        return 1 / np.hypot(row_norms, min_rate)[..., None, :]
    squared_rates = 2 * (row_norms - hessian_diagonal) + process.friction**2 + min_rate**2
    velocity_variances = 1 / np.sqrt(squared_rates)
    position_variances = velocity_variances / (row_norms + 4 * min_rate**2)
    return np.stack([position_variances, velocity_variances], axis=-2)


def add_constant_widths(mixture: Mixture, matrices: Matrices, endpoint_variances: Array) -> Mixture:
    """Gives a zero-width `mixture` the `endpoint_variances` (order, coordinates) at all times."""
    spline_size = len(mixture.means)
    size = spline_size + 2 * _count_grading_levels(mixture.process, spline_size, endpoint_variances)
    log_deviations = np.tile(np.log(endpoint_variances) / 2, (size, len(mixture), 1, 1))
    return _add_diagonal_widths(mixture, matrices, log_deviations)


def create_width_candidates(
    mixture: Mixture,
    matrices: Matrices,
    endpoint_variances: Array,
    force_drift: ForceDrift,
    rng: np.random.Generator,
    options: WidthOptions = _DEFAULT_OPTIONS,
) -> WidthCandidates:
    """Fits diagonal widths to a zero-width `mixture` in three ways."""
    process, constant = mixture.process, add_constant_widths(mixture, matrices, endpoint_variances)
    s, weights = compute_quadrature(
        len(constant.widths), options.quadrature_order, constant.level_count
    )
    mean_paths = create_spline(mixture.means)(s)
    diagonal, off_diagonal_norms = estimate_curvatures(force_drift, mean_paths, rng, options)
    stationary_variances = compute_stationary_variances(process, diagonal, off_diagonal_norms)
    initial_widths = _create_initial_widths(constant, s, stationary_variances, endpoint_variances)
    optimized_widths, basis = initial_widths.copy(), WidthBasis.from_mixture(constant, s, weights)
    for channel in range(len(mixture)):
        for start in range(0, matrices.size, _MAX_CHUNK_COORDINATES):
            chunk = np.s_[:, channel, ..., start : start + _MAX_CHUNK_COORDINATES]
            objective = WidthObjective(mixture, basis, diagonal[chunk], off_diagonal_norms[chunk])
            optimized_widths[chunk] = _optimize_widths(objective, initial_widths[chunk], options)
    return WidthCandidates(
        constant=constant,
        stationary=_add_diagonal_widths(mixture, matrices, initial_widths),
        optimized=_add_diagonal_widths(mixture, matrices, optimized_widths),
    )


def fit_width_splines(s: Array, parameters: Array, spline_size: int, levels: int) -> Array:
    """Spline coefficients for `parameters` (times, components, order, ...), exact at s = 0, 1."""
    order, size = parameters.shape[2], spline_size + 2 * levels
    coefficients = [
        fit_coefficients(s, parameters[:, :, i], size, levels, order - i) for i in range(order)
    ]
    return np.stack(coefficients, axis=2)


def _count_grading_levels(process: ReferenceProcess, spline_size: int, variances: Array) -> int:
    """The knot refinements that resolve the doubling time of the endpoints' `variances`."""
    doubling_times = [variances[-1] / 2]
    if process.order == 2:
        doubling_times.append(np.sqrt(variances[0] / variances[1]))
    ratio = compute_breakpoints(spline_size)[1] * process.duration / np.min(doubling_times)
    return int(np.clip(math.ceil(math.log(ratio, GRADING_RATIO)), 1, _MAX_GRADING_LEVELS))


def _add_diagonal_widths(mixture: Mixture, matrices: Matrices, log_deviations: Array) -> Mixture:
    padding = [(0, 0)] * 3 + [(0, matrices.parameter_count - matrices.size)]
    return replace(mixture, matrices=matrices, widths=np.pad(log_deviations, padding))


def _create_initial_widths(
    mixture: Mixture, s: Array, stationary_variances: Array, endpoint_variances: Array
) -> Array:
    """Widths that grow by free diffusion from each endpoint, up to `stationary_variances`."""
    process, spline_size = mixture.process, len(mixture.means)
    log_spline = create_spline(fit_coefficients(s, np.log(stationary_variances), spline_size // 2))
    s = np.concatenate([[0], s, [1]])
    smoothed, t = np.exp(log_spline(s)), process.duration * (s * (1 - s))[:, None, None, None]
    free_growth = 2 * t + np.zeros_like(endpoint_variances)
    if process.order == 2:
        free_growth[..., :1, :] = (endpoint_variances[1] + 2 * t / 3) * t**2
    saturation = free_growth / (free_growth + np.maximum(smoothed, endpoint_variances))
    variances = endpoint_variances + saturation * (smoothed - endpoint_variances)
    return fit_width_splines(s, np.log(variances) / 2, spline_size, mixture.level_count)


def _optimize_widths(objective: WidthObjective, widths: Array, options: WidthOptions) -> Array:
    solver = create_width_solver(objective, widths)
    for _ in range(options.max_step_count):
        actions = solver.action
        solver.take_step()
        if np.abs(actions - solver.last_trial_action).sum() < options.tolerance * actions.sum():
            break
    return solver.parameters
