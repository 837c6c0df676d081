"""Validates the arguments of public functions."""

import math
import numbers
from typing import Any

from openmm import System, unit

from .errors import InputError
from .units import strip_units


def is_finite_number(value: Any) -> bool:
    """Whether `value` is real and converts to a finite float."""
    try:
        return isinstance(value, numbers.Real) and math.isfinite(value)
    except OverflowError:
        return False


def validate_positive(value: Any, units: unit.Unit, name: str) -> float:
    """Returns `value` in `units`. It must be finite and positive."""
    number = strip_units(value, units, name)
    if not is_finite_number(number) or float(number) <= 0:
        raise InputError(f"{name} must be a positive number ({units.get_symbol()}), not {value}")
    return float(number)


def validate_range(value: Any, units: unit.Unit, name: str, bounds: tuple[float, float]) -> float:
    """Returns `value` in `units`. It must be within `bounds`, which are positive and inclusive."""
    number = validate_positive(value, units, name)
    low, high = bounds
    if not low <= number <= high:
        raise InputError(
            f"{name} must be from {low:g} to {high:g} {units.get_symbol()}, not {number:g}"
        )
    return number


def validate_integer(value: Any, name: str, minimum: int, maximum: int | None = None) -> int:
    """Returns `value` as an int. It must be an integer within the inclusive bounds."""
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_integer or value < minimum or (maximum is not None and value > maximum):
        bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
        raise InputError(f"{name} must be an integer {bounds}, not {value!r}")
    return int(value)


def validate_system_type(system: Any) -> None:
    if not isinstance(system, System):
        raise InputError(f"system must be an openmm.System, not {type(system).__name__}")


def validate_seed(seed: Any) -> int:
    """Returns `seed`, which must be an unsigned 64-bit integer."""
    return validate_integer(seed, "seed", 0, 2**64 - 1)
