"""Checks that the arrays of a model file are finite, and consistent with its topology."""

import numpy as np

from ..core.units import Array
from ..model.guide import GAIN_NAMES, Guide
from ..model.model import PathModel

# None matches an axis of any length.
ShapePattern = tuple[int | None, ...]


def check_arrays(model: PathModel, arrays: dict[str, Array]) -> None:
    """Raises a ValueError that names the first invalid array.

    Args:
        arrays: those that `model` was deserialized from, by their keys in the file.
    """
    problem = model.transition
    atom_count = problem.solute_problem.topology.getNumAtoms()
    _check_shape("masses", np.shape(problem.identity.masses), (atom_count,))
    _check_shape("end", problem.endpoints.end.shape, (atom_count, 3))
    if isinstance(model.guide, Guide):
        guided_atoms = np.sort(model.guide.atoms)
        heavy_atoms = np.flatnonzero(problem.endpoints.molecule.heavy_mask)
        if not np.array_equal(guided_atoms, heavy_atoms):
            raise ValueError(
                f"'groups' has the atoms {guided_atoms}, expected the heavy atoms {heavy_atoms}"
            )
    for name, pattern in _get_shape_patterns(model).items():
        if name in arrays:
            _check_shape(name, arrays[name].shape, pattern)
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise ValueError(f"array {name!r} has a value that is not finite")


def _get_shape_patterns(model: PathModel) -> dict[str, ShapePattern]:
    """The expected shape of each array, including those that only some models have."""
    problem, mixture = model.transition, model.mixture
    channel_count = len(model.channel_actions)
    coordinate_count = mixture.matrices.size
    heavy_atom_count = int(problem.endpoints.molecule.heavy_mask.sum())
    return {
        "pool": (None, problem.topology.getNumAtoms(), 3),
        "stand_in_pool": (None, problem.solute_problem.topology.getNumAtoms(), 3),
        "log_weights": (channel_count,),
        "means": (None, channel_count, coordinate_count),
        "widths": (None, channel_count, problem.order, mixture.matrices.parameter_count),
        "pulls": (len(mixture.widths), channel_count, coordinate_count, coordinate_count + 1),
        "pushes": (channel_count, len(mixture.means), heavy_atom_count, 3),
        "gains": (channel_count, None, len(GAIN_NAMES)),
    }


def _check_shape(name: str, shape: tuple[int, ...], pattern: ShapePattern) -> None:
    expected = pattern
    if len(shape) == len(pattern):
        expected = tuple(
            actual if length is None else length
            for actual, length in zip(shape, pattern, strict=True)
        )
    if shape != expected:
        expected_text = str(expected).replace("None", "any")
        raise ValueError(f"array {name!r} has shape {shape}, expected {expected_text}")
