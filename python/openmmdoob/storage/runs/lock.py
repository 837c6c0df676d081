"""The exclusive lock that a process acquires before writing to a run directory."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...core.errors import InputError

LOCK_FILE = ".openmm-doob.lock"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Raises an InputError unless the lock is acquired. It is released when the process ends.

    NFS shares a lock between machines only on a regular file that is open for writing.
    """
    path = directory / LOCK_FILE
    is_new = not path.exists()
    with path.open("ab") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The previous writer unlinks the file, possibly between `open` and `flock`.
            is_acquired = os.path.samestat(os.fstat(stream.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_acquired = False
        except OSError as error:
            if is_new:
                path.unlink(missing_ok=True)
            raise InputError(
                f"cannot lock {directory} ({error.strerror}), so a second writer could corrupt "
                "the run. Choose a directory on a file system that supports flock"
            ) from error
        if not is_acquired:
            raise InputError(f"another process is writing paths to {directory}")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
