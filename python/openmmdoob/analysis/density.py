"""Histograms of the frames of paths over pairs of collective variables."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from ..sampling.paths import PathEnsemble
from .figures import (
    LINE_STYLES,
    create_panels,
    draw_endpoints,
    format_time_label,
    set_axis_labels,
    split_periodic_curve,
)
from .subset import get_subset
from .views import Projection, create_view

_BIN_COUNT = 72
_MEAN_PATH_POINT_COUNT = 201


def plot_density(paths: PathEnsemble) -> Figure:
    """Plots a histogram of the frames of `paths`, with the model's mean paths overlaid.

    The axes are the torsions that change most, or the coordinates of an analytic potential. A
    single variable is plotted against time.
    """
    subset, view = get_subset(paths), create_view(paths.transition)
    time_fractions = np.linspace(0, 1, _MEAN_PATH_POINT_COUNT)
    mean_paths = paths.model.mixture.evaluate_mean_paths(time_fractions)
    projections = view.project_paths(subset.positions, mean_paths)
    if len(projections) == 1:
        path_times = np.broadcast_to(subset.times, subset.positions.shape[:2])
        mean_times = np.broadcast_to(time_fractions * subset.problem.duration, mean_paths.shape[:2])
        projections.insert(0, Projection(format_time_label(subset.problem), path_times, mean_times))
    pairs = list(zip(projections[::2], projections[1::2], strict=False))
    if len(projections) == 3:
        pairs.append((projections[0], projections[2]))
    figure, panels = create_panels(len(pairs), height=4.6)
    for axes, (x, y) in zip(panels, pairs, strict=True):
        _draw_panel(axes, x, y)
        view.draw_potential(axes)
    panels[0].legend(loc="best", fontsize="small", framealpha=0.8)
    return figure


def _draw_panel(axes: Axes, x: Projection, y: Projection) -> None:
    x_limits, y_limits = _compute_axis_limits(x), _compute_axis_limits(y)
    counts, *edges = np.histogram2d(
        x.path_values.ravel(), y.path_values.ravel(), bins=_BIN_COUNT, range=[x_limits, y_limits]
    )
    mesh = axes.pcolormesh(*edges, np.ma.masked_equal(counts.T, 0), norm=LogNorm(), cmap="YlGnBu")
    axes.figure.colorbar(mesh, ax=axes, label="frames", shrink=0.8)
    mean_paths = np.stack([x.mean_path_values, y.mean_path_values], axis=-1)
    for channel, (points, line_style) in enumerate(zip(mean_paths, cycle(LINE_STYLES))):
        axes.plot(
            *split_periodic_curve(points, [x.is_periodic, y.is_periodic]).T,
            linewidth=1.2,
            linestyle=line_style,
            color="crimson" if channel == 0 else "0.3",
            label=f"mean path {channel}",
        )
    draw_endpoints(axes, mean_paths[0, 0], mean_paths[0, -1])
    axes.set(xlim=x_limits, ylim=y_limits)
    set_axis_labels(axes, x.label, y.label)
    for axis, projection in ((axes.xaxis, x), (axes.yaxis, y)):
        if projection.is_periodic:
            axis.set_ticks(range(-180, 181, 90))


def _compute_axis_limits(projection: Projection) -> tuple[float, float]:
    """A range that covers the mean paths and 99.9% of the frames."""
    if projection.is_periodic:
        return -180, 180
    lower, upper = np.quantile(projection.path_values, [0.0005, 0.9995])
    lower = min(lower, projection.mean_path_values.min())
    upper = max(upper, projection.mean_path_values.max())
    margin = 0.08 * (upper - lower) or 1
    return lower - margin, upper + margin
