"""A plot of paths on the contours of a two-dimensional analytic potential."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ..core.errors import InputError
from ..model.model import PathModel
from ..sampling.paths import PathEnsemble
from .figures import compute_energy_grid, draw_endpoints

_GRID_SIZE = 200
_MARGIN_FRACTION = 0.2


def landscape(model: PathModel, samples: list[PathEnsemble], title: str) -> Figure:
    """Plots each ensemble of `samples` in one panel, colored by time, with the mean paths."""
    problem = model.transition
    if problem.start.shape != (2,):
        raise InputError(
            "model must be of a two-dimensional analytic potential, but its start has shape "
            f"{problem.start.shape}"
        )
    points = np.concatenate([paths.positions.reshape(-1, 2) for paths in samples])
    lower, upper = np.nanquantile(points, [0.001, 0.999], axis=0)
    margin = _MARGIN_FRACTION * (upper - lower).max()
    x, y = np.meshgrid(*np.linspace(lower - margin, upper + margin, _GRID_SIZE).T)
    energies = compute_energy_grid(problem, x, y)
    levels = np.linspace(np.nanmin(energies), np.nanquantile(energies, 0.85), 16)
    height = float(np.clip(4.2 * np.ptp(y) / np.ptp(x), 2, 6))
    figure = Figure(figsize=(4.2 * len(samples) + 1.2, height + 1.3), dpi=100, layout="constrained")
    panels = figure.subplots(1, len(samples), sharey=True, squeeze=False)[0]
    for axes, paths in zip(panels, samples, strict=True):
        axes.contourf(x, y, energies, levels, cmap="Greys_r", alpha=0.35, extend="max")
        segments = np.stack([paths.positions[:, :-1], paths.positions[:, 1:]], axis=2)
        times = np.tile(paths.times[:-1], len(paths))
        lines = LineCollection(list(segments.reshape(-1, 2, 2)), array=times, linewidths=0.4)
        axes.add_collection(lines, autolim=False)
        for path in model.mean_paths():
            (mean_line,) = axes.plot(*path.T, color="crimson", linewidth=1.2, label="mean path")
        draw_endpoints(axes, problem.start, problem.end)
        axes.set(xlabel="x", aspect="equal", title=f"{len(paths)} {paths.kind} paths")
    panels[0].set_ylabel("y")
    panels[0].legend(handles=[mean_line], loc="lower left", fontsize="small")
    figure.colorbar(lines, ax=panels, label="time", shrink=0.8)
    figure.suptitle(f"{title}: action {model.action:.1f}")
    return figure
