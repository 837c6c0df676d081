"""Initial paths in scaled coordinates: lines, parabolic arcs, and their changes of timing."""

from dataclasses import replace

import numpy as np

from ...core.units import Array
from ...model.mixture import Mixture
from ...model.spline import compute_fit_nodes, create_spline, fit_coefficients


def create_arc(endpoints: Array, offset: Array | float, spline_size: int, order: int) -> Array:
    """Spline coefficients (spline_size, 1, coordinates) of a parabola between `endpoints`.

    Args:
        endpoints: (2, coordinates).
        offset: the displacement of the parabola's midpoint from the straight line.
        order: that of the dynamics. In second order, the velocity is zero at the endpoints.
    """
    s = compute_fit_nodes(spline_size)
    u = (s if order == 1 else s**2 * (3 - 2 * s))[:, None]
    path = (1 - u) * endpoints[0] + u * endpoints[1] + 4 * u * (1 - u) * offset
    return fit_coefficients(s, path[:, None], spline_size, fixed_count=order)


def create_line(endpoints: Array, spline_size: int, order: int) -> Array:
    """`create_arc` with zero offset."""
    return create_arc(endpoints, 0.0, spline_size, order)


def compress_in_time(mixture: Mixture, duration_fraction: float) -> Mixture:
    """The same curve at constant speed, within the central `duration_fraction` of the time."""
    s = compute_fit_nodes(len(mixture.means))
    x = create_spline(mixture.means)(s)
    arc_lengths = np.cumsum(np.linalg.norm(np.diff(x, axis=0, prepend=x[:1]), axis=-1))
    target_lengths = arc_lengths[-1] * (0.5 + (s - 0.5) / duration_fraction)
    return _reparametrize_means(mixture, s, np.interp(target_lengths, arc_lengths, s))


def shift_in_time(mixture: Mixture, shift: float) -> Mixture:
    """The same curve, ahead at mid-path by `shift`, a fraction of the duration."""
    s = compute_fit_nodes(len(mixture.means))
    return _reparametrize_means(mixture, s, s + 4 * shift * s * (1 - s))


def _reparametrize_means(mixture: Mixture, s: Array, original_s: Array) -> Mixture:
    """A mixture whose means at `s` are those of `mixture` at `original_s`."""
    path = create_spline(mixture.means)(original_s)
    means = fit_coefficients(s, path, len(mixture.means), fixed_count=mixture.process.order)
    return replace(mixture, means=means)
