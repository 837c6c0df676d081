"""The clamped B-splines in s = t/T that represent a model's means and covariances.

The pieces of a mean's spline are uniform. A covariance changes fastest at the endpoints, so its
spline is graded: the first and last piece are subdivided `level_count` times, and each added
breakpoint is GRADING_RATIO times closer to the endpoint than the previous one.
"""

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import factorial

from ..core.units import Array

DEGREE = 5
GRADING_RATIO = 3.0
# The default number of coefficients of a molecule's mean path.
DEFAULT_COEFFICIENT_COUNT = 32


def compute_breakpoints(coefficient_count: int, level_count: int = 0) -> Array:
    """Returns the sorted boundaries of the polynomial pieces, including 0 and 1."""
    uniform = np.linspace(0, 1, coefficient_count - 2 * level_count - DEGREE + 1)
    graded = uniform[1] / GRADING_RATIO ** np.arange(1, level_count + 1)
    return np.sort(np.concatenate([uniform, graded, 1 - graded]))


def create_spline(coefficients: Array, level_count: int = 0) -> BSpline:
    """Returns the spline on [0, 1] whose basis functions index the first axis of `coefficients`."""
    knots = np.pad(compute_breakpoints(len(coefficients), level_count), DEGREE, mode="edge")
    return BSpline(knots, coefficients, DEGREE)


def evaluate_basis(
    coefficient_count: int, s: Array, derivative: int = 0, level_count: int = 0
) -> Array:
    """Returns the basis functions, or their derivatives in s: (len(s), coefficient_count)."""
    return create_spline(np.eye(coefficient_count), level_count)(s, derivative)


def compute_quadrature(
    coefficient_count: int, order: int, level_count: int = 0
) -> tuple[Array, Array]:
    """Returns Gauss-Legendre nodes and weights on [0, 1], `order` per polynomial piece."""
    breakpoints = compute_breakpoints(coefficient_count, level_count)[:, None]
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half_lengths = np.diff(breakpoints, axis=0) / 2
    return (breakpoints[:-1] + half_lengths * (nodes + 1)).ravel(), (half_lengths * weights).ravel()


def fit_coefficients(
    s: Array, values: Array, coefficient_count: int, level_count: int = 0, fixed_count: int = 0
) -> Array:
    """Fits a spline to `values`, (len(s), ...), by least squares: (coefficient_count, ...).

    Args:
        fixed_count: the number of coefficients at each endpoint that are set to the first or last
            of `values`. 1 fixes the spline's value there, and 2 also makes its derivative zero.
    """
    basis = evaluate_basis(coefficient_count, s, level_count=level_count)
    free = slice(fixed_count, coefficient_count - fixed_count)
    coefficients = np.zeros((coefficient_count, *values.shape[1:]))
    coefficients[: free.start] = values[0]
    coefficients[free.stop :] = values[-1]
    residuals = values - np.tensordot(basis, coefficients, 1)
    free_basis = basis[:, free]
    pseudoinverse = np.linalg.solve(free_basis.T @ free_basis, free_basis.T)
    coefficients[free] = np.tensordot(pseudoinverse, residuals, 1)
    return coefficients


def compute_fit_nodes(coefficient_count: int, level_count: int = 0) -> Array:
    """Returns values of s that determine a least-squares fit: 0, four per piece, and 1."""
    return np.concatenate([[0], compute_quadrature(coefficient_count, 4, level_count)[0], [1]])


def convert_to_polynomials(coefficients: Array) -> Array:
    """Converts a uniform spline to the monomial basis: (pieces, DEGREE + 1, ...).

    The powers ascend, and the variable runs from 0 to 1 within each piece.
    """
    piece_count = len(coefficients) - DEGREE
    spline = create_spline(coefficients)
    # These must equal the knots bitwise, because the highest derivative is discontinuous there.
    starts = spline.t[DEGREE : DEGREE + piece_count]
    terms = [spline(starts, n) / (factorial(n) * piece_count**n) for n in range(DEGREE + 1)]
    return np.stack(terms, axis=1)
