"""Converts OpenMM quantities to unitless numbers in nm, ps, K and kJ/mol."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from openmm import unit

from .errors import InputError

Array = NDArray[Any]

# In kJ/mol/K.
BOLTZMANN: float = unit.MOLAR_GAS_CONSTANT_R.value_in_unit(unit.kilojoule_per_mole / unit.kelvin)


def strip_units(value: Any, units: unit.Unit, name: str) -> Any:
    """Converts a quantity to `units`, and returns any other value unchanged.

    `name` is the parameter's name in error messages.
    """
    if not unit.is_quantity(value):
        return value
    if not value.unit.is_compatible(units):
        raise InputError(f"{name} needs units like {units}, not {value.unit}")
    return value.value_in_unit(units)


def to_nanometers(positions: Any, name: str) -> Array:
    """Converts a quantity, a list of quantities or numbers in nm to a floating-point array."""
    return to_array(positions, unit.nanometer, name)


def to_array(values: Any, units: unit.Unit, name: str) -> Array:
    """As `to_nanometers`, in any `units`."""
    values = strip_units(values, units, name)
    if isinstance(values, list | tuple):
        values = [
            to_array(item, units, name) if isinstance(item, list | unit.Quantity) else item
            for item in values
        ]
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array: {error}") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must contain real numbers, not {array.dtype}")
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
