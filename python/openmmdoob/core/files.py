"""Atomic file writes: a failure leaves the previous contents intact."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

from .errors import InputError

_STAGING_PREFIX = ".doob-"


class FileTransaction:
    """A context manager that writes and removes several files as one transaction.

    Files are staged beside their destinations, and no destination changes before `commit`.

    Args:
        owner: a label by which `remove_staging_directories` cleans up after a killed process.
    """

    def __init__(self, owner: str = "") -> None:
        self._owner = owner
        self._staging_directories: dict[Path, Path] = {}
        self._staged_files: dict[Path, Path] = {}
        self._removals: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for directory in self._staging_directories.values():
            shutil.rmtree(directory)

    @contextmanager
    def stage(self, path: Path) -> Iterator[Path]:
        """Yields a temporary path with an ASCII name, to write the new contents of `path` to."""
        check_is_replaceable(path)
        try:
            staged_path = self._create_temporary_path(path, f"new{len(self._staged_files)}")
            yield staged_path
            with staged_path.open("r+b") as stream:
                os.fsync(stream.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), str(path)) from error
        self._staged_files[path] = staged_path

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        with self.stage(path) as staged_path, staged_path.open("wb") as stream:
            yield stream

    def write_bytes(self, path: Path, contents: bytes) -> None:
        with self.open(path) as stream:
            stream.write(contents)

    def remove(self, path: Path) -> None:
        """Schedules the removal of `path`, if it exists."""
        check_is_replaceable(path)
        self._removals.append(path)

    def commit(self) -> None:
        """Removes files and then renames the staged ones, each in the order given.

        A single file is replaced atomically. With several, an exception restores the old ones.
        """
        is_atomic = len(self._staged_files) == 1 and not self._removals
        old_paths = [] if is_atomic else [*self._removals, *self._staged_files]
        renames = [
            (path, self._create_temporary_path(path, f"old{index}"))
            for index, path in enumerate(filter(os.path.lexists, dict.fromkeys(old_paths)))
        ]
        renames += [(staged_path, path) for path, staged_path in self._staged_files.items()]
        started_count = 0
        try:
            for source, destination in renames:
                started_count += 1
                source.replace(destination)
        except BaseException:
            if not is_atomic:
                self._roll_back(renames[:started_count])
            raise

    def _roll_back(self, renames: list[tuple[Path, Path]]) -> None:
        # The staging directories hold the old files, so they must outlive a failed rollback.
        directories, self._staging_directories = self._staging_directories, {}
        for source, destination in reversed(renames):
            if not os.path.lexists(source):
                destination.replace(source)
        self._staging_directories = directories

    def _create_temporary_path(self, path: Path, name: str) -> Path:
        if path.parent not in self._staging_directories:
            self._staging_directories[path.parent] = _create_staging_directory(
                path.parent, self._owner
            )
        return self._staging_directories[path.parent] / name


def _format_staging_name(token: str, owner: str) -> str:
    """The name ends in a checksum, so that it cannot collide with a user's directory."""
    checksum = hashlib.sha256(os.fsencode(f"{owner} {token}")).hexdigest()[:16]
    return f"{_STAGING_PREFIX}{token}-{checksum}"


def _create_staging_directory(parent: Path, owner: str) -> Path:
    directory = parent / _format_staging_name(secrets.token_hex(8), owner)
    directory.mkdir()
    return directory


def remove_staging_directories(parent: Path, owner: str) -> None:
    """Removes `owner`'s staging directories in `parent`. No transaction may be in progress."""
    for directory in parent.glob(f"{_STAGING_PREFIX}*"):
        token = directory.name.removeprefix(_STAGING_PREFIX).partition("-")[0]
        if directory.name == _format_staging_name(token, owner):
            shutil.rmtree(directory)


def check_is_replaceable(path: Path) -> None:
    """Raises an InputError if `path` is a directory, a device, a pipe or a socket."""
    if path.exists() and not path.is_file():
        file_type = "a directory" if path.is_dir() else "not a regular file"
        raise InputError(f"{path} is {file_type}, so it cannot be replaced by a file")


def check_is_writable(path: Path) -> None:
    """Raises an InputError unless a file can be created or replaced at `path`."""
    check_is_replaceable(path)
    try:
        _create_staging_directory(path.parent, "").rmdir()
    except OSError as error:
        raise InputError(
            f"cannot write to the directory {path.parent}: {error.strerror}"
        ) from error


def write_atomic(path: Path, contents: bytes, owner: str = "") -> None:
    """Replaces the file atomically. A symbolic link keeps pointing at its target."""
    with FileTransaction(owner) as transaction:
        transaction.write_bytes(path.resolve(), contents)
        transaction.commit()


def format_json(value: Any) -> str:
    """Serializes `value` as strict JSON, with null for NaN and infinity."""
    finite_value = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return json.dumps(finite_value, indent=2) + "\n"


def write_json(path: Path, value: Any, owner: str = "") -> None:
    """Replaces the file atomically with `format_json(value)`."""
    write_atomic(path, format_json(value).encode(), owner)
