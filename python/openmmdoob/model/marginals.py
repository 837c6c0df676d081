"""The marginals q_t, and the drift of least action that generates each of their Gaussians.

Coordinates are scaled by `ReferenceProcess`, so that G = I. With δ = x - μ, a first-order Gaussian
has the drift

    u = μ' + S δ,    S Σ + Σ S = Σ' - 2G.

The equation fixes only part of S. The symmetric solution makes u a gradient, as the reference drift
is, and so has the least action. It is the paper's ½ Σ' Σ⁻¹ - G Σ⁻¹ where Σ and Σ' commute.

A second-order Gaussian has velocities w = μ' + B δ + y, where y is independent of δ and has the
covariance Π. Noise acts on w alone, and dx = w dt holds exactly:

    u = μ'' + (B' + B² - Π Σ⁻¹) δ + Q y,    B Σ + Σ B = Σ',    Q Π + Π Q = Π' - 2G + B Π + Π B.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .jets import Jet
from .matrices import Matrices


@dataclass(eq=False)
class Marginals:
    """A mixture of Gaussians at a batch of times. The leading axes are (..., components).

    Attributes:
        mean: μ, with one derivative for each order of the dynamics.
        covariances: Σ with the same derivatives, and in second order Π with one derivative.
            The list is empty at zero width.
    """

    matrices: Matrices
    mean: Jet
    covariances: list[Jet]
    log_weights: Any

    @property
    def order(self) -> int:
        return len(self.mean) - 1

    @cached_property
    def factors(self) -> list[Any]:
        """The Cholesky factors of Σ, and in second order Π."""
        return [self.matrices.compute_cholesky(jet[0]) for jet in self.covariances]

    @cached_property
    def inverse_factors(self) -> list[Any]:
        return list(map(self.matrices.invert, self.factors))

    @cached_property
    def flow(self) -> Jet:
        """B, and in second order B'."""
        sigma = self.covariances[0]
        solve = self.matrices.create_lyapunov_solver(sigma[0])
        b = solve(sigma[1])
        return [b, *(solve(term - self._compute_anticommutator(b, sigma[1])) for term in sigma[2:])]

    @cached_property
    def gains(self) -> list[Any]:
        """The drift's coefficient matrices: that of δ, and in second order Q, that of y."""
        m, b = self.matrices, self.flow[0]
        precision = m.multiply(m.transpose(self.inverse_factors[0]), self.inverse_factors[0])
        if self.order == 1:
            return [b - precision]
        pi, pi_derivative = self.covariances[1]
        solve = m.create_lyapunov_solver(pi)
        q = solve(pi_derivative - 2 * m.create_identity(pi) + self._compute_anticommutator(b, pi))
        return [self.flow[1] + m.multiply(b, b) - m.multiply(pi, precision), q]

    def compute_deviations(self, normals: list[Any]) -> list[Any]:
        """Maps standard normals (..., components, points, size) to δ, and in second order y."""
        return [self.matrices.apply(*pair) for pair in zip(self.factors, normals, strict=False)]

    def compute_states(self, deviations: list[Any]) -> list[Any]:
        """Maps δ and y to x and w, each (..., components, points, size). First order has only x."""
        states = [term[..., None, :] for term in self.mean[:-1]]
        for i, deviation in enumerate(deviations):
            states[i] = states[i] + deviation
        if len(deviations) == 2:
            states[1] = states[1] + self.matrices.apply(self.flow[0], deviations[0])
        return states

    def compute_state_deviations(self, states: list[Any]) -> list[Any]:
        """The inverse of `compute_states`."""
        deviations = [x - mean[..., None, :] for x, mean in zip(states, self.mean, strict=False)]
        if len(deviations) == 2:
            deviations[1] = deviations[1] - self.matrices.apply(self.flow[0], deviations[0])
        return deviations

    def compute_drift(self, deviations: list[Any]) -> Any:
        """Returns each component's drift u at `deviations`, (..., components, points, size)."""
        u = self.mean[-1][..., None, :]
        for i, deviation in enumerate(deviations):
            u = u + self.matrices.apply(self.gains[i], deviation)
        return u

    def _compute_anticommutator(self, a: Any, b: Any) -> Any:
        """Returns a b + b a, for symmetric `a` and `b`."""
        product = self.matrices.multiply(a, b)
        return product + self.matrices.transpose(product)
