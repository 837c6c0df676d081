"""Reports the progress of training, and records its learning curves."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from ..core.progress import ProgressSink
from ..core.units import Array

_MAX_CURVE_POINTS = 1000

# Opens a sink that counts steps, given the stage's name, its completed steps and its total steps.
StepCounterFactory = Callable[[str, int, int], AbstractContextManager[ProgressSink]]


class StepCallback(Protocol):
    def __call__(self, value: float = math.nan) -> None:
        """Reports one step of a stage, with its action or control cost in nats if it has one."""


class TrainingMonitor:
    """Tracks stages whose numbers of steps are known only approximately.

    Args:
        progress: receives amounts that sum to 1.
        open_step_counter: serves the long stages whose number of steps is known.
        count_evaluations: returns the cumulative number of force evaluations.
    """

    def __init__(
        self,
        progress: ProgressSink,
        open_step_counter: StepCounterFactory,
        count_evaluations: Callable[[], int],
    ) -> None:
        self._progress, self._open_step_counter = progress, open_step_counter
        self._count_evaluations = count_evaluations
        self._completed = self._final_progress = 0.0
        self._curves: dict[str, list[tuple[int, float]]] = {}

    @property
    def history(self) -> dict[str, Array]:
        """For each stage, rows of the cumulative force evaluations and a value in nats.

        The stages' names are keys in the model file.
        """
        return {
            stage: np.array(rows[:: 1 + len(rows) // _MAX_CURVE_POINTS])
            for stage, rows in self._curves.items()
        }

    def record_value(self, stage: str, value: float) -> None:
        """Appends `value`, in nats, to the curve of `stage` if it is finite."""
        if math.isfinite(value):
            self._curves.setdefault(stage, []).append((self._count_evaluations(), value))

    def begin_stage(
        self, stage: str, final_progress: float, typical_step_count: int = 1
    ) -> StepCallback:
        """Completes the previous stage. The new one approaches `final_progress` geometrically."""
        self._advance_progress(self._final_progress - self._completed)
        self._progress.set_stage(stage)
        self._final_progress = final_progress

        def report_step(value: float = math.nan) -> None:
            self.record_value(stage, value)
            remaining = final_progress - self._completed
            self._advance_progress(remaining * min(1, 2 / typical_step_count))

        return report_step

    def begin_counted_stage(
        self, stage: str, completed_step_count: int, step_count: int
    ) -> AbstractContextManager[ProgressSink]:
        """Opens a separate sink, which the caller advances by 1 per step."""
        self._progress.set_stage(stage)
        return self._open_step_counter(stage, completed_step_count, step_count)

    def report_completion(self) -> None:
        self._progress.set_stage("trained")
        self._advance_progress(1 - self._completed)

    def _advance_progress(self, amount: float) -> None:
        self._completed += amount
        self._progress.advance(amount)
