"""Reads mmCIF files with gemmi, in the author's identifier scheme, the label scheme or both."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from gemmi import cif
from openmm import unit
from openmm.app.internal.unitcell import computePeriodicBoxVectors

from ..chemistry.limits import MAX_ATOMS_IN_BOX, check_atom_count
from ..core.errors import InputError
from ..core.units import Array
from .records import (
    AtomRecord,
    Connection,
    ConnectionKind,
    FileContents,
    ResidueRecord,
    select_alternate_locations,
)
from .templates import PROTONATION_STATES, STANDARD_RESIDUES

_CONNECTION_KINDS = dict.fromkeys(("covale", "disulf", "modres"), ConnectionKind.BOND)
_CONNECTION_KINDS["metalc"] = ConnectionKind.COORDINATION
_OTHER_SCHEME = {"auth": "label", "label": "auth"}
# The `_atom_site` columns that identify a partner of a connection, besides its atom name.
_PARTNER_TAGS = ["label_alt_id", "pdbx_pdb_ins_code"]
_PARTNER_TAGS += [f"{scheme}_{item}_id" for scheme in _OTHER_SCHEME for item in ("asym", "seq")]


class _Category:
    """The columns of an mmCIF category as text. Null values and absent columns are empty."""

    def __init__(self, block: cif.Block, name: str) -> None:
        self._columns = {
            tag.lower(): np.array([value or "" for value in values], str)
            for tag, values in block.get_mmcif_category(name).items()
        }
        self.row_count = max(map(len, self._columns.values()), default=0)

    def get_column(self, *tags: str) -> Array:
        """In each row, the first of these columns that is not null."""
        merged = np.full(self.row_count, "")
        for tag in reversed(tags):
            if tag in self._columns:
                merged = np.where(self._columns[tag] == "", merged, self._columns[tag])
        return merged

    def get_numbers(self, tag: str, default: float = np.nan) -> Array:
        values = self.get_column(tag).tolist()
        return np.array([cif.as_number(value) if value else default for value in values])

    def iterate_rows(self) -> Iterator[dict[str, str]]:
        for i in range(self.row_count):
            yield defaultdict(str, {tag: str(column[i]) for tag, column in self._columns.items()})

    def keep_rows(self, mask: Array) -> None:
        self._columns = {tag: column[mask] for tag, column in self._columns.items()}
        self.row_count = int(np.sum(mask))


def parse_mmcif(text: str) -> FileContents:
    text = text.encode("ascii", "backslashreplace").decode()  # gemmi needs other text quoted
    blocks = [b for b in cif.read_string(text) if len(b.find_mmcif_category("_atom_site."))]
    if not blocks:
        raise ValueError("it has no atom records")
    sites = _Category(blocks[0], "_atom_site")
    models = sites.get_column("pdbx_pdb_model_num")
    sites.keep_rows(models == models[0])
    residues = (residue._replace(name="") for residue in _read_residues(sites))
    locations = sites.get_column("label_alt_id").tolist()
    rows = zip(residues, locations, sites.get_numbers("occupancy", 0), strict=True)
    sites.keep_rows(np.array(select_alternate_locations(rows)))
    check_atom_count(sites.row_count, "a file", MAX_ATOMS_IN_BOX)
    atoms = list(
        map(
            AtomRecord,
            _read_residues(sites),
            sites.get_column("auth_atom_id", "label_atom_id", "type_symbol").tolist(),
            sites.get_column("type_symbol").tolist(),
            np.nan_to_num(sites.get_numbers("pdbx_formal_charge")).astype(int).tolist(),
        )
    )
    positions = np.column_stack([sites.get_numbers(f"cartn_{axis}") for axis in "xyz"]) / 10
    connections = [
        *_read_connections(_Category(blocks[0], "_struct_conn"), sites),
        *_read_component_bonds(_Category(blocks[0], "_chem_comp_bond"), sites, atoms),
    ]
    box = _read_box(_Category(blocks[0], "_cell"))
    return FileContents(atoms, positions, box, connections, len(set(models)))


def _read_residues(sites: _Category) -> list[ResidueRecord]:
    """With the author's identifiers where the file has them."""
    label_names = sites.get_column("label_comp_id")
    states_protonation = np.isin(label_names, list(PROTONATION_STATES))
    columns = (
        sites.get_column("auth_asym_id", "label_asym_id"),
        sites.get_column("auth_seq_id", "label_seq_id"),
        sites.get_column("pdbx_pdb_ins_code"),
        np.where(
            states_protonation, label_names, sites.get_column("auth_comp_id", "label_comp_id")
        ),
        sites.get_column("label_asym_id"),
        sites.get_column("label_seq_id"),
    )
    return list(map(ResidueRecord, *(column.tolist() for column in columns)))


