"""A topology with positions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import gemmi
import networkx as nx
import numpy as np
from openmm import app

from ..chemistry.periodic_images import compute_minimum_image, get_box, is_physical_box, set_box
from ..chemistry.selections import partition_solvent
from ..chemistry.topology import build_bond_graph, extract_subtopology
from ..core.units import Array

# A box is solvated if it has this many solvent molecules, they contain this fraction of its heavy
# atoms, and the heavy-atom density in 1/nm³ is in this range. Water has 33, and a box that is not
# yet equilibrated 17. A crystallographic model lists only a few of the waters in its cell.
MIN_SOLVENT_MOLECULES, MIN_SOLVENT_FRACTION, _MIN_DENSITY, _MAX_DENSITY = 50, 0.4, 10, 60

Bond = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Structure:
    """Positions are in nm.

    Attributes:
        stated_hydrogens: by atom index, the hydrogen counts that the file states or implies.
        stated_metals: the indices of the metal atoms with a connection record, except to water.
    """

    topology: app.Topology
    positions: Array
    stated_hydrogens: dict[int, int] = field(default_factory=dict)
    stated_metals: frozenset[int] = frozenset()

    @cached_property
    def atoms(self) -> list[app.Atom]:
        return list(self.topology.atoms())

    @cached_property
    def graph(self) -> nx.Graph:
        return build_bond_graph(self.topology)

    @cached_property
    def box(self) -> Array | None:
        """The box vectors, or None if the cell is absent or a placeholder."""
        box = get_box(self.topology)
        return box if box is not None and is_physical_box(box) else None

    @cached_property
    def is_solvated(self) -> bool:
        if self.box is None:
            return False
        solvent = partition_solvent(self.topology)[1]
        heavy_mask = np.array(list(map(is_heavy, self.atoms)))
        heavy_count = heavy_mask.sum()
        return bool(
            len(solvent) >= MIN_SOLVENT_MOLECULES
            and heavy_mask[np.concatenate(solvent)].sum() >= MIN_SOLVENT_FRACTION * heavy_count
            and _MIN_DENSITY < heavy_count / self.box.diagonal().prod() < _MAX_DENSITY
        )

    def select_atoms(self, indices: Iterable[int], keep_box: bool = False) -> "Structure":
        topology = extract_subtopology(self.topology, indices := sorted(indices))
        set_box(topology, get_box(self.topology) if keep_box else None)
        return self.reindex(topology, self.positions[np.array(indices, int)], indices)

    def reindex(
        self, topology: app.Topology, positions: Array, sources: Sequence[int | None]
    ) -> "Structure":
        """Transfers the annotations to `topology`, whose atom i is atom `sources[i]` or is new."""
        stated = self.stated_hydrogens
        return Structure(
            topology,
            positions,
            {i: stated[source] for i, source in enumerate(sources) if source in stated},
            frozenset(i for i, source in enumerate(sources) if source in self.stated_metals),
        )

    def freeze_hydrogens(self) -> "Structure":
        """Declares that no hydrogen is missing."""
        counts = {a.index: len(self.get_hydrogens(a)) for a in self.atoms if is_heavy(a)}
        return replace(self, stated_hydrogens=counts)

    def get_hydrogens(self, atom: app.Atom) -> list[app.Atom]:
        return [self.atoms[i] for i in sorted(self.graph[atom.index]) if is_hydrogen(self.atoms[i])]

    def get_covalent_neighbors(self, atom: app.Atom) -> list[app.Atom]:
        """The bonded heavy atoms, without metals."""
        neighbors = (self.atoms[i] for i in sorted(self.graph[atom.index]))
        return [other for other in neighbors if is_heavy(other) and not is_metal(other)]

    def compute_distances(self, pairs: Sequence[Bond] | Array) -> Array:
        """The minimum-image distance of each pair of atom indices."""
        vectors = np.diff(self.positions[np.array(pairs, int).reshape(-1, 2)], axis=1)[:, 0]
        images = vectors if self.box is None else compute_minimum_image(vectors, self.box)
        return np.linalg.norm(images, axis=1)


def is_hydrogen(atom: app.Atom) -> bool:
    return atom.element is not None and atom.element.atomic_number == 1


def is_heavy(atom: app.Atom) -> bool:
    return atom.element is not None and atom.element.atomic_number > 1


def is_metal(atom: app.Atom) -> bool:
    return atom.element is not None and _get_element_properties(atom.element.atomic_number)[0]


def get_covalent_radius(atom: app.Atom) -> float:
    """The covalent radius in nm."""
    return _get_element_properties(atom.element.atomic_number)[1]


def get_residue_number(residue: app.Residue) -> int | None:
    return parse_integer(residue.id)


def parse_integer(text: str) -> int | None:
    return int(text) if text.removeprefix("-").isdecimal() else None


@cache
def _get_element_properties(atomic_number: int) -> tuple[bool, float]:
    element = gemmi.Element(atomic_number)
    return element.is_metal, element.covalent_r / 10
