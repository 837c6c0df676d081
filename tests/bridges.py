"""Schrödinger bridges of linear dynamics between Gaussian endpoints, from transition densities."""

import numpy as np
from numpy.linalg import inv, slogdet
from scipy.linalg import expm

SINKHORN_ITERATION_COUNT = 200
DOUBLING_COUNT = 10


class GaussianBridge:
    """The bridge of dz = `drift` z dt + dW, where dW has the covariance `diffusion` dt.

    Both endpoints have the diagonal covariance `variances`. `action` is in nats.
    """

    def __init__(self, drift, diffusion, duration, start, end, variances):
        self.drift, self.diffusion, self.duration = drift, diffusion, duration
        size = len(drift)
        propagator, covariance = self.compute_transition(duration)
        to_residual = np.hstack([-propagator, np.eye(size)])
        precision = to_residual.T @ inv(covariance) @ to_residual
        precision += np.diag(np.tile(1 / variances, 2))
        for _ in range(SINKHORN_ITERATION_COUNT):
            for indices in np.split(np.arange(2 * size), 2):
                block = np.ix_(indices, indices)
                precision[block] += np.diag(1 / variances) - inv(inv(precision)[block])
                precision = (precision + precision.T) / 2
        self.joint_mean, self.joint_covariance = np.concatenate([start, end]), inv(precision)
        residual_mean = to_residual @ self.joint_mean
        second_moment = to_residual @ self.joint_covariance @ to_residual.T
        second_moment += np.outer(residual_mean, residual_mean)
        quadratic_term = np.trace(inv(covariance) @ second_moment)
        entropy = slogdet(self.joint_covariance)[1] - np.log(variances).sum()
        self.action = (quadratic_term - size + slogdet(covariance)[1] - entropy) / 2

    @classmethod
    def from_harmonic_well(cls, hessian, noise, duration, start, end, sigma, order, friction, mass):
        """`sigma` is the standard deviation of the positions at the endpoints."""
        size = len(hessian)
        eye, zero = np.eye(size), np.zeros((size, size))
        if order == 1:
            drift = -hessian / (friction * mass)
            return cls(drift, noise**2 * eye, duration, start, end, np.full(size, sigma**2))
        drift = np.block([[zero, eye], [-hessian / mass, -friction * eye]])
        diffusion = np.block([[zero, zero], [zero, noise**2 * eye]])
        variances = np.repeat([sigma**2, noise**2 / (2 * friction)], size)
        start, end = (np.concatenate([x, np.zeros(size)]) for x in (start, end))
        return cls(drift, diffusion, duration, start, end, variances)

    def compute_transition(self, time):
        """The propagator of the mean and the covariance, by Van Loan's method and doubling."""
        size = len(self.drift)
        generator = np.block([[-self.drift, self.diffusion], [0 * self.drift, self.drift.T]])
        exponential = expm(time / 2**DOUBLING_COUNT * generator)
        propagator = exponential[size:, size:].T
        covariance = propagator @ exponential[:size, size:]
        for _ in range(DOUBLING_COUNT):
            covariance = propagator @ covariance @ propagator.T + covariance
            propagator = propagator @ propagator
        return propagator, covariance

    def compute_marginal(self, time):
        """The mean and the covariance of z at `time`."""
        from_start, covariance = self.compute_transition(time)
        to_end, _ = self.compute_transition(self.duration - time)
        total_propagator, total_covariance = self.compute_transition(self.duration)
        gain = covariance @ to_end.T @ inv(total_covariance)
        regression = np.hstack([from_start - gain @ total_propagator, gain])
        conditional_covariance = covariance - gain @ to_end @ covariance
        endpoint_covariance = regression @ self.joint_covariance @ regression.T
        return regression @ self.joint_mean, conditional_covariance + endpoint_covariance
