"""The collective variables that the kernels evaluate. Lengths are in nm, and angles in radians."""

from dataclasses import dataclass

from ..chemistry.molecule import Molecule
from ..core.units import Array


@dataclass(frozen=True)
class Torsion:
    """The dihedral angle of four atoms, from -π to π, with the IUPAC sign."""

    atoms: tuple[int, ...]


@dataclass(frozen=True)
class Distance:
    """The distance between two atoms. In a periodic box it is that of the minimum image."""

    atoms: tuple[int, ...]


@dataclass(frozen=True)
class Coordinate:
    """One Cartesian coordinate of an atom."""

    atom: int
    axis: int


@dataclass(frozen=True, eq=False)
class Rmsd:
    """The heavy-atom RMSD from a reference structure, as `Molecule.compute_rmsd` defines it.

    Attributes:
        reference: (molecule atoms, 3).
        atom_indices: the index, in the evaluated positions, of each of the molecule's atoms.
    """

    molecule: Molecule
    reference: Array
    atom_indices: Array


@dataclass(frozen=True, eq=False)
class ContactFraction:
    """The mean over atom pairs of 1 / (1 + exp(steepness × (distance - cutoff))).

    Attributes:
        pairs: (contacts, 2) atom indices.
        cutoffs: (contacts,), the distance at which each contact is half formed.
        steepness: in 1/nm.
    """

    pairs: Array
    cutoffs: Array
    steepness: float = 50.0


CollectiveVariable = Torsion | Distance | Coordinate | Rmsd | ContactFraction


@dataclass(frozen=True)
class Interval:
    """The condition low ≤ variable ≤ high. For a torsion it holds modulo 2π. `low` is finite."""

    variable: CollectiveVariable
    low: float
    high: float
