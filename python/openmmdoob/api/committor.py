"""Committors of configurations, and the transition states of paths."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from openmm import unit

from ..chemistry.periodic_images import gather_molecules, make_molecules_whole
from ..chemistry.topology import find_molecules, get_bond_array
from ..core.errors import InputError
from ..core.random_streams import RandomStream
from ..core.units import Array, to_nanometers
from ..core.validation import validate_integer, validate_positive
from ..model.model import PathModel, check_is_model
from ..problem.base import TransitionProblem
from ..problem.validation import check_bonds
from ..rare_events.kinetics.committor import CommittorEstimator, bisect_paths
from ..rare_events.runner import Runner
from .progress import ProgressBar

if TYPE_CHECKING:
    from ..sampling.paths import PathEnsemble

MAX_SHOT_COUNT = 10**6
MAX_SHOT_STEP_COUNT = 10**15
# The default max_duration, in multiples of the model's duration.
_DEFAULT_DURATION_FACTOR = 100
_UNLIMITED_BUDGET = 2**63


@dataclass(frozen=True, eq=False)
class TransitionStates:
    """Frames whose committor lies between 0.4 and 0.6, at most one from each path.

    Attributes:
        kind: that of the paths. Only "exact" ones give the System's transition state ensemble.
        positions: (count, atoms, 3) in nm, or on an analytic potential (count, dimensions).
        committors: (count,), the estimate for each frame.
        paths, times: (count,), each frame's path index and its time in ps.
    """

    kind: str
    positions: Array
    committors: Array
    paths: Array
    times: Array


def committor(
    model: PathModel,
    positions: Any,
    shots: int = 100,
    seed: int = 0,
    max_duration: Any = None,
    *,
    device: Any = None,
    progress: bool | None = None,
) -> Array:
    """The probability that unbiased dynamics reaches the end state before the start state.

    Each shot has Maxwell-Boltzmann velocities. A value q has the standard error
    √(q (1 - q) / shots).

    Args:
        positions: (..., atoms, 3) in nm, or on an analytic potential (..., dimensions). The result
            has the leading shape.
        shots: the number of trajectories from each configuration.
        max_duration: of a shot, in ps; by default 100 times the model's duration. Where over 5% of
            the shots reach neither state by then, the result is NaN.
        device: "cpu" or a CUDA device; by default a GPU if one is available.
        progress: whether to show a progress bar; by default on a terminal.
    """
    with _open_estimator(model, shots, seed, max_duration, device, progress) as estimator:
        return _estimate_committors(estimator, positions, stacklevel=3)


def transition_states(
    model: PathModel,
    paths: "PathEnsemble",
    shots: int = 100,
    seed: int = 0,
    max_duration: Any = None,
    *,
    device: Any = None,
    progress: bool | None = None,
) -> TransitionStates:
    """Bisects each path that reaches the end state for a frame with a committor near 1/2.

    A path whose stored frames skip the interval from 0.4 to 0.6 contributes none, so sample with a
    small stride. The other arguments are those of `committor`.
    """
    from ..sampling.paths import PathEnsemble

    if not isinstance(paths, PathEnsemble):
        raise InputError(f"transition_states needs paths from sample, not {type(paths).__name__}")
    with _open_estimator(model, shots, seed, max_duration, device, progress) as estimator:

        def estimate_at_frames(path_indices: Array, frame_indices: Array) -> Array:
            positions = paths.positions[path_indices, frame_indices]
            return _estimate_committors(estimator, positions, stacklevel=5)

        last_frames = np.where(paths.reached, len(paths.times) - 1, 0)
        path_indices, frame_indices, committors = bisect_paths(last_frames, estimate_at_frames)
    return TransitionStates(
        kind=paths.kind,
        positions=paths.positions[path_indices, frame_indices],
        committors=committors,
        paths=path_indices,
        times=paths.times[frame_indices],
    )


@contextmanager
def _open_estimator(
    model: PathModel, shots: int, seed: int, max_duration: Any, device: Any, progress: bool | None
) -> Iterator[CommittorEstimator]:
    """Validates the public arguments, and shows a progress bar until the block ends."""
    check_is_model(model, "the committor")
    problem = model.transition
    shot_count = validate_integer(shots, "shots", 1, MAX_SHOT_COUNT)
    if max_duration is None:
        max_duration = _DEFAULT_DURATION_FACTOR * problem.duration
    max_duration = validate_positive(max_duration, unit.picosecond, "max_duration")
    if max_duration > MAX_SHOT_STEP_COUNT * problem.step_size:
        raise InputError(
            f"a max_duration of {max_duration:g} exceeds {MAX_SHOT_STEP_COUNT:g} steps of "
            f"{problem.step_size:g}"
        )
    with ProgressBar(progress, unit=" evaluations", unit_scale=True) as bar:
        runner = Runner(
            problem,
            seed,
            RandomStream.COMMITTOR,
            budget=_UNLIMITED_BUDGET,
            device=device,
            progress=bar,
        )
        yield CommittorEstimator(problem, runner, shot_count, max_duration)


def _estimate_committors(estimator: CommittorEstimator, positions: Any, stacklevel: int) -> Array:
    """Validates `positions`, and warns at `stacklevel` if any committor is NaN."""
    problem = estimator.problem
    x, batch_shape = _validate_positions(problem, positions)
    committors = estimator.estimate_committors(x)
    if nan_count := np.isnan(committors).sum():
        warnings.warn(
            f"The committor of {nan_count} of {len(x)} structures is NaN, because their shots "
            f"diverged or reached neither state in {problem.format_time(estimator.max_duration)}. "
            "Raise max_duration, or widen the states",
            stacklevel=stacklevel,
        )
    return committors.reshape(batch_shape)


def _validate_positions(
    problem: TransitionProblem, positions: Any
) -> tuple[Array, tuple[int, ...]]:
    """Returns the positions as (count, atoms, 3) with whole molecules, and their leading shape."""
    x = to_nanometers(positions, "positions")
    frame_shape = problem.to_user_shape(problem.positions).shape
    if x.shape[-len(frame_shape) :] != frame_shape:
        expected = ", ".join(map(str, frame_shape))
        raise InputError(f"positions must have the shape (..., {expected}), not {x.shape}")
    if not (np.abs(x) <= np.finfo(np.float32).max).all():
        raise InputError("positions must be finite in single precision")
    batch_shape = x.shape[: -len(frame_shape)]
    x = problem.from_user_shape(x.reshape(-1, *frame_shape).astype(np.float32))
    if (box := problem.box) is not None:
        bonds = get_bond_array(problem.topology)
        molecules = find_molecules(problem.solute_problem.topology)
        for frame in x:
            frame[:] = make_molecules_whole(frame, bonds, box)
            frame[problem.solute] = gather_molecules(frame[problem.solute], molecules, box)
    check_bonds(x, "positions", problem.system, problem.topology)
    return x, batch_shape
