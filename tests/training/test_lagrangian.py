"""The drift, the step of Algorithm 2 and the action, on random marginals."""

import numpy as np
import openmmdoob as doob
import torch
from cases import create_mueller_brown
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.model.matrices import DiagonalMatrices, FullMatrices
from openmmdoob.model.mixture import create_marginals
from openmmdoob.model.transfer import compute_transfer_maps
from oracles import assert_close, assert_mean, compute_reference_forces
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

SEEDS, ORDERS = st.integers(0, 2**32), st.sampled_from([1, 2])
MATRICES = st.builds(DiagonalMatrices, st.integers(1, 4)) | st.builds(
    FullMatrices, st.integers(1, 4)
)


def create_random_marginals(matrices, order, seed, width=1.0):
    """A function from time to marginals, whose parameters are quadratic in time."""
    rng = np.random.default_rng(seed)
    shapes = (1, matrices.size), (1, order, matrices.parameter_count)
    mean, widths = (rng.normal(0, 0.5, (3, *shape)) for shape in shapes)
    widths[0, ..., : matrices.size] += np.log(width)

    def get_marginals(t):
        jets = ([a + t * b + t**2 * c / 2, b + t * c, c][: order + 1] for a, b, c in (mean, widths))
        return create_marginals(matrices, *jets, np.zeros(1))

    return get_marginals


def to_dense(q, matrix):
    return matrix[0] if isinstance(q.matrices, FullMatrices) else np.diag(matrix[0])


def compute_joint_covariance(q):
    """The covariance of x or, in second order, of x and w."""
    block_diagonal = block_diag(*(to_dense(q, jet[0]) for jet in q.covariances))
    shear, size = np.eye(len(block_diagonal)), q.matrices.size
    if q.order == 2:
        shear[size:, :size] = to_dense(q, q.flow[0])
    return shear @ block_diagonal @ shear.T


def compute_drift_matrix(q):
    unit_vectors = np.split(np.eye(q.order * q.matrices.size), q.order, axis=1)
    states = [mean[:, None] + unit for mean, unit in zip(q.mean, unit_vectors, strict=False)]
    last_rows = (q.compute_drift(q.compute_state_deviations(states)) - q.mean[-1][:, None])[0].T
    return last_rows if q.order == 1 else np.vstack([unit_vectors[1].T, last_rows])


def create_diffusion_matrix(q):
    return np.diag(np.repeat([0, 2][-q.order :], q.matrices.size))


def compute_step_matrices(before, after, step_size, is_noisy):
    """The matrices that multiply the state and the standard normal noise."""
    maps = compute_transfer_maps(before, after, step_size, is_noisy)
    combined = np.block([[to_dense(before, matrix) for matrix in row] for row in maps])
    return np.split(combined, [len(combined)], axis=1)


@given(matrices=MATRICES, order=ORDERS, seed=SEEDS)
def test_drift_satisfies_covariance_equation(matrices, order, seed):
    get_marginals = create_random_marginals(matrices, order, seed)
    plus, minus = (compute_joint_covariance(get_marginals(t)) for t in (1e-6, -1e-6))
    q = get_marginals(0)
    product = compute_drift_matrix(q) @ compute_joint_covariance(q)
    derivative = product + product.T + create_diffusion_matrix(q)
    np.testing.assert_allclose(derivative, (plus - minus) / 2e-6, atol=1e-6)


@given(size=st.integers(2, 4), seed=SEEDS)
def test_drift_has_least_action_among_drifts_with_same_marginals(size, seed):
    q, rng = create_random_marginals(FullMatrices(size), 1, seed)(0), np.random.default_rng(seed)
    sigma, sigma_derivative = (term[0] for term in q.covariances[0])
    optimal_drift, precision = compute_drift_matrix(q), np.linalg.inv(sigma)
    rotation, hessian = rng.normal(size=(2, size, size))

    def compute_action(drift):
        control = drift + hessian + hessian.T
        return np.trace(control @ sigma @ control.T)

    paper_drift = (sigma_derivative / 2 - np.eye(size)) @ precision
    solenoidal_drift = 0.01 * (rotation - rotation.T) @ precision
    for drift in (paper_drift, optimal_drift + solenoidal_drift, optimal_drift - solenoidal_drift):
        assert compute_action(optimal_drift) < compute_action(drift)


