"""Converts the molecular arguments of `doob train` to a System and two endpoints."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openmm
from openmm import app
from openmmdoob_arguments import DEFAULT_CONSTRAINTS

from ..chemistry.periodic_images import get_box, set_box
from ..chemistry.selections import find_solute, resolve_selection
from ..chemistry.topology import is_water
from ..core.errors import InputError
from ..core.units import Array
from ..potentials.system_properties import read_box
from ..structures import boxes, charmm, systems
from ..structures.endpoints import read_ends
from ..structures.implicit_solvent import VACUUM
from ..structures.residues import split_residues
from ..structures.structure import Structure

_BOX_TOLERANCE_NM = 0.002  # covers the rounding of the cell in a file


@dataclass(frozen=True)
class MolecularInput:
    """A System and its endpoints.

    Attributes:
        description: the source of the System's parameters.
        new_indices: if residues were split, the new index of each atom of `read_ends`.
        solute: the `--solute` selection, as indices if residues were split.
    """

    system: openmm.System
    topology: app.Topology
    start: Array
    end: Array
    description: str
    solute: str | list[int] | None
    new_indices: list[int] | None = None


def read_molecular_input(arguments: Namespace) -> MolecularInput:
    """Reads the endpoints in nm, and reads or builds the System."""
    parameters = _read_parameters(arguments)
    system = arguments.system and systems.read_system(arguments.system)
    box = _find_separate_box(parameters, arguments, system) if parameters else None
    if parameters and box is not None:
        set_box(parameters.topology, box)
    topology, start, end = read_ends(
        arguments.start_file,
        arguments.end_file,
        parameters and parameters.topology,
        solute=arguments.solute,
        system=system,
    )
    if box is not None and (topology_box := get_box(topology)) is not None:
        if arguments.box and not np.allclose(box, topology_box, atol=_BOX_TOLERANCE_NM):
            raise InputError(
                f"--box {' '.join(arguments.box)} differs from the box in {arguments.start_file}"
            )
        boxes.check_box_fit(Structure(topology, start))
    if system:
        return MolecularInput(system, topology, start, end, str(arguments.system), arguments.solute)
    if arguments.implicit_solvent not in (None, VACUUM) and get_box(topology) is not None:
        raise InputError(
            f"--implicit-solvent {arguments.implicit_solvent} is incompatible with "
            f"{arguments.start_file}, which is in a periodic box"
        )
    if parameters is None or arguments.forcefield:
        return _apply_force_field(arguments, Structure(topology, start), end)
    constraints = arguments.constraints or DEFAULT_CONSTRAINTS
    model = systems.choose_implicit_solvent(parameters, topology, arguments.implicit_solvent)
    system = systems.create_system(parameters, topology, constraints, model)
    sources = [str(arguments.topology)] + ([] if model == VACUUM else [model])
    description = _describe_system(sources, systems.get_cutoff(topology, parameters), constraints)
    return MolecularInput(system, topology, start, end, description, arguments.solute)


def _read_parameters(arguments: Namespace) -> systems.Parameters | None:
    path, parameter_paths = arguments.topology, arguments.parameters or []
    is_psf = path is not None and systems.is_psf_file(path)
    if parameter_paths and not is_psf:
        raise InputError("--parameters needs a CHARMM psf file as --topology")
    if path is None:
        if arguments.box:
            raise InputError("--box needs --topology")
        return None
    if is_psf and not (parameter_paths or arguments.system or arguments.forcefield):
        parameter_paths = charmm.find_parameter_list(path)
        if not parameter_paths:
            raise InputError(
                f"{path} contains no parameters, and its directory has no toppar.str. Give the "
                "CHARMM parameter files with --parameters"
            )
    return systems.read_parameters(path, parameter_paths)


def _find_separate_box(
    parameters: systems.Parameters, arguments: Namespace, system: openmm.System | None
) -> Array | None:
    """CHARMM's psf and crd files have no box, so it comes from an option or another file."""
    if arguments.box:
        return _parse_box(arguments.box)
    if not isinstance(parameters, charmm.CharmmFiles):
        return None
    if system is not None:
        return read_box(system) if system.usesPeriodicBoundaryConditions() else None
    has_water = any(map(is_water, parameters.topology.residues()))
    return boxes.find_box(arguments.topology) if has_water else None


def _parse_box(tokens: list[str]) -> Array:
    try:
        values = [float(token) for token in tokens]
    except ValueError:
        if len(tokens) == 1:
            return boxes.read_box(Path(tokens[0]))
        raise InputError(f"--box must be numbers or one file, not {' '.join(tokens)!r}") from None
    return boxes.compute_box(values)


def _apply_force_field(arguments: Namespace, start: Structure, end: Array) -> MolecularInput:
    """Builds the System. A peptide or a CHARMM-capped residue without a template is split."""
    topology, constraints = start.topology, arguments.constraints or DEFAULT_CONSTRAINTS
    if arguments.forcefield:
        files = systems.add_solvent_file(arguments.forcefield, arguments.implicit_solvent)
    else:
        files = systems.choose_default_force_field(topology, arguments.implicit_solvent)
    description = _describe_system(files, systems.get_cutoff(topology), constraints)
    try:
        system = systems.build_system(topology, files, constraints)
        return MolecularInput(system, topology, start.positions, end, description, arguments.solute)
    except systems.MissingTemplateError as error:
        split_start, order = split_residues(start, set(error.residues))
        if split_start.topology.getNumResidues() == topology.getNumResidues():
            raise
    system = systems.build_system(split_start.topology, files, constraints)
    selection, new_indices = resolve_selection(arguments.solute, topology), np.argsort(order)
    # In a periodic box, `end` has only the solute's atoms.
    is_end_complete = len(end) == len(order)
    end_atoms = np.arange(len(order)) if is_end_complete else find_solute(topology, selection)
    description += ", with residues split to match its templates"
    if order != sorted(order):
        description += " and atoms reordered by residue"
    return MolecularInput(
        system=system,
        topology=split_start.topology,
        start=split_start.positions,
        end=end[np.argsort(new_indices[end_atoms])],
        description=description,
        solute=None if selection is None else new_indices[selection].tolist(),
        new_indices=new_indices.tolist(),
    )


def _describe_system(sources: list[str], cutoff: float | None, constraints: str) -> str:
    method = f"PME with a cutoff of {cutoff} nm" if cutoff else "no cutoff"
    return f"{' + '.join(sources)}, {method}, constraints: {constraints}"
