"""The public Paths class, which adds export to PathEnsemble, and `load_paths`."""

import os
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Self

import openmm

from ..core.errors import InputError
from ..sampling.paths import PathEnsemble
from ..storage.runs.reading import find_model_file, open_run
from .model import load

if TYPE_CHECKING:
    import mdtraj


class Paths(PathEnsemble):
    """The result of `sample` and `load_paths`. PathEnsemble documents its attributes."""

    @classmethod
    def from_ensemble(cls, paths: PathEnsemble) -> Self:
        return cls(**{field.name: getattr(paths, field.name) for field in fields(paths)})

    def to_mdtraj(self, index: int) -> "mdtraj.Trajectory":
        """Path `index` as a Trajectory, with its topology, times and periodic box."""
        from ..storage.export.writing import create_trajectories

        return next(create_trajectories(self, [self.validate_index(index)]))

    def export(
        self,
        output_directory: str | os.PathLike[str],
        format: str = "xtc",
        indices: Iterable[int] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Writes one trajectory file per path, a topology, and tables of times and weights.

        Args:
            output_directory: is created if necessary.
            format: "xtc" or "dcd".
            indices: the paths to write; by default all.
            overwrite: whether to replace an earlier export, or other files with the same names.
        """
        from ..storage.export.writing import export_paths

        if not isinstance(indices, Iterable | None):
            raise InputError(f"indices must be an iterable of path indices, not {indices!r}")
        selection = range(len(self)) if indices is None else map(self.validate_index, indices)
        export_paths(self, Path(output_directory), format, list(selection), overwrite)


def load_paths(folder: str | os.PathLike[str], system: openmm.System | None = None) -> Paths:
    """Opens the run in the directory `folder`, finished or not. Arrays are read on first access.

    Args:
        system: as in `load`, for a model that could not store its System.
    """
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"folder must be the path of a directory, not {type(folder).__name__}")
    directory = Path(folder)
    model = load(find_model_file(directory), system)
    return Paths.from_ensemble(open_run(directory, model))
