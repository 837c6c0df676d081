"""Converts a TransitionProblem to and from the values that a model file stores."""

from dataclasses import dataclass
from typing import Any

import openmm

from ..chemistry.topology import extract_subtopology
from ..problem.analytic import AnalyticProblem
from ..problem.base import TransitionProblem
from ..problem.endpoints import Endpoints
from ..problem.identity import MoleculeIdentity
from ..problem.molecular import MolecularProblem, SolvatedProblem
from ..problem.validation import check_system_contents
from .topology_json import deserialize_topology, serialize_topology

SYSTEM_ENTRY = "system.xml"
IMPLICIT_SOLVENT_ENTRY = "stand_in.xml"

# The field of TransitionProblem for each key of the stored settings.
_SETTING_FIELDS = {
    "temperature": "temperature",
    "friction": "friction",
    "step_size": "step_size",
    "steps": "steps",
    "end_width": "end_fluctuation",
    "force_evaluations": "force_evaluations",
    "order": "order",
    "sigma_min": "sigma_min",
}


@dataclass(frozen=True, eq=False)
class Record:
    """The contents of a model file before encoding. The keys are those in docs/formats.md.

    Attributes:
        header: JSON values.
        arrays: NumPy arrays.
        systems: keyed by archive entry. A System that the file could not store is absent on
            reading.
    """

    header: dict[str, Any]
    arrays: dict[str, Any]
    systems: dict[str, openmm.System]


def serialize_problem(problem: TransitionProblem) -> Record:
    settings = {key: getattr(problem, name) for key, name in _SETTING_FIELDS.items()}
    settings["expression"] = None
    arrays = {"pool": problem.initial_configurations}
    systems = {SYSTEM_ENTRY: problem.system}
    match problem:
        case AnalyticProblem():
            settings["expression"] = problem.expression
        case SolvatedProblem():
            arrays["box"] = problem.box
            arrays["stand_in_pool"] = problem.implicit_solvent_problem.initial_configurations
            systems[IMPLICIT_SOLVENT_ENTRY] = problem.implicit_solvent_problem.system
    header = {
        "settings": settings,
        "ends": problem.endpoints.to_json(),
        "topology": serialize_topology(problem.topology),
        "identity": {"masses": problem.identity.masses, "bonds": problem.identity.bonds},
    }
    return Record(header, arrays, systems)


def deserialize_problem(record: Record) -> TransitionProblem:
    """The inverse of `serialize_problem`. Its `system` is None if `record` has none."""
    header, settings = record.header, record.header["settings"]
    endpoints = Endpoints.from_json(header["ends"])
    topology = deserialize_topology(header["topology"])
    system = record.systems.get(SYSTEM_ENTRY)
    if system is not None:
        check_system_contents(system, topology)
    fields: dict[str, Any] = {
        **{name: settings[key] for key, name in _SETTING_FIELDS.items()},
        "system": system,
        "topology": topology,
        "identity": MoleculeIdentity(header["identity"]["masses"], header["identity"]["bonds"]),
        "endpoints": endpoints,
        "initial_configurations": record.arrays["pool"],
    }
    if settings["expression"] is not None:
        return AnalyticProblem(**fields, expression=settings["expression"])
    solute_indices = endpoints.molecule.system_indices
    if solute_indices is None:
        return MolecularProblem(**fields)
    solute_fields: dict[str, Any] = fields | {
        "system": record.systems[IMPLICIT_SOLVENT_ENTRY],
        "topology": extract_subtopology(topology, solute_indices.tolist()),
        "initial_configurations": record.arrays["stand_in_pool"],
    }
    check_system_contents(solute_fields["system"], solute_fields["topology"])
    return SolvatedProblem(**fields, implicit_solvent_problem=MolecularProblem(**solute_fields))
