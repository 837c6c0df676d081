"""A regression model of where two-way shots connect the states."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.special import expit

from ...core.units import Array


@dataclass(frozen=True)
class SeparatrixOptions:
    """The size of the regression.

    Attributes:
        max_center_count: the limit on Gaussian radial basis functions.
        newton_iteration_count: the iterations of each logistic fit.
        intercept_scale: the standard deviation of the intercept's prior. Other weights have 1.
    """

    max_center_count: int = 100
    newton_iteration_count: int = 10
    intercept_scale: float = 10


_DEFAULT_OPTIONS = SeparatrixOptions()


class SeparatrixModel:
    """For each state, a logistic regression on descriptors and on radial basis functions of them.

    Args:
        descriptor_values: (descriptors, shots), at the shooting points.
        outcomes: (2, shots), the fraction of a shot's two segments that reached each state.
    """

    def __init__(
        self,
        descriptor_values: Array,
        outcomes: Array,
        rng: np.random.Generator,
        options: SeparatrixOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._options = options
        shot_count = outcomes.shape[1]
        center_count = min(options.max_center_count, shot_count)
        center_indices = rng.choice(shot_count, center_count, replace=False)
        self._mean = descriptor_values.mean(axis=1, keepdims=True)
        self._centers = (descriptor_values[:, center_indices] - self._mean).T
        self._squared_width = descriptor_values.var(axis=1).sum() + 1e-12
        basis = self._evaluate_basis(descriptor_values).astype(float)
        self._weights = np.array([self._fit_weights(basis, row) for row in outcomes], np.float32)

    def predict_connection(self, descriptor_values: Array) -> Array:
        """The probability that one segment reaches the start state and the other the end state."""
        logits = self._weights @ self._evaluate_basis(descriptor_values)
        return expit(logits.astype(float)).prod(axis=0)

    def _evaluate_basis(self, descriptor_values: Array) -> Array:
        z, centers = descriptor_values - self._mean, self._centers
        squared_distances = (
            (centers * centers).sum(axis=1)[:, None] - 2 * centers @ z + (z * z).sum(axis=0)
        )
        intercept = np.full_like(z[:1], self._options.intercept_scale)
        return np.concatenate([z, np.exp(squared_distances / -self._squared_width), intercept])

    def _fit_weights(self, basis: Array, outcomes: Array) -> Array:
        """Newton's method on the posterior, with a standard normal prior and two trials a shot."""
        weights = np.zeros(len(basis))
        for _ in range(self._options.newton_iteration_count):
            p = expit(weights @ basis)
            hessian = (basis * (2 * p * (1 - p))) @ basis.T + np.eye(len(basis))
            gradient = basis @ (2 * (outcomes - p)) - weights
            weights += solve(hessian, gradient, assume_a="pos")
        return weights
