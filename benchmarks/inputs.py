"""Command-line arguments, Systems and Contexts that the benchmarks share. Positions are in nm."""

import argparse
from pathlib import Path

import numpy as np
import openmm
import openmmdoob as doob
from openmm import app, unit
from openmmdoob.core.units import Array
from openmmdoob.peptide import C5, C7AX, alanine_peptide
from openmmdoob.structures.systems import build_system


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Returns a parser with the arguments that `read_inputs` requires."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "endpoints", nargs="*", type=Path, help="two structure files (default: alanine dipeptide)"
    )
    parser.add_argument("--forcefield", nargs="+", default=["amber14-all.xml"])
    return parser


def read_inputs(
    arguments: argparse.Namespace, constraints: str
) -> tuple[openmm.System, app.Topology, Array, Array]:
    """Returns the first four arguments of `doob.Transition`: system, topology, start and end."""
    if arguments.endpoints:
        topology, start, end = doob.read_ends(*arguments.endpoints)
    else:
        topology, start = alanine_peptide([C5])
        _, end = alanine_peptide([C7AX])
    return build_system(topology, arguments.forcefield, constraints), topology, start, end


def load_villin() -> tuple[app.Topology, Array]:
    """Returns the villin headpiece from OpenMM's data directory, with its solvent removed."""
    pdb = app.PDBFile(str(Path(app.__file__).with_name("data") / "test.pdb"))
    modeller = app.Modeller(pdb.topology, pdb.positions)
    modeller.delete([residue for residue in pdb.topology.residues() if len(residue) < 4])
    modeller.topology.setPeriodicBoxVectors(None)
    return modeller.topology, np.array(modeller.positions._value)


def solvate_structure(
    topology: app.Topology, positions: Array, padding: float
) -> tuple[openmm.System, app.Topology, Array]:
    """Adds a TIP3P box with `padding` in nm. The System uses amber14, PME and HBonds."""
    force_field = app.ForceField("amber14-all.xml", "amber14/tip3p.xml")
    modeller = app.Modeller(topology, [openmm.Vec3(*row) for row in positions] * unit.nanometer)
    modeller.addSolvent(force_field, padding=padding)
    system = force_field.createSystem(modeller.topology, app.PME, 0.9, app.HBonds)
    return system, modeller.topology, np.array(modeller.positions._value)


def create_context(
    system: openmm.System, integrator: openmm.Integrator, platform_name: str, thread_count: int = 1
) -> openmm.Context:
    """Creates a Context. `thread_count` applies only to the CPU platform."""
    properties = {"Threads": str(thread_count)} if platform_name == "CPU" else {}
    platform = openmm.Platform.getPlatformByName(platform_name)
    return openmm.Context(system, integrator, platform, properties)
