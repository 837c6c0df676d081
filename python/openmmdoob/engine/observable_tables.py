"""Writes collective variables and states as the tables of `cuda/observables/Observables.h`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..chemistry.symmetry import CHIRALITY_PENALTY, Symmetry
from ..core.geometry import compute_signed_volume, compute_torsions, wrap_angle
from ..potentials.tables import Tables, create_table
from .collective_variables import (
    CollectiveVariable,
    ContactFraction,
    Coordinate,
    Distance,
    Interval,
    Rmsd,
    Torsion,
)

# In the order of VariableKind.
_VARIABLE_TYPES = (Torsion, Distance, Coordinate, Rmsd, ContactFraction)
# The integer fields and the real fields of each table's struct.
_FIELDS = {
    "variables": ("kind i j k l", ""),
    "rmsd_definitions": ("firstAtom atomCount firstGroup groupCount isSuperposed axisCount", ""),
    "reference_atoms": ("atom", "x y z"),
    "symmetry_groups": ("firstAtom atomCount permutationCount firstTerm termCount", ""),
    "mismatch_terms": ("i j k l", "cosine sine chiralityPenalty"),
    "contacts": ("i j", "cutoff steepness"),
    "intervals": ("variable", "low width"),
}
# In radians. It exceeds single-precision rounding, so that adjacent ranges leave no gap.
_TORSION_TOLERANCE = 2e-6


def create_observable_tables(
    variables: Sequence[CollectiveVariable], states: Sequence[Sequence[Interval]], atom_count: int
) -> Tables:
    """The variables table begins with `variables`, and continues with those of `states`."""
    builder = _TableBuilder(atom_count)
    for variable in variables:
        builder.add_variable(variable)
    for intervals in states:
        builder.add_state(intervals)
    return {
        name: create_table(rows, *_FIELDS[name]) if name in _FIELDS else np.array(rows)
        for name, rows in builder.rows.items()
    }


class _TableBuilder:
    def __init__(self, atom_count: int) -> None:
        self._atom_count = atom_count
        self.rows: dict[str, list[Any]] = defaultdict(list)

    def add_variable(self, variable: CollectiveVariable) -> int:
        match variable:
            case Torsion(atoms) | Distance(atoms):
                arguments = self._validate_atoms(atoms)
            case Coordinate(atom, axis):
                arguments = [*self._validate_atoms([atom]), range(3)[axis]]
            case Rmsd():
                arguments = [self._add_rmsd(variable)]
            case ContactFraction(pairs, cutoffs, steepness):
                contacts = [
                    (*self._validate_atoms(pair), cutoff, steepness)
                    for pair, cutoff in zip(pairs, cutoffs, strict=True)
                ]
                arguments = [self._append("contacts", contacts), len(contacts)]
        kind = _VARIABLE_TYPES.index(type(variable))
        return self._append("variables", [(kind, *arguments, *[0] * (4 - len(arguments)))])

    def add_state(self, intervals: Sequence[Interval]) -> None:
        for interval in intervals:
            low, width = interval.low, interval.high - interval.low
            if isinstance(interval.variable, Torsion):
                low = float(wrap_angle(np.array(low - _TORSION_TOLERANCE)))
                width += 2 * _TORSION_TOLERANCE
            inclusive_width = np.nextafter(np.float32(width), np.float32(np.inf))
            self._append(
                "intervals", [(self.add_variable(interval.variable), low, inclusive_width)]
            )
        self.rows["state_ends"].append(len(self.rows.get("intervals", ())))

    def _add_rmsd(self, rmsd: Rmsd) -> int:
        molecule, mask = rmsd.molecule, rmsd.molecule.heavy_mask
        indices = np.array(self._validate_atoms(rmsd.atom_indices))
        reference = rmsd.reference[mask]
        if molecule.is_floating:
            reference = reference - reference.mean(axis=0)
        groups = [
            self._create_group(symmetry, rmsd.reference, indices)
            for symmetry in molecule.symmetries
            if mask[symmetry.atoms].any()
        ]
        definition = (
            self._append("reference_atoms", zip(indices[mask], *reference.T, strict=True)),
            len(reference),
            self._append("symmetry_groups", groups),
            len(groups),
            molecule.is_floating,
            molecule.dimensions,
        )
        return self._append("rmsd_definitions", [definition])

    def _create_group(
        self, symmetry: Symmetry, reference: np.ndarray, indices: np.ndarray
    ) -> tuple[int, ...]:
        targets: list[tuple[Sequence[int], tuple[float, ...]]] = []
        if symmetry.neighbors:
            volume = float(compute_signed_volume(reference, symmetry.neighbors))
            targets.append((symmetry.neighbors, (0, 0, np.copysign(CHIRALITY_PENALTY, volume))))
        for quartet in symmetry.torsions:
            (angle,) = compute_torsions(reference, [quartet])
            targets.append((quartet, (np.cos(angle), np.sin(angle), 0)))
        terms = [
            (*symmetry.permute_labels(indices, order)[list(atoms)], *parameters)
            for order in symmetry.permutations
            for atoms, parameters in targets
        ]
        permutation_count, atom_count = np.shape(symmetry.permutations)
        return (
            self._append("permuted_atoms", indices[symmetry.permutations].ravel()),
            atom_count,
            permutation_count,
            self._append("mismatch_terms", terms),
            len(targets),
        )

    def _append(self, name: str, rows: Iterable[Any]) -> int:
        """Returns the index of the first new row."""
        first_row = len(self.rows[name])
        self.rows[name].extend(rows)
        return first_row

    def _validate_atoms(self, atoms: Iterable[int]) -> list[int]:
        indices = [int(atom) for atom in atoms]
        for index in indices:
            if not 0 <= index < self._atom_count:
                raise IndexError(f"atom index {index} is out of range for {self._atom_count} atoms")
        return indices
