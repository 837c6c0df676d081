"""The model file: a zip archive of JSON, arrays and XML, optionally with a TorchScript module.

Reading ignores the module, so it needs no torch and runs no code from the file.
"""

import hashlib
import io
import json
import os
import zipfile
import zlib
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import openmm

from ..core.errors import InputError
from ..core.files import write_atomic
from ..core.units import Array
from ..model.model import PathModel
from ..potentials.serialization import copy_system
from ..potentials.subsystems import create_constant_volume_system
from ..potentials.verification import is_copyable
from ..problem.validation import check_system_contents
from .model_record import deserialize_model, serialize_model
from .problem_record import IMPLICIT_SOLVENT_ENTRY, SYSTEM_ENTRY, Record
from .system_xml import decode_system, encode_system

FORMAT_VERSION = 1
MAX_UNCOMPRESSED_BYTES = 2**30
_HEADER_ENTRY = "doob.json"
_ARRAYS_ENTRY = "doob.npz"
_HASHED_HEADER_KEYS = ("settings", "ends", "identity")
# The number of reference energies along each mean path, which is part of the format.
_REFERENCE_FRAME_COUNT = 17
# The errors that the libraries raise for a truncated or corrupt archive.
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ParseError),
    *(LookupError, TypeError, ValueError, openmm.OpenMMException),
)


class ModelFile(NamedTuple):
    """The decoded contents of a model file.

    Attributes:
        model: its problem's `system` is None if the file does not store the System.
        reference_energies: in kJ/mol, from `_compute_reference_energies` when the file was written.
        box: (3, 3), the periodic box vectors in nm, or None.
    """

    model: PathModel
    reference_energies: list[float]
    box: Array | None


def compute_model_hash(model: PathModel) -> str:
    """The SHA-256 of the settings, endpoints and arrays. Saving and loading do not change it."""
    record = serialize_model(model)
    hashed_header = {key: record.header[key] for key in _HASHED_HEADER_KEYS}
    digest = hashlib.sha256(json.dumps(hashed_header, sort_keys=True).encode())
    for name in sorted(record.arrays):
        digest.update(np.ascontiguousarray(record.arrays[name]).tobytes())
    return digest.hexdigest()


def check_torchscript() -> None:
    """Raises an InputError if the installed torch cannot write a model's TorchScript module."""
    from ..model.torchscript import require_torchscript

    require_torchscript(
        "saving a model's TorchScript module",
        "save without it: only a TorchForce made from the file needs it, and neither "
        "DoobIntegrator nor add_torch_force does",
    )


def write_model(model: PathModel, path: str | os.PathLike[str], torchscript: bool = False) -> None:
    """Writes `path` atomically, with the TorchScript module if `torchscript` is true."""
    if torchscript:
        from .torchscript_archive import create_torchscript_archive

        check_torchscript()
        archive = create_torchscript_archive(model, _encode_entries(model))
    else:
        archive = create_data_archive(model)
    write_atomic(Path(path), archive)


def create_data_archive(model: PathModel) -> bytes:
    """The entries that `read_model` reads, at the paths that they have in a TorchScript archive."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in _encode_entries(model).items():
            archive.writestr(f"model/extra/{name}", data)
    return buffer.getvalue()


def read_model(path: str | os.PathLike[str], system: openmm.System | None = None) -> PathModel:
    """Reads a model file, and ensures that the model has a System.

    Args:
        system: the System that the model was trained on. It is needed only if the file could not
            store it, because it has a PythonForce, a TorchForce or another plugin's force.
    """
    model, stored_energies, box = read_model_file(path)
    problem = model.transition
    if system is None:
        if problem.system is None:
            raise InputError(
                f"{path} does not store its System, which has a force that runs code or that "
                "OpenMM cannot copy. Pass it as load(path, system=...) or with --system"
            )
        return model
    check_system_contents(system, problem.topology)
    if box is not None:
        system = create_constant_volume_system(system, box)
    elif is_copyable(system):
        system = copy_system(system)
    model = replace(model, transition=replace(problem, system=system))
    energies = _compute_reference_energies(model)
    if not np.allclose(energies, stored_energies, rtol=1e-5, atol=0.5, equal_nan=True):
        index = np.abs(energies - stored_energies).argmax()
        raise InputError(
            f"{path} was trained on another System: a reference structure has an energy of "
            f"{energies[index]:.1f} kJ/mol, expected {stored_energies[index]:.1f}"
        )
    return model


def read_model_file(path: str | os.PathLike[str]) -> ModelFile:
    """Raises an InputError if the file is corrupt, or has a newer format version."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a model file, not {type(path).__name__}")
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                entries = _read_entries(archive)
            header = json.loads(entries[_HEADER_ENTRY])
            if header["version"] <= FORMAT_VERSION:
                return _decode_entries(header, entries)
        except _CORRUPTION_ERRORS as error:
            raise InputError(f"{path} is damaged, or is not a model file: {error}") from error
    raise InputError(
        f"{path} is from the newer release {header.get('release')}; upgrade to read it"
    )


def _encode_entries(model: PathModel) -> dict[str, bytes]:
    record = serialize_model(model)
    header = {
        "version": FORMAT_VERSION,
        "release": version("openmm-doob"),
        **record.header,
        "energies": _compute_reference_energies(model).tolist(),
    }
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **record.arrays)
    entries = {_HEADER_ENTRY: json.dumps(header).encode(), _ARRAYS_ENTRY: buffer.getvalue()}
    for name, system in record.systems.items():
        if xml := encode_system(system):
            entries[name] = xml
    return entries


def _decode_entries(header: dict[str, Any], entries: dict[str, bytes]) -> ModelFile:
    arrays = dict(np.load(io.BytesIO(entries[_ARRAYS_ENTRY])))
    systems = {
        name: decode_system(entries[name])
        for name in (SYSTEM_ENTRY, IMPLICIT_SOLVENT_ENTRY)
        if name in entries
    }
    model = deserialize_model(Record(header, arrays, systems))
    return ModelFile(model, header["energies"], arrays.get("box"))


def _read_entries(archive: zipfile.ZipFile) -> dict[str, bytes]:
    """The files in the archive's `extra` directory, by name."""
    byte_count = sum(entry.file_size for entry in archive.infolist())
    if byte_count > MAX_UNCOMPRESSED_BYTES:
        raise ValueError(
            f"its uncompressed size is {byte_count / 2**30:.1f} GiB, "
            f"above the limit of {MAX_UNCOMPRESSED_BYTES >> 30} GiB"
        )
    # Reading every entry also verifies the checksums of the TorchScript module.
    entries = {name.partition("/extra/")[2]: archive.read(name) for name in archive.namelist()}
    if _HEADER_ENTRY not in entries:
        raise ValueError(f"it has no {_HEADER_ENTRY}")
    return entries


def _compute_reference_energies(model: PathModel) -> Array:
    """Potential energies in kJ/mol that identify the System.

    They are taken along the mean paths. In a periodic box those have no solvent, so two initial
    configurations are used instead.
    """
    problem = model.transition
    if problem.box is None:
        positions = model.mixture.evaluate_mean_paths(np.linspace(0, 1, _REFERENCE_FRAME_COUNT))
    else:
        positions = problem.initial_configurations[:2]
    return problem.dynamics.forces(positions)[0].ravel()
