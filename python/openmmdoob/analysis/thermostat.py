"""Checks the kinetic temperature of guided paths against that of the thermostat."""

from dataclasses import dataclass

import numpy as np

from ..sampling.paths import PathEnsemble

_MAX_FRAME_COUNT = 2**20


@dataclass(frozen=True)
class TemperatureCheckOptions:
    """When the work of the control force is reported.

    Attributes:
        window_count: the temperature is averaged over this many time windows, which reduces noise
            without hiding a transient.
        max_relative_deviation: the tolerance for the mean of each window.
    """

    window_count: int = 10
    max_relative_deviation: float = 0.15


_OPTIONS = TemperatureCheckOptions()


def list_temperature_warnings(paths: PathEnsemble) -> list[str]:
    """One warning if guided Langevin paths deviate from the thermostat, and otherwise none."""
    problem = paths.transition
    if paths.kind != "guided" or problem.order != 2 or paths.blew_up.all():
        return []
    path_indices = np.flatnonzero(~paths.blew_up)[: 1 + _MAX_FRAME_COUNT // len(paths.times)]
    temperatures = paths.read_rows("temperatures", path_indices)[:, 1:].mean(axis=0)
    windows = np.array_split(temperatures, min(_OPTIONS.window_count, len(temperatures)))
    window_means = np.array([window.mean() for window in windows])
    extreme_mean = window_means[np.abs(window_means - problem.temperature).argmax()]
    if abs(extreme_mean / problem.temperature - 1) > _OPTIONS.max_relative_deviation:
        return [
            f"The kinetic temperature reaches {extreme_mean:.0f} K, with a thermostat at "
            f"{problem.temperature:g} K. A different duration may reduce the deviation."
        ]
    return []
