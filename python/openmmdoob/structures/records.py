"""The contents of a structure file, independent of its format."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ..core.units import Array


class ResidueRecord(NamedTuple):
    """The identifiers of a residue. `number` is empty if the file gives none.

    A new chain begins where `chain_id` or `segment` changes. `subdivision` distinguishes adjacent
    residues whose other fields are equal.
    """

    chain_id: str
    number: str
    insertion_code: str
    name: str
    segment: Hashable = None
    subdivision: Hashable = None


class AtomRecord(NamedTuple):
    """`symbol` is empty if the file gives no element."""

    residue: ResidueRecord
    name: str
    symbol: str = ""
    formal_charge: int = 0


class ConnectionKind(Enum):
    BOND = auto()
    COMPONENT_BOND = auto()  # from a residue's definition, which says nothing about its links
    COORDINATION = auto()
    SYMMETRY_MATE = auto()  # to another asymmetric unit, so not between the listed atoms


class Connection(NamedTuple):
    """Each partner is given as the indices of all atoms that its identifiers match."""

    first: Sequence[int]
    second: Sequence[int]
    kind: ConnectionKind


@dataclass(frozen=True, eq=False)
class FileContents:
    """The first model, with one alternate location per residue. Lengths are in nm."""

    atoms: list[AtomRecord]
    positions: Array
    box: Array | None = None
    connections: list[Connection] = field(default_factory=list)
    model_count: int = 1


def select_alternate_locations(rows: Iterable[tuple[Hashable, str, float]]) -> list[bool]:
    """Which atoms to keep, from each one's residue, alternate location and occupancy."""
    rows = list(rows)
    occupancies: dict[Hashable, dict[str, float]] = defaultdict(dict)
    for residue, location, occupancy in rows:
        if location:
            occupancies[residue].setdefault(location, occupancy)
    selected = {
        residue: max(sorted(by_location), key=by_location.__getitem__)
        for residue, by_location in occupancies.items()
    }
    return [not location or location == selected[residue] for residue, location, _ in rows]
