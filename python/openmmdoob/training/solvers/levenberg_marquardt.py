"""The Levenberg-Marquardt solver, with the linear solve as a parameter."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ...core.units import Array
from .least_squares import LinearSolver, Objective, SolverHistory
from .step_search import StepSearch, Trial

ObjectiveType = TypeVar("ObjectiveType", bound=Objective)


@dataclass(frozen=True)
class LevenbergMarquardtOptions:
    """The step search and the schedule of the damping λ.

    Attributes:
        decrease_factor: multiplies λ after a step whose gain ratio exceeds `high_gain_ratio`.
        increase_factor: multiplies λ after a rejected step or a failed factorization.
        max_attempt_count: the number of values of λ that are tried on one linearization.
        min_gain_ratio: a step is accepted above this gain ratio. Accepting smaller decreases would
            trigger the convergence tests too early.
        recent_step_count: the number of accepted steps that are kept for the linear solver.
    """

    step_search: StepSearch
    initial_damping: float
    decrease_factor: float
    increase_factor: float
    max_attempt_count: int
    min_damping: float = 0.0
    min_gain_ratio: float = 0.2
    high_gain_ratio: float = 0.5
    recent_step_count: int = 0


class LevenbergMarquardt(Generic[ObjectiveType]):
    """Minimizes a sum of squares, or a batch of independent ones with a damping for each.

    Attributes:
        last_trial_action: the action of the last trial, whether or not it was accepted.
    """

    def __init__(
        self,
        objective: ObjectiveType,
        linear_solver: LinearSolver,
        parameters: Array,
        options: LevenbergMarquardtOptions,
    ) -> None:
        self.objective, self._linear_solver, self._options = objective, linear_solver, options
        self._current = objective.evaluate(parameters)
        self._damping: Any = options.initial_damping
        self.history = SolverHistory(actions=[self.action], recent_changes=[])
        self.last_trial_action = self.action

    @property
    def parameters(self) -> Array:
        return self._current.parameters

    @property
    def action(self) -> Any:
        return self._current.action

    def take_step(self) -> bool:
        """Returns whether a step was accepted, for at least one problem of a batch."""
        if not np.isfinite(self.action).any():
            return False
        options = self._options
        system = self._linear_solver(self._current, self.history)
        for _ in range(options.max_attempt_count):
            if not system.factorize(self._damping):
                self._damping = self._damping * options.increase_factor
                continue
            step = system.compute_step()
            trial = options.step_search.find_trial(self.objective, system, self._current, step)
            self.last_trial_action = trial.iterate.action
            is_accepted = trial.gain_ratio > options.min_gain_ratio
            self._update_damping(trial, is_accepted)
            if np.any(is_accepted):
                self._current = self._current.merge_accepted(trial.iterate, is_accepted)
                self._record_step(step.change)
                return True
        return False

    def iterate_steps(self, max_step_count: int) -> Iterator[list[Any]]:
        """Yields `history.actions` after each step, until none is accepted.

        `max_step_count` includes the steps that were taken before this call.
        """
        while len(self.history.actions) <= max_step_count and self.take_step():
            yield self.history.actions

    def _update_damping(self, trial: Trial, is_accepted: Any) -> None:
        options = self._options
        is_accurate = trial.gain_ratio > options.high_gain_ratio
        # Backtracking shows that the step was too long, so it offsets the decrease.
        accepted_factor = np.where(is_accurate, options.decrease_factor, 1) / trial.step_length**2
        factor = np.where(is_accepted, accepted_factor, options.increase_factor)
        self._damping = np.maximum(self._damping * factor, options.min_damping)

    def _record_step(self, change: Array) -> None:
        history = self.history
        history.actions.append(self.action)
        history.recent_changes.insert(0, change)
        del history.recent_changes[self._options.recent_step_count :]
