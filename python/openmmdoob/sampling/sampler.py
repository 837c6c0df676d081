"""The base class of samplers. They generate paths in shards, so memory use is bounded."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.progress import ProgressSink
from ..core.units import Array
from ..core.validation import validate_integer, validate_seed
from ..model.model import PathModel
from ..problem.base import TransitionProblem

MAX_PATH_COUNT = 10**7
TARGET_SHARD_BYTES = 2**24
# Limits on the shards that an executor has been given and the caller has not yet consumed.
_MAX_PENDING_BYTES = 2**29
_MIN_PENDING_SHARDS, _MAX_PENDING_SHARDS = 4, 512

# The rows of consecutive paths in each array of PathEnsemble, and the scalars in TOTAL_KEYS.
Shard = dict[str, Array]
TOTAL_KEYS = ("force_evaluations", "effective_paths", "doubt", "is_redrawn")


@dataclass(frozen=True)
class SamplingRequest:
    """The arguments of `sample`, before validation.

    Attributes:
        measured: whether to compute the energies of Gaussian paths while sampling them.
    """

    n: int
    kind: str
    seed: int
    stride: int
    channel: int | None = None
    deterministic: bool = False
    device: Any = None
    duration: Any = None
    max_evaluations: float | None = None
    progress: bool | None = None
    measured: bool = False


class Sampler(ABC):
    """Validates a request and generates its shards, which do not depend on worker or task order.

    Attributes:
        count: the number of requested paths.
        frame_count: the number of stored frames in each path.
        path_bytes: the size of one path's positions, energies and temperatures.
        has_energies: whether shards include ENERGY_COLUMNS, which need force evaluations.
        shard_size: the number of paths in each shard except the last.
        progress: receives the stages and force evaluations of exact sampling. It is not pickled,
            so the copy in a worker process discards them.
    """

    shard_size: int
    progress: ProgressSink = ProgressSink()

    def __init__(
        self, model: PathModel, problem: TransitionProblem, request: SamplingRequest
    ) -> None:
        self.model = model
        self.problem = problem
        self.request = request
        self.kind = request.kind
        self.deterministic = bool(request.deterministic)
        self.path_count = validate_integer(request.n, "the number of paths", 1, MAX_PATH_COUNT)
        self.seed = validate_seed(request.seed)
        self.stride = validate_integer(request.stride, "stride", 1)
        self.channel = request.channel
        if self.channel is not None:
            self.channel = validate_integer(self.channel, "channel", 0, len(model.mixture) - 1)
        self.frame_count = len(problem.get_frame_steps(self.stride))
        coordinate_count = problem.to_user_shape(problem.positions).size
        self.path_bytes = np.float32().nbytes * self.frame_count * (coordinate_count + 2)
        self.has_energies = self.kind != "gaussian" or request.measured

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "progress"}

    @property
    def shard_count(self) -> int:
        return -(-self.path_count // self.shard_size)

    @property
    def max_pending_shards(self) -> int:
        """The maximum number of shards that may be pending on an executor."""
        shard_count = _MAX_PENDING_BYTES // (self.shard_size * self.path_bytes)
        return int(np.clip(shard_count, _MIN_PENDING_SHARDS, _MAX_PENDING_SHARDS))

    @property
    def settings(self) -> dict[str, Any]:
        """The parts of the request that determine the paths, as JSON values."""
        max_evaluations = self.request.max_evaluations
        return {
            "kind": self.kind,
            "paths": self.path_count,
            "seed": self.seed,
            "stride": self.stride,
            "channel": self.channel,
            "deterministic": self.deterministic,
            "duration": self.problem.duration,
            "max_evaluations": None if max_evaluations is None else int(max_evaluations),
            "measured": self.has_energies,
        }

    def get_path_indices(self, shard_index: int) -> Array:
        """The indices, among all requested paths, of those in shard `shard_index`."""
        first_index = shard_index * self.shard_size
        return np.arange(first_index, min(first_index + self.shard_size, self.path_count))

    @abstractmethod
    def generate_shards(
        self, shard_indices: list[int], executor: Executor | None, /
    ) -> Generator[tuple[int, Shard], None, None]:
        """Yields (index, shard) for each of `shard_indices`, in any order."""


def has_paths(shard: Shard) -> bool:
    """False for a shard of exact paths that found none within its evaluation budget."""
    return not shard.get("is_redrawn", False)


def scatter_rows(shard: Shard, columns: Shard, row_indices: Array | slice, row_count: int) -> None:
    """Copies the rows of `shard` to `row_indices` of `columns`.

    A column that is missing from `columns` is allocated with `row_count` rows.
    """
    for name, values in shard.items():
        if name in TOTAL_KEYS:
            continue
        if name not in columns:
            columns[name] = np.empty((row_count, *values.shape[1:]), values.dtype)
        columns[name][row_indices] = values
