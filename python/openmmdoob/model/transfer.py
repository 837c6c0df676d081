"""One step of the paper's Algorithm 2, as a linear map that transports q_t exactly to q_(t+dt).

An Euler step of dx = u dt + Ξ dW is unstable if its noise exceeds the Gaussian's width. These maps
have the Euler step's drift and noise as dt → 0, and preserve the marginals at any dt.
"""

from collections.abc import Callable

import numpy as np

from ..core.units import Array
from .marginals import Marginals
from .matrices import Matrices

# The exponent p of the smooth minimum (a⁻ᵖ + b⁻ᵖ)^(-1/p).
_SMOOTH_MINIMUM_EXPONENT = 8


def compute_transfer_maps(
    before: Marginals, after: Marginals, step_size: float, noisy: bool
) -> Array:
    """Returns the matrices (outputs, inputs, ...) that map (δx, δw, ξ) to the next (δx, δw).

    ξ is standard normal, and its matrices are zero unless `noisy`. First order has no δw.
    """
    m, order = before.matrices, before.order
    initial, final = ([jet[0] for jet in q.covariances] for q in (before, after))
    identity = np.zeros_like(initial[0]) + m.create_identity(initial[0])
    *state, noise = np.multiply.outer(np.eye(order + 1), identity)
    step_variance = 2 * step_size * noisy

    def apply_diffusion(source: Array, target: Array, deviation: Array) -> Array:
        """Maps `deviation` from the covariance `source` to `target`, and adds one step's noise."""
        noise_covariance = m.apply_function(
            target, lambda variances: _compute_smooth_minimum(variances, step_variance)
        )
        transport = _compute_transport_map(m, source, target - noise_covariance)
        noise_factor = m.apply_function(noise_covariance, _compute_clipped_sqrt)
        return m.multiply(transport, deviation) + m.multiply(noise_factor, noise)

    if order == 1:
        return apply_diffusion(initial[0], final[0], state[0])[None]
    x, w = state
    x, y = _propagate_oscillator(m, initial, step_size / 2, x, w - m.multiply(before.flow[0], x))
    transport = _compute_transport_map(m, initial[0], final[0])
    inverse = m.invert(transport)
    y = apply_diffusion(_apply_congruence(m, inverse, initial[1]), final[1], m.multiply(inverse, y))
    x, y = _propagate_oscillator(m, final, step_size / 2, m.multiply(transport, x), y)
    return np.array([x, y + m.multiply(after.flow[0], x)])


def _compute_smooth_minimum(a: Array, b: float) -> Array:
    smaller, larger = np.minimum(a, b), np.maximum(a, b)
    p = _SMOOTH_MINIMUM_EXPONENT
    return smaller / (1 + (smaller / larger) ** p) ** (1 / p)


def _compute_transport_map(m: Matrices, a: Array, b: Array) -> Array:
    """Returns the optimal transport map between covariances: the symmetric Φ with Φ a Φ = b."""
    sqrt_a = m.apply_function(a, np.sqrt)
    inner = m.apply_function(_apply_congruence(m, sqrt_a, b), _compute_clipped_sqrt)
    return _apply_congruence(m, m.invert(sqrt_a), inner)


def _propagate_oscillator(
    m: Matrices, covariances: list[Array], duration: float, x: Array, y: Array
) -> tuple[Array, Array]:
    """Solves dx = y dt and dy = -Π Σ⁻¹ x dt over `duration`, which preserves Σ and Π."""
    sigma, pi = covariances
    sqrt_sigma = m.apply_function(sigma, np.sqrt)
    inverse_sqrt = m.invert(sqrt_sigma)
    frequencies = m.apply_function(_apply_congruence(m, inverse_sqrt, pi), np.sqrt)

    def compute_block(function: Callable[[Array], Array]) -> Array:
        whitened = m.apply_function(frequencies, function)
        return m.multiply(sqrt_sigma, m.multiply(whitened, inverse_sqrt))

    cosine = compute_block(lambda omega: np.cos(omega * duration))
    y_to_x = compute_block(lambda omega: np.sin(omega * duration) / omega)
    x_to_y = compute_block(lambda omega: np.sin(omega * duration) * omega)
    return (
        m.multiply(cosine, x) + m.multiply(y_to_x, y),
        m.multiply(cosine, y) - m.multiply(x_to_y, x),
    )


def _apply_congruence(m: Matrices, outer: Array, inner: Array) -> Array:
    """Returns outer · inner · outer, for a symmetric `outer`."""
    return m.multiply(outer, m.multiply(inner, outer))


def _compute_clipped_sqrt(eigenvalues: Array) -> Array:
    """Clips at zero first, because rounding can make an eigenvalue negative."""
    return np.sqrt(eigenvalues.clip(min=0))
