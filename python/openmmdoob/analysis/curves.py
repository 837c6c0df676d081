"""Plots of the channel fractions, the training curve and the transition probability C(t)."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from ..model.model import PathModel, check_is_model
from ..rare_events.kinetics.estimate import Estimate
from ..sampling.paths import PathEnsemble
from .figures import COLORS, create_panels, format_time_label, set_axis_labels

# By key of `model.history`.
_STAGE_LABELS = {
    "first guesses": "control cost of an initial path",
    "mean paths": "action of a mean path",
    "paths": "action of a channel",
    "network": "action of the network",
    "guide": "control cost of rollouts",
}


def plot_channels(paths: PathEnsemble) -> Figure:
    """Plots the fraction of `paths` in each channel, with its standard error.

    The fractions are physical for exact paths only.
    """
    fractions = np.bincount(paths.channels, paths.weights, len(paths.model.mixture))
    standard_errors = np.sqrt(fractions * np.abs(1 - fractions) / paths.effective_paths)
    figure, (axes,) = create_panels(height=1.2 + 0.4 * len(fractions))
    labels = [f"channel {i}" for i in range(len(fractions))]
    axes.barh(labels, fractions, height=0.6, xerr=standard_errors, color=COLORS[0])
    axes.set_xlim(0, 1.02)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    source = "unbiased dynamics" if paths.kind == "exact" else "mixture weights, not physical"
    set_axis_labels(axes, f"fraction of the paths ({source})", "")
    return figure


def plot_training(model: PathModel) -> Figure:
    """Plots each stage's objective in nats, and its running minimum, against force evaluations."""
    check_is_model(model, "the training curve")
    figure, (axes,) = create_panels()
    for color, (stage, rows) in zip(COLORS, model.history.items(), strict=False):
        evaluation_counts, objectives = rows.T
        running_minimum = np.minimum.accumulate(objectives)
        label = _STAGE_LABELS.get(stage, stage)
        axes.plot(evaluation_counts, objectives, ".", color=color, markersize=3, alpha=0.4)
        axes.plot(evaluation_counts, running_minimum, color=color, label=label)
    axes.set_yscale("log")
    axes.set_xlim(0, 1.02 * model.force_evaluations)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    set_axis_labels(axes, "force evaluations", "nats")
    if model.history:
        axes.legend(frameon=False)
    return figure


def plot_rate(estimate: Estimate) -> Figure:
    """Plots C(t), the probability of being in the end state, with its standard error.

    A dashed line shows the slope over the last quarter of the duration.
    """
    figure, (axes,) = create_panels()
    times, probabilities = estimate.times, estimate.probabilities
    lower = probabilities - estimate.probability_errors
    upper = probabilities + estimate.probability_errors
    axes.fill_between(times, lower, upper, color=COLORS[0], alpha=0.2, linewidth=0)
    axes.plot(times, probabilities, color=COLORS[0])
    last_quarter = np.array([0.75, 1]) * times[-1]
    tangent = probabilities[-1] + estimate.rate * (last_quarter - times[-1])
    label = "rate constant" if estimate.plateau else "final slope (no plateau: not a rate constant)"
    axes.plot(last_quarter, tangent, "--", color=COLORS[1], label=label)
    axes.set(xlim=(0, times[-1]), ylim=(0, None))
    axes.legend(frameon=False)
    time_label = format_time_label(estimate.transition)
    set_axis_labels(axes, time_label, "probability of being in the end state")
    return figure
