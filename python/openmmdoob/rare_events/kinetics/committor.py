"""The committor by direct shooting, and the bisection of paths for transition states."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ...core.units import Array
from ...engine.observables import NO_STATE
from ...problem.base import TransitionProblem
from ...problem.endpoints import END_LABEL, START_LABEL
from ...problem.molecular import MolecularProblem
from ..runner import Runner

_MAX_CHUNK_VALUE_COUNT = 2**24
_MIN_CHUNK_SIZE = 16
# A transition state has a committor within this distance of 1/2.
_TRANSITION_STATE_TOLERANCE = 0.1


@dataclass(frozen=True)
class CommittorOptions:
    """The resolution of committor shots.

    Attributes:
        molecular_check_stride: the steps between tests of a molecule for being in a state. A
            particle on an analytic potential is tested at every step.
        checks_per_segment: the tests between removals of the finished shots from the batch.
        max_undecided_fraction: the committor is NaN if a larger fraction reaches neither state.
    """

    molecular_check_stride: int = 5
    checks_per_segment: int = 24
    max_undecided_fraction: float = 0.05


_DEFAULT_OPTIONS = CommittorOptions()


class CommittorEstimator:
    """Runs `shot_count` shots per configuration, each until a state or `max_duration` (ps)."""

    def __init__(
        self,
        problem: TransitionProblem,
        runner: Runner,
        shot_count: int,
        max_duration: float,
        options: CommittorOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self.problem = problem
        self.max_duration = max_duration
        self._runner = runner
        self._shot_count = shot_count
        self._options = options
        self._propagator = runner.dynamics.create_propagator(problem.state_observables)
        is_molecular = isinstance(problem, MolecularProblem)
        self._check_stride = options.molecular_check_stride if is_molecular else 1

    def estimate_committors(self, x: Array) -> Array:
        """(count,), for positions (count, atoms, 3). NaN where too many shots are undecided."""
        # A shot holds four coordinate arrays, and three numbers per frame.
        values_per_shot = 4 * self.problem.positions.size + 3 * self._options.checks_per_segment
        chunk_size = max(_MIN_CHUNK_SIZE, _MAX_CHUNK_VALUE_COUNT // values_per_shot)
        total_shot_count = len(x) * self._shot_count
        outcome_counts = np.zeros((3, len(x)))  # by label, with NO_STATE last
        with threadpool_limits(1):
            for first in range(0, total_shot_count, chunk_size):
                shot_indices = np.arange(first, min(first + chunk_size, total_shot_count))
                indices = shot_indices // self._shot_count
                np.add.at(outcome_counts, (self._run_shots(x[indices]), indices), 1)
        decided_counts = outcome_counts[START_LABEL] + outcome_counts[END_LABEL]
        committors = outcome_counts[END_LABEL] / np.maximum(decided_counts, 1)
        max_undecided_count = self._options.max_undecided_fraction * self._shot_count
        return np.where(outcome_counts[NO_STATE] > max_undecided_count, np.nan, committors)

    def _run_shots(self, x: Array) -> Array:
        """The label of the first state that a shot from each configuration reaches, if any."""
        runner, stride = self._runner, self._check_stride
        labels = self.problem.endpoints.label_states(x)
        active_indices = np.flatnonzero(labels == NO_STATE)
        x = x[active_indices]
        if len(x) and self.problem.system.getNumConstraints():
            # This step enforces the constraints. Any violation would otherwise become heat.
            x = runner.run_dynamics(x, np.zeros_like(x), 1).positions[:, -1]
        walkers = runner.create_walkers(x)
        remaining_step_count = math.ceil(self.max_duration / self.problem.step_size)
        while len(walkers) and remaining_step_count > 0:
            step_count = min(remaining_step_count, stride * self._options.checks_per_segment)
            segment = runner.advance_walkers(
                self._propagator,
                walkers,
                step_count,
                stop_labels=[START_LABEL, END_LABEL],
                stride=stride,
            )
            labels[active_indices] = segment.last_labels
            is_finite = np.isfinite(segment.fetch_frames("energies")[:, -1])
            running = np.flatnonzero((segment.last_labels == NO_STATE) & is_finite)
            walkers, active_indices = segment.state.select_walkers(running), active_indices[running]
            remaining_step_count -= step_count
        return labels


def bisect_paths(
    last_frames: Array, estimate_committors: Callable[[Array, Array], Array]
) -> tuple[Array, Array, Array]:
    """Searches each path for a frame with a committor near 1/2.

    Args:
        last_frames: (paths,), the index of a frame in the end state, or 0 to skip the path.
        estimate_committors: maps path indices and frame indices to committors.

    Returns:
        The path index, frame index and committor of each transition state.
    """
    lower, upper = np.zeros_like(last_frames), last_frames.copy()
    frames, committors = lower.copy(), np.full(len(lower), np.nan)
    while len(active := np.flatnonzero(upper - lower > 1)):
        frames[active] = midpoints = (lower[active] + upper[active]) // 2
        committors[active] = q = estimate_committors(active, midpoints)
        lower[active] = np.where(q > 0.5 + _TRANSITION_STATE_TOLERANCE, lower[active], midpoints)
        upper[active] = np.where(q < 0.5 - _TRANSITION_STATE_TOLERANCE, upper[active], midpoints)
    path_indices = np.flatnonzero(np.abs(committors - 0.5) <= _TRANSITION_STATE_TOLERANCE)
    return path_indices, frames[path_indices], committors[path_indices]