def _read_box(cell: _Category) -> Array | None:
    lengths = np.ravel([cell.get_numbers(f"length_{axis}") for axis in "abc"])
    if not cell.row_count or not (lengths > 0).all():
        return None
    angles = np.ravel([cell.get_numbers(f"angle_{name}") for name in ("alpha", "beta", "gamma")])
    angles = np.radians(np.nan_to_num(angles, nan=90))  # the mmCIF dictionary's default
    return np.array(computePeriodicBoxVectors(*lengths / 10, *angles).value_in_unit(unit.nanometer))


def _read_connections(connections: _Category, sites: _Category) -> Iterator[Connection]:
    """OpenMM writes a row for each bond of each lipid, so lookups in `sites` are indexed."""
    indices_by_name = defaultdict[str, list[int]](list)
    names = (sites.get_column(f"{scheme}_atom_id").tolist() for scheme in _OTHER_SCHEME)
    for i, atom_names in enumerate(zip(*names, strict=True)):
        for name in set(atom_names):
            indices_by_name[name].append(i)
    columns = {tag: sites.get_column(tag) for tag in _PARTNER_TAGS}
    has_insertion_codes = bool((columns["pdbx_pdb_ins_code"] != "").any())

    def find_partner(row: dict[str, str], partner: int) -> list[int]:
        name = row[f"ptnr{partner}_label_atom_id"] or row[f"ptnr{partner}_auth_atom_id"]
        if not name:
            raise InputError(
                f"_struct_conn row {row['id']!r} has no atom name for partner {partner}"
            )
        indices = np.array(indices_by_name[name], int)
        candidates = {tag: column[indices] for tag, column in columns.items()}
        return indices[_match_partner(row, partner, candidates, has_insertion_codes)].tolist()

    for row in connections.iterate_rows():
        if (kind := _CONNECTION_KINDS.get(row["conn_type_id"].lower()[:6])) is None:
            continue
        if len({row["ptnr1_symmetry"], row["ptnr2_symmetry"]} - {""}) > 1:
            kind = ConnectionKind.SYMMETRY_MATE
        yield Connection(find_partner(row, 1), find_partner(row, 2), kind)


def _match_partner(
    row: dict[str, str], partner: int, candidates: dict[str, Array], has_insertion_codes: bool
) -> Array:
    """Which `candidates` match a partner of a `_struct_conn` row in the schemes that both share."""
    mask = np.ones(len(candidates["label_alt_id"]), bool)
    if location := row[f"pdbx_ptnr{partner}_label_alt_id"]:
        mask &= np.isin(candidates["label_alt_id"], ["", location])
    code_tag = f"pdbx_ptnr{partner}_pdb_ins_code"
    if has_insertion_codes and code_tag in row and row[f"ptnr{partner}_auth_seq_id"]:
        mask &= candidates["pdbx_pdb_ins_code"] == row[code_tag]
    for item in ("asym_id", "seq_id"):
        values = {s: row[f"ptnr{partner}_{s}_{item}"] for s in _OTHER_SCHEME}
        columns = {s: candidates[f"{s}_{item}"] for s in _OTHER_SCHEME}
        shared = [s for s in _OTHER_SCHEME if values[s] and (columns[s][mask] != "").any()]
        for scheme in shared:
            mask &= columns[scheme] == values[scheme]
        for scheme, other in _OTHER_SCHEME.items():
            if values[scheme] and not shared:
                mask &= np.isin(columns[other], ["", values[scheme]])
    return mask


def _read_component_bonds(
    bonds: _Category, sites: _Category, atoms: list[AtomRecord]
) -> Iterator[Connection]:
    definitions = defaultdict(list)
    for row in bonds.iterate_rows():
        if row["comp_id"] not in STANDARD_RESIDUES:
            definitions[row["comp_id"]].append((row["atom_id_1"], row["atom_id_2"]))
    components = sites.get_column("label_comp_id", "auth_comp_id").tolist()
    names = sites.get_column("label_atom_id", "auth_atom_id").tolist()
    residues: dict[tuple[ResidueRecord, str], dict[str, list[int]]] = {}
    for i, (atom, component, name) in enumerate(zip(atoms, components, names, strict=True)):
        if component in definitions:
            residues.setdefault((atom.residue, component), defaultdict(list))[name].append(i)
    for (_, component), indices in residues.items():
        for first, second in definitions[component]:
            for i in indices[first]:
                yield Connection([i], indices[second], ConnectionKind.COMPONENT_BOND)
