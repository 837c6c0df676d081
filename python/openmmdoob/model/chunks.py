"""Splits a computation over time points into chunks, to bound the size of its arrays."""

import numpy as np

from ..core.units import Array


def split_time_indices(time_count: int, split_count: int) -> list[Array]:
    """Splits `range(time_count)` into up to `split_count + 1` chunks, none of them empty."""
    return np.array_split(np.arange(time_count), min(time_count, 1 + split_count))
