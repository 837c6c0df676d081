"""The files of a run's shards.

Each has a stamp, made of the run hash and the shard index, so that a shard from another run or
with the wrong file name is rejected.
"""

import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...core.errors import InputError
from ...sampling.sampler import Shard
from .layout import MANIFEST_FILE, SHARD_DIRECTORY

_FILE_NAME_PATTERN = re.compile(r"(\d{8})\.npz")
_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError)


def get_shard_path(directory: Path, shard_index: int) -> Path:
    return directory / SHARD_DIRECTORY / f"{shard_index:08}.npz"


def list_shard_indices(directory: Path) -> list[int]:
    """The sorted indices of the shard files in the run directory `directory`."""
    files = (directory / SHARD_DIRECTORY).glob("*.npz")
    matches = (_FILE_NAME_PATTERN.fullmatch(path.name) for path in files)
    return sorted(int(match[1]) for match in matches if match)


def has_stamp(path: Path) -> bool:
    """Whether `path` is a shard of any run."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "stamp.npy" in archive.namelist()
    except _CORRUPTION_ERRORS:
        return False


def write_shard(stream: BinaryIO, run_hash: str, shard_index: int, shard: Shard) -> None:
    np.savez(stream, allow_pickle=False, stamp=_format_stamp(run_hash, shard_index), **shard)


def read_shard(directory: Path, run_hash: str, shard_index: int, names: Iterable[str]) -> Shard:
    """Reads the arrays `names` that the shard has, and verifies their checksums and its stamp."""
    path = get_shard_path(directory, shard_index)
    try:
        with path.open("rb") as stream, np.load(stream) as archive:
            stamp = str(archive["stamp"])
            shard = {name: archive[name] for name in names if name in archive}
    except _CORRUPTION_ERRORS as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete it, and repeat the run's command to regenerate it"
        ) from error
    if stamp != _format_stamp(run_hash, shard_index):
        raise InputError(f"{path} belongs to another run, or {MANIFEST_FILE} has been edited")
    return shard


def _format_stamp(run_hash: str, shard_index: int) -> str:
    return f"{run_hash} {shard_index}"
