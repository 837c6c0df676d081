"""The rate estimate that is stored in a run directory, for its report."""

import json
from pathlib import Path

from ...core.errors import InputError
from ...core.files import check_is_writable, write_json
from ...model.model import PathModel
from ...rare_events.kinetics.estimate import Estimate
from ..model_file import compute_model_hash
from .layout import FORMAT_VERSION, MANIFEST_FILE, RATE_FILE
from .manifest import read_manifest


def check_rate_destination(directory: Path, model: PathModel, overwrite: bool) -> None:
    """Creates `directory`. Raises an InputError if the rate of `model` cannot be saved there."""
    has_run = (directory / MANIFEST_FILE).exists()
    if has_run and read_manifest(directory)["model_hash"] != compute_model_hash(model):
        raise InputError(f"{directory} contains the paths of another model. Choose another --out")
    path = directory / RATE_FILE
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite")
    directory.mkdir(parents=True, exist_ok=True)
    check_is_writable(path)


def save_rate(directory: Path, model: PathModel, estimate: Estimate) -> Path:
    """Writes `estimate` with the hash of `model`, and returns the file's path."""
    path = directory / RATE_FILE
    header = {"version": FORMAT_VERSION, "model_hash": compute_model_hash(model)}
    write_json(path, header | estimate.to_json())
    return path


def load_rate(directory: Path, model: PathModel) -> Estimate | None:
    """Returns None if `directory` has no rate, or has that of another model."""
    path = directory / RATE_FILE
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
        if record["version"] <= FORMAT_VERSION:
            is_same_model = record["model_hash"] == compute_model_hash(model)
            return Estimate.from_json(record, model.transition) if is_same_model else None
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r})") from error
    raise InputError(f"{path} is from a newer release; upgrade to read it")
