"""Converts one path of a molecule to a dataset for the chemiscope viewer."""

from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from openmm import app

from ..core.geometry import remove_rotation
from ..core.units import Array
from ..sampling.paths import PathEnsemble
from .subset import get_subset

# Limits on the size of the page. _MIN_FRAME_COUNT overrides the limit on atoms × frames.
_MAX_POSITION_COUNT = 40_000
_MIN_FRAME_COUNT, _MAX_FRAME_COUNT = 20, 101
_MAX_ATOM_COUNT_WITH_HYDROGENS = 100
_ANGSTROMS_PER_NM = 10


@dataclass(frozen=True)
class Animation:
    """The data and the code that the report embeds.

    Attributes:
        path_number: the path's number in its run.
        dataset: in chemiscope's format, except that the keys which all frames share are under
            "common". It contains no text from the user's files.
        script: chemiscope's JavaScript, escaped for a <script> element.
    """

    path_number: int
    dataset: dict[str, Any]
    script: str


def create_animation(paths: PathEnsemble) -> Animation:
    """Animates the first path that reaches the end state, or the first path if none does."""
    subset = get_subset(paths)
    problem, molecule = subset.problem, subset.problem.endpoints.molecule
    path_index = int(paths.reached[subset.path_indices].argmax())
    atoms = _select_visible_atoms(problem.topology)
    frame_count = np.clip(_MAX_POSITION_COUNT // len(atoms), _MIN_FRAME_COUNT, _MAX_FRAME_COUNT)
    frames = np.unique(np.linspace(0, len(subset.times) - 1, frame_count).round().astype(int))
    positions = subset.positions[path_index, frames].astype(float)
    rmsds = molecule.compute_rmsd(positions, problem.end)
    if molecule.is_floating:
        positions = remove_rotation(positions, molecule.heavy_mask.astype(float))
    positions = _align_principal_axes(positions[:, [atom.index for atom in atoms]])
    positions = (_ANGSTROMS_PER_NM * positions).round(2)
    properties = {"time": (subset.times[frames], "ps"), "RMSD from the end": (rmsds, "nm")}
    dataset = {
        "meta": {"name": "path"},
        "common": _convert_topology(problem.topology, atoms),
        "structures": [dict(zip("xyz", frame.T.tolist(), strict=True)) for frame in positions],
        "properties": {
            name: {"target": "structure", "values": values.round(4).tolist(), "units": units}
            for name, (values, units) in properties.items()
        },
        "settings": {"structure": [{"keepOrientation": True, "playbackDelay": 80}]},
    }
    return Animation(int(paths.numbers[subset.path_indices[path_index]]), dataset, _read_script())


def _select_visible_atoms(topology: app.Topology) -> list[app.Atom]:
    """Omits particles without an element, unless all lack one, and a large molecule's hydrogens."""
    atoms = [atom for atom in topology.atoms() if atom.element] or list(topology.atoms())
    if len(atoms) <= _MAX_ATOM_COUNT_WITH_HYDROGENS:
        return atoms
    return [atom for atom in atoms if not atom.element or atom.element.atomic_number > 1]


def _align_principal_axes(positions: Array) -> Array:
    """Centers `positions` (frames, atoms, 3), and rotates their largest variance onto x."""
    centered = positions - positions.mean(axis=(0, 1))
    points = centered.reshape(-1, 3)
    principal_axes = np.linalg.eigh(points.T @ points)[1][:, ::-1]
    # A negative determinant would invert the chirality.
    return centered @ (principal_axes * np.sign(np.linalg.det(principal_axes)))


def _convert_topology(topology: app.Topology, atoms: list[app.Atom]) -> dict[str, Any]:
    """The elements of `atoms` and the bonds among them, in chemiscope's format."""
    indices = {atom: i for i, atom in enumerate(atoms)}
    return {
        "size": len(atoms),
        "names": [atom.element.symbol if atom.element else "C" for atom in atoms],
        "bonds": [
            [indices[first], indices[second], 1]
            for first, second in topology.bonds()
            if first in indices and second in indices
        ],
    }


def _read_script() -> str:
    """Locates the file without importing chemiscope, which would import Jupyter."""
    path = distribution("chemiscope").locate_file("chemiscope/sphinx/static/chemiscope.min.js")
    script = Path(str(path)).read_text(encoding="utf-8")
    # Both sequences change the HTML parser's state inside a <script> element.
    return script.replace("</script", r"<\/script").replace("<!--", r"\x3c!--")
