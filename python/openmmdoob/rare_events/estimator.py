"""The interface that shooting and splitting implement."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self

from .runner import Runner
from .statistics.replicas import ReplicaStatistics
from .statistics.weighted_paths import WeightedPaths


class Estimator(Protocol):
    """Samples transition paths of unbiased dynamics, and estimates their probability.

    The constructor runs the preparation. Both it and `sample_paths` raise BudgetExhaustedError
    when the runner's budget is exhausted.
    """

    statistics: ReplicaStatistics

    def sample_paths(self) -> Iterator[WeightedPaths | None]:
        """Yields batches of paths indefinitely, and None after each update of `statistics`."""

    def clone(self, runner: Runner) -> Self:
        """A copy that continues from the current state on `runner`, with empty statistics."""

    def merge_statistics(self, other: Any) -> None:
        """Adds the statistics of a clone or of the parent, and continues from its state."""

    def diagnose_replicas(self) -> str | None:
        """Why the replicas may share an error that their variance does not show, or None."""

    def compute_min_relative_error(self) -> float:
        """A lower bound on the relative error, so that chance agreement of replicas ends no run."""


# Its arguments are the runner and the stride of the paths, which is None for statistics alone.
EstimatorFactory = Callable[[Runner, int | None], Estimator]
