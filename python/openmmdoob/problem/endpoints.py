"""The two endpoints of a transition and their states, which suffice to classify a structure."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..chemistry.molecule import Molecule
from ..chemistry.stereochemistry import Stereochemistry
from ..chemistry.symmetry import Symmetry
from ..core.units import Array
from ..engine.observables import Observables
from ..engine.states import State, deserialize_state

START_LABEL, END_LABEL = 0, 1


@dataclass(frozen=True, eq=False)
class Endpoints:
    """The minimized, aligned and relabeled structures, and the states around them.

    The predicates take positions `x` (..., atoms, 3) in nm, and return Boolean arrays (...).

    Attributes:
        start, end: (atoms, 3), in nm.
        max_start_rmsd: the largest RMSD from `start`, in nm, at which a path may begin.
    """

    molecule: Molecule
    stereochemistry: Stereochemistry
    start: Array
    end: Array
    start_state: State
    end_state: State
    max_start_rmsd: float

    @property
    def distance(self) -> float:
        """The RMSD between the endpoints, in nm."""
        return float(self.molecule.compute_rmsd(self.end, self.start))

    def create_state_observables(self, atom_indices: Array, atom_count: int) -> Observables:
        """The two states, for configurations that have the molecule's atoms at `atom_indices`."""
        states = (self.start_state, self.start), (self.end_state, self.end)
        intervals = [state.create_intervals(x, self.molecule, atom_indices) for state, x in states]
        return Observables(atom_count, states=intervals)

    def label_states(self, x: Array) -> Array:
        """(...): START_LABEL, END_LABEL or NO_STATE. A shared boundary is in the start state."""
        return self._solute_observables.evaluate(self.molecule.select_solute(x)).labels

    def is_in_start_state(self, x: Array) -> Array:
        return self.label_states(x) == START_LABEL

    def is_in_end_state(self, x: Array) -> Array:
        return self.label_states(x) == END_LABEL

    @cached_property
    def _solute_observables(self) -> Observables:
        return self.create_state_observables(np.arange(len(self.start)), len(self.start))

    def has_stereochemical_fault(self, x: Array) -> Array:
        """Whether a stereocenter or an amide bond is inverted relative to `end`."""
        solute_positions = self.molecule.select_solute(x)
        inversions = self.stereochemistry.compute_inversions(solute_positions, self.end)
        return np.asarray(inversions.any(axis=-1))

    def has_arrived(self, x: Array) -> Array:
        """The success criterion for a guided path's last frame: in the end state, with no fault."""
        return self.is_in_end_state(x) & ~self.has_stereochemical_fault(x)

    @property
    def isomers(self) -> list[str]:
        """A description of each amide bond that is cis in one endpoint and trans in the other."""
        return self.stereochemistry.describe_isomers(self.start, self.end)

    def to_json(self) -> dict[str, Any]:
        """The keys are part of the model file format, and independent of the field names."""
        molecule, stereochemistry = self.molecule, self.stereochemistry
        system_indices = molecule.system_indices
        return {
            "particles": None if system_indices is None else system_indices.tolist(),
            "stereo": {
                "centres": stereochemistry.centers,
                "amides": stereochemistry.amides,
                "names": stereochemistry.names,
            },
            "heavy": np.flatnonzero(molecule.heavy_mask).tolist(),
            "floating": molecule.is_floating,
            "dimensions": molecule.dimensions,
            "symmetries": [_serialize_symmetry(symmetry) for symmetry in molecule.symmetries],
            "start": self.start.tolist(),
            "end": self.end.tolist(),
            "start_state": self.start_state.to_json(),
            "end_state": self.end_state.to_json(),
            "reach": self.max_start_rmsd,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Endpoints":
        """The inverse of `to_json`."""
        molecule = Molecule(
            heavy_mask=np.isin(np.arange(len(data["start"])), data["heavy"]),
            is_floating=data["floating"],
            symmetries=[_deserialize_symmetry(symmetry) for symmetry in data["symmetries"]],
            dimensions=data["dimensions"],
            system_indices=data["particles"] and np.array(data["particles"]),
        )
        stereo = data["stereo"]
        return cls(
            molecule=molecule,
            stereochemistry=Stereochemistry(stereo["centres"], stereo["amides"], stereo["names"]),
            start=np.array(data["start"]),
            end=np.array(data["end"]),
            start_state=deserialize_state(data["start_state"]),
            end_state=deserialize_state(data["end_state"]),
            max_start_rmsd=data["reach"],
        )


def _serialize_symmetry(symmetry: Symmetry) -> dict[str, Any]:
    return {
        "orders": symmetry.permutations,
        "corners": symmetry.neighbors,
        "quartets": symmetry.torsions,
    }


def _deserialize_symmetry(data: dict[str, Any]) -> Symmetry:
    return Symmetry(data["orders"], data["corners"], data["quartets"])
