"""The definitions of a transition's start and end states."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from openmm import unit

from ..chemistry.molecule import Molecule
from ..core.errors import InputError
from ..core.units import Array, strip_units
from ..core.validation import is_finite_number, validate_integer, validate_range
from .collective_variables import Interval, Rmsd, Torsion
from .observables import NO_STATE, Observables

RADIUS_RANGE = 1e-12, 1e12  # nm, of an RMSDBall
MAX_ANGLE = 1e6  # degrees
# In degrees. It absorbs the rounding of bounds given in radians, or in another period.
_BOUNDARY_TOLERANCE = 1e-9


class _StateDefinition(ABC):
    @abstractmethod
    def create_intervals(
        self, reference: Array, molecule: Molecule, atom_indices: Array
    ) -> list[Interval]:
        """The state as conditions on collective variables.

        Args:
            reference: (molecule atoms, 3), the endpoint's structure.
            atom_indices: the index, in the evaluated positions, of each of the molecule's atoms.
        """

    def contains(self, x: Array, reference: Array, molecule: Molecule) -> Array:
        """(...): whether positions (..., molecule atoms, 3) are in the state around `reference`."""
        intervals = self.create_intervals(reference, molecule, np.arange(len(reference)))
        return Observables(len(reference), states=[intervals]).evaluate(x).labels != NO_STATE


class RMSDBall(_StateDefinition):
    """Structures within `radius` (nm) of an endpoint, by symmetry-aware heavy-atom RMSD."""

    def __init__(self, radius: Any) -> None:
        self.radius = validate_range(
            radius, unit.nanometer, "the radius of an RMSDBall", RADIUS_RANGE
        )
        self.atoms: set[int] = set()

    def create_intervals(
        self, reference: Array, molecule: Molecule, atom_indices: Array
    ) -> list[Interval]:
        return [Interval(Rmsd(molecule, reference, atom_indices), 0, self.radius)]

    def to_json(self) -> dict[str, Any]:
        return {"radius": self.radius}

    def __repr__(self) -> str:
        return f"RMSDBall({self.radius:g})"

    def __str__(self) -> str:
        return f"heavy-atom RMSD within {self.radius:g} nm"


class TorsionRanges(_StateDefinition):
    """Structures whose torsion angles all lie in their ranges.

    Args:
        ranges: maps four atom indices to the lower and upper bound in degrees. A range runs in the
            direction of increasing angle, so (160, -50) wraps through 180.
    """

    def __init__(self, ranges: Mapping[tuple[int, ...], tuple[Any, Any]]) -> None:
        if not isinstance(ranges, Mapping) or not ranges:
            raise InputError("TorsionRanges needs a dict such as {(4, 6, 8, 14): (40, 90)}")
        self.ranges = {
            _validate_quartet(atoms): _validate_bounds(atoms, pair)
            for atoms, pair in ranges.items()
        }
        self.atoms: set[int] = set().union(*self.ranges)

    def create_intervals(
        self, reference: Array, molecule: Molecule, atom_indices: Array
    ) -> list[Interval]:
        quartets = atom_indices[molecule.to_solute_indices(list(self.ranges))].tolist()
        return [
            Interval(Torsion(tuple(atoms)), *np.radians([low, low + _compute_width(low, high)]))
            for atoms, (low, high) in zip(quartets, self.ranges.values(), strict=True)
        ]

    def is_disjoint_from(self, other: "TorsionRanges") -> bool:
        """Whether some torsion's two ranges have at most their boundaries in common."""
        return self._compute_gap(other) >= -_BOUNDARY_TOLERANCE

    def _compute_gap(self, other: "TorsionRanges") -> float:
        """The widest gap in degrees between two ranges of one torsion; negative for an overlap."""
        gaps = [
            min(
                (other_low - low) % 360 - _compute_width(low, high),
                (low - other_low) % 360 - _compute_width(other_low, other_high),
            )
            for atoms, (low, high) in self.ranges.items()
            for other_atoms, (other_low, other_high) in other.ranges.items()
            if other_atoms in (atoms, atoms[::-1])
        ]
        return float(max(gaps, default=-np.inf))

    def to_json(self) -> dict[str, Any]:
        return {"torsions": list(self.ranges.items())}

    def __repr__(self) -> str:
        return f"TorsionRanges({self.ranges})"

    def __str__(self) -> str:
        return " and ".join(
            f"torsion {'-'.join(map(str, atoms))} from {low:g} to {high:g} degrees"
            for atoms, (low, high) in self.ranges.items()
        )


State = RMSDBall | TorsionRanges


def deserialize_state(data: dict[str, Any]) -> State:
    if "radius" in data:
        return RMSDBall(data["radius"])
    return TorsionRanges({tuple(atoms): pair for atoms, pair in data["torsions"]})


def _compute_width(low: Any, high: Any) -> Any:
    return np.where(high - low >= 360, 360, (high - low) % 360)


def _validate_quartet(atoms: Any) -> tuple[int, ...]:
    if not isinstance(atoms, tuple) or len(atoms) != 4 or len(set(atoms)) != 4:
        raise InputError(f"a torsion needs the indices of four different atoms, not {atoms!r}")
    return tuple(validate_integer(atom, "an atom index", 0) for atom in atoms)


def _validate_bounds(atoms: Any, pair: Any) -> tuple[float, float]:
    name = f"the range of torsion {atoms}"
    pair = strip_units(pair, unit.degree, name)
    angles = [strip_units(a, unit.degree, name) for a in pair] if np.iterable(pair) else []
    is_valid = all(is_finite_number(a) and abs(a) <= MAX_ANGLE for a in angles)
    if len(angles) != 2 or not is_valid or _compute_width(*angles) == 0:
        raise InputError(f"{name} must be two different angles in degrees, not {pair!r}")
    return float(angles[0]), float(angles[1])
