"""Builds or reads the System for a structure."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import openmm
from openmm import app

from ..chemistry.periodic_images import get_box
from ..chemistry.topology import describe_residue, is_water
from ..core.errors import InputError
from .charmm import CharmmFiles, read_charmm_files
from .formats import check_file_size, read_text
from .implicit_solvent import (
    DEFAULT_MODEL,
    VACUUM,
    add_born_force,
    choose_amber_model,
    get_force_field_file,
)
from .ions import check_ion_charges, choose_amber_templates
from .structure import MIN_SOLVENT_MOLECULES

PROTEIN_FILE, WATER_FILE = "amber14-all.xml", "amber14/tip3p.xml"
# In nm. CHARMM's force fields are parameterized with a longer cutoff and a switching function.
_CUTOFF, _CHARMM_CUTOFF, _CHARMM_SWITCH_WIDTH = 0.9, 1.2, 0.2
# The largest cutoff, as a fraction of the smallest box height.
_MAX_CUTOFF_FRACTION = 0.48

Parameters: TypeAlias = app.AmberPrmtopFile | app.GromacsTopFile | CharmmFiles


def choose_default_force_field(
    topology: app.Topology, implicit_solvent: str | None = None
) -> list[str]:
    if topology.getPeriodicBoxVectors() is not None:
        return [PROTEIN_FILE, WATER_FILE]
    # The water model's file has the ions.
    needs_water = any(len(residue) == 1 or is_water(residue) for residue in topology.residues())
    files = [PROTEIN_FILE, WATER_FILE] if needs_water else [PROTEIN_FILE]
    return add_solvent_file(files, implicit_solvent or DEFAULT_MODEL)


def add_solvent_file(files: list[str], implicit_solvent: str | None) -> list[str]:
    if implicit_solvent is None:
        return files
    for file in files:
        if Path(file).parent.name == "implicit" or file.endswith(("_obc.xml", "_gk.xml")):
            raise InputError(
                f"--implicit-solvent is incompatible with {file}, an implicit solvent model"
            )
    return files if implicit_solvent == VACUUM else [*files, get_force_field_file(implicit_solvent)]


def get_cutoff(topology: app.Topology, parameters: Parameters | None = None) -> float | None:
    """The PME cutoff in nm, or None without a box."""
    if (box := get_box(topology)) is None:
        return None
    cutoff = _CHARMM_CUTOFF if isinstance(parameters, CharmmFiles) else _CUTOFF
    return round(min(cutoff, _MAX_CUTOFF_FRACTION * float(box.diagonal().min())), 2)


def load_force_field(files: list[str]) -> app.ForceField:
    try:
        return app.ForceField(*files)
    except Exception as error:  # OpenMM raises the base class
        raise InputError(f"cannot read the force field: {error}") from error


class MissingTemplateError(InputError):
    """The force field has no template for `residues`."""

    residues: Sequence[app.Residue] = ()


def build_system(topology: app.Topology, files: list[str], constraints: str) -> openmm.System:
    """Applies the force field `files`, with PME if `topology` has a box and otherwise no cutoff."""
    force_field = load_force_field(files)
    templates = choose_amber_templates(topology) if WATER_FILE in files else {}
    options = _get_system_options(get_cutoff(topology), constraints)
    try:
        system = force_field.createSystem(topology, residueTemplates=templates, **options)
    except Exception as error:
        if "No template found" not in str(error):
            raise InputError(f"cannot build the System. OpenMM reports: {error}") from error
        residues = force_field.getUnmatchedResidues(topology, templates)
        template_error = MissingTemplateError(
            f"{' + '.join(files)} has no template for {describe_residue(residues[0])}. "
            f"OpenMM reports: {error}"
        )
        template_error.residues = residues
        raise template_error from error
    check_ion_charges(topology, system)
    return system


def is_psf_file(path: Path) -> bool:
    return read_text(path).lstrip().startswith("PSF")


def read_parameters(path: Path, parameter_paths: Sequence[Path] = ()) -> Parameters:
    """An Amber prmtop file, a GROMACS top file, or a CHARMM psf file with its parameter files."""
    check_file_size(path)
    if is_psf_file(path):
        return read_charmm_files(path, parameter_paths)
    is_amber = "%FLAG" in read_text(path)
    try:
        file = (app.AmberPrmtopFile if is_amber else app.GromacsTopFile)(str(path))
    except Exception as error:  # the parsers raise many types
        format_name = "an Amber prmtop" if is_amber else "a GROMACS top"
        raise InputError(f"{path} cannot be read as {format_name} file ({error})") from error
    if not file.topology.getNumAtoms():
        raise InputError(f"{path} is not an Amber prmtop, GROMACS top or CHARMM psf file")
    return file


def choose_implicit_solvent(
    parameters: Parameters, topology: app.Topology, requested: str | None
) -> str:
    """By default, the model of a prmtop file's radii, GBn2 for CHARMM, and none for GROMACS."""
    if get_box(topology) is not None:
        return VACUUM
    water_count = sum(map(is_water, topology.residues()))
    if requested is None and water_count >= MIN_SOLVENT_MOLECULES:
        raise InputError(
            f"the topology has {water_count:,} waters, but no file gives a box. Give it with "
            "--box, or simulate a droplet with --implicit-solvent none"
        )
    if isinstance(parameters, app.AmberPrmtopFile):
        return choose_amber_model(parameters, requested)
    return requested or (DEFAULT_MODEL if isinstance(parameters, CharmmFiles) else VACUUM)


def create_system(
    parameters: Parameters, topology: app.Topology, constraints: str, implicit_solvent: str
) -> openmm.System:
    """Creates a System from the parameters of a topology file, in the box of `topology`."""
    cutoff = get_cutoff(topology, parameters)
    options = _get_system_options(cutoff, constraints)
    parameters.topology.setPeriodicBoxVectors(topology.getPeriodicBoxVectors())
    try:
        if isinstance(parameters, app.AmberPrmtopFile):
            model = None if implicit_solvent == VACUUM else getattr(app, implicit_solvent)
            return parameters.createSystem(implicitSolvent=model, **options)
        if isinstance(parameters, CharmmFiles):
            parameters.psf.box_vectors = topology.getPeriodicBoxVectors()
            if cutoff:
                options["switchDistance"] = cutoff - _CHARMM_SWITCH_WIDTH
            system = parameters.psf.createSystem(
                parameters.parameter_set, flexibleConstraints=False, **options
            )
        else:
            system = parameters.createSystem(**options)
        if implicit_solvent != VACUUM:
            add_born_force(system, topology, implicit_solvent)
    except Exception as error:  # OpenMM raises the base class
        raise InputError(f"cannot build the System. OpenMM reports: {error}") from error
    return system


def read_system(path: Path) -> openmm.System:
    text = read_text(path)
    try:
        system = openmm.XmlSerializer.deserialize(text)
    except (ValueError, openmm.OpenMMException) as error:
        raise InputError(f"{path} is not a serialised OpenMM System: {error}") from error
    if not isinstance(system, openmm.System):
        raise InputError(f"{path} contains an OpenMM {type(system).__name__}, not a System")
    return system


def _get_system_options(cutoff: float | None, constraints: str) -> dict[str, Any]:
    options = {"constraints": None if constraints == "None" else getattr(app, constraints)}
    if cutoff:
        return options | {"nonbondedMethod": app.PME, "nonbondedCutoff": cutoff}
    return options | {"nonbondedMethod": app.NoCutoff}
