"""Limits on the number of atoms."""

from ..core.errors import InputError

MAX_ATOMS = 5000  # of a nonperiodic System, or of the solute in a periodic one
MAX_ATOMS_IN_BOX = 250_000


def check_atom_count(atom_count: int, subject: str, limit: int = MAX_ATOMS) -> None:
    """Raises an InputError that names `subject` if `atom_count` exceeds `limit`."""
    if atom_count > limit:
        raise InputError(f"{atom_count:,} atoms exceeds the limit of {limit:,} for {subject}")
