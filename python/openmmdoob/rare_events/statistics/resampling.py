"""Systematic resampling, of an array of weights and of a stream of weighted paths."""

import math

import numpy as np

from ...core.units import Array
from .effective_sample_size import compute_effective_sample_size
from .weighted_paths import PathArrays, WeightedPaths


def resample_systematically(weights: Array, count: int, offset: float) -> Array:
    """`count` sorted indices, each within 1 of its expected multiplicity. `offset` is in [0, 1)."""
    cumulative_weights = np.cumsum(weights)
    total = cumulative_weights[-1]
    thresholds = np.minimum((offset + np.arange(count)) * (total / count), np.nextafter(total, 0))
    return np.searchsorted(cumulative_weights, thresholds, side="right")


class StreamingResampler:
    """Stores from one to two times `path_count` equally weighted paths from a stream.

    They are the paths at equally spaced thresholds of the cumulative weight. Paths of one lineage
    are adjacent, so equal spacing selects as few of them as possible. When there are too many
    thresholds, every second one is dropped.
    """

    def __init__(self, path_count: int, rng: np.random.Generator) -> None:
        self._path_count = path_count
        self._rng = rng
        self._batches: list[PathArrays] = []
        self._spacing = 0.0
        self._next_threshold = 0.0  # relative to the cumulative weight so far
        self._draw_offset = rng.random()

    def __len__(self) -> int:
        return sum(len(batch["lineages"]) for batch in self._batches)

    def add_paths(self, paths: WeightedPaths, weights: Array) -> None:
        """Appends `paths` to the stream, with `weights` instead of `paths.weights`."""
        cumulative_weights = np.cumsum(weights)
        batch_weight = cumulative_weights[-1]
        if batch_weight == 0:
            return
        if not self._spacing:
            self._spacing = batch_weight / (self._path_count + 0.5)
            self._next_threshold = self._spacing * self._rng.random()
        stored_count = len(self)
        added_count = max(0, math.ceil((batch_weight - self._next_threshold) / self._spacing))
        first, stride = self._choose_thinning(stored_count + added_count)
        retained_count = _count_slice(stored_count, first, stride)
        total_count = _count_slice(stored_count + added_count, first, stride)
        # The last of these thresholds lies beyond this batch.
        thresholds = self._next_threshold + self._spacing * (
            float(first - stored_count) + float(stride) * np.arange(retained_count, total_count + 1)
        )
        # Fetching can exhaust the budget, so it precedes every change to the stored paths.
        new_batches = []
        if total_count > retained_count:
            indices = np.searchsorted(cumulative_weights[:-1], thresholds[:-1], side="right")
            new_batches.append(_fetch_batch(paths, indices))
        if stride > 1 and self._batches:
            names = self._batches[0]
            self._batches = [
                {name: self._concatenate_array(name)[first::stride].copy() for name in names}
            ]
        self._batches += new_batches
        self._next_threshold = thresholds[-1] - batch_weight
        self._spacing *= stride

    def draw_paths(self, count: int, *names: str) -> PathArrays:
        """The arrays in `names`, by default all, of `count` paths. Repeated calls agree."""
        indices = resample_systematically(np.ones(len(self)), count, self._draw_offset)
        return {name: self._concatenate_array(name)[indices] for name in names or self._batches[0]}

    def compute_effective_size(self, count: int) -> float:
        """The effective sample size of `draw_paths(count)`."""
        arrays = self.draw_paths(count, "lineages", "channels", "features")
        return compute_effective_sample_size(
            arrays["lineages"], arrays["channels"], arrays["features"]
        )

    def count_distinct_draws(self) -> int:
        """How many equally weighted paths `draw_paths` can return without duplicates.

        A path with a large weight fills consecutive entries. Draws that are at least that many
        entries apart select it once, and still select every path in proportion to its weight.
        """
        features = self._concatenate_array("features")
        multiplicities = np.unique(features, axis=0, return_counts=True)[1]
        return min(self._path_count, len(self) // int(multiplicities.max()))

    def _choose_thinning(self, threshold_count: int) -> tuple[int, int]:
        """The first index and the stride of a random slice of thresholds that fits the capacity."""
        first, stride = 0, 1
        while _count_slice(threshold_count, first, stride) > 2 * self._path_count:
            first += stride * int(self._rng.integers(2))
            stride *= 2
        return first, stride

    def _concatenate_array(self, name: str) -> Array:
        return np.concatenate([batch[name] for batch in self._batches])


def _count_slice(length: int, first: int, stride: int) -> int:
    """len(range(first, length, stride)) for `first` < `stride`, without its 64-bit limit."""
    return -((first - length) // stride)


def _fetch_batch(paths: WeightedPaths, indices: Array) -> PathArrays:
    """The arrays of the paths at `indices`. A repeated path is fetched once."""
    unique_indices, inverse = np.unique(indices, return_inverse=True)
    arrays = paths.fetch_arrays(unique_indices)
    return {
        "lineages": paths.lineages[indices],
        "channels": paths.channels[indices],
        "features": paths.features[indices],
        **{name: values[inverse] for name, values in arrays.items()},
    }
