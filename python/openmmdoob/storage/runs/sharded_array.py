"""A read-only array whose rows are stored in shards."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...core.units import Array


class ShardedArray(NDArrayOperatorsMixin):
    """Supports NumPy indexing, and reads one shard at a time. `np.asarray` reads every shard.

    Args:
        read_shard: maps a shard index to its rows, (rows, *row_shape).
        row_counts: the number of rows for each shard index, in the order of concatenation.
    """

    dtype = np.dtype(np.float32)

    def __init__(
        self,
        read_shard: Callable[[int], Array],
        row_counts: dict[int, int],
        row_shape: tuple[int, ...],
    ) -> None:
        self.shape = (sum(row_counts.values()), *row_shape)
        self.ndim = len(self.shape)
        self._read_shard = read_shard
        self._shard_indices = list(row_counts)
        self._row_offsets = np.cumsum([0, *row_counts.values()])
        # The index and the rows of the shard that was read last.
        self._cache: tuple[int, Array] = (-1, np.empty(0))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self[:].astype(dtype or self.dtype, copy=False)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = (np.asarray(x) if isinstance(x, ShardedArray) else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getitem__(self, key: Any) -> Array:
        row_key, *inner_keys = (key or (...,)) if isinstance(key, tuple) else (key,)
        if row_key is Ellipsis and sum(k is not None for k in inner_keys) < self.ndim:
            row_key, inner_keys = slice(None), [..., *inner_keys]
        if row_key is None or row_key is Ellipsis or np.ndim(row_key) > 1:
            return np.asarray(self)[key]
        row_indices = np.arange(len(self))[row_key]
        if not isinstance(row_key, slice) and any(np.ndim(k) for k in inner_keys):
            # NumPy broadcasts these index arrays against each other.
            if len(inner_keys) == 1 and np.ndim(inner_keys[0]) == 1:
                frame_indices = np.arange(self.shape[1])[inner_keys[0]]
                return self._gather_frames(*np.broadcast_arrays(row_indices, frame_indices))
            unique_indices, inverse = np.unique(row_indices, return_inverse=True)
            return self[unique_indices][inverse.reshape(row_indices.shape), *inner_keys]
        if row_indices.ndim == 0:
            return self._gather_rows(row_indices[None], [])[0, *inner_keys]
        return self._gather_rows(row_indices, inner_keys)

    def __repr__(self) -> str:
        return f"<array of shape {self.shape}, read from disk when indexed>"

    def _gather_rows(self, row_indices: Array, inner_keys: list[Any]) -> Array:
        """Computes `array[row_indices][:, *inner_keys]`."""
        # Nonadjacent advanced indices move the row axis. It is the axis whose length differs
        # between the results for zero rows and for one row.
        shape, one_row_shape = (
            np.broadcast_to(False, (row_count, *self.shape[1:]))[:, *inner_keys].shape
            for row_count in (0, 1)
        )
        row_axis = np.flatnonzero(np.subtract(shape, one_row_shape))[0]
        result = np.empty((*shape[:row_axis], len(row_indices), *shape[row_axis + 1 :]), self.dtype)
        leading_slices: tuple[Any, ...] = (slice(None),) * row_axis
        for result_indices, shard, local_indices in self._group_by_shard(row_indices):
            result[*leading_slices, result_indices] = shard[local_indices][:, *inner_keys]
        return result

    def _gather_frames(self, row_indices: Array, frame_indices: Array) -> Array:
        """Computes `array[row_indices, frame_indices]` for two index vectors of equal length."""
        result = np.empty((len(row_indices), *self.shape[2:]), self.dtype)
        for result_indices, shard, local_indices in self._group_by_shard(row_indices):
            result[result_indices] = shard[local_indices, frame_indices[result_indices]]
        return result

    def _group_by_shard(self, row_indices: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yields (indices into `row_indices`, a shard's rows, indices into those rows).

        Shards that contain none of `row_indices` are not read.
        """
        shard_ranks = np.searchsorted(self._row_offsets, row_indices, side="right") - 1
        for rank in np.unique(shard_ranks).tolist():
            shard = self._get_shard(self._shard_indices[rank])
            result_indices = np.flatnonzero(shard_ranks == rank)
            yield result_indices, shard, row_indices[result_indices] - self._row_offsets[rank]

    def _get_shard(self, shard_index: int) -> Array:
        cached_index, shard = self._cache
        if cached_index != shard_index:
            shard = self._read_shard(shard_index)
            self._cache = shard_index, shard
        return shard
