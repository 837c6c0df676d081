"""Reads a CHARMM psf file with its parameter files, as CHARMM-GUI writes them."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from openmm import app, unit

from ..core.errors import InputError
from .formats import check_file_size, read_text

# CHARMM-GUI writes this list beside the psf file.
_PARAMETER_LIST = "toppar.str"
_PARAMETER_SUFFIXES = (".rtf", ".top", ".prm", ".par", ".str", ".inp")
# A line that names another parameter file: alone for OpenMM, or in a CHARMM command.
_FILE_REFERENCE = re.compile(
    r"^[ \t]*(?:(?:open|read)[ \t].*[ \t]name[ \t]+|stream[ \t]+)?"
    r"\"?([^\s!*\"]+\.(?:rtf|top|prm|par|str|inp))\"?[ \t]*(?:!.*)?$",
    re.IGNORECASE | re.MULTILINE,
)
# In daltons. Lone pairs and Drude particles are lighter, and repartitioned hydrogens are in range.
_MIN_HYDROGEN_MASS, _MAX_HYDROGEN_MASS = 0.9, 4.1


@dataclass(frozen=True)
class CharmmFiles:
    """`parameter_set` is None if the psf file is used only for its atoms and bonds."""

    psf: app.CharmmPsfFile
    parameter_set: app.CharmmParameterSet | None

    @property
    def topology(self) -> app.Topology:
        return self.psf.topology


def read_charmm_files(path: Path, parameter_paths: Sequence[Path]) -> CharmmFiles:
    try:
        psf = app.CharmmPsfFile(str(path))
    except Exception as error:  # the parser raises many types
        raise InputError(f"{path} cannot be read as a CHARMM psf file ({error})") from error
    parameter_set = _read_parameter_set(parameter_paths) if parameter_paths else None
    if parameter_set is not None:
        try:
            psf.loadParameters(parameter_set)
        except Exception as error:  # OpenMM's CharmmError, or a KeyError
            raise InputError(
                f"the parameter files do not cover {path}: {error}. Add the missing file to "
                "--parameters"
            ) from error
    _correct_elements(psf)
    return CharmmFiles(psf, parameter_set)


def find_parameter_list(psf_path: Path) -> list[Path]:
    return [path for path in [psf_path.with_name(_PARAMETER_LIST)] if path.is_file()]


def _read_parameter_set(paths: Sequence[Path]) -> app.CharmmParameterSet:
    files = list(dict.fromkeys(file for path in paths for file in _expand_parameter_path(path)))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the standard CHARMM files redefine types
            return app.CharmmParameterSet(*map(str, files))
    except Exception as error:  # the parser raises many types
        names = ", ".join(map(str, paths))
        raise InputError(f"{names} cannot be read as CHARMM parameters ({error})") from error


def _expand_parameter_path(path: Path) -> Iterator[Path]:
    """A file, the files of a directory, or those that a list such as toppar.str names."""
    if path.is_dir():
        yield from sorted(file for file in path.iterdir() if file.suffix in _PARAMETER_SUFFIXES)
        return
    check_file_size(path)
    text = read_text(path)
    has_parameters = re.search(r"^\s*(MASS|RESI|BONDS?|NONBONDED|NBFIX)\b", text, re.I | re.M)
    if has_parameters or not (names := _FILE_REFERENCE.findall(text)):
        yield path
        return
    for name in names:
        if not (file := path.parent / name).is_file():
            raise InputError(f"{path} lists {name}, but {file} does not exist")
        yield file


def _correct_elements(psf: app.CharmmPsfFile) -> None:
    """OpenMM gives lone pairs an element, and misreads masses after hydrogen repartitioning."""
    atoms = list(psf.topology.atoms())
    masses = [float(unit.Quantity(atom.mass)._value) for atom in psf.atom_list]
    hydrogens = {
        atom.index
        for atom in atoms
        if _MIN_HYDROGEN_MASS < masses[atom.index] < _MAX_HYDROGEN_MASS
        and atom.name.lstrip("0123456789").startswith("H")
        and len(atom.residue) > 1
    }
    for bond in psf.topology.bonds():
        for hydrogen, parent in (bond, bond[::-1]):
            if hydrogen.index in hydrogens and parent.index not in hydrogens:
                masses[parent.index] += masses[hydrogen.index] - 1.008
    for atom, record in zip(atoms, psf.atom_list, strict=True):
        if masses[atom.index] < _MIN_HYDROGEN_MASS:
            atom.element = None
        elif atom.index in hydrogens:
            atom.element = app.element.hydrogen
        elif record.type is None or not record.type.atomic_number:
            atom.element = app.Element.getByMass(masses[atom.index])
