"""Reference solutions for Euler-Maruyama Brownian dynamics on a two-dimensional potential.

The grid spacing is the standard deviation of one step, at which the trapezoid rule integrates a
Gaussian to about 1e-8. The first step begins exactly at the start position, and the last step
integrates the Gaussian over the end state's disk in closed form.
"""

import numpy as np
import openmm
from oracles import compute_reference_forces
from scipy.sparse import csr_array
from scipy.stats import ncx2

_CUTOFF_DEVIATIONS = 7


class GridSolver:
    """Propagates probability on a grid that spans the rectangle from `lower` to `upper`.

    Attributes:
        points: (points, 2), the grid's positions.
    """

    def __init__(self, problem, lower, upper):
        self._step_count = problem.steps
        kt = openmm.unit.MOLAR_GAS_CONSTANT_R._value / 1000 * problem.temperature
        mass = problem.system.getParticleMass(0)._value
        drift_per_force = problem.step_size / (problem.friction * mass)
        spacing = (2 * kt * drift_per_force) ** 0.5
        axes = [np.arange(start, stop, spacing) for start, stop in zip(lower, upper, strict=True)]
        self.points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)

        sources = np.vstack([self.points, problem.start])
        _, forces = compute_reference_forces(
            problem.system, np.pad(sources, [(0, 0), (0, 1)])[:, None]
        )
        means = sources + drift_per_force * forces[:, 0, :2]
        matrix = _create_transition_matrix((means - lower) / spacing, [len(axis) for axis in axes])
        self._transition_matrix = matrix[:-1]
        self._first_step_distribution = matrix[[-1]].toarray()[0]
        noncentralities = ((means[:-1] - problem.end) ** 2).sum(axis=1) / spacing**2
        squared_radius = (problem.end_state.radius / spacing) ** 2
        self._last_step_probabilities = ncx2.cdf(squared_radius, 2, noncentralities)

    def compute_probability(self, step_count=None, allowed=1.0):
        """The probability of being in the end state, by paths within the mask `allowed`."""
        distribution = self._propagate_forward((step_count or self._step_count) - 1, allowed)
        return distribution @ self._last_step_probabilities

    def compute_ensemble(self, step):
        """(points,): the distribution of the transition paths at `step`."""
        weights = self._propagate_forward(step) * self._compute_h(self._step_count - step)
        return weights / weights.sum()

    def _propagate_forward(self, step_count, allowed=1.0):
        distribution = self._first_step_distribution * allowed
        transposed = self._transition_matrix.T.tocsr()
        for _ in range(step_count - 1):
            distribution = transposed @ distribution * allowed
        return distribution

    def _compute_h(self, remaining_step_count):
        """Doob's h at each point."""
        h = self._last_step_probabilities
        for _ in range(remaining_step_count - 1):
            h = self._transition_matrix @ h
        return h


def _create_transition_matrix(means, shape):
    """(sources, points): unit Gaussians around `means` (sources, 2), in grid coordinates."""
    offsets = np.arange(-_CUTOFF_DEVIATIONS, _CUTOFF_DEVIATIONS + 1)
    indices = np.round(means)[..., None].astype(int) + offsets
    sizes = np.array(shape)[:, None]
    densities = np.exp(-((indices - means[..., None]) ** 2) / 2) / (2 * np.pi) ** 0.5
    densities *= (indices >= 0) & (indices < sizes)
    indices = np.clip(indices, 0, sizes - 1)
    values = densities[:, 0, :, None] * densities[:, 1, None]
    columns = indices[:, 0, :, None] * shape[1] + indices[:, 1, None]
    row_offsets = values[0].size * np.arange(len(means) + 1)
    matrix_shape = len(means), shape[0] * shape[1]
    return csr_array((values.ravel(), columns.ravel(), row_offsets), shape=matrix_shape)
