"""Sums over independent replicas, and the standard errors that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.units import Array

_OBSERVATION_COUNT = 20


@dataclass
class ReplicaStatistics:
    """Weights summed within each replica. A probability is `scale` × Σ arrivals / Σ starts.

    Attributes:
        observation_steps: the steps at which arrivals are counted. The last is the duration.
        arrival_weights: (replicas, observation steps), the weight in the end state.
        channel_weights: (replicas, channels), the last column of `arrival_weights` by channel.
        start_weights: (replicas,), the weight in the start state.
    """

    observation_steps: Array
    arrival_weights: Array
    channel_weights: Array
    start_weights: Array
    scale: float = 1.0

    @classmethod
    def create_zeros(
        cls, observation_steps: Array, replica_count: int, channel_count: int, scale: float = 1.0
    ) -> Self:
        return cls(
            observation_steps,
            arrival_weights=np.zeros((replica_count, len(observation_steps))),
            channel_weights=np.zeros((replica_count, channel_count)),
            start_weights=np.zeros(replica_count),
            scale=scale,
        )

    @property
    def replica_count(self) -> int:
        return len(self.start_weights)

    @property
    def relative_error(self) -> float:
        """The relative standard error of the final probability; infinite if it is undefined."""
        final_weights = self.arrival_weights[:, -1]
        if self.replica_count < 2 or not (final_weights.any() and self.start_weights.any()):
            return np.inf
        probability, error = estimate_ratio(final_weights, self.start_weights)
        return float(error / probability)

    def create_zeros_like(self, replica_count: int) -> Self:
        channel_count = self.channel_weights.shape[1]
        return self.create_zeros(self.observation_steps, replica_count, channel_count, self.scale)

    def add_weights(self, other: Self) -> Self:
        """The sum with further samples from the same replicas."""
        return self._combine_weights(other, np.add)

    def concatenate_replicas(self, other: Self) -> Self:
        """These replicas, followed by the independent replicas of `other`."""
        return self._combine_weights(other, lambda first, second: np.concatenate([first, second]))

    def _combine_weights(self, other: Self, combine: Callable[[Array, Array], Array]) -> Self:
        return replace(
            self,
            arrival_weights=combine(self.arrival_weights, other.arrival_weights),
            channel_weights=combine(self.channel_weights, other.channel_weights),
            start_weights=combine(self.start_weights, other.start_weights),
        )


def estimate_ratio(numerators: Array, denominators: Array) -> tuple[Array, Array]:
    """Σ numerators / Σ denominators over the first axis, and its delta-method standard error."""
    count, total = len(denominators), denominators.sum()
    ratio = numerators.sum(axis=0) / total
    residuals = numerators - np.multiply.outer(denominators, ratio)
    return ratio, np.sqrt((residuals**2).sum(axis=0) * count / (count - 1)) / total


def choose_observation_steps(step_count: int, stride: int) -> Array:
    """About 20 equally spaced multiples of `stride`, followed by `step_count`."""
    multiples = np.arange(1, _OBSERVATION_COUNT) * step_count / (_OBSERVATION_COUNT * stride)
    steps = stride * np.round(multiples).astype(int)
    return np.union1d(steps[(steps > 0) & (steps < step_count)], [step_count])
