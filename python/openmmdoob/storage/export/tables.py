"""The CSV tables of an export, which also record which files it wrote."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...sampling.paths import PathEnsemble

PATH_TABLE, TIME_TABLE = "paths.csv", "times.csv"
_FLAG_COLUMNS = ("reached", "faulty", "blew_up")
_PATH_COLUMNS = (
    *("file", "kind", "number", "weight", "log_weight", "cost", "channel"),
    *_FLAG_COLUMNS,
)
_TIME_COLUMNS = ("frame", "time_ps")
_TRAJECTORY_NAME_PATTERN = re.compile(r"(guided|gaussian|exact)_\d+\.(xtc|dcd)")


def format_path_table(paths: PathEnsemble, indices: list[int], file_names: list[str]) -> bytes:
    """One row for each of `indices`, whose trajectory is the corresponding `file_names` entry."""
    arrays = [paths.numbers, paths.weights, paths.log_weights, paths.costs, paths.channels]
    arrays += [getattr(paths, name).astype(int) for name in _FLAG_COLUMNS]
    columns = [file_names, [paths.kind] * len(indices)]
    columns += [values[indices].tolist() for values in arrays]
    return _format_csv(_PATH_COLUMNS, zip(*columns, strict=True))


def format_time_table(paths: PathEnsemble) -> bytes:
    return _format_csv(_TIME_COLUMNS, enumerate(f"{time:.12g}" for time in paths.times))


def find_exported_files(directory: Path) -> list[Path]:
    """The trajectories that an export's table lists, and then its tables.

    A file with a matching name that the table does not list is excluded.
    """
    path_table, time_table = directory / PATH_TABLE, directory / TIME_TABLE
    if not _has_header(path_table, _PATH_COLUMNS):
        return []
    names = (row.partition(",")[0] for row in path_table.read_text("utf-8", "replace").splitlines())
    files = [directory / name for name in names if _TRAJECTORY_NAME_PATTERN.fullmatch(name)]
    files += [time_table] if _has_header(time_table, _TIME_COLUMNS) else []
    return [*filter(Path.is_file, files), path_table]


def _format_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer).writerows([header, *rows])
    return buffer.getvalue().encode()


def _has_header(path: Path, columns: Sequence[str]) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.readline(1000).rstrip() == ",".join(columns).encode()
