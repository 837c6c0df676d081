"""Rules that turn the solution of the damped normal equations into a trial iterate."""

import math
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from .least_squares import Iterate, LinearSystem, Objective, Step


class Trial(NamedTuple):
    """The result of a step search.

    Attributes:
        gain_ratio: the decrease in the action divided by the predicted decrease. A search that
            makes no prediction reports 1 for any decrease, and otherwise 0.
        step_length: the fraction of the step that backtracking kept.
    """

    iterate: Iterate
    gain_ratio: Any
    step_length: float = 1.0


class StepSearch(Protocol):
    def find_trial(
        self, objective: Objective, system: LinearSystem, current: Iterate, step: Step
    ) -> Trial: ...


@dataclass(frozen=True)
class FullStep:
    """Evaluates the step unchanged. It supports batches of problems."""

    def find_trial(
        self, objective: Objective, system: LinearSystem, current: Iterate, step: Step
    ) -> Trial:
        trial = objective.evaluate(current.parameters + step.change)
        return Trial(trial, np.where(trial.action < current.action, 1.0, 0.0))


@dataclass(frozen=True)
class GeodesicBacktracking:
    """Backtracks along a parabola with geodesic acceleration, until the action decreases.

    A linear step stretches the bonds that it rotates. The acceleration cancels that stretch.

    Attributes:
        probe_length: the fraction of the step at which the residuals' curvature is measured.
        step_lengths: the fractions of the step that are evaluated, in order.
    """

    probe_length: float = 0.1
    step_lengths: tuple[float, ...] = (1.0, 0.5, 0.25)

    def find_trial(
        self, objective: Objective, system: LinearSystem, current: Iterate, step: Step
    ) -> Trial:
        h = self.probe_length
        probe = objective.evaluate(current.parameters + h * step.change)
        acceleration = system.solve((probe.residuals - current.residuals - h * step.jvp) / h**2)
        for length in self.step_lengths:
            parameters = current.parameters + length * step.change + length**2 * acceleration
            trial = objective.evaluate(parameters)
            if trial.action < current.action:
                return Trial(trial, 1.0, length)
        return Trial(trial, 0.0)


@dataclass(frozen=True)
class CurvatureCorrection:
    """Evaluates the full step and, if its gain ratio is low, two corrected steps.

    One minimizes the quadratic interpolant of the action along the step. The other cancels the
    nonlinear part of the residuals. The trial is the best of the three.

    Attributes:
        min_uncorrected_gain_ratio: the gain ratio from which the corrections are skipped.
        min_relative_decrease: a lower bound on the predicted decrease, as a fraction of the action.
    """

    min_uncorrected_gain_ratio: float = 0.5
    min_relative_decrease: float = 1e-12

    def find_trial(
        self, objective: Objective, system: LinearSystem, current: Iterate, step: Step
    ) -> Trial:
        predicted_action = compute_sum_of_squares(current.residuals + step.jvp)
        predicted_decrease = max(
            current.action - predicted_action, self.min_relative_decrease * current.action
        )
        best = objective.evaluate(current.parameters + step.change)
        gain_ratio = (current.action - best.action) / predicted_decrease
        if -math.inf < gain_ratio < self.min_uncorrected_gain_ratio:
            correction = system.solve(best.residuals - current.residuals - step.jvp)
            changes = step.change / (2 - gain_ratio), step.change + correction
            corrected = [objective.evaluate(current.parameters + change) for change in changes]
            best = min(best, *corrected, key=attrgetter("action"))
        return Trial(best, (current.action - best.action) / predicted_decrease)


def compute_sum_of_squares(residuals: np.ndarray) -> float:
    """|residuals|², with NaN mapped to infinity so that results can be ordered."""
    return float(np.nan_to_num(np.vdot(residuals, residuals), nan=math.inf, posinf=math.inf))
