"""Converts a model to the dict from which the native module creates an integrator."""

import json
from typing import Any

from openmm import app

from ..chemistry.topology import describe_atom
from ..core.units import Array
from ..model.guide import compute_solvent_gain
from ..model.model import PathModel


def create_integrator_control(model: PathModel, kind: str, noisy: bool) -> dict[str, Any]:
    """Returns the controls of all channels, the endpoints, and the solute's atoms and bonds."""
    problem = model.transition
    channels = [
        model.create_control(index, kind, noisy) | {"weight": weight}
        for index, weight in enumerate(model.channel_weights)
    ]
    atoms = zip(problem.solute_problem.topology.atoms(), problem.identity.masses, strict=True)
    control: dict[str, Any] = channels[0] | {
        "duration": problem.duration,
        "order": problem.order,
        "uses_alignment": problem.endpoints.molecule.is_floating,
        "solute": [_create_atom_record(atom, mass) for atom, mass in atoms],
        "bonds": problem.identity.bonds,
        "endpoints_json": json.dumps(problem.endpoints.to_json()),
        "channels": channels,
    }
    if "feedback_law" in control:  # a linear feedback law has no spanning tree and no solvent gain
        return control
    control["ancestors"], control["max_edge_length"] = model.spanning_tree
    for index, channel in enumerate(channels):
        channel["solvent_position_gain"] = _compute_added_gain(model, index, control["atoms"])
    return control


def _compute_added_gain(model: PathModel, channel: int, atoms: Array) -> float:
    """Returns the position gain, in 1/ps², that the integrator adds if its System has solvent."""
    if model.transition.box is not None:  # the gains were already tuned in explicit solvent
        return 0.0
    path = model.mixture.get_path_coefficients(channel)[:, atoms]
    return compute_solvent_gain(model.transition, path, atoms)


def _create_atom_record(atom: app.Atom, mass: float) -> tuple[str, str, float, float]:
    """Returns the atom's description, element symbol, element mass and particle `mass`, in Da."""
    if atom.element is None:
        return describe_atom(atom), "", 0.0, mass
    return describe_atom(atom), atom.element.symbol, atom.element.mass._value, mass
