"""Reads and validates periodic boxes that are stored separately from coordinates, as in CHARMM."""

import json
import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from openmm import unit
from openmm.app.internal.unitcell import computePeriodicBoxVectors
from scipy.spatial import KDTree

from ..chemistry.periodic_images import compute_minimum_image
from ..chemistry.topology import is_water
from ..core.errors import InputError
from ..core.units import Array
from .formats import read_text
from .structure import MIN_SOLVENT_MOLECULES, Structure, is_heavy

# The files that CHARMM-GUI writes beside the psf file.
_BOX_FILES = ("sysinfo.dat", "step3_pbcsetup.str", "step5_assembly.str")
# Heavy atoms overlap within this distance in nm. A box is rejected if this fraction of them does.
_OVERLAP_DISTANCE, _MAX_OVERLAP_FRACTION = 0.11, 0.02
# In heavy atoms per nm³. Water has 33, and a box whose lengths in Å are read as nm has 0.03.
_MIN_DENSITY = 1.0


def find_box(psf_path: Path) -> Array | None:
    """The box vectors in nm, from the first of CHARMM-GUI's files that is beside the psf file."""
    paths = filter(Path.is_file, map(psf_path.with_name, _BOX_FILES))
    return next(map(read_box, paths), None)


def read_box(path: Path) -> Array:
    """The box vectors (3, 3) in nm.

    The file has lengths in Å, as JSON `dimensions`, `SET A = ...` commands or `BOXLX = ...` lines.
    """
    text = read_text(path)
    try:
        if text.lstrip().startswith("{"):
            values = [float(value) for value in json.loads(text)["dimensions"]]
        else:
            settings = dict(re.findall(r"^\s*(?:SET\s+)?(\w+)\s*=\s*(\S+)", text.upper(), re.M))
            length_keys = ("A", "B", "C") if "A" in settings else ("BOXLX", "BOXLY", "BOXLZ")
            values = [float(settings[name]) for name in length_keys]
            values += [float(settings.get(name, 90)) for name in ("ALPHA", "BETA", "GAMMA")]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"cannot read the box from {path}: {error!r}. Use --box A B C") from error
    return compute_box([length / 10 for length in values[:3]] + values[3:])


def compute_box(values: Sequence[float]) -> Array:
    """The box vectors, from three lengths in nm and optionally three angles in degrees."""
    if len(values) not in (3, 6) or not all(0 < value < np.inf for value in values):
        raise InputError(
            f"a box needs 3 positive lengths and optionally 3 angles, not {list(values)}"
        )
    try:
        box = computePeriodicBoxVectors(*values[:3], *np.radians(values[3:] or [90] * 3))
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"no box has the angles {list(values[3:])}") from error
    return np.array(box.value_in_unit(unit.nanometer))


def check_box_fit(structure: Structure) -> None:
    """Detects a box of the wrong size, unit or orientation for a solvated structure."""
    box, water_count = structure.box, sum(map(is_water, structure.topology.residues()))
    if box is None or water_count < MIN_SOLVENT_MOLECULES:
        return
    positions = compute_minimum_image(
        structure.positions[list(map(is_heavy, structure.atoms))], box
    )
    lengths = " × ".join(f"{length:.4g}" for length in np.linalg.norm(box, axis=1))
    if len(positions) < _MIN_DENSITY * box.diagonal().prod():
        raise InputError(f"the box of {lengths} nm is almost empty. Give --box in nm, not in Å")
    tree, overlap_count = KDTree(positions), -len(positions)  # each atom finds itself once
    for cell in product((-1, 0, 1), repeat=3):
        overlap_count += tree.count_neighbors(KDTree(positions + cell @ box), _OVERLAP_DISTANCE)
    if overlap_count > _MAX_OVERLAP_FRACTION * len(positions):
        raise InputError(
            f"in the box of {lengths} nm, {overlap_count:,} heavy atoms overlap a periodic image. "
            "The box is too small, or the coordinates are not in OpenMM's orientation, with the "
            "first box vector along x and the second in the xy plane"
        )
