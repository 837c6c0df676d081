"""Creates structure files. The `format_*` functions are independent of the package's writer."""

from typing import NamedTuple

import numpy as np
import openmmdoob as doob
from openmmdoob.structures.pdb_writer import format_pdb
from openmmdoob.structures.peptide_builder import build_peptide


class AtomRow(NamedTuple):
    """One atom record. `position` is in nm."""

    name: str
    residue: str
    number: int
    symbol: str
    position: np.ndarray
    chain: str = "A"
    charge: str = ""


def build_rows(sequence, capped=True, hydrogens=False, angles=(-140, 150)):
    topology, positions = build_peptide(sequence, [angles] * len(sequence), capped=capped)
    return [
        AtomRow(atom.name, atom.residue.name, atom.residue.index + 1, atom.element.symbol, position)
        for atom, position in zip(topology.atoms(), positions, strict=True)
        if hydrogens or atom.element.symbol != "H"
    ]


def find_row(rows, residue, name, chain="A"):
    return next(row for row in rows if (row.residue, row.name, row.chain) == (residue, name, chain))


def rename_residue(rows, old_name, new_name):
    return [row._replace(residue=new_name) if row.residue == old_name else row for row in rows]


def extend_bond(rows, residue, name, length):
    """The point at `length` nm from an atom, away from its bonded atoms."""
    origin = find_row(rows, residue, name).position
    vectors = [origin - row.position for row in rows]
    direction = sum(vector for vector in vectors if np.linalg.norm(vector) < 0.19)
    return origin + length * direction / np.linalg.norm(direction)


def format_atoms(rows):
    return "".join(
        f"ATOM  {serial:5} {row.name:^4} {row.residue:4}{row.chain}{row.number:4}    "
        + "".join(f"{10 * value:8.3f}" for value in row.position)
        + f"  1.00  0.00{row.symbol:>12}{row.charge}\n"
        for serial, row in enumerate(rows, 1)
    )


def format_conect(rows, first, second):
    serials = {id(row): serial for serial, row in enumerate(rows, 1)}
    return f"CONECT{serials[id(first)]:5}{serials[id(second)]:5}\n"


def format_link(first, second, symmetry="1555"):
    a, b = (f"{r.name:^4} {r.residue:>3} {r.chain}{r.number:4}" for r in (first, second))
    return f"LINK        {a}{'':16}{b}     1555   {symmetry}\n"


def format_mmcif(rows, schemes=("label", "auth"), connections=(), connection_schemes=None):
    """With both schemes, the label scheme has lower-case chains and numbers offset by 100."""

    def get_identifiers(row, scheme):
        is_offset = scheme == "label" and len(schemes) == 2
        return {
            f"{scheme}_asym_id": row.chain.lower() if is_offset else row.chain,
            f"{scheme}_seq_id": row.number + 100 * is_offset,
            f"{scheme}_comp_id": row.residue,
            f"{scheme}_atom_id": row.name,
        }

    def format_loop(category, table):
        header = ["loop_", *(f"_{category}.{tag}" for tag in table[0])]
        return "\n".join([*header, *(" ".join(map(str, row.values())) for row in table), ""])

    sites = [
        {"id": serial, "type_symbol": row.symbol}
        | {tag: value for s in schemes for tag, value in get_identifiers(row, s).items()}
        | {f"Cartn_{axis}": f"{10 * v:.3f}" for axis, v in zip("xyz", row.position, strict=True)}
        for serial, row in enumerate(rows, 1)
    ]
    links = [
        {"id": f"link{number}", "conn_type_id": kind}
        | {
            f"ptnr{partner}_{tag}": value
            for partner, row in enumerate(pair, 1)
            for scheme in connection_schemes or schemes
            for tag, value in get_identifiers(row, scheme).items()
        }
        for number, (kind, *pair) in enumerate(connections)
    ]
    text = "data_test\n" + format_loop("atom_site", sites)
    return text + (format_loop("struct_conn", links) if links else "")


def write_pdb(path, topology, positions):
    """Writes `positions` (atoms, 3) in nm with the package's writer."""
    path.write_text(format_pdb(topology, positions), encoding="utf-8")


def read_endpoint_texts(directory, start, end=None, suffix=".pdb"):
    """Writes the texts `start` and `end` to files, and reads them with `read_ends`."""
    paths = directory / f"start{suffix}", directory / f"end{suffix}"
    for path, text in zip(paths, (start, end or start), strict=True):
        path.write_text(text)
    return doob.read_ends(*paths)


def get_neighbors(topology, residue, name):
    """The atoms that are bonded to the first atom with these names."""
    atom = next(a for a in topology.atoms() if (a.residue.name, a.name) == (residue, name))
    return [a if b is atom else b for a, b in topology.bonds() if atom in (a, b)]


def count_hydrogens(topology, residue, name):
    return sum(atom.element.symbol == "H" for atom in get_neighbors(topology, residue, name))
