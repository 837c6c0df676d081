"""The tunable parameters of a guide, and their conversion to gains.

Parameters are arrays (..., knots, 6): the logarithms of five rates in 1/ps, and the feedforward
gain. docs/method.md defines the gains.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ...core.units import Array
from ...model.guide import MAX_STEP_RATE, compute_position_gain
from ...problem.base import TransitionProblem

KNOT_COUNT = 6


class GainParameter(IntEnum):
    """The index of each parameter on the last axis."""

    POSITION = 0  # k_0
    GROUP_POSITION = 1  # k_g
    GROUP_VELOCITY = 2  # c_g
    TANGENT_VELOCITY = 3  # c_t
    NONLINEAR = 4  # k_n
    FEEDFORWARD = 5  # f


# A row for each rate, in the order of GainParameter, and a column for each knot.
RateTable = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class GainParameterization:
    """The initial parameters, and the gains that are not tuned.

    Attributes:
        relative_rates: the initial rates, in units of 1 / duration. The position gains peak at
            mid-path. The velocity gains peak early, since heat that is removed then offsets the
            kinetic energy of the later motion.
        langevin_rates: in 1/ps. If given, they replace `relative_rates` in second order.
        has_feedforward: whether the guide has a feedforward term.
        nonlinear_lengths: ℓ at each knot, in units of `target_rmsd`. It is large at first, since
            initial configurations can be far from the mean path.
        solvent_ramp: the fraction of the solvent's position gain at each knot.
    """

    relative_rates: RateTable = (
        (4, 8, 12, 14, 10, 6),
        (5, 10, 12, 10, 7, 5),
        (10, 12, 10, 5, 3, 2),
        (8, 20, 30, 30, 20, 10),
        (8, 20, 32, 32, 24, 16),
    )
    langevin_rates: RateTable | None = None
    has_feedforward: bool = True
    nonlinear_lengths: tuple[float, ...] = (16.0, 10.0, 4.0, 4.0, 4.0, 4.0)
    solvent_ramp: tuple[float, ...] = (0, 0.5, 1, 1, 1, 1)

    def create_initial_parameters(
        self, problem: TransitionProblem, solvent_gain: float = 0.0
    ) -> Array:
        """(variants, knots, 6): with and without the feedforward term, if there is one.

        Args:
            solvent_gain: in 1/ps², an increase of the position gain against solvent friction.
        """
        order, friction = problem.order, problem.friction
        if self.langevin_rates is not None and order == 2:
            rates = np.transpose(self.langevin_rates)
        else:
            rates = np.transpose(self.relative_rates) / problem.duration
        position_gains = compute_position_gain(rates[:, 0], order, friction)
        position_gains = position_gains + solvent_gain * np.array(self.solvent_ramp)
        position_rates = np.sqrt(position_gains) if order == 2 else position_gains / friction
        log_rates = np.log(np.column_stack([position_rates, rates[:, 1:]]))
        feedforward_gains = (1.0, 0.0) if self.has_feedforward else (0.0,)
        index = GainParameter.FEEDFORWARD
        return np.array([np.insert(log_rates, index, gain, axis=1) for gain in feedforward_gains])

    def compute_gains(self, problem: TransitionProblem, parameters: Array) -> Array:
        """(..., knots, gains) in the order of GAIN_NAMES, with every rate capped for stability."""
        order, friction = problem.order, problem.friction
        rates = np.minimum(np.exp(parameters[..., :-1]), MAX_STEP_RATE / problem.step_size)
        position, group_position, *velocity_rates, nonlinear = np.moveaxis(rates, -1, 0)
        lengths = np.array(self.nonlinear_lengths) * problem.target_rmsd
        columns = [
            compute_position_gain(position, order, friction),
            compute_position_gain(group_position, order, friction),
            *(rate * (order == 2) for rate in velocity_rates),
            compute_position_gain(nonlinear, order, friction),
            np.broadcast_to(lengths, nonlinear.shape),
            parameters[..., GainParameter.FEEDFORWARD],
        ]
        return np.stack(columns, axis=-1)
