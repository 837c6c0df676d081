"""The effective sample size of equally weighted paths that are correlated within lineages."""

from dataclasses import dataclass

import numpy as np

from ...core.units import Array


@dataclass(frozen=True)
class SampleSizeOptions:
    """The observables over which the statistical inefficiency is maximized.

    Attributes:
        component_count: the number of leading principal components of the path features.
        max_fit_path_count: the limit on the paths from which those are computed, for speed.
        min_channel_share: a channel's indicator is included if its mean is further than this from
            0 and from 1.
    """

    component_count: int = 3
    max_fit_path_count: int = 2000
    min_channel_share: float = 0.05


_DEFAULT_OPTIONS = SampleSizeOptions()


def compute_effective_sample_size(
    lineages: Array, channels: Array, features: Array, options: SampleSizeOptions = _DEFAULT_OPTIONS
) -> float:
    """The number of independent paths whose means would have the same variance.

    The statistical inefficiency is the variance of the mean between lineages, divided by that of
    independent paths. The arguments are those attributes of WeightedPaths.
    """
    _, lineage_indices, lineage_sizes = np.unique(lineages, return_inverse=True, return_counts=True)
    if len(lineage_sizes) == 1:
        return 1.0
    path_count = len(lineages)
    features = features - features.mean(axis=0)
    observables = _compute_observables(channels, features, options)
    lineage_sums = np.zeros((len(lineage_sizes), observables.shape[1]))
    np.add.at(lineage_sums, lineage_indices, observables)
    # Subtracting the sample mean removes this fraction of the variance between lineages.
    size_concentration = ((lineage_sizes / path_count) ** 2).sum()
    removed_fraction = (size_concentration - 1 / path_count) / (1 - 1 / path_count)
    variance_ratios = (lineage_sums**2).sum(axis=0) / ((observables**2).sum(axis=0) + 1e-300)
    inefficiency = max((variance_ratios / (1 - removed_fraction)).max(), 1)
    multiplicities = np.unique(features, axis=0, return_counts=True)[1]
    kish_size = path_count**2 / (multiplicities**2).sum()
    return float(np.clip(path_count / inefficiency, 1, kish_size))


def _compute_observables(channels: Array, features: Array, options: SampleSizeOptions) -> Array:
    """(paths, observables): principal components of centered features, and channel indicators."""
    subset = features[:: 1 + len(features) // options.max_fit_path_count]
    components = np.linalg.eigh(subset.T @ subset)[1][:, -options.component_count :]
    indicators = channels[:, None] == np.unique(channels)
    is_included = np.abs(indicators.mean(axis=0) - 0.5) < 0.5 - options.min_channel_share
    indicators = indicators[:, is_included]
    return np.hstack([features @ components, indicators - indicators.mean(axis=0)])
