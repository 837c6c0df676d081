"""Decides whether a directory's run is resumed or replaced, and which files replacing removes."""

import json
import os
import warnings
from pathlib import Path

from ...core.errors import InputError
from ...core.files import check_is_replaceable
from ..export.tables import find_exported_files
from . import layout
from .manifest import Manifest, find_manifest, get_run_identity, is_molecular_run, read_manifest
from .shard_files import get_shard_path, has_stamp, list_shard_indices

# How error messages refer to the manifest keys that are not the names of arguments.
_SETTING_LABELS = {
    "model_hash": "the model",
    "paths": "the number of paths",
    "measured": "--metrics",
}
_OVERWRITE_HINT = "Choose another directory, or overwrite it"


def read_resumable_manifest(
    directory: Path, manifest: Manifest, overwrite: bool
) -> Manifest | None:
    """Returns the stored manifest if it describes the same run as `manifest`, and otherwise None.

    Raises an InputError if it is unreadable or describes another run, and `overwrite` is false.
    """
    if not (directory / layout.MANIFEST_FILE).exists():
        return None
    try:
        stored = read_manifest(directory)
    except InputError as error:
        if overwrite:
            return None
        raise InputError(f"{error}. {_OVERWRITE_HINT}") from None
    for key, value in get_run_identity(manifest).items():
        if value == stored[key]:
            continue
        if overwrite:
            return None
        label = _SETTING_LABELS.get(key, key)
        stored_value = "" if key == "model_hash" else f" ({json.dumps(stored[key])})"
        raise InputError(
            f"{directory} contains a run that differs in {label}{stored_value}. {_OVERWRITE_HINT}"
        )
    is_finished = (directory / layout.SUMMARY_FILE).exists()
    if stored.get("versions") != manifest["versions"] and not is_finished:
        warnings.warn(
            f"The run in {directory} was started with {stored.get('versions')}. The remaining "
            "paths are equally valid, but may differ from those of an uninterrupted run",
            stacklevel=6,
        )
    return stored


def find_replaced_files(directory: Path, manifest: Manifest, overwrite: bool) -> list[Path]:
    """The files that the new run of `manifest` removes, in an order that is safe to interrupt.

    They are the files with the names that it writes, and those that an earlier run or its export,
    report or rate wrote. Raises an InputError if there is one and `overwrite` is false.
    """
    stored = find_manifest(directory)
    files = [directory / layout.SUMMARY_FILE, *find_exported_files(directory)]
    files += filter(layout.is_report, [directory / layout.REPORT_FILE])
    if _read_rate_model_hash(directory / layout.RATE_FILE) not in (None, manifest["model_hash"]):
        files.append(directory / layout.RATE_FILE)
    files += _find_shard_files(directory, stored)
    if is_molecular_run(manifest) or (stored is not None and is_molecular_run(stored)):
        files.append(directory / layout.TOPOLOGY_FILE)
    files += [directory / layout.MODEL_FILE, directory / layout.MANIFEST_FILE]
    files = [path for path in files if os.path.lexists(path)]
    for path in files:
        check_is_replaceable(path)
    if files and not overwrite:
        raise InputError(f"{files[0]} exists. {_OVERWRITE_HINT}")
    return files


def _find_shard_files(directory: Path, stored: Manifest | None) -> list[Path]:
    """Raises an InputError for another program's file, which would be read as a shard."""
    files = []
    for shard_index in list_shard_indices(directory):
        files.append(path := get_shard_path(directory, shard_index))
        is_in_manifest = stored is not None and shard_index * stored["shard_size"] < stored["paths"]
        if not is_in_manifest and not has_stamp(path):
            raise InputError(
                f"{path} is not a shard of a run. Move it, or choose another directory"
            )
    return files


def _read_rate_model_hash(path: Path) -> str | None:
    """Returns None unless `path` is a rate that `doob rate` saved."""
    if not path.is_file():
        return None
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        return record["model_hash"] if "probability" in record else None
    except (ValueError, LookupError, TypeError):
        return None
