"""Plots of the energy, the RMSD and the native contacts of paths against time."""

from matplotlib.figure import Figure

from ..engine.states import RMSDBall
from ..sampling.paths import PathEnsemble
from .contacts import compute_contact_fractions
from .figures import (
    COLORS,
    create_panels,
    draw_mean_and_quantiles,
    format_label,
    format_time_label,
    set_axis_labels,
)
from .subset import get_subset
from .views import create_view


def plot_energy(paths: PathEnsemble) -> Figure:
    """Plots the potential energy against time, and a histogram of each path's maximum.

    Energies are in kJ/mol, relative to the mean in the start state.
    """
    subset, problem = get_subset(paths), paths.transition
    if paths.settings["measured"]:
        energies = paths.read_rows("energies", subset.path_indices)[:, subset.frame_indices]
        max_energies = paths.max_energy[~paths.blew_up]
    else:
        energies = problem.dynamics.forces(subset.positions)[0]
        max_energies = energies.max(axis=1)
    # The first frames of exact paths are above the start state's mean energy, and those of
    # Gaussian paths below it.
    if paths.kind == "guided":
        baseline = energies[:, 0].mean()
    else:
        baseline = problem.dynamics.forces(problem.initial_configurations)[0].mean()
    figure, (series_axes, histogram_axes) = create_panels(2)
    draw_mean_and_quantiles(series_axes, subset.times, energies - baseline, COLORS[0])
    series_axes.axhline(0, color="0.5", linewidth=0.8)
    energy_label = format_label("energy above the start state's mean", problem.units.energy)
    set_axis_labels(series_axes, format_time_label(problem), energy_label)
    histogram_axes.hist(max_energies.astype(float) - baseline, bins=30, color=COLORS[0])
    maximum_label = format_label("each path's maximum above that mean", problem.units.energy)
    set_axis_labels(histogram_axes, maximum_label, "paths")
    return figure


def plot_structure(paths: PathEnsemble) -> Figure:
    """Plots the RMSD in nm from each endpoint, and the fraction of its native contacts formed."""
    subset, view = get_subset(paths), create_view(paths.transition)
    endpoints, times, positions = subset.problem.endpoints, subset.times, subset.rmsd_positions
    references = {"start": endpoints.start, "end": endpoints.end}
    states = {"start": endpoints.start_state, "end": endpoints.end_state}
    contacts = {name: view.find_native_contacts(x) for name, x in references.items()}
    has_contacts = any(map(len, contacts.values()))
    figure, panels = create_panels(2 if has_contacts else 1)
    rmsd_axes, contact_axes = panels[0], panels[-1]
    for color, (name, reference) in zip(COLORS, references.items(), strict=False):
        rmsds = endpoints.molecule.compute_rmsd(positions, reference)
        draw_mean_and_quantiles(rmsd_axes, times, rmsds, color, label=f"from the {name}")
        if isinstance(state := states[name], RMSDBall):
            rmsd_axes.axhline(state.radius, color=color, linestyle=":", linewidth=1)
        if len(contacts[name]):
            relabeled = endpoints.molecule.relabel(positions, reference)
            fractions = compute_contact_fractions(relabeled, reference, contacts[name])
            draw_mean_and_quantiles(contact_axes, times, fractions, color, label=f"of the {name}")
    time_label = format_time_label(subset.problem)
    set_axis_labels(rmsd_axes, time_label, view.distance_label)
    rmsd_axes.set_ylim(bottom=0)
    if has_contacts:
        set_axis_labels(contact_axes, time_label, "fraction of native contacts")
        contact_axes.set_ylim(0, 1.02)
    for axes in panels:
        axes.legend(frameon=False)
    return figure
