"""What the estimators read from a trained model. It affects their variance, not their mean."""

from dataclasses import dataclass
from typing import Any

from ..core.units import Array


@dataclass(frozen=True, eq=False)
class ReferencePaths:
    """One mean path for each channel.

    Attributes:
        mean_paths: (channels, points, atoms, 3) in nm, at equally spaced times.
        step_count: their duration in steps, which can differ from that of the problem.
    """

    mean_paths: Array
    step_count: int


@dataclass(frozen=True, eq=False)
class SolvatedReferencePaths(ReferencePaths):
    """Mean paths of a solute.

    Attributes:
        seeding_control: steers the whole System along the best channel in `step_count` steps, to
            generate the walkers' first configurations. None if the model has no guide.
    """

    seeding_control: dict[str, Any] | None


@dataclass(frozen=True, eq=False)
class AnalyticReferencePaths(ReferencePaths):
    """Mean paths on an analytic potential.

    Attributes:
        stepwise_paths: (channels, step_count + 1, dimensions), the mean paths at every step.
        action: in nats. It approximates -ln of the transition probability.
        width: the largest standard deviation of a coordinate about a mean path.
    """

    stepwise_paths: Array
    action: float
    width: float
