"""Conversions between NumPy arrays and torch tensors. They never import torch."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from .units import Array


def to_numpy(array: Any) -> Array:
    """A NumPy array unchanged, or a tensor's values on the host."""
    return array if isinstance(array, np.ndarray) else array.numpy(force=True)


def convert_like(template: Any, array: Any) -> Any:
    """`array` in the library and on the device of `template`."""
    if isinstance(template, np.ndarray):
        return to_numpy(array)
    return array_namespace(template, use_compat=False).as_tensor(array, device=template.device)
