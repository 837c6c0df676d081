"""Runs an estimator within a budget, and diagnoses its convergence."""

import copy
import math
from collections.abc import Iterator
from contextlib import suppress

from ..core.errors import SamplingError
from .estimator import EstimatorFactory
from .runner import BudgetExhaustedError, Runner
from .statistics.weighted_paths import WeightedPaths


class EstimationRun:
    """A prepared estimator with its runner. It can be pickled between calls of `sample_paths`.

    Args:
        stride: the steps between the frames of sampled paths, or None for statistics alone.

    Attributes:
        preparation_evaluation_count: the force evaluations used before sampling began.
    """

    def __init__(
        self, create_estimator: EstimatorFactory, runner: Runner, stride: int | None
    ) -> None:
        self.runner = runner
        try:
            self.estimator = create_estimator(runner, stride)
        except BudgetExhaustedError:
            raise self.create_sampling_error() from None
        self.preparation_evaluation_count = runner.evaluation_count
        runner.progress.set_stage("sampling")

    def sample_paths(self) -> Iterator[WeightedPaths | None]:
        """Like `Estimator.sample_paths`, but it returns when the budget is exhausted."""
        with suppress(BudgetExhaustedError):
            yield from self.estimator.sample_paths()

    def clone(self, stream_key: tuple[int, ...], budget: int) -> "EstimationRun":
        """A copy with independent noise, a separate `budget` and empty statistics."""
        clone = copy.copy(self)
        clone.runner = self.runner.clone(stream_key, budget)
        clone.estimator = self.estimator.clone(clone.runner)
        return clone

    def compute_relative_error(self) -> float:
        """The relative standard error of the probability; infinite without enough transitions."""
        error = self.estimator.statistics.relative_error
        if error == math.inf:
            return error
        return max(error, self.estimator.compute_min_relative_error())

    def diagnose_convergence(self, target_error: float) -> str | None:
        """Why the probability has not converged to the relative `target_error`, or None."""
        if diagnosis := self.estimator.diagnose_replicas():
            return diagnosis
        if not (error := self.compute_relative_error()) <= target_error:
            return f"the probability's relative error is {error:.3g}, not {target_error:g}"
        return None

    def create_sampling_error(self, channel: int | None = None) -> SamplingError:
        """The error for a run that found too few transitions, in `channel` or in total."""
        problem = self.runner.problem
        channel_clause = "" if channel is None else f" through channel {channel}"
        return SamplingError(
            f"unbiased dynamics made too few transitions{channel_clause} within "
            f"{problem.format_time(problem.duration)} in a budget of {self.runner.budget:,} force "
            "evaluations. Raise max_evaluations, the duration or the "
            f"{problem.temperature_parameter}, widen the states, or divide the transition into "
            "steps over one barrier each. Paths of kind 'guided' have none of these requirements, "
            "but they are steered"
        )
