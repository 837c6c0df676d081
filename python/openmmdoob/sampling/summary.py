"""The summary of a path ensemble, as JSON values and as text."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.units import Array

if TYPE_CHECKING:
    from .paths import PathEnsemble

_KIND_DESCRIPTIONS = {
    "guided": "steered: not the exact ensemble",
    "gaussian": "the model's approximation: not the exact ensemble",
    "exact": "unbiased dynamics",
}


def create_summary(paths: "PathEnsemble") -> dict[str, Any]:
    """Means are over the paths that did not diverge, and are None where they are undefined."""
    problem = paths.transition
    is_finite = ~paths.blew_up

    def compute_mean(values: Array) -> float | None:
        return float(values[is_finite].mean()) if is_finite.any() else None

    channel_fractions = np.bincount(paths.channels, paths.weights, len(paths.model.mixture))
    return paths.settings | {
        "meaning": _KIND_DESCRIPTIONS[paths.kind],
        "finished": len(paths),
        "start_state": problem.describe_state(problem.start_state),
        "end_state": problem.describe_state(problem.end_state),
        "reached": int(paths.reached.sum()),
        "faulty": int(paths.faulty.sum()),
        "blew_up": int(paths.blew_up.sum()),
        "channel_shares": channel_fractions.tolist(),
        "mean_cost": compute_mean(paths.costs) if paths.kind == "guided" else None,
        "mean_max_energy": compute_mean(paths.max_energy) if paths.settings["measured"] else None,
        "effective_paths": paths.effective_paths,
        "converged": paths.converged,
        "doubt": paths.doubt,
        "force_evaluations": paths.force_evaluations,
    }


def format_summary(paths: "PathEnsemble") -> str:
    """A title, and one labeled line for each entry of the summary that applies to `paths`."""
    summary = create_summary(paths)
    problem = paths.transition
    rows = {"start state": summary["start_state"], "end state": summary["end_state"]}
    if paths.is_interrupted:
        rows["UNFINISHED"] = f"{summary['paths']:,} were requested"
    if paths.kind == "exact":
        status = f"NOT CONVERGED: {paths.doubt}" if paths.doubt else "converged"
        rows["independent"] = f"about {paths.effective_paths:,.0f}; {status}"
        for channel, fraction in enumerate(summary["channel_shares"]):
            rows[f"channel {channel}"] = f"{fraction:.1%}"
    else:
        rows["reached"] = f"{summary['reached']:,} ({summary['reached'] / len(paths):.1%})"
    if summary["mean_cost"] is not None:
        rows["control cost"] = f"{summary['mean_cost']:.0f} nats on average"
    if summary["mean_max_energy"] is not None:
        energy = f"{summary['mean_max_energy']:.1f} {problem.units.energy}".rstrip()
        rows["peak energy"] = f"{energy} on average"
    if summary["faulty"]:
        rows["faulty"] = f"{summary['faulty']:,}, with an inverted stereocentre or peptide bond"
    if summary["blew_up"]:
        rows["diverged"] = f"{summary['blew_up']:,}, which contain NaN"
    duration = problem.format_time(problem.duration)
    title = f"{len(paths):,} {paths.kind} paths of {duration} ({summary['meaning']})"
    return "\n".join([title, *(f"  {label:13} {value}" for label, value in rows.items())])
