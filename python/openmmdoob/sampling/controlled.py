"""Guided paths, which add the model's control to the System's dynamics, and Gaussian paths."""

from collections.abc import Generator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.executors import map_unordered
from ..core.random_streams import RandomStream
from ..core.units import Array
from ..engine.dynamics import Dynamics, TrajectoryBatch
from ..model.model import PathModel
from ..potentials.contexts import compute_virtual_sites
from ..problem.device_selection import move_to_device
from .contexts import ContextPaths, needs_contexts
from .sampler import TARGET_SHARD_BYTES, Sampler, SamplingRequest, Shard, scatter_rows

_MAX_SHARD_SIZE = 2**14
_MAX_SHARD_BYTES = 2**28
_MAX_GPU_BATCH_SIZE = 2**14
_MAX_GPU_BATCH_BYTES = 2**29


@dataclass(frozen=True)
class BatchOptions:
    """How paths are divided into shards and batches. The paths do not depend on it.

    Attributes:
        paths_per_thread: the number of paths that one thread integrates together. The default
            fills its SIMD vectors.
        threads_per_shard: a shard's size is a multiple of the paths of this many threads.
        max_shard_seconds: the approximate single-core time of a shard, which bounds the work that
            an interruption loses.
    """

    paths_per_thread: int = 16
    threads_per_shard: int = 2
    max_shard_seconds: float = 20.0


# A path in explicit solvent is far more expensive, so shards have fewer.
_PERIODIC_OPTIONS = BatchOptions(paths_per_thread=4)


