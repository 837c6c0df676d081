"""Rollouts: short batches of guided paths that evaluate a set of gains."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.random_streams import RandomStream
from ...core.units import Array
from ...problem.base import TransitionProblem
from ..monitor import StepCallback


def estimate_evaluation_budget(problem: TransitionProblem, seconds: float) -> float:
    """The force evaluations that one CPU core makes in `seconds`.

    It comes from a cost model, so it is the same on every machine.
    """
    return 1e6 * seconds / problem.dynamics.forces.cost_microseconds


@dataclass(frozen=True)
class RolloutOptions:
    """The kinetic temperature is averaged over `frames_per_window` frames in each time window."""

    window_count: int = 10
    frames_per_window: int = 10


@dataclass(frozen=True)
class RolloutResults:
    """Arrays (variants, rollouts). A diverged rollout has not arrived, and its values are NaN.

    Attributes:
        costs: the control costs, in nats.
        relative_rmsds: the final RMSD from the end structure, divided by `target_rmsd`.
        relative_temperatures: the kinetic temperature divided by the bath's, with a further axis
            for the time windows.
    """

    has_arrived: Array
    costs: Array
    relative_rmsds: Array
    relative_temperatures: Array


class RolloutRunner:
    """Runs rollouts of one channel, whose `control` holds the guide's tables."""

    def __init__(
        self,
        problem: TransitionProblem,
        control: dict[str, Any],
        seed: int,
        report_step: StepCallback,
        options: RolloutOptions,
    ) -> None:
        self.problem = problem
        self.rng = np.random.default_rng([seed, RandomStream.ROLLOUTS])
        self._control = problem.map_control_to_system(control)
        self._seed, self._report_step, self._options = seed, report_step, options

    def run_rollouts(self, gains: Array, rollout_count: int) -> RolloutResults:
        """Runs `gains` (variants, rollout_count or 1, knots, gains), with common random numbers."""
        problem, options = self.problem, self._options
        shape = len(gains), rollout_count
        gains = np.broadcast_to(gains, (*shape, *gains.shape[2:]))
        path_indices = np.tile(self.rng.integers(2**32, size=rollout_count), len(gains))
        configurations = problem.initial_configurations
        batch = problem.dynamics.run(
            configurations[path_indices % len(configurations)],
            problem.steps,
            self._seed,
            RandomStream.ROLLOUTS,
            path_indices=path_indices,
            stride=max(1, problem.steps // (options.window_count * options.frames_per_window)),
            control=self._control | {"gains": gains.reshape(-1, *gains.shape[2:])},
        )
        self._report_step(float(np.median(batch.costs)))
        final_positions = batch.positions[:, -1]
        final_rmsds = problem.endpoints.molecule.compute_rmsd(final_positions, problem.end)
        temperatures = self._compute_relative_temperatures(batch.kinetic_energies[:, 1:])
        return RolloutResults(
            has_arrived=problem.endpoints.has_arrived(final_positions).reshape(shape),
            costs=batch.costs.reshape(shape),
            relative_rmsds=final_rmsds.reshape(shape) / problem.target_rmsd,
            relative_temperatures=temperatures.reshape(*shape, options.window_count),
        )

    def _compute_relative_temperatures(self, kinetic_energies: Array) -> Array:
        problem = self.problem
        temperatures = problem.dynamics.compute_temperatures(kinetic_energies) / problem.temperature
        if problem.order == 1:  # Brownian dynamics has no kinetic energy
            temperatures = np.ones_like(temperatures)
        windows = np.array_split(temperatures, self._options.window_count, axis=1)
        return np.stack([window.mean(axis=1) for window in windows], axis=-1)
