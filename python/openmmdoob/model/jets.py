"""Forward-mode time derivatives. A jet is the list [f, f'] or [f, f', f''].

The elements are NumPy arrays or torch tensors. With tensors, autograd can differentiate a jet with
respect to its parameters.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

Jet = list[Any]


def get_namespace(array: Any) -> Any:
    """Returns the `numpy` or `torch` module, without importing torch.

    `array_api_compat.array_namespace` would slow an evaluation of small Marginals by over 10%.
    """
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def add(a: Jet, b: Jet) -> Jet:
    """Returns the jet of a + b, with the length of the shorter operand."""
    return [x + y for x, y in zip(a, b, strict=False)]


def multiply(a: Jet, b: Jet, product: Callable[[Any, Any], Any] = operator.mul) -> Jet:
    """Applies Leibniz's rule to the bilinear `product`, up to the length of the shorter operand."""
    jet = [product(a[0], b[0]), product(a[1], b[0]) + product(a[0], b[1])]
    if min(len(a), len(b)) > 2:
        jet.append(product(a[2], b[0]) + 2 * product(a[1], b[1]) + product(a[0], b[2]))
    return jet


def apply_chain_rule(a: Jet, value: Any, slope: Any, curvature: Any) -> Jet:
    """Returns the jet of f(a), given f, f' and f'' at a[0] as `value`, `slope` and `curvature`."""
    return [value, slope * a[1], *(slope * second + curvature * a[1] ** 2 for second in a[2:])]


def exp(a: Jet) -> Jet:
    value = get_namespace(a[0]).exp(a[0])
    return apply_chain_rule(a, value, value, value)
