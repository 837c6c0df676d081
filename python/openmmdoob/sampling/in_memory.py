"""Collects a sampler's shards into arrays in memory."""

from concurrent.futures import Executor

import numpy as np

from ..core.errors import InputError
from ..core.hardware import get_physical_memory_bytes
from ..core.progress import ProgressSink
from .energies import EnergyLoader
from .paths import PathEnsemble
from .sampler import TOTAL_KEYS, Sampler, Shard, scatter_rows
from .totals import Totals


def collect_paths(
    sampler: Sampler, executor: Executor | None, progress: ProgressSink
) -> PathEnsemble:
    """Generates every shard, and advances `progress` by the number of paths in each."""
    _check_memory(sampler)
    shard_indices = list(range(sampler.shard_count))
    columns = Shard()
    shard_totals: dict[int, Shard] = {}
    found_indices = {}
    for shard_index, shard in sampler.generate_shards(shard_indices, executor):
        # A shard of exact paths that exhausts its budget has fewer rows than were requested.
        row_count = len(shard["reached"])
        first_row = shard_index * sampler.shard_size
        scatter_rows(shard, columns, slice(first_row, first_row + row_count), sampler.path_count)
        found_indices[shard_index] = np.arange(first_row, first_row + row_count)
        shard_totals[shard_index] = {
            name: shard[name] for name in ("reached", *TOTAL_KEYS) if name in shard
        }
        progress.advance(row_count)
    path_indices = np.concatenate([found_indices[index] for index in shard_indices])
    if len(path_indices) < sampler.path_count:
        columns = {name: values[path_indices] for name, values in columns.items()}
    return PathEnsemble(
        model=sampler.model,
        transition=sampler.problem,
        settings=sampler.settings,
        numbers=path_indices,
        _totals=Totals.from_shards(shard_totals, sampler.shard_size, sampler.path_count),
        _load_columns=EnergyLoader(sampler.model, sampler.request, path_indices),
        _columns=columns,
    )


def _check_memory(sampler: Sampler) -> None:
    required_bytes = sampler.path_count * sampler.path_bytes
    physical_bytes = get_physical_memory_bytes()
    if required_bytes > physical_bytes / 2:
        raise InputError(
            f"{sampler.path_count:,} paths of {sampler.frame_count:,} frames need "
            f"{required_bytes / 2**30:,.1f} GiB, more than half of the "
            f"{physical_bytes / 2**30:,.1f} GiB of physical memory. "
            "Increase stride, or pass a directory as out="
        )
