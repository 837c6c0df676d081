"""Exports paths as XTC or DCD files, with their topology, times and weights."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import InputError
from ...core.files import FileTransaction, check_is_replaceable
from ...problem.analytic import AnalyticProblem
from ...sampling.paths import PathEnsemble
from ...structures.pdb_writer import format_pdb
from ..model_file import compute_model_hash
from ..runs import layout
from ..runs.manifest import find_manifest, is_molecular_run
from . import tables
from .trajectory_files import write_dcd, write_xtc

if TYPE_CHECKING:
    import mdtraj

FORMATS = ("xtc", "dcd")
# In nm. A frame with a larger coordinate has diverged.
_MAX_COORDINATE = 1e5


def create_trajectories(paths: PathEnsemble, indices: list[int]) -> Iterator["mdtraj.Trajectory"]:
    """Yields a Trajectory for each of `indices`. An analytic problem raises an InputError."""
    import mdtraj

    problem = paths.transition
    if isinstance(problem, AnalyticProblem):
        raise InputError("paths on an analytic potential have no atoms: use their positions")
    topology = mdtraj.Topology.from_openmm(problem.topology)
    times, box = paths.times, problem.box
    for index in indices:
        trajectory = mdtraj.Trajectory(paths.positions[index].copy(), topology, times.copy())
        if box is not None:
            trajectory.unitcell_vectors = np.tile(box, (len(trajectory), 1, 1))
        yield trajectory


def export_paths(
    paths: PathEnsemble, directory: Path, file_format: str, indices: list[int], overwrite: bool
) -> None:
    """Writes the paths `indices` to `directory` in one transaction.

    The path table is committed first, so that it lists every trajectory after an interruption.
    """
    if file_format not in FORMATS:
        raise InputError(f"format must be 'xtc' or 'dcd', not {file_format!r}")
    if not indices:
        raise InputError("no path was selected for export")
    next(create_trajectories(paths, indices))  # raises if the paths have no atoms
    problem = paths.transition
    indices = sorted(set(indices))
    digit_count = max(4, len(str(paths.settings["paths"] - 1)))
    names = [f"{paths.kind}_{paths.numbers[i]:0{digit_count}}.{file_format}" for i in indices]
    contents = {
        tables.PATH_TABLE: tables.format_path_table(paths, indices, names),
        tables.TIME_TABLE: tables.format_time_table(paths),
    }
    topology_text = format_pdb(problem.topology, problem.positions)
    if not _has_matching_topology(directory, paths, topology_text):
        contents[layout.TOPOLOGY_FILE] = topology_text.encode()
    _find_replaced_files(directory, [*contents, *names], overwrite)  # raises before any writing
    stride = min(paths.settings["stride"], problem.steps)
    if file_format == "dcd" and problem.steps % stride:
        warnings.warn(
            f"stride={stride} does not divide the {problem.steps} steps, and DCD cannot represent "
            "the shorter last interval. times.csv has the exact times, as XTC files would",
            stacklevel=3,
        )
    directory.mkdir(parents=True, exist_ok=True)
    with FileTransaction() as transaction:
        for name, data in contents.items():
            transaction.write_bytes(directory / name, data)
        valid_trajectories = map(_drop_diverged_frames, create_trajectories(paths, indices))
        for name, trajectory in zip(names, valid_trajectories, strict=True):
            with transaction.stage(directory / name) as staged_path:
                if file_format == "xtc":
                    write_xtc(trajectory, staged_path)
                else:
                    write_dcd(trajectory, staged_path, stride, problem.step_size)
        for path in _find_replaced_files(directory, [*contents, *names], overwrite):
            transaction.remove(path)
        transaction.commit()


def _has_matching_topology(directory: Path, paths: PathEnsemble, topology_text: str) -> bool:
    """Whether the topology in `directory` matches `paths`. That of a run is never replaced."""
    path = directory / layout.TOPOLOGY_FILE
    if not path.is_file():
        return False
    manifest = find_manifest(directory)
    if (
        manifest
        and manifest["kind"] == paths.kind
        and manifest["model_hash"] == compute_model_hash(paths.model)
    ):
        return True
    is_equal = _list_records(path.read_text("utf-8", "replace")) == _list_records(topology_text)
    if manifest and is_molecular_run(manifest) and not is_equal:
        raise InputError(f"{directory} contains another run. Choose another directory")
    return is_equal


def _list_records(pdb_text: str) -> list[str]:
    """The lines of a PDB file without its remarks, which contain the date."""
    return [line for line in pdb_text.splitlines() if not line.startswith("REMARK")]


def _find_replaced_files(directory: Path, names: list[str], overwrite: bool) -> list[Path]:
    """The files of an earlier export, and any other existing files among `names`.

    Raises an InputError if there is one and `overwrite` is false.
    """
    files = tables.find_exported_files(directory)
    files += [directory / name for name in names if os.path.lexists(directory / name)]
    for path in files:
        check_is_replaceable(path)
    if files and not overwrite:
        raise InputError(f"{files[0]} exists. Choose another directory, or overwrite it")
    return files


def _drop_diverged_frames(trajectory: "mdtraj.Trajectory") -> "mdtraj.Trajectory":
    is_valid = (np.abs(trajectory.xyz) < _MAX_COORDINATE).all(axis=(1, 2))
    return trajectory if is_valid.all() else trajectory[: is_valid.argmin()]
