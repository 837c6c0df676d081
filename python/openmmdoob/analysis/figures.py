"""Shared plotting functions. The figures are independent of pyplot's global state."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from ..core.units import Array
from ..problem.base import TransitionProblem

COLORS = ("#1f6fb2", "#d1571c", "#2a8c5a", "#8a56ac")
LINE_STYLES = ("-", "--", ":")


class NotebookFigure(Figure):
    """A figure that Jupyter displays without pyplot."""

    def _repr_png_(self) -> bytes:
        return render_png(self)


def render_png(figure: Figure) -> bytes:
    figure.savefig(stream := io.BytesIO(), format="png")
    return stream.getvalue()


def create_panels(panel_count: int = 1, height: float = 3.6) -> tuple[NotebookFigure, list[Axes]]:
    """Creates a figure with one row of axes. `height` is in inches."""
    width = max(6.0, 4.6 * panel_count)
    figure = NotebookFigure(figsize=(width, height), dpi=120, layout="constrained")
    panels = list(figure.subplots(1, panel_count, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def set_axis_labels(axes: Axes, x_label: str, y_label: str) -> None:
    """Disables mathtext, because residue and atom names from input files may contain `$`."""
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)


def format_label(quantity: str, unit: str) -> str:
    """Appends `unit` in parentheses, unless it is empty."""
    return f"{quantity} ({unit})" if unit else quantity


def format_time_label(problem: TransitionProblem) -> str:
    return format_label("time", problem.units.time)


def draw_mean_and_quantiles(
    axes: Axes, times: Array, values: Array, color: str, **line_options: Any
) -> None:
    """Draws the mean of `values` (paths, frames), and a band from its 10% to its 90% quantile."""
    lower, upper = np.quantile(values, [0.1, 0.9], axis=0)
    axes.fill_between(times, lower, upper, color=color, alpha=0.2, linewidth=0)
    axes.plot(times, values.mean(axis=0), color=color, **line_options)
    axes.set_xlim(times[0], times[-1])


def draw_endpoints(axes: Axes, start: Array, end: Array, offset: tuple[int, int] = (6, 6)) -> None:
    """Marks and labels two points (2,). `offset` is that of the labels, in typographic points."""
    outline = [withStroke(linewidth=3, foreground="white")]
    for name, point in (("start", start), ("end", end)):
        axes.plot(*point, "o", color="white", markeredgecolor="black")
        axes.annotate(name, tuple(point), offset, textcoords="offset points", path_effects=outline)


def split_periodic_curve(points: Array, is_periodic: Sequence[bool] = (True, True)) -> Array:
    """Inserts a row of NaN into `points` (count, 2) wherever an angle wraps at ±180°.

    Matplotlib draws no line through NaN. `is_periodic` says which columns are angles in degrees.
    """
    is_wrapped = (np.abs(np.diff(points, axis=0))[:, is_periodic] > 180).any(axis=1)
    return np.insert(points, np.flatnonzero(is_wrapped) + 1, np.nan, axis=0)


def compute_energy_grid(problem: TransitionProblem, x: Array, y: Array) -> Array:
    """The energies of a two-dimensional analytic potential, in the shape of `x` and `y`."""
    return problem.dynamics.forces(problem.from_user_shape(np.stack([x, y], axis=-1)))[0]
