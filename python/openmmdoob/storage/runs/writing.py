"""Streams paths to a run directory.

After an interruption at any point, every file there is complete and belongs to the same run.
"""

import json
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from ...core.files import (
    FileTransaction,
    check_is_writable,
    format_json,
    remove_staging_directories,
    write_json,
)
from ...core.progress import ProgressSink
from ...sampling.paths import PathEnsemble
from ...sampling.sampler import Sampler, Shard
from ...structures.pdb_writer import format_pdb
from ..model_file import create_data_archive
from . import layout
from .lock import lock_directory
from .manifest import Manifest, compute_run_hash, create_manifest, is_molecular_run
from .reading import open_run
from .replacement import find_replaced_files, read_resumable_manifest
from .shard_files import get_shard_path, list_shard_indices, read_shard, write_shard

# Labels the transactions made under the directory's lock.
_STAGING_OWNER = "run"


def write_run(
    sampler: Sampler,
    directory: Path,
    overwrite: bool,
    executor: Executor | None,
    progress: ProgressSink,
) -> PathEnsemble:
    """Generates the shards that are missing from `directory`, and opens the run.

    Args:
        overwrite: whether to replace another run. It is kept until the first new shard is on disk.
        progress: advances by the number of paths already stored, and then by that of each shard.
    """
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        check_is_writable(directory / layout.MANIFEST_FILE)
        with lock_directory(directory):
            return _write_locked_run(sampler, directory, overwrite, executor, progress)
    finally:
        for path in (directory / layout.SHARD_DIRECTORY, directory) if is_new else ():
            with suppress(OSError):
                path.rmdir()  # succeeds only if nothing was written


def _write_locked_run(
    sampler: Sampler,
    directory: Path,
    overwrite: bool,
    executor: Executor | None,
    progress: ProgressSink,
) -> PathEnsemble:
    manifest = create_manifest(sampler)
    stored_indices = []
    if stored_manifest := read_resumable_manifest(directory, manifest, overwrite):
        manifest = stored_manifest
        sampler.shard_size = manifest["shard_size"]
        stored_indices = list_shard_indices(directory)
        for shard_index in stored_indices:  # verifies each stamp
            read_shard(directory, compute_run_hash(manifest), shard_index, names=())
    else:
        find_replaced_files(directory, manifest, overwrite)  # raises before any sampling
    for parent in (directory, directory / layout.SHARD_DIRECTORY):
        remove_staging_directories(parent, _STAGING_OWNER)
    progress.advance(sum(len(sampler.get_path_indices(index)) for index in stored_indices))
    missing_indices = sorted(set(range(sampler.shard_count)) - set(stored_indices))
    writer = _ShardWriter(
        sampler, directory, manifest, overwrite, is_initialized=bool(stored_manifest)
    )
    try:
        with closing(writer), closing(sampler.generate_shards(missing_indices, executor)) as shards:
            writer.restore_run_files()
            for shard_index, shard in shards:
                writer.write_shard(shard_index, shard)
                progress.advance(len(sampler.get_path_indices(shard_index)))
        paths = open_run(directory, sampler.model)
        _write_summary(directory / layout.SUMMARY_FILE, paths)
    except OSError as error:
        if not error.strerror or not list_shard_indices(directory):
            raise
        hint = (
            "The finished shards are kept, and the same command resumes from them"
            if writer.is_initialized
            else "The earlier run is unchanged"
        )
        raise OSError(error.errno, f"{error.strerror}. {hint}", str(directory)) from error
    return paths


def _write_summary(path: Path, paths: PathEnsemble) -> None:
    """Keeps a stored summary, unless it is unreadable or has a different path count."""
    with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        if json.loads(path.read_bytes())["finished"] == len(paths):
            return
    write_json(path, paths.to_json(), _STAGING_OWNER)


class _ShardWriter:
    """Writes each shard in a background thread, while the next is being generated.

    Attributes:
        is_initialized: whether the directory contains this run's manifest.
    """

    def __init__(
        self,
        sampler: Sampler,
        directory: Path,
        manifest: Manifest,
        overwrite: bool,
        is_initialized: bool,
    ) -> None:
        self.is_initialized = is_initialized
        self._sampler = sampler
        self._directory = directory
        self._manifest = manifest
        self._overwrite = overwrite
        self._write_executor = ThreadPoolExecutor(1)
        self._pending_writes: list[Future[None]] = []

    def restore_run_files(self) -> None:
        """Writes the model and the topology of a resumed run that lacks them."""
        if self.is_initialized:
            with FileTransaction(_STAGING_OWNER) as transaction:
                self._stage_run_files(transaction)
                transaction.commit()

    def write_shard(self, shard_index: int, shard: Shard) -> None:
        if self.is_initialized:
            self._wait_for_writes()
            future = self._write_executor.submit(self._append_shard, shard_index, shard)
            self._pending_writes.append(future)
        else:
            self._initialize_run(shard_index, shard)

    def close(self) -> None:
        self._write_executor.shutdown()
        self._wait_for_writes()

    def _wait_for_writes(self) -> None:
        while self._pending_writes:
            self._pending_writes.pop().result()

    def _append_shard(self, shard_index: int, shard: Shard) -> None:
        with FileTransaction(_STAGING_OWNER) as transaction:
            self._stage_shard(transaction, shard_index, shard)
            transaction.commit()

    def _initialize_run(self, shard_index: int, shard: Shard) -> None:
        """Replaces any earlier run by the manifest, the model and the first shard together."""
        with FileTransaction(_STAGING_OWNER) as transaction:
            manifest_text = format_json(self._manifest)
            transaction.write_bytes(self._directory / layout.MANIFEST_FILE, manifest_text.encode())
            self._stage_run_files(transaction)
            self._stage_shard(transaction, shard_index, shard)
            for path in find_replaced_files(self._directory, self._manifest, self._overwrite):
                transaction.remove(path)
            transaction.commit()
        self.is_initialized = True

    def _stage_run_files(self, transaction: FileTransaction) -> None:
        model_path = self._directory / layout.MODEL_FILE
        topology_path = self._directory / layout.TOPOLOGY_FILE
        if not (self.is_initialized and model_path.exists()):
            transaction.write_bytes(model_path, create_data_archive(self._sampler.model))
        has_topology = self.is_initialized and topology_path.exists()
        if is_molecular_run(self._manifest) and not has_topology:
            problem = self._sampler.problem
            text = format_pdb(problem.topology, problem.positions)
            transaction.write_bytes(topology_path, text.encode())

    def _stage_shard(self, transaction: FileTransaction, shard_index: int, shard: Shard) -> None:
        (self._directory / layout.SHARD_DIRECTORY).mkdir(exist_ok=True)
        with transaction.open(get_shard_path(self._directory, shard_index)) as stream:
            write_shard(stream, compute_run_hash(self._manifest), shard_index, shard)
