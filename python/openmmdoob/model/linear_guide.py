"""The guide of an analytic potential, which is a linear feedback law."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.units import Array
from .feedback_table import create_feedback_control, select_knots
from .marginals import Marginals
from .matrices import FullMatrices
from .mixture import Mixture
from .spline import compute_fit_nodes, create_spline
from .transfer import compute_transfer_maps


@dataclass(frozen=True, eq=False)
class LinearGuide:
    """The model's control u - b, with the reference drift b linearized across each Gaussian.

    Attributes:
        drift_coefficients: (coefficients, channels, coordinates, coordinates + 1), the spline of
            the least-squares affine map from (δx, 1) to the scaled drift of the forces.
    """

    drift_coefficients: Array

    def compute_max_stiffness(self, mixture: Mixture) -> float:
        """Returns the largest eigenvalue of -∂b/∂x, symmetrized, over all times and channels."""
        drift_spline = create_spline(self.drift_coefficients, mixture.level_count)
        jacobians = drift_spline(compute_fit_nodes(len(mixture.means)))[..., :-1]
        return np.linalg.eigvalsh(-(jacobians + jacobians.mT) / 2).max()

    def create_control(self, mixture: Mixture, channel: int, step_count: int) -> dict[str, Any]:
        """Returns one channel's control in the format of the native module."""
        component = mixture.select_components([channel])
        process = mixture.process
        m = FullMatrices(mixture.matrices.size)
        knots = select_knots(mixture, step_count)
        times = knots / step_count, (knots + 1) / step_count
        drift_spline = create_spline(self.drift_coefficients[:, [channel]], mixture.level_count)
        drift_maps = [drift_spline(s) for s in times]
        before, after = (_convert_to_full(component.evaluate_marginals(s), m) for s in times)
        step_size = process.duration / step_count
        drift = _compute_control_drift(before, after, drift_maps, step_size, process.friction)
        control = process.inertia * drift[:, 0]
        # The linearization is local, so remove the repulsive part of the position feedback. It
        # would amplify large deviations.
        position_gain = control[..., : m.size]
        position_gain -= m.apply_function(position_gain + position_gain.mT, _clip_negative) / 2
        gains = control[..., :-1].reshape(len(knots), m.size, -1, m.size).swapaxes(1, 2)
        rows = np.hstack([gains.reshape(len(knots), -1), control[..., -1] * process.noise_scales])
        return create_feedback_control(
            component, m, step_count, knots, rows, input_count=process.order, is_gaussian=False
        )


def _compute_control_drift(
    before: Marginals, after: Marginals, drift_maps: list[Array], dt: float, friction: float
) -> Array:
    """Returns the drift with which a step of the linearized dynamics best matches a Gaussian step.

    The result and all intermediate vectors are affine maps: matrices that act on (δx, 1), or in
    second order on (δx, δv, 1). `drift_maps` holds b at the start and the end of the step.
    """
    size, order = before.matrices.size, before.order
    *state, constant = np.split(np.eye(order * size + 1), size * np.arange(1, order + 1))
    maps = compute_transfer_maps(before, after, dt, noisy=True)
    drift_before, drift_after = drift_maps

    def evaluate_drift(drift_map: Array, x: Array) -> Array:
        return drift_map[..., :-1] @ x + drift_map[..., -1:] * constant

    def get_mean(q: Marginals, derivative: int) -> Array:
        return q.mean[derivative][..., None] * constant

    def whiten_state(x: Array, w: Array) -> Array:
        pairs = zip(after.inverse_factors, (x, w - after.flow[0] @ x), strict=True)
        return np.concatenate([inverse @ deviation for inverse, deviation in pairs], axis=-2)

    x = state[0]
    kick = dt * evaluate_drift(drift_before, x)
    mean_displacement = get_mean(after, 0) - get_mean(before, 0)
    if order == 1:
        return (mean_displacement + maps[0, 0] @ x - x - kick) / dt
    # LangevinMiddle's velocity v lags the on-step velocity w by half a kick.
    target_x, target_w = maps[:, 0] @ x + maps[:, 1] @ (state[1] + kick / 2)
    v = get_mean(before, 1) + state[1] + kick
    decay = np.exp(-friction * dt)
    unbiased_x = x + dt * (1 + decay) / 2 * v - mean_displacement
    unbiased_w = decay * v + dt / 2 * evaluate_drift(drift_after, unbiased_x) - get_mean(after, 1)
    # The derivatives of x and w after the step with respect to the control.
    jacobian_x = dt**2 / 2 * np.eye(size)
    jacobian_w = dt * np.eye(size) + dt / 2 * drift_after[..., :-1] @ jacobian_x
    residual = whiten_state(target_x - unbiased_x, target_w - unbiased_w)
    return np.linalg.pinv(whiten_state(jacobian_x, jacobian_w)) @ residual


def _convert_to_full(q: Marginals, full: FullMatrices) -> Marginals:
    if isinstance(q.matrices, FullMatrices):
        return q
    covariances = [list(map(full.from_diagonal, jet)) for jet in q.covariances]
    return replace(q, matrices=full, covariances=covariances)


def _clip_negative(eigenvalues: Array) -> Array:
    return np.maximum(eigenvalues, 0)
