"""Stereocenters and amide bonds, which a valid path inverts only if its endpoints differ."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import openmm
from openmm import app

from ..core.geometry import compute_signed_volume, compute_torsions
from ..core.units import Array
from .symmetry import Symmetry
from .topology import build_bond_graph, describe_atom, describe_residue

# A tetrahedron with a smaller normalized volume is nearly planar, so its chirality is undefined.
_MIN_CHIRAL_VOLUME = 0.2


@dataclass(frozen=True)
class StereoRestraintOptions:
    """Flat-bottomed torsion restraints, wide enough to be zero in valid structures.

    Attributes:
        center_half_width: of the flat region, in radians, for a tetrahedral center's improper.
        amide_half_width: the same for an amide's ω, which fluctuates more.
        force_constant: outside the flat region, in kJ/mol/rad².
    """

    center_half_width: float = 0.25
    amide_half_width: float = 0.7
    force_constant: float = 1000.0


_DEFAULT_RESTRAINT_OPTIONS = StereoRestraintOptions()


@dataclass(frozen=True)
class Stereochemistry:
    """The stereogenic units of a molecule. Positions are (atoms, 3) in nm, unless stated."""

    # For each stereocenter, its atom index and those of its four neighbors.
    centers: list[list[int]]
    # For each peptide bond or other amide, the atom indices of its torsion ω.
    amides: list[list[int]]
    # A description of each unit: first the stereocenters, then the amides.
    names: list[str]

    @classmethod
    def from_topology(
        cls, topology: app.Topology, symmetries: list[Symmetry], positions: Array
    ) -> "Stereochemistry":
        """Finds the tetrahedral centers and amides that have no equivalent substituents."""
        graph = build_covalent_graph(topology)
        atoms = list(topology.atoms())
        equivalent_groups = [set(symmetry.atoms) for symmetry in symmetries]

        def has_equivalent_substituents(atom: int) -> bool:
            return any(
                atom not in group and group & set(graph[atom]) for group in equivalent_groups
            )

        centers = [
            center
            for center in _find_tetrahedral_centers(graph, positions)
            if not has_equivalent_substituents(center[0])
        ]
        amides = [
            amide
            for amide in _find_amides(graph, atoms)
            if not has_equivalent_substituents(amide[2])
        ]
        names = [f"the stereocentre at {describe_atom(atoms[center[0]])}" for center in centers]
        names += [
            _describe_amide(atoms[carbon], atoms[nitrogen]) for _, carbon, nitrogen, _ in amides
        ]
        return cls(centers, amides, names)

    def compute_inversions(self, x: Array, reference: Array) -> Array:
        """(..., units): which units of `x` (..., atoms, 3) are inverted. NaN gives False."""
        return self._compute_parities(x) * self._compute_parities(reference) < 0

    def list_inversions(self, x: Array, reference: Array) -> list[str]:
        """The names of the units that are inverted relative to `reference`."""
        return [self.names[i] for i in np.flatnonzero(self.compute_inversions(x, reference))]

    def list_inverted_centers(self, x: Array, reference: Array) -> list[str]:
        """The names of the inverted stereocenters that are nonplanar in both structures."""
        volumes = self._compute_parities(np.array([x, reference]))[:, : len(self.centers)]
        is_nonplanar = np.abs(volumes).min(axis=0) > _MIN_CHIRAL_VOLUME
        return [self.names[i] for i in np.flatnonzero((volumes.prod(axis=0) < 0) & is_nonplanar)]

    def describe_isomers(self, start: Array, end: Array) -> list[str]:
        """Describes each amide that is cis in one endpoint and trans in the other."""
        center_count = len(self.centers)
        parities = self._compute_parities(start)
        descriptions = []
        for i in center_count + np.flatnonzero(self.compute_inversions(end, start)[center_count:]):
            start_isomer, end_isomer = ("cis", "trans") if parities[i] > 0 else ("trans", "cis")
            descriptions.append(
                f"{self.names[i]} is {start_isomer} in the start and {end_isomer} in the end"
            )
        return descriptions

    def create_restraint_force(
        self,
        topology: app.Topology,
        start: Array,
        end: Array,
        options: StereoRestraintOptions = _DEFAULT_RESTRAINT_OPTIONS,
    ) -> openmm.Force:
        """Restrains each tetrahedral center and amide that is the same in `start` and `end`.

        That includes prochiral centers such as a methylene, because a path that inverts one would
        have to invert it again.
        """
        force = openmm.CustomTorsionForce(
            f"{options.force_constant / 2} * max(0, min(d, {2 * np.pi} - d) - half_width)^2; "
            "d = abs(theta - theta0)"
        )
        force.addPerTorsionParameter("theta0")
        force.addPerTorsionParameter("half_width")
        centers = _find_tetrahedral_centers(build_covalent_graph(topology), start)
        impropers = [[center, *neighbors[:3]] for center, *neighbors in centers]
        impropers += [[center, *neighbors[1:]] for center, *neighbors in centers]
        torsions = [(quartet, options.center_half_width) for quartet in impropers]
        torsions += [(quartet, options.amide_half_width) for quartet in self.amides]
        for quartet, half_width in torsions:
            phasors = np.exp(1j * compute_torsions(np.array([start, end]), [quartet])[:, 0])
            angle_change = abs(np.angle(phasors[1] / phasors[0]))
            if angle_change < 2 * half_width:
                force.addTorsion(*quartet, [np.angle(phasors.sum()), half_width + angle_change / 2])
        return force

    def _compute_parities(self, x: Array) -> Array:
        """(..., units): each stereocenter's signed volume, then each amide's cos ω."""
        with np.errstate(invalid="ignore"):
            neighbor_positions = x[..., np.array(self.centers, int).reshape(-1, 5)[:, 1:], :]
            volumes = compute_signed_volume(neighbor_positions, [0, 1, 2, 3])
            omegas = compute_torsions(x, np.array(self.amides, int).reshape(-1, 4))
            return np.concatenate([volumes, np.cos(omegas)], axis=-1)


def build_covalent_graph(topology: app.Topology) -> nx.Graph:
    """The bond graph without the bonds to virtual sites."""
    graph = build_bond_graph(topology)
    if any(atom.element for atom in topology.atoms()):
        virtual_sites = [atom.index for atom in topology.atoms() if atom.element is None]
        graph.remove_edges_from(list(graph.edges(virtual_sites)))
    return graph


def _find_tetrahedral_centers(graph: nx.Graph, x: Array) -> list[list[int]]:
    """Each nonplanar four-coordinate atom, followed by its neighbors."""
    rows = ([atom, *sorted(graph[atom])] for atom in graph if graph.degree[atom] == 4)
    return [row for row in rows if abs(compute_signed_volume(x, row[1:])) > _MIN_CHIRAL_VOLUME]


def _find_amides(graph: nx.Graph, atoms: list[app.Atom]) -> list[list[int]]:
    """The torsion C-C(=O)-N-C of each amide, through α carbons where there is a choice."""

    def find_neighbors(atom: int, symbol: str) -> list[int]:
        neighbors = (
            i for i in graph[atom] if atoms[i].element and atoms[i].element.symbol == symbol
        )
        return sorted(neighbors, key=lambda i: (atoms[i].name != "CA", i))

    def is_carbonyl_carbon(atom: app.Atom) -> bool:
        return (
            atom.element is app.element.carbon
            and graph.degree[atom.index] == 3
            and any(graph.degree[oxygen] == 1 for oxygen in find_neighbors(atom.index, "O"))
        )

    return [
        [first_atom, carbon, nitrogen, last_atom]
        for carbon in (atom.index for atom in atoms if is_carbonyl_carbon(atom))
        for first_atom in find_neighbors(carbon, "C")[:1]
        for nitrogen in find_neighbors(carbon, "N")
        for last_atom in [i for i in find_neighbors(nitrogen, "C") if i != carbon][:1]
    ]


def _describe_amide(carbon: app.Atom, nitrogen: app.Atom) -> str:
    if carbon.residue is nitrogen.residue:
        return f"the amide bond at {describe_atom(nitrogen)}"
    first_residue = f"{carbon.residue.name} {carbon.residue.id}"
    return f"the peptide bond from {first_residue} to {describe_residue(nitrogen.residue)}"
