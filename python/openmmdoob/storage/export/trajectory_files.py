"""Wraps mdtraj's XTC and DCD writers, which need ASCII paths and can ignore a failed write."""

import errno
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    import mdtraj

_AKMA_TIME_UNIT = 0.04888821  # ps
_DCD_HEADER_BYTES, _DCD_BOX_BYTES = 276, 56
_DCD_STRIDE_OFFSET, _DCD_STEP_OFFSET = 12, 44
_XTC_MAGIC = (1995).to_bytes(4)
_XTC_HEADER_BYTES, _XTC_COMPRESSED_HEADER_BYTES, _XTC_MAX_UNCOMPRESSED_ATOMS = 56, 92, 9
_PROBE_BYTES = 2**20


def write_xtc(trajectory: "mdtraj.Trajectory", path: Path) -> None:
    """Raises an OSError unless every frame is complete. `path.name` must be ASCII."""
    with _open_ascii_alias(path) as alias, suppress(RuntimeError, OSError):
        trajectory.save_xtc(alias)
    if not path.exists() or _count_xtc_frames(path, trajectory.n_atoms) != len(trajectory):
        _raise_write_error(path)


def write_dcd(trajectory: "mdtraj.Trajectory", path: Path, stride: int, step_size: float) -> None:
    """Raises an OSError unless the file has its full size. `path.name` must be ASCII."""
    has_box = trajectory.unitcell_lengths is not None
    frame_bytes = 3 * (4 * trajectory.n_atoms + 8) + _DCD_BOX_BYTES * has_box
    file_bytes = _DCD_HEADER_BYTES + len(trajectory) * frame_bytes
    with path.open("wb") as stream:  # on a full disk this raises before mdtraj prints to stderr
        os.posix_fallocate(stream.fileno(), 0, file_bytes)
    path.unlink()
    # mdtraj raises TypeError for a failed write.
    with _open_ascii_alias(path) as alias, suppress(TypeError, OSError):
        trajectory.save_dcd(alias)
    if not path.exists() or path.stat().st_size < file_bytes:
        _raise_write_error(path)
    with path.open("r+b") as stream:  # mdtraj leaves the stride and the step size at 1
        stream.seek(_DCD_STRIDE_OFFSET)
        stream.write(struct.pack("=ii", 0, stride))
        stream.seek(_DCD_STEP_OFFSET)
        stream.write(struct.pack("=f", step_size / _AKMA_TIME_UNIT))


def _count_xtc_frames(path: Path, atom_count: int) -> int:
    """Counts complete frames. mdtraj's reader would print to stderr at a truncated frame."""
    data, offset, frame_count = path.read_bytes(), 0, 0
    while data.startswith(_XTC_MAGIC, offset):
        if atom_count <= _XTC_MAX_UNCOMPRESSED_ATOMS:
            offset += _XTC_HEADER_BYTES + 12 * atom_count
        else:  # the header ends with the size of the payload, which is padded to four bytes
            offset += _XTC_COMPRESSED_HEADER_BYTES
            offset += (int.from_bytes(data[offset - 4 : offset]) + 3) // 4 * 4
        frame_count += offset <= len(data)
    return frame_count


@contextmanager
def _open_ascii_alias(path: Path) -> Iterator[str]:
    """Yields a name for `path` that does not contain the names of its parent directories."""
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)


def _raise_write_error(path: Path) -> NoReturn:
    """mdtraj discards errno, so a further write obtains it from the operating system."""
    with path.open("ab") as stream:
        stream.write(bytes(_PROBE_BYTES))
    raise OSError(errno.EIO, "the trajectory was not written completely")
