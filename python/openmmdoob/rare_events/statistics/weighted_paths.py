"""The batches of transition paths that an estimator yields."""

from collections.abc import Callable
from dataclasses import dataclass

from ...core.units import Array

# Named arrays whose first axis is the path.
PathArrays = dict[str, Array]


@dataclass(frozen=True)
class WeightedPaths:
    """Transition paths with importance weights. Paths of one lineage are adjacent.

    Attributes:
        weights: (paths,), on a scale that is common to all batches of one estimator.
        lineages: (paths,) integer labels. Paths with different labels are independent.
        channels, features: (paths,) and (paths, features), from a ChannelClassifier.
        fetch_arrays: maps path indices to those paths' `positions`, `energies`,
            `kinetic_energies`, `max_energy` and `log_densities`, as in a TrajectoryBatch.
    """

    weights: Array
    lineages: Array
    channels: Array
    features: Array
    fetch_arrays: Callable[[Array], PathArrays]
