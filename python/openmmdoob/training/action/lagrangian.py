"""Doob's Lagrangian, for every order of dynamics, covariance type, mixture and parameterization.

The control that generates the marginals q_t is v = ½ G⁻¹ (u - b), and the action is
S = ∫ dt E[vᵀ G v]. In scaled coordinates G = I, so under any quadrature S is a sum of squares.
"""

from collections.abc import Callable
from typing import Any

from ...model.jets import get_namespace
from ...model.marginals import Marginals
from ...model.reference_process import ReferenceProcess

# A lower bound on log weights keeps the derivative of a weight's square root finite.
_MIN_LOGIT = -200


def compute_residuals(
    process: ReferenceProcess, q: Marginals, normals: list[Any], force_drift: Callable[[Any], Any]
) -> Any:
    """√weight v at the points of each component, (..., components, points, coordinates).

    The Lagrangian is the sum of their squares, averaged over the points. Every component has its
    own points, so no component is drawn at random and the weights are differentiable.

    Args:
        normals: standard normal variates of that shape, for x and in second order for w.
        force_drift: maps scaled positions to the forces' contribution to the reference drift b.
    """
    deviations = q.compute_deviations(normals)
    x, *velocity = states = q.compute_states(deviations)
    is_single_gaussian = x.shape[-3] == 1
    u = q.compute_drift(deviations) if is_single_gaussian else _compute_mixture_drift(q, states)
    v = (process.compute_required_drift([*velocity, u]) - force_drift(x)) / 2
    if is_single_gaussian:
        return v
    return v * _compute_softmax(q.log_weights, -1)[..., None, None] ** 0.5


def _compute_mixture_drift(q: Marginals, states: list[Any]) -> Any:
    """The average of the components' drifts, weighted by their posterior at each point."""
    *batch_shape, _, _, coordinate_count = shape = states[0].shape
    all_points = [state.reshape(*batch_shape, 1, -1, coordinate_count) for state in states]
    deviations = q.compute_state_deviations(all_points)
    log_posterior = q.log_weights[..., None]
    for inverse_factor, deviation in zip(q.inverse_factors, deviations, strict=True):
        diagonal = q.matrices.get_diagonal(inverse_factor)
        log_determinant = get_namespace(diagonal).log(diagonal).sum(-1)[..., None]
        squared_distances = (q.matrices.apply(inverse_factor, deviation) ** 2).sum(-1)
        log_posterior = log_posterior + log_determinant - squared_distances / 2
    posterior = _compute_softmax(log_posterior, -2)
    return (posterior[..., None] * q.compute_drift(deviations)).sum(-3).reshape(shape)


def _compute_softmax(logits: Any, axis: int) -> Any:
    xp = get_namespace(logits)
    weights = xp.exp((logits - xp.amax(logits, axis, keepdims=True)).clip(min=_MIN_LOGIT))
    return weights / weights.sum(axis, keepdims=True)
