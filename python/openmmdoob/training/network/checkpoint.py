"""The checkpoint file from which a network's training resumes."""

import io
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ...core.errors import InputError
from ...core.files import check_is_writable, write_atomic
from ...core.units import Array
from ...problem.base import TransitionProblem

FORMAT_VERSION = 1
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    pickle.UnpicklingError,
    RuntimeError,
    EOFError,
    LookupError,
    TypeError,
)


class _Fingerprint(NamedTuple):
    """Values that identify a problem, but whose last digits can differ between machines."""

    values: Array
    rtol: float
    atol: float


class Checkpoint:
    """A file for one `problem` and one set of `settings`. Reading it executes no code from it.

    Args:
        settings: values of built-in types. The keys are stored, and appear in error messages.
    """

    def __init__(self, path: Any, problem: TransitionProblem, settings: dict[str, Any]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"checkpoint must be the path of a file, not {type(path).__name__}")
        self._path = Path(path)
        check_is_writable(self._path)
        self._settings = settings | {
            "transition's temperature": problem.temperature,
            "transition's friction": problem.friction,
            "transition's step_size": problem.step_size,
            "transition's steps": problem.steps,
            "transition's order": problem.order,
            "transition's expression": getattr(problem, "expression", None),
            "masses": problem.identity.masses,
        }
        structures = np.array([problem.endpoints.start, problem.endpoints.end])
        self._fingerprints = {
            "ends": _Fingerprint(structures, rtol=0, atol=5e-3 * problem.endpoints.distance),
            "System": _Fingerprint(problem.endpoint_energies, rtol=1e-5, atol=0.5),
        }

    def read_state(self) -> dict[str, Any] | None:
        """The last state that was written, or None if the file does not exist.

        Raises:
            InputError: if the file is corrupt, or belongs to another problem or other settings.
        """
        if not self._path.exists():
            return None
        try:
            contents = self._load_contents()
            mismatches = self._find_mismatches(contents)
        except _CORRUPTION_ERRORS:
            raise InputError(f"{self._path} is damaged, or is not a checkpoint") from None
        if mismatches:
            raise InputError(
                f"{self._path} is the checkpoint of a run that differs in the {mismatches[0]}. "
                "Specify another checkpoint file, or delete this one to restart"
            )
        return contents["state"]

    def write_state(self, state: dict[str, Any]) -> None:
        """Replaces the file atomically."""
        contents = {"version": FORMAT_VERSION, "settings": self._settings, "state": state}
        for name, fingerprint in self._fingerprints.items():
            contents[name] = torch.tensor(fingerprint.values)
        buffer = io.BytesIO()
        torch.save(contents, buffer)
        write_atomic(self._path, buffer.getvalue())

    def _load_contents(self) -> dict[str, Any]:
        with zipfile.ZipFile(self._path) as archive:
            if archive.testzip() or any("/code/" in name for name in archive.namelist()):
                raise zipfile.BadZipFile
        contents = torch.load(self._path, map_location="cpu", weights_only=True)
        if contents["version"] > FORMAT_VERSION:
            raise InputError(f"{self._path} is from a newer release; upgrade to resume from it")
        return contents

    def _find_mismatches(self, contents: dict[str, Any]) -> list[str]:
        """The settings that differ or, if there are none, the fingerprints that differ."""
        stored_settings = contents["settings"]
        names = [name for name, value in self._settings.items() if stored_settings[name] != value]
        return names or [
            name
            for name, (values, rtol, atol) in self._fingerprints.items()
            if not np.allclose(contents[name].numpy(), values, rtol, atol)
        ]
