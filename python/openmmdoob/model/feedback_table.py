"""Tabulates a linear feedback law for `cuda/step/Feedback.h`.

Gaussian paths and the guide of an analytic potential both use such a law.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.native import native
from ..core.units import Array
from .matrices import FullMatrices, Matrices
from .mixture import Mixture
from .reference_process import ReferenceProcess
from .spline import convert_to_polynomials


@dataclass(frozen=True)
class KnotOptions:
    """The spacing of a table's knots, between which the kernel interpolates linearly.

    Attributes:
        max_dense_size: if the step count times the number of covariance parameters is at most
            this, the table is small and every step is a knot.
        relative_spacing: otherwise the knot spacing, as a fraction of the distance to the nearer
            endpoint. The covariances change fastest at the endpoints.
        min_knots_per_coefficient: bounds the spacing, so that the knots resolve every piece of the
            mean path's spline.
    """

    max_dense_size: int = 2**16
    relative_spacing: float = 0.05
    min_knots_per_coefficient: int = 8


_DEFAULT_KNOT_OPTIONS = KnotOptions()


def select_knots(
    mixture: Mixture, step_count: int, options: KnotOptions = _DEFAULT_KNOT_OPTIONS
) -> Array:
    """Returns the sorted indices of the steps that have a row in the table."""
    if step_count * mixture.widths[0, 0].size <= options.max_dense_size:
        return np.arange(step_count)
    max_spacing = step_count // (options.min_knots_per_coefficient * len(mixture.means))
    first_half = [0]
    while (knot := first_half[-1]) < step_count // 2:
        first_half.append(knot + max(1, min(max_spacing, int(options.relative_spacing * knot))))
    return np.union1d(first_half, step_count - 1 - np.array(first_half))


def compute_acceleration_scale(process: ReferenceProcess, step_count: int) -> float:
    """Returns one step's change in velocity (in first order, position) per unit acceleration."""
    return process.duration / step_count / process.inertia


def create_feedback_control(
    component: Mixture,
    matrices: Matrices,
    step_count: int,
    knots: Array,
    rows: Array,
    *,
    input_count: int,
    is_gaussian: bool,
) -> dict[str, Any]:
    """Returns one channel's control in the format of the native module.

    Args:
        component: a mixture of that channel alone.
        matrices: the representation of the gain matrices in `rows`.
        rows: (knots, row length). A row holds a gain matrix for each output and input, and then
            the bias.
        input_count: the number of input vectors, among δx, δv and the noise.
    """
    process = component.process
    law = native.Feedback(
        is_gaussian=is_gaussian,
        order=process.order,
        dimension_count=process.dimensions,
        block_size=matrices.size if isinstance(matrices, FullMatrices) else 1,
        input_count=input_count,
        step_count=step_count,
        duration=process.duration,
        acceleration_scale=compute_acceleration_scale(process, step_count),
        knots=knots,
        rows=rows,
        means=convert_to_polynomials(component.means[:, 0] * process.noise_scales),
        initial_std_devs=np.exp(component.widths[0, 0, :, : matrices.size]) * process.noise_scales,
    )
    return {"atoms": process.mobile_atoms, "feedback_law": law}
