"""Opens a run directory as a PathEnsemble that reads its per-frame arrays lazily."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.units import Array
from ...model.model import PathModel
from ...problem.base import TransitionProblem
from ...sampling.energies import EnergyLoader
from ...sampling.paths import ENERGY_COLUMNS, PathEnsemble
from ...sampling.sampler import TOTAL_KEYS, SamplingRequest, Shard, has_paths
from ...sampling.totals import Totals
from ..model_file import compute_model_hash
from .layout import MODEL_FILE
from .manifest import SETTING_KEYS, compute_run_hash, read_manifest
from .shard_files import list_shard_indices, read_shard
from .sharded_array import ShardedArray

# The columns with one value per path. They are small, so opening a run reads them all.
_SCALAR_COLUMNS = (
    *("reached", "faulty", "blew_up", "channels"),
    *("log_weights", "costs", "max_energy", "log_likelihoods"),
)


def find_model_file(directory: Path) -> Path:
    """The model file of a run. Raises an InputError unless the run has finished paths."""
    read_manifest(directory)
    if not list_shard_indices(directory):
        raise InputError(f"{directory} has no finished paths")
    return directory / MODEL_FILE


def open_run(directory: Path, model: PathModel) -> PathEnsemble:
    """Raises an InputError unless `directory` has at least one path that `model` generated."""
    manifest = read_manifest(directory)
    directory = directory.absolute()  # the working directory may change before a lazy read
    if compute_model_hash(model) != manifest["model_hash"]:
        raise InputError(f"{directory / MODEL_FILE} is not the model that generated these paths")
    run_hash, shard_size = compute_run_hash(manifest), manifest["shard_size"]
    all_shards = {
        index: read_shard(directory, run_hash, index, (*_SCALAR_COLUMNS, *TOTAL_KEYS))
        for index in list_shard_indices(directory)
    }
    # A shard that found no paths may contain copies of the first shard's rows, which are ignored.
    shards = {index: shard for index, shard in all_shards.items() if has_paths(shard)}
    if not shards:
        raise InputError(f"{directory} has no finished paths")
    row_counts = {index: len(shard["reached"]) for index, shard in shards.items()}
    path_indices = np.concatenate(
        [index * shard_size + np.arange(row_count) for index, row_count in row_counts.items()]
    )

    settings = {key: manifest[key] for key in SETTING_KEYS}
    problem = _get_sampled_problem(model, settings)
    frame_count = len(problem.get_frame_steps(settings["stride"]))
    frame_shape = problem.to_user_shape(problem.positions).shape
    energy_loader = None
    if not settings["measured"]:
        energy_loader = EnergyLoader(model, _create_request(settings), path_indices)
    loader = _ShardColumnLoader(directory, run_hash, row_counts, energy_loader)

    columns: dict[str, Any] = {
        name: np.concatenate([shard[name] for shard in shards.values()])
        for name in _SCALAR_COLUMNS
        if name in shards[min(shards)]
    }
    columns["positions"] = loader.open_column("positions", (frame_count, *frame_shape))
    sharded_names = ("energies", "temperatures") if settings["measured"] else ("temperatures",)
    return PathEnsemble(
        model=model,
        transition=problem,
        settings=settings,
        numbers=path_indices,
        _totals=Totals.from_shards(all_shards, shard_size, settings["paths"]),
        _load_columns=loader,
        _columns=columns,
        _sharded_columns={name: loader.open_column(name, (frame_count,)) for name in sharded_names},
    )


def _get_sampled_problem(model: PathModel, settings: dict[str, Any]) -> TransitionProblem:
    """The problem that the sampler with `settings` integrated."""
    match settings["kind"]:
        case "gaussian":
            return model.transition.solute_problem
        case "exact":
            return model.transition.with_duration(settings["duration"])
    return model.transition


def _create_request(settings: dict[str, Any]) -> SamplingRequest:
    """The request that reproduces the Gaussian paths of `settings`."""
    return SamplingRequest(
        n=settings["paths"],
        kind=settings["kind"],
        seed=settings["seed"],
        stride=settings["stride"],
        channel=settings["channel"],
        deterministic=settings["deterministic"],
    )


@dataclass(frozen=True, eq=False)
class _ShardColumnLoader:
    """The ColumnLoader of a run directory.

    Attributes:
        row_counts: the number of paths in each nonempty shard, by ascending shard index.
        energy_loader: computes ENERGY_COLUMNS, or is None if the shards store them.
    """

    directory: Path
    run_hash: str
    row_counts: dict[int, int]
    energy_loader: EnergyLoader | None

    def __call__(self, name: str) -> Shard:
        if self.energy_loader is not None and name in ENERGY_COLUMNS:
            return self.energy_loader(name)
        return {name: np.concatenate([self._read_rows(name, i) for i in self.row_counts])}

    def open_column(self, name: str, row_shape: tuple[int, ...]) -> ShardedArray:
        """A view of the column `name` that reads a shard only when it is indexed."""
        return ShardedArray(partial(self._read_rows, name), self.row_counts, row_shape)

    def _read_rows(self, name: str, shard_index: int) -> Array:
        return read_shard(self.directory, self.run_hash, shard_index, [name])[name]
