"""The probability of a transition, its rate constant and each channel's share."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ...core.units import Array
from ...problem.base import TransitionProblem
from ..statistics.replicas import ReplicaStatistics, estimate_ratio


@dataclass(frozen=True)
class PlateauCriteria:
    """When the slope of the probability is a rate constant.

    Attributes:
        max_slope_change: the limit on the relative change in slope between the last two quarters
            of the duration, beyond its standard error.
        max_change_error: the limit on that standard error, relative to the slope.
        max_probability: the final probability above which the start state is depleted.
    """

    max_slope_change: float = 0.1
    max_change_error: float = 0.25
    max_probability: float = 0.05


_PLATEAU_CRITERIA = PlateauCriteria()


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The result of `rate`. Every error is a standard error between independent replicas.

    The names of the fields are also the keys of `to_json`.

    Attributes:
        probability: of being in the end state at the duration, given the start state at time 0.
        times, probabilities, probability_errors: (about 20,), that probability at times in ps.
        rate: the slope of the probability over the last quarter of the duration, in 1/ps.
        plateau: whether the third quarter has the same slope, and the event is still rare.
            Only then is the slope a rate constant.
        channel_shares: (channels,), the fraction of transitions nearest to each mean path.
        repeats: the number of independent replicas.
        doubt: the reason for non-convergence, or None.
        force_evaluations: their total, excluding the model's training.
    """

    transition: TransitionProblem
    times: Array
    probabilities: Array
    probability_errors: Array
    rate: float
    rate_error: float
    plateau: bool
    channel_shares: Array
    channel_errors: Array
    repeats: int
    doubt: str | None
    force_evaluations: int

    @property
    def probability(self) -> float:
        return float(self.probabilities[-1])

    @property
    def standard_error(self) -> float:
        return float(self.probability_errors[-1])

    @property
    def converged(self) -> bool:
        return self.doubt is None

    def to_json(self) -> dict[str, Any]:
        return {
            "probability": self.probability,
            "standard_error": self.standard_error,
            "converged": self.converged,
            "duration": self.transition.duration,
            **{name: np.asarray(getattr(self, name)).tolist() for name in _SERIALIZED_FIELDS},
        }

    @classmethod
    def from_json(cls, data: dict[str, Any], problem: TransitionProblem) -> "Estimate":
        """The inverse of `to_json`. A null in a numeric field becomes NaN."""

        def deserialize_field(name: str) -> Any:
            value = data[name]
            needs_conversion = isinstance(value, list) or (value is None and name != "doubt")
            return np.array(value, float)[()] if needs_conversion else value

        transition = problem.with_duration(data["duration"])
        return cls(transition, **{name: deserialize_field(name) for name in _SERIALIZED_FIELDS})

    def __repr__(self) -> str:
        problem = self.transition
        lines = [
            f"Unbiased dynamics, from {self.repeats:,} independent replicas "
            f"and {self.force_evaluations:,} force evaluations",
            f"  start state   {problem.describe_state(problem.start_state)}",
            f"  end state     {problem.describe_state(problem.end_state)}",
            f"  probability   {self.probability:.2e} ± {self.standard_error:.1e} "
            f"of being in it at {problem.format_time(problem.duration)}",
            self._format_slope(),
        ]
        for channel, share in enumerate(self.channel_shares):
            lines.append(
                f"  channel {channel}     {share:.1%} ± {self.channel_errors[channel]:.1%}"
            )
        if not self.converged:
            lines.append(f"  NOT CONVERGED: {self.doubt}")
        return "\n".join(lines)

    def _format_slope(self) -> str:
        slope = f"{self.rate:.2e} ± {self.rate_error:.1e} {self.transition.units.rate}".rstrip()
        if self.plateau:
            return f"  rate          {slope}"
        is_rare = self.probability < _PLATEAU_CRITERIA.max_probability
        advice = "Try a longer duration" if is_rare else "The event is not rare"
        return f"  slope         {slope}, with no plateau: not a rate constant. {advice}"


_SERIALIZED_FIELDS = [field.name for field in fields(Estimate) if field.name != "transition"]


def create_estimate(
    problem: TransitionProblem,
    statistics: ReplicaStatistics,
    diagnosis: str | None,
    evaluation_count: int,
) -> Estimate:
    """Reduces the replicas' sums. `diagnosis` is the reason for non-convergence, or None."""
    scale, start_weights = statistics.scale, statistics.start_weights
    times = problem.step_size * statistics.observation_steps
    probabilities, probability_errors = estimate_ratio(statistics.arrival_weights, start_weights)
    (slope, change), (slope_error, change_error) = estimate_ratio(
        _compute_slopes(statistics.arrival_weights, times), start_weights
    )
    channel_shares, channel_errors = estimate_ratio(
        statistics.channel_weights, statistics.arrival_weights[:, -1]
    )
    has_plateau = (
        abs(change) < _PLATEAU_CRITERIA.max_slope_change * slope + change_error
        and change_error < _PLATEAU_CRITERIA.max_change_error * slope
        and scale * probabilities[-1] < _PLATEAU_CRITERIA.max_probability
    )
    return Estimate(
        transition=problem,
        times=times,
        probabilities=scale * probabilities,
        probability_errors=scale * probability_errors,
        rate=scale * float(slope),
        rate_error=scale * float(slope_error),
        plateau=bool(has_plateau),
        channel_shares=channel_shares,
        channel_errors=channel_errors,
        repeats=statistics.replica_count,
        doubt=diagnosis,
        force_evaluations=evaluation_count,
    )


def _compute_slopes(arrival_weights: Array, times: Array) -> Array:
    """(replicas, 2): the slope over the last quarter, and its change from the third quarter."""
    columns = [np.abs(times - fraction * times[-1]).argmin() for fraction in (0.5, 0.75, 1)]
    third, last = (np.diff(arrival_weights[:, columns]) / np.diff(times[columns])).T
    return np.column_stack([last, last - third])