class ControlledSampler(Sampler):
    """Samples guided or Gaussian paths. Each depends only on the seed and its index."""

    def __init__(self, model: PathModel, request: SamplingRequest) -> None:
        self._is_guided = request.kind == "guided"
        problem = model.transition if self._is_guided else model.transition.solute_problem
        super().__init__(model, problem, request)
        for name in ("duration", "max_evaluations"):
            if (value := getattr(request, name)) is not None:
                raise InputError(f"{name}={value} requires kind 'exact', not {self.kind!r}")
        self._options = BatchOptions() if problem.box is None else _PERIODIC_OPTIONS
        self.shard_size = self._choose_shard_size()

    def __getstate__(self) -> dict[str, Any]:
        """Omits the cached properties, so that each worker selects its device."""
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not hasattr(type(self), name)}

    def generate_shards(
        self, shard_indices: list[int], executor: Executor | None
    ) -> Generator[tuple[int, Shard], None, None]:
        shards_per_batch = 1 if executor else -(-self._choose_batch_size() // self.shard_size)
        batches = (
            tuple(shard_indices[start : start + shards_per_batch])
            for start in range(0, len(shard_indices), shards_per_batch)
        )
        for batch, batch_shards in map_unordered(
            executor, ControlledSampler._sample_batch, self, batches, self.max_pending_shards
        ):
            yield from zip(batch, batch_shards, strict=True)

    @cached_property
    def _dynamics(self) -> Dynamics:
        return move_to_device(self.problem, self.request.device).dynamics

    @cached_property
    def _contexts(self) -> ContextPaths | None:
        """None where the batched dynamics integrates the paths."""
        is_needed = self._is_guided and needs_contexts(self._dynamics)
        return ContextPaths(self.model, self._dynamics) if is_needed else None

    @cached_property
    def _channels(self) -> Array:
        """(paths,): the channel of each requested path."""
        weights = self.model.channel_weights
        if self.channel is not None:
            weights = np.eye(len(weights))[self.channel]
        rng = np.random.default_rng([self.seed, RandomStream.CHANNELS])
        return rng.choice(len(weights), self.path_count, p=weights)

    @cached_property
    def _controls(self) -> dict[int, dict[str, Any]]:
        """The control of each channel that was drawn."""
        return {
            channel: self.problem.map_control_to_system(
                self.model.create_control(channel, self.kind, not self.deterministic)
            )
            for channel in np.unique(self._channels).tolist()
        }

    def _choose_shard_size(self) -> int:
        options = self._options
        path_seconds = 1e-6 * self.problem.steps * self.problem.dynamics.forces.cost_microseconds
        max_size = min(
            TARGET_SHARD_BYTES / self.path_bytes,
            options.max_shard_seconds / path_seconds,
            _MAX_SHARD_SIZE,
        )
        alignment = options.threads_per_shard * options.paths_per_thread
        aligned_size = alignment * max(1, int(max_size / alignment))
        # The memory limit takes precedence over the alignment.
        return int(np.clip(_MAX_SHARD_BYTES // self.path_bytes, 1, aligned_size))

    def _choose_batch_size(self) -> int:
        """The number of paths that saturates this process's GPU or threads."""
        if self._dynamics.forces.is_on_gpu and not self._contexts:
            return min(_MAX_GPU_BATCH_SIZE, max(1, _MAX_GPU_BATCH_BYTES // self.path_bytes))
        return self._options.paths_per_thread * self._dynamics.forces.threads

    def _sample_batch(self, shard_indices: tuple[int, ...]) -> list[Shard]:
        """Integrates the paths of `shard_indices` together, and splits the result into shards."""
        indices_by_shard = [self.get_path_indices(shard_index) for shard_index in shard_indices]
        path_indices = np.concatenate(indices_by_shard)
        # The copy has a separate force evaluation counter.
        dynamics = self._dynamics.to_device(self._dynamics.forces.device)
        channels = self._channels[path_indices]
        columns = Shard()
        for channel in np.unique(channels).tolist():
            channel_mask = channels == channel
            rows = self._sample_channel(dynamics, path_indices[channel_mask], channel)
            if channel_mask.all():
                columns = rows
            else:
                scatter_rows(rows, columns, channel_mask, len(path_indices))
        evaluations_per_path = dynamics.forces.evaluations // len(path_indices)
        if not self._is_guided:
            evaluations_per_path = 0  # computing a Gaussian path's energies is not counted
        sizes = [len(indices) for indices in indices_by_shard]
        return [
            {name: values[stop - size : stop] for name, values in columns.items()}
            | {"force_evaluations": np.array(evaluations_per_path * size)}
            for size, stop in zip(sizes, np.cumsum(sizes), strict=True)
        ]

    def _sample_channel(self, dynamics: Dynamics, path_indices: Array, channel: int) -> Shard:
        """The rows of the paths `path_indices`, which all follow `channel`."""
        problem = self.problem
        batch = self._integrate_paths(dynamics, path_indices, channel)
        positions = batch.positions
        if not self.has_energies:  # only a force evaluation positions the virtual sites
            positions = compute_virtual_sites(problem.system, positions)
        last_frames = positions[:, -1]
        is_faulty = problem.endpoints.has_stereochemical_fault(last_frames)
        is_finite = np.isfinite(last_frames).all(axis=(1, 2))
        is_finite &= np.isfinite(batch.max_energy + batch.costs)
        undefined = np.full(len(path_indices), np.nan)
        rows = {
            "positions": problem.to_user_shape(positions.astype(np.float32, copy=False)),
            "temperatures": dynamics.compute_temperatures(batch.kinetic_energies),
            "faulty": is_faulty,
            "blew_up": ~is_finite,
            "channels": self._channels[path_indices],
            "log_weights": batch.log_weights if self._is_guided else undefined,
            "costs": batch.costs if self._is_guided else undefined,
            "reached": problem.endpoints.is_in_end_state(last_frames) & ~is_faulty & is_finite,
        }
        if self.has_energies:
            rows["energies"] = batch.energies
            rows["max_energy"] = batch.max_energy
            rows["log_likelihoods"] = batch.log_densities - batch.energies[:, 0] / dynamics.kt
        return rows

    def _integrate_paths(
        self, dynamics: Dynamics, path_indices: Array, channel: int
    ) -> TrajectoryBatch:
        problem = self.problem
        if self._is_guided:
            starts = problem.draw_start_positions(dynamics, self.seed, path_indices)
        else:  # a Gaussian control draws the start positions
            shape = len(path_indices), *problem.positions.shape
            starts = np.broadcast_to(problem.positions, shape)
        if self._contexts:
            return self._contexts.run(
                dynamics, starts, self.seed, path_indices, self.stride, channel
            )
        return dynamics.run(
            starts,
            problem.steps,
            self.seed,
            RandomStream.PATHS,
            path_indices=path_indices,
            stride=self.stride,
            control=self._controls[channel],
            evaluate_forces=self.has_energies,
        )
