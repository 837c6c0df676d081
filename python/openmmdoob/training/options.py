"""The user's options of training, and their limits. This module does not import torch."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import InputError
from ..core.validation import validate_integer

COORDINATE_TYPES = ("cartesian", "internal")
MAX_LAYER_COUNT = 32
MAX_LAYER_SIZE = 4096
MAX_BATCH_SIZE = 2**16
MAX_STEP_COUNT = 10**8
MAX_COMPONENT_COUNT = 8
MAX_FULL_COVARIANCE_ATOMS = 30


def validate_components(components: Any) -> int | None:
    """Returns the number of mixture components, or None for one per channel."""
    if components is None:
        return None
    return validate_integer(components, "components", 1, MAX_COMPONENT_COUNT)


def check_full_covariance(atom_count: int) -> None:
    """Raises an InputError if `atom_count` mobile atoms are too many for a full covariance."""
    if atom_count > MAX_FULL_COVARIANCE_ATOMS:
        raise InputError(
            f"a full covariance takes up to {MAX_FULL_COVARIANCE_ATOMS} atoms, not {atom_count:,}"
        )


@dataclass(frozen=True)
class Network:
    """Selects the paper's network in `train`, optimized by its Algorithm 1 with Adam.

    Attributes:
        layers: the number of units in each hidden layer.
        steps: the number of Adam steps.
        batch: the number of configurations in each step.
        learning_rate: the peak value, which decays to zero on a cosine schedule.
        coordinates: those of the mean path. "internal" is bond lengths, angles and torsions.
        warm_start: whether to start from the spline solution and its channels. Otherwise training
            starts as in the paper, from the line between the endpoints.
    """

    layers: Sequence[int] = (128, 128, 128)
    steps: int = 2500
    batch: int = 512
    learning_rate: float = 1e-3
    coordinates: str = "cartesian"
    warm_start: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.layers, Sequence) or not 1 <= len(self.layers) <= MAX_LAYER_COUNT:
            raise InputError(
                f"layers must list from 1 to {MAX_LAYER_COUNT} sizes, not {self.layers!r}"
            )
        for layer_size in self.layers:
            validate_integer(layer_size, "a layer's size", 1, MAX_LAYER_SIZE)
        validate_integer(self.steps, "steps", 1, MAX_STEP_COUNT)
        validate_integer(self.batch, "batch", 2, MAX_BATCH_SIZE)
        if not isinstance(self.learning_rate, numbers.Real) or not 0 < self.learning_rate < 1:
            raise InputError(f"learning_rate must be between 0 and 1, not {self.learning_rate!r}")
        if self.warm_start not in (True, False):
            raise InputError(f"warm_start must be True or False, not {self.warm_start!r}")
        if self.coordinates not in COORDINATE_TYPES:
            choices = " or ".join(map(repr, COORDINATE_TYPES))
            raise InputError(f"coordinates must be {choices}, not {self.coordinates!r}")
