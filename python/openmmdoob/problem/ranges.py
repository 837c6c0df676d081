"""The valid ranges of a transition's numeric arguments, within which its arithmetic is finite."""

from typing import Any

from openmm import unit

from ..core.validation import validate_range

TEMPERATURE_RANGE = 1e-3, 1e6  # K
FRICTION_RANGE = 1e-9, 1e9  # 1/ps
# In ps. Preparation simulates several picoseconds, and positions have single precision.
LANGEVIN_STEP_RANGE = 1e-5, 1e3
MOLECULAR_SIGMA_MIN_RANGE = 1e-9, 1.0  # nm
# For each scale of an analytic potential. Products of three stay within single precision.
ANALYTIC_RANGE = 1e-12, 1e12
# As fractions of the distance between the endpoints of an analytic potential.
ANALYTIC_SIGMA_MIN_RANGE = 1e-9, 1.0


def validate_step_size(step_size: Any, order: int, friction: float) -> float:
    """Returns the `step_size` of a molecular problem in ps.

    A Brownian step of friction × dt² / 2 is as stable as a Langevin step dt.
    """
    low, high = (dt if order == 2 else friction * dt**2 / 2 for dt in LANGEVIN_STEP_RANGE)
    return validate_range(step_size, unit.picosecond, "step_size", (low, high))


def validate_sigma_min(sigma_min: Any, analytic_distance: float | None = None) -> float:
    """Returns `sigma_min` in nm.

    Args:
        analytic_distance: for an analytic potential, the distance between the endpoints.
    """
    low, high = MOLECULAR_SIGMA_MIN_RANGE
    if analytic_distance is not None:
        low, high = (analytic_distance * fraction for fraction in ANALYTIC_SIGMA_MIN_RANGE)
    return validate_range(sigma_min, unit.nanometer, "sigma_min", (low, high))
