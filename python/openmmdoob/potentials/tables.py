"""Parameter tables, as record arrays whose rows C++ reads as structs.

The keys are those of `Potential::forEachTable` in `cuda/Potential.h`, and the field names are those
of the structs.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from openmm import unit

from ..core.units import Array

Tables = dict[str, Array]

# The limit on atom types × atoms in "lennard_jones_table".
MAX_LENNARD_JONES_ENTRY_COUNT = 2**22
# The tables of custom terms on one, two, three and four atoms.
CUSTOM_TABLE_KEYS = ("custom_externals", "custom_bonds", "custom_angles", "custom_torsions")
# For each table, the fields that hold a row offset, and the table that each offset refers to.
_OFFSET_FIELDS = {
    "torsions": {"coefficientOffset": "fourier_coefficients"},
    "cmap_torsions": {"parameterOffset": "parameters"},
    **{
        key: {"programOffset": "instructions", "parameterOffset": "parameters"}
        for key in CUSTOM_TABLE_KEYS
    },
}
# The tables of the nonbonded pair loop. Merging sums them instead of concatenating them.
_PAIR_TABLE_KEYS = ("pair_ranges", "charges", "atom_types", "lennard_jones_table")


def create_table(rows: Iterable[tuple[Any, ...]], integer_fields: str, real_fields: str) -> Array:
    """A record array of int32 fields followed by float64 fields.

    Each string lists field names, separated by spaces, in the order of the C++ struct.
    """
    dtype = [(name, "i4") for name in integer_fields.split()]
    dtype += [(name, "f8") for name in real_fields.split()]
    return np.array(list(rows), dtype=dtype)


def read_rows(getter: Callable[[int], Iterable[Any]], row_count: int) -> list[tuple[Any, ...]]:
    """The results of an OpenMM `get...Parameters` method for each index, in nm, ps and kJ/mol."""
    # The getters always return those units, and a unit conversion would dominate the run time.
    return [
        tuple(value._value if isinstance(value, unit.Quantity) else value for value in getter(i))
        for i in range(row_count)
    ]


def merge_tables(tables: Tables, additional_tables: Tables) -> Tables | None:
    """The tables of the sum of two potentials, or None if the kernels cannot represent it."""
    if "solvent" in tables and "solvent" in additional_tables:
        return None
    merged = dict(tables)
    for key, rows in additional_tables.items():
        if key in _OFFSET_FIELDS:
            rows = rows.copy()
            for field, target_key in _OFFSET_FIELDS[key].items():
                rows[field] += len(tables.get(target_key, ()))
        is_concatenated = key in tables and key not in _PAIR_TABLE_KEYS
        merged[key] = np.concatenate([tables[key], rows]) if is_concatenated else rows
    if "pair_ranges" in tables and "pair_ranges" in additional_tables:
        pair_tables = _sum_pair_tables(tables, additional_tables)
        return None if pair_tables is None else merged | pair_tables
    return merged


def _sum_pair_tables(first: Tables, second: Tables) -> Tables | None:
    """Two forces can share the pair loop if their exclusions are equal and one has no charges."""
    if not np.array_equal(first["pair_ranges"], second["pair_ranges"]):
        return None
    if first["charges"].any() and second["charges"].any():
        return None
    (first_types, second_types), atom_types = np.unique(
        [first["atom_types"], second["atom_types"]], axis=1, return_inverse=True
    )
    if len(first_types) * atom_types.size > MAX_LENNARD_JONES_ENTRY_COUNT:
        return None
    return {
        "charges": first["charges"] + second["charges"],
        "atom_types": atom_types.ravel(),
        "lennard_jones_table": (
            first["lennard_jones_table"][first_types] + second["lennard_jones_table"][second_types]
        ),
    }
