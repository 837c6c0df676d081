"""The collective variables and state labels that the kernels evaluate at each frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.native import native
from ..core.units import Array
from .collective_variables import CollectiveVariable, Interval
from .observable_tables import create_observable_tables

# The label of a configuration that is in no state, or is not finite.
NO_STATE = -1
MAX_STATE_COUNT = 32  # a stop condition is a 32-bit mask


@dataclass(frozen=True)
class Observations:
    """The collective variables and state labels of configurations.

    Attributes:
        values: (..., variables), in single precision.
        labels: (...), the index of the first state that contains each configuration, or NO_STATE.
    """

    values: Array
    labels: Array

    @classmethod
    def from_rows(cls, rows: Array) -> "Observations":
        """Splits the kernels' output (..., variables + 1), whose last column is the label."""
        return cls(rows[..., :-1], np.fmax(rows[..., -1], NO_STATE).astype(np.int8))


@dataclass(frozen=True, eq=False)
class Observables:
    """What to evaluate on configurations of `atom_count` atoms.

    Attributes:
        variables: those whose values are recorded.
        states: for each state, the intervals that must all hold in it.
        box: (3, 3) periodic box vectors for minimum-image distances, or None.
    """

    atom_count: int
    variables: Sequence[CollectiveVariable] = ()
    states: Sequence[Sequence[Interval]] = ()
    box: Array | None = None

    def __post_init__(self) -> None:
        if len(self.states) > MAX_STATE_COUNT:
            raise ValueError(f"{len(self.states)} states exceed the limit of {MAX_STATE_COUNT}")

    @property
    def is_empty(self) -> bool:
        return not (self.variables or self.states)

    @cached_property
    def native_tables(self) -> Any:
        tables = create_observable_tables(self.variables, self.states, self.atom_count)
        if self.box is not None:
            tables["box"] = self.box
        return native.ObservableTables(tables, len(self.variables))

    def evaluate(self, positions: Array) -> Observations:
        """Evaluates positions (..., atoms, 3) on the host, with the kernels' code."""
        if positions.shape[-2:] != (self.atom_count, 3):
            raise ValueError(
                f"positions have shape {positions.shape}, expected (..., {self.atom_count}, 3)"
            )
        with np.errstate(over="ignore"):
            batch = positions.reshape(-1, self.atom_count, 3).astype(np.float32, copy=False)
        rows = self.native_tables.observe(batch)
        return Observations.from_rows(rows.reshape(*positions.shape[:-2], rows.shape[-1]))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "native_tables"}
