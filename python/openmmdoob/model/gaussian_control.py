"""The feedback law that generates Gaussian paths: the paper's Algorithm 2."""

from typing import Any

import numpy as np

from .chunks import split_time_indices
from .feedback_table import compute_acceleration_scale, create_feedback_control, select_knots
from .mixture import Mixture
from .transfer import compute_transfer_maps

_MAX_CHUNK_ELEMENTS = 2**18


def create_gaussian_control(
    mixture: Mixture, channel: int, step_count: int, noisy: bool
) -> dict[str, Any]:
    """Returns the control of one channel's Gaussian paths, in the format of the native module.

    If `noisy` is false, the paths follow the probability flow, which has the same marginals.
    """
    component = mixture.select_components([channel])
    process, m = mixture.process, mixture.matrices
    step_size = process.duration / step_count
    order = process.order
    input_count = order + noisy
    knots = select_knots(mixture, step_count)
    scale = m.from_diagonal(process.noise_scales)
    inverse_scale = m.from_diagonal(1 / process.noise_scales)
    row_chunks = []
    for chunk in split_time_indices(len(knots), len(knots) * scale.size // _MAX_CHUNK_ELEMENTS):
        before = component.evaluate_marginals(knots[chunk] / step_count)
        after = component.evaluate_marginals((knots[chunk] + 1) / step_count)
        maps = compute_transfer_maps(before, after, step_size, noisy)
        # Convert from scaled to Cartesian coordinates. The noise input stays standard normal.
        maps = m.multiply(scale, maps[:, :input_count])
        maps[:, :order] = m.multiply(maps[:, :order], inverse_scale)
        # The table holds increments. The last one becomes an acceleration, which is output 0.
        for i in range(order):
            maps[i, i] -= m.create_identity(maps)
        maps[-1] /= compute_acceleration_scale(process, step_count)
        gains = np.moveaxis(maps[::-1], 2, 0).reshape(len(chunk), -1)
        row_chunks.append(np.pad(gains, [(0, 0), (0, m.size)]).astype(np.float32))  # zero bias
    rows = np.concatenate(row_chunks)
    return create_feedback_control(
        component, m, step_count, knots, rows, input_count=input_count, is_gaussian=True
    )
