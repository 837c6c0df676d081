"""The manifest, which records the settings that identify a run."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...sampling.sampler import Sampler
from ..model_file import compute_model_hash
from ..problem_record import serialize_problem
from .layout import FORMAT_VERSION, MANIFEST_FILE

_FORMAT_NAME = "openmm-doob run"
# The keys of `Sampler.settings`.
SETTING_KEYS = (
    *("kind", "paths", "seed", "stride", "channel", "deterministic"),
    *("duration", "max_evaluations", "measured"),
)

Manifest = dict[str, Any]


def create_manifest(sampler: Sampler) -> Manifest:
    problem = sampler.problem
    problem_settings = serialize_problem(problem).header["settings"]
    return {
        "format": _FORMAT_NAME,
        "version": FORMAT_VERSION,
        **sampler.settings,
        "shard_size": sampler.shard_size,
        "model_hash": compute_model_hash(sampler.model),
        # The remaining keys do not identify the run: the model determines them, or the paths do
        # not depend on them.
        **{
            key: problem_settings[key]
            for key in ("temperature", "friction", "step_size", "order", "expression")
        },
        "start_state": problem.start_state.to_json(),
        "end_state": problem.end_state.to_json(),
        "versions": {name: version(name) for name in ("openmm-doob", "openmm", "numpy")},
    }


def read_manifest(directory: Path) -> Manifest:
    """Raises an InputError if the manifest is missing, corrupt, or has a newer format version."""
    path = directory / MANIFEST_FILE
    if not path.is_file():
        raise InputError(f"{directory} is not a run directory: it has no {MANIFEST_FILE}")
    try:
        manifest = json.loads(path.read_text(encoding="utf-8-sig"))
        is_newer = manifest["format"] == _FORMAT_NAME and manifest["version"] > FORMAT_VERSION
        if not is_newer:
            compute_run_hash(manifest)  # raises a KeyError for a missing key
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a run's manifest ({error!r})") from error
    if is_newer:
        raise InputError(f"{directory} is from a newer release; upgrade to read it")
    return manifest


def find_manifest(directory: Path) -> Manifest | None:
    """Returns None if `directory` has no manifest that this release can read."""
    try:
        return read_manifest(directory)
    except InputError:
        return None


def get_run_identity(manifest: Manifest) -> dict[str, Any]:
    """The entries that are equal in two manifests if and only if they describe the same run."""
    return {key: manifest[key] for key in ("model_hash", *SETTING_KEYS)}


def compute_run_hash(manifest: Manifest) -> str:
    """The SHA-256 of the run's identity and shard size, which each of its shards stores."""
    text = json.dumps([get_run_identity(manifest), manifest["shard_size"]], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def is_molecular_run(manifest: Manifest) -> bool:
    """Whether the paths have atoms, and therefore a topology file."""
    return manifest.get("expression") is None
