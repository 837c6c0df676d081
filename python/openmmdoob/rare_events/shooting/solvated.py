"""Two-way shooting in explicit solvent."""

import copy

import numpy as np

from ...core.units import Array
from ...model.guide import SOLVENT_FRICTION
from ...problem.base import TransitionProblem
from ..reference_paths import SolvatedReferencePaths
from ..runner import Runner
from .biased_walkers import BiasedWalkers
from .estimator import DEFAULT_SHOOTING_OPTIONS, ShootingEstimator, ShootingOptions


class SolvatedShootingEstimator(ShootingEstimator):
    """Trains the bias and the selector in implicit solvent, at a small fraction of the cost."""

    def __init__(
        self,
        problem: TransitionProblem,
        reference: SolvatedReferencePaths,
        runner: Runner,
        stride: int | None,
        options: ShootingOptions = DEFAULT_SHOOTING_OPTIONS,
    ) -> None:
        super().__init__(problem, reference, runner, stride, options)
        runner.progress.set_stage("equilibrating the solvent")
        x = self._seed_walkers(reference)
        self._walkers = BiasedWalkers(problem, self._walkers.bias, runner, self._walker_count, x)
        self._walkers.advance_frames(options.solvent_equilibration_frame_count)
        self._walkers.crossing_counts[:] = 0

    def _create_training_runner(self) -> Runner:
        dynamics = copy.copy(self._runner.problem.solute_problem.dynamics)
        if dynamics.order == 2:
            dynamics.friction += SOLVENT_FRICTION
        return self._runner.create_auxiliary_runner(dynamics)

    def _choose_block_frame_count(self) -> int:
        evaluations_per_frame = self._walker_count * self._walkers.frame_stride
        block_budget = self._runner.budget // self._options.min_solvated_block_count
        frame_count = max(block_budget // evaluations_per_frame, 1)
        return min(frame_count, super()._choose_block_frame_count())

    def _seed_walkers(self, reference: SolvatedReferencePaths) -> Array | None:
        """Frames of guided paths that span the best channel, like the biased equilibrium."""
        if reference.seeding_control is None:
            return None
        configurations = self._problem.initial_configurations
        walker_indices = np.arange(self._walker_count)
        x = self._runner.run_dynamics(
            configurations[walker_indices % len(configurations)],
            None,
            reference.step_count,
            control=reference.seeding_control,
            stride=reference.step_count // self._walker_count,
        ).positions
        frame_indices = walker_indices * (x.shape[1] - 1) // (self._walker_count - 1)
        is_finite = np.isfinite(x[:, -1]).all(axis=(1, 2))
        is_valid = is_finite & ~self._problem.endpoints.has_stereochemical_fault(x[:, -1])
        return np.where(is_valid[:, None, None], x[walker_indices, frame_indices], x[:, 0])