@given(
    matrices=MATRICES, order=ORDERS, seed=SEEDS, is_noisy=st.booleans(), log_width=st.floats(-6, 1)
)
def test_step_preserves_marginals_at_any_width(matrices, order, seed, is_noisy, log_width):
    get_marginals = create_random_marginals(matrices, order, seed, 10**log_width)
    before, after = get_marginals(0), get_marginals(0.3)
    propagator, noise = compute_step_matrices(before, after, 0.3, is_noisy)
    assert noise.any() == is_noisy
    covariance = propagator @ compute_joint_covariance(before) @ propagator.T + noise @ noise.T
    assert_close(covariance, compute_joint_covariance(after), 1e-8)


@given(matrices=MATRICES, order=ORDERS, seed=SEEDS)
def test_short_step_matches_euler_maruyama(matrices, order, seed):
    get_marginals, step_size = create_random_marginals(matrices, order, seed), 1e-6
    q = get_marginals(0)
    propagator, noise = compute_step_matrices(q, get_marginals(step_size), step_size, is_noisy=True)
    assert_close((propagator - np.eye(len(propagator))) / step_size, compute_drift_matrix(q), 1e-3)
    assert_close(noise @ noise.T / step_size, create_diffusion_matrix(q), 1e-3)


def test_lyapunov_solver_is_differentiable_at_degenerate_eigenvalues():
    def solve_lyapunov(a, c):
        return FullMatrices(3).create_lyapunov_solver(a + a.mT)(c + c.mT)

    inputs = torch.eye(3, dtype=torch.float64), torch.arange(9.0, dtype=torch.float64).view(3, 3)
    assert torch.autograd.gradcheck(solve_lyapunov, [tensor.requires_grad_() for tensor in inputs])


def estimate_action(model, sample_count):
    """20 Monte Carlo estimates for diagonal covariances, by the paper's formulas and OpenMM."""
    problem, mixture, rng = model.transition, model.mixture, np.random.default_rng(0)
    scales, samples = mixture.process.noise_scales, []
    diffusion = scales[0] ** 2
    for angle in np.pi * (np.arange(sample_count) + rng.random(sample_count)) / sample_count:
        q = mixture.evaluate_marginals(np.array([(1 - np.cos(angle)) / 2]))
        mean, velocity = (term[0] * scales for term in q.mean)
        variance, variance_derivative = (term[0] * scales**2 for term in q.covariances[0])
        channels = rng.choice(len(mixture), 8, p=model.channel_weights)
        x = rng.normal(mean[channels], np.sqrt(variance[channels]))
        components = zip(model.channel_weights, mean, variance, strict=True)
        densities = np.transpose(
            [w * multivariate_normal(m, np.diag(v)).pdf(x) for w, m, v in components]
        )
        drifts = velocity + (variance_derivative / 2 - diffusion) / variance * (x[:, None] - mean)
        u = (densities[..., None] * drifts).sum(1) / densities.sum(1, keepdims=True)
        samples.append((x, u, problem.duration * np.pi * np.sin(angle) / 2))
    x, u, weights = map(np.array, zip(*samples, strict=True))
    structures = np.pad(x.reshape(-1, 1, 2), [(0, 0), (0, 0), (0, 1)])
    b = compute_reference_forces(problem.system, structures)[1][:, 0, :2].reshape(u.shape)
    terms = weights * ((u - b) ** 2).sum(-1).mean(-1) / (4 * diffusion)
    return terms.reshape(-1, 20).mean(axis=0)


def test_reported_action_matches_monte_carlo_estimate():
    model = doob.train(create_mueller_brown(), covariance="diagonal", components=2)
    assert model.channel_weights.min() > 0.1 and model.action < model.channel_actions[0]
    assert_mean(estimate_action(model, 4000), model.action, resolution=1.2)
