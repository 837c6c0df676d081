"""The interfaces between the Levenberg-Marquardt solver, its objective and its linear solve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...core.units import Array


@dataclass(frozen=True, eq=False)
class Iterate:
    """Parameters with the objective's values there.

    A batch of independent problems lies along the last axis of every array.

    Attributes:
        action: the sum of the squared `residuals`: a float, or (problems,) for a batch.
        intermediates: arrays from the evaluation that the linearization reuses.
    """

    parameters: Array
    residuals: Array
    action: Any
    intermediates: tuple[Array, ...] = ()

    def merge_accepted(self, trial: "Iterate", is_accepted: Any) -> "Iterate":
        """Takes `trial` for the problems where `is_accepted`, and this iterate for the others."""
        if np.all(is_accepted):
            return trial
        pairs = zip(trial.intermediates, self.intermediates, strict=True)
        return Iterate(
            np.where(is_accepted, trial.parameters, self.parameters),
            np.where(is_accepted, trial.residuals, self.residuals),
            np.where(is_accepted, trial.action, self.action),
            tuple(np.where(is_accepted, new, old) for new, old in pairs),
        )


class Objective(Protocol):
    """A sum of squared residuals r."""

    def evaluate(self, parameters: Array) -> Iterate: ...


class Step(NamedTuple):
    """A change δ in the parameters, and J δ, the change in the linearized residuals."""

    change: Array
    jvp: Array


@dataclass
class SolverHistory:
    """The record of the accepted steps.

    Attributes:
        actions: the initial action, and that after each step.
        recent_changes: δ of the last steps, newest first.
    """

    actions: list[Any]
    recent_changes: list[Array]


class LinearSystem(Protocol):
    """The damped normal equations (JᵀJ + λ D) δ = -Jᵀ r at one iterate."""

    def factorize(self, damping: Any) -> bool:
        """Sets λ for the following solves. Returns False if the matrix cannot be factorized."""

    def compute_step(self) -> Step:
        """Solves for the iterate's residuals."""

    def solve(self, residuals: Array) -> Array:
        """δ for another right-hand side, `residuals`."""


# Linearizes the objective at an iterate.
LinearSolver = Callable[[Iterate, SolverHistory], LinearSystem]
