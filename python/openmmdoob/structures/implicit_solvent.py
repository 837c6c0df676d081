"""The generalized Born models, and the choice of one from the radii of an Amber prmtop file."""

import re
from typing import Any, NamedTuple

import numpy as np
import openmm
from openmm import app
from openmm.app.internal import customgbforces

from ..core.errors import InputError

VACUUM, DEFAULT_MODEL = "none", "GBn2"
_FORCE_CLASSES = {
    "GBn2": customgbforces.GBSAGBn2Force,
    "OBC2": customgbforces.GBSAOBC2Force,
    "HCT": customgbforces.GBSAHCTForce,
    "GBn": customgbforces.GBSAGBnForce,
    "OBC1": customgbforces.GBSAOBC1Force,
}
# The model that each of Amber's radius sets was parameterized for.
_MODELS_BY_RADIUS_SET = {
    "mbondi3": "GBn2",
    "mbondi2": "OBC2",
    "mbondi": "HCT",
    "amber6": "HCT",
    "bondi": "GBn",
}
# In Å: the range of the neck tables of GBn and GBn2.
_MIN_NECK_RADIUS, _MAX_NECK_RADIUS = 1.0, 2.0


class _Radii(NamedTuple):
    """`values` are in Å. `name` is empty if the file has no RADIUS_SET."""

    name: str
    values: Any


def get_force_field_file(model: str) -> str:
    return f"implicit/{model.lower()}.xml"


def choose_amber_model(prmtop: app.AmberPrmtopFile, requested: str | None) -> str:
    """The requested model if it can use the file's radii, or by default the one fitted to them."""
    if requested == VACUUM:
        return VACUUM
    radii = _read_radii(prmtop)
    model = requested or _MODELS_BY_RADIUS_SET.get(radii.name)
    if model is None and radii.name:
        raise InputError(
            f"no implicit solvent is known for the prmtop file's radius set {radii.name!r}. "
            "Choose one with --implicit-solvent"
        )
    model = model or _identify_model(prmtop.topology, radii)
    min_radius, max_radius = radii.values.min(), radii.values.max()
    if (
        model in ("GBn", "GBn2")
        and not _MIN_NECK_RADIUS <= min_radius <= max_radius <= _MAX_NECK_RADIUS
    ):
        raise InputError(
            f"{model} needs radii from {_MIN_NECK_RADIUS:g} to {_MAX_NECK_RADIUS:g} Å, but the "
            f"prmtop file's {radii.name or 'unnamed'} radii range from {min_radius:g} to "
            f"{max_radius:g} Å. Use --implicit-solvent HCT, OBC1 or OBC2, or write the file with "
            "mbondi3 radii"
        )
    return model


def _read_radii(prmtop: app.AmberPrmtopFile) -> _Radii:
    sections = prmtop._prmtop._raw_data  # OpenMM has no public accessor
    values = np.array(sections.get("RADII", []), float)
    if not values.any():
        raise InputError(
            "the prmtop file has no Born radii. Write it with radii, or use --implicit-solvent none"
        )
    # For example, "H(N)-modified Bondi radii (mbondi2)".
    description = "".join(sections.get("RADIUS_SET", [])).strip().lower()
    match = re.search(r"\((\w+)\)$", description)
    return _Radii(match[1] if match else description, values)


def _identify_model(topology: app.Topology, radii: _Radii) -> str:
    """The model whose standard radii the file has, or else the default."""
    for model, force_class in _FORCE_CLASSES.items():
        standard = 10 * np.array(force_class.getStandardParameters(topology))[:, 0]
        if np.allclose(standard, radii.values, atol=1e-3):
            return model
    return DEFAULT_MODEL


def add_born_force(system: openmm.System, topology: app.Topology, model: str) -> None:
    """With the model's standard radii and a surface term, as OpenMM's force field files add it."""
    nonbonded = next(f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
    force = _FORCE_CLASSES[model](SA="ACE")
    for i, parameters in enumerate(force.getStandardParameters(topology)):
        force.addParticle([nonbonded.getParticleParameters(i)[0], *parameters])
    force.finalize()
    system.addForce(force)
