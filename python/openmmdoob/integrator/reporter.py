"""PathReporter, which logs the progress, cost and weight of steered paths."""

import os
from pathlib import Path
from typing import Any, TextIO

import openmm
from openmm import app

from ..core.native import native
from ..core.validation import validate_integer
from .wrapper import ControlledIntegrator

_COLUMN_NAMES = (
    "Step",
    "Steered Time (ps)",
    "Progress (%)",
    "Channel",
    "Control Cost (nats)",
    "Log Weight",
    "In End State",
)


class PathReporter:
    """Writes comma-separated values in the style of StateDataReporter, while a path is active.

    A line is written every `reportInterval` steps of the Simulation, and at a path's last step.

    Args:
        file: a file name, or an open text stream such as sys.stdout.
        append: whether to append to the file, in which case no header is written.
    """

    def __init__(
        self, file: str | os.PathLike[str] | TextIO, reportInterval: int, append: bool = False
    ) -> None:
        self._interval = validate_integer(reportInterval, "reportInterval", 1)
        self._file = Path(file).absolute() if isinstance(file, str | os.PathLike) else file
        header = "" if append else "#" + ",".join(f'"{name}"' for name in _COLUMN_NAMES) + "\n"
        self._write_text(header, "a" if append else "w")

    def describeNextReport(self, simulation: app.Simulation) -> dict[str, Any]:
        integrator = _get_current_integrator(simulation.integrator)
        remaining_steps = integrator.getStepsLeft() if integrator else 0
        step_count = min(remaining_steps, self._interval - simulation.currentStep % self._interval)
        return {"steps": step_count, "periodic": None, "include": []}  # 0 steps disables the report

    def report(self, simulation: app.Simulation, state: openmm.State) -> None:
        if integrator := _get_current_integrator(simulation.integrator):
            time = integrator.getPathTime()
            values = (
                simulation.currentStep,
                f"{time._value:.10g}",
                f"{100 * min(1, time / integrator.getDuration()):.1f}",
                integrator.getChannel(),
                integrator.getControlCost(),
                integrator.getLogWeight(),
                int(integrator.isInEndState()) if integrator.hasModel() else "",
            )
            self._write_text(",".join(map(str, values)) + "\n", "a")

    def _write_text(self, text: str, mode: str) -> None:
        if isinstance(self._file, Path):
            with self._file.open(mode, encoding="utf-8") as file:
                file.write(text)
        else:
            print(text, end="", file=self._file, flush=True)


def _get_current_integrator(integrator: openmm.Integrator) -> ControlledIntegrator | None:
    """Returns the DoobIntegrator, or None if a CompoundIntegrator's current member is not one."""
    if not isinstance(integrator, openmm.CompoundIntegrator):
        return ControlledIntegrator.cast(integrator)
    current = integrator.getIntegrator(integrator.getCurrentIntegrator())
    return (
        ControlledIntegrator.cast(current)
        if native.integrator.is_doob_integrator(current)
        else None
    )
