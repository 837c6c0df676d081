"""A plot of paths over the backbone torsions φ and ψ of one residue."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ..core.geometry import compute_torsions
from ..core.units import Array
from ..model.model import PathModel
from .figures import LINE_STYLES, draw_endpoints, split_periodic_curve
from .torsions import Torsion

_TICKS = range(-180, 181, 60)


def plot_ramachandran(
    model: PathModel, positions_by_kind: dict[str, Array], phi_psi: list[Torsion], title: str
) -> Figure:
    """Plots each kind of path in one panel, colored by time, with the mean paths overlaid.

    Args:
        positions_by_kind: arrays (paths, frames, atoms, 3), with evenly spaced frames.
        phi_psi: the atom indices of the two torsions.
    """
    panel_count = len(positions_by_kind)
    figure = Figure(figsize=(5.2 * panel_count + 1, 6), dpi=130, layout="constrained")
    panels = figure.subplots(1, panel_count, sharey=True, squeeze=False)[0]
    for axes, (kind, positions) in zip(panels, positions_by_kind.items(), strict=True):
        angles = np.degrees(compute_torsions(positions, phi_psi))
        lines = _create_line_collection(angles, model.transition.duration)
        axes.add_collection(lines)
        _draw_mean_paths(axes, model, phi_psi)
        axes.set(xlim=(-180, 180), ylim=(-180, 180), xticks=_TICKS, yticks=_TICKS, aspect="equal")
        suffix = " (steered)" if kind == "guided" else ""
        axes.set(xlabel="φ (degrees)", title=f"{len(positions)} {kind} paths{suffix}")
    panels[0].set_ylabel("ψ (degrees)")
    colorbar = figure.colorbar(lines, ax=panels, label="time (ps)", shrink=0.8)
    if colorbar.solids is not None:
        colorbar.solids.set_alpha(1)
    figure.suptitle(title)
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return figure


def _create_line_collection(angles: Array, duration: float) -> LineCollection:
    """Joins consecutive frames of `angles` (paths, frames, 2), except across ±180°."""
    is_continuous = np.abs(np.diff(angles, axis=1)).max(axis=-1) < 180
    segments = np.stack([angles[:, :-1], angles[:, 1:]], axis=2)[is_continuous]
    times = np.linspace(0, duration, is_continuous.shape[1], endpoint=False)
    times = np.broadcast_to(times, is_continuous.shape)[is_continuous]
    return LineCollection(list(segments), array=times, linewidths=0.5, alpha=0.5)


def _draw_mean_paths(axes: Axes, model: PathModel, phi_psi: list[Torsion]) -> None:
    for channel, path in enumerate(model.mean_paths()):
        axes.plot(
            *split_periodic_curve(np.degrees(compute_torsions(path, phi_psi))).T,
            color="crimson" if channel == 0 else "0.4",
            linestyle=LINE_STYLES[channel % len(LINE_STYLES)],
            label=f"mean path {channel}, action {model.channel_actions[channel]:.0f}",
        )
    start_angles = np.degrees(compute_torsions(model.transition.start, phi_psi))
    end_angles = np.degrees(compute_torsions(model.transition.end, phi_psi))
    draw_endpoints(axes, start_angles, end_angles, offset=(8, 4))
