"""A subset of paths and frames, which bounds the cost of a plot for a run of any size."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from ..core.errors import InputError
from ..core.units import Array
from ..problem.base import TransitionProblem
from ..sampling.paths import PathEnsemble

_MAX_FRAME_COUNT = 201
_MIN_PATH_COUNT, _MAX_PATH_COUNT = 16, 1000
_MAX_COORDINATE_COUNT = 2**23
_MAX_RMSD_COUNT = 20_000
_CACHE: WeakKeyDictionary[PathEnsemble, "PathSubset"] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class PathSubset:
    """The first paths that did not diverge, which are an unbiased sample of all such paths.

    Attributes:
        problem: the transition problem of the model's atoms, without solvent.
        path_indices, frame_indices: the selected indices in the ensemble's arrays.
        times: (frames,), in ps.
        positions: (paths, frames, atoms, 3), in nm.
    """

    problem: TransitionProblem
    path_indices: Array
    frame_indices: Array
    times: Array
    positions: Array

    @property
    def rmsd_positions(self) -> Array:
        """The first paths of `positions`, with at most _MAX_RMSD_COUNT frames to superpose."""
        return self.positions[: max(1, _MAX_RMSD_COUNT // len(self.times))]


def get_subset(paths: PathEnsemble) -> PathSubset:
    """Returns the subset of `paths`, which is read once and cached for their lifetime."""
    if not isinstance(paths, PathEnsemble):
        raise InputError(f"paths must come from sample or load_paths, not {type(paths).__name__}")
    if paths not in _CACHE:
        _CACHE[paths] = _read_subset(paths)
    return _CACHE[paths]


def _read_subset(paths: PathEnsemble) -> PathSubset:
    problem, last_frame = paths.transition, len(paths.times) - 1
    stride = -(-last_frame // (_MAX_FRAME_COUNT - 1))
    frame_indices = np.union1d(np.arange(0, last_frame, stride), [last_frame])
    path_size = len(frame_indices) * problem.endpoints.start.size
    path_count = np.clip(_MAX_COORDINATE_COUNT // path_size, _MIN_PATH_COUNT, _MAX_PATH_COUNT)
    path_indices = np.flatnonzero(~paths.blew_up)[:path_count]
    if not len(path_indices):
        raise InputError(f"all {len(paths):,} paths diverged to NaN, so none can be plotted")
    molecule = problem.endpoints.molecule
    positions = np.array(
        [molecule.select_solute(paths.positions[i][frame_indices]) for i in path_indices.tolist()]
    )
    return PathSubset(
        problem=problem.solute_problem,
        path_indices=path_indices,
        frame_indices=frame_indices,
        times=paths.times[frame_indices],
        positions=problem.from_user_shape(positions),
    )
