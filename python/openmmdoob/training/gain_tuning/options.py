"""The settings of gain tuning. The defaults are those of a small molecule without solvent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .parameterization import KNOT_COUNT, GainParameter, GainParameterization
from .rollouts import RolloutOptions


class SearchDirection(NamedTuple):
    """A joint perturbation of `parameter` at `knots`, by `scale` times its perturbation size."""

    parameter: GainParameter
    knots: Sequence[int]
    scale: float = 1.0


_COORDINATE_DIRECTIONS = tuple(
    SearchDirection(parameter, (knot,)) for knot in range(KNOT_COUNT) for parameter in GainParameter
)


@dataclass(frozen=True)
class PenaltyOptions:
    """The quadratic penalties that are added to the log of the control cost.

    Attributes:
        max_miss_fraction: the fraction of rollouts that may miss the end state without penalty.
        rmsd_weight: applies where the mean squared final RMSD exceeds `target_rmsd` squared.
        temperature_tolerance: the relative deviation of a window's temperature without penalty.
        excess_degrees_of_freedom: the tolerance is at least this number divided by the System's
            degrees of freedom, since even an unbiased transition heats a small System as it
            descends from the barrier.
        max_relative_rmsd, max_relative_temperature: each rollout's values are clipped to these.
    """

    miss_weight: float = 60
    max_miss_fraction: float = 0.01
    rmsd_weight: float = 3
    temperature_weight: float = 150
    temperature_tolerance: float = 0.08
    excess_degrees_of_freedom: float = 4
    max_relative_rmsd: float = 2
    max_relative_temperature: float = 3


@dataclass(frozen=True)
class GainTuningOptions:
    """Budgets, rollout counts and step sizes.

    Attributes:
        compensates_solvent_friction: whether the initial position gain includes the solvent's.
        min_relative_weight: a channel whose weight is below this fraction of the best channel's
            gets gains that reach the end state, but they are not tuned.
        tuning_seconds: the budget per channel, in estimated seconds of one CPU core.
        min_round_count: if the budget allows fewer rounds, tuning is skipped.
        pair_count: the antithetic pairs of rollouts per round.
        perturbation_sizes: for each GainParameter.
        forgetting_factor: the weight of earlier rounds in the regression, per round of age.
        ridge_per_pair: the ridge penalty of that regression, divided by `pair_count`.
        step_penalty: the initial weight of a step's squared norm. It grows over the rounds.
        max_step: a bound on a step along each direction, in units of its perturbation.
        initial_rollout_count, min_initial_arrival_fraction: the test of the initial gains.
        untuned_max_relative_rmsd: where tuning is skipped, the rollouts are too few to detect rare
            misses. So their mean final RMSD must also be within this multiple of `target_rmsd`.
        validation_rollout_count, tuned_validation_rollout_count: the size of the final test, for a
            channel that was not tuned and for one that was.
        max_validation_miss_count: the number of rollouts that may miss in that test.
        initial_rate_increment: the increase of the log rates after a failed test.
        rate_increment_growth: multiplies that increase after each further failure.
    """

    parameterization: GainParameterization = field(default_factory=GainParameterization)
    rollouts: RolloutOptions = field(default_factory=RolloutOptions)
    penalties: PenaltyOptions = field(default_factory=PenaltyOptions)
    compensates_solvent_friction: bool = False
    min_relative_weight: float = 1e-4
    tuning_seconds: float = 70.0
    min_round_count: int = 2
    max_round_count: int = 9
    pair_count: int = 32
    directions: tuple[SearchDirection, ...] = _COORDINATE_DIRECTIONS
    perturbation_sizes: tuple[float, ...] = (0.25, 0.25, 0.35, 0.35, 0.35, 0.3)
    forgetting_factor: float = 0.65
    ridge_per_pair: float = 0.25
    step_penalty: float = 0.03
    max_step: float = 1.5
    initial_rollout_count: int = 16
    min_initial_arrival_fraction: float = 0.85
    untuned_max_relative_rmsd: float = 1.15
    validation_rollout_count: int = 48
    tuned_validation_rollout_count: int = 96
    max_validation_miss_count: int = 1
    initial_rate_increment: float = 0.15
    rate_increment_growth: float = 1.5
