"""Converts OpenMM's generalized Born forces to the tables of `cuda/Born.h`."""

import re
from typing import Any

import numpy as np
import openmm
from openmm.app.internal import customgbforces as amber

from ..core.units import Array
from .nonbonded import COULOMB_CONSTANT
from .tables import Tables, create_table, read_rows

# Constants of the models, as they appear in OpenMM's expressions.
_ROUNDED_COULOMB_CONSTANT = 138.935485  # kJ nm/(mol e²)
_ACE_SURFACE_TENSION = 28.3919551  # kJ/mol/nm², including the factor 4π
_SOLVENT_PROBE_RADIUS = 0.14  # nm
_OBC_DIELECTRIC_OFFSET = 0.009  # nm
# GBSAOBCForce has a term for an atom that is entirely inside another, which the kernels omit. A
# force is supported if that term applies only below this distance in nm, as with standard radii.
_MAX_ENCLOSURE_DISTANCE = 0.07
_ATOM_REAL_FIELDS = (
    "charge radius offsetRadius scaledRadius linearCoefficient alpha beta gamma surfaceCoefficient"
)
_SOLVENT_REAL_FIELDS = "soluteCoefficient solventCoefficient kappa farFieldDistance maxNeckCutoff"

# (linearCoefficient, α, β, γ) in the Born radius formula. None if α, β and γ are per-atom values.
_RescalingCoefficients = tuple[float, ...] | None
_RESCALING_COEFFICIENTS: dict[Any, _RescalingCoefficients] = {
    amber.GBSAHCTForce: (1, 0, 0, 0),
    amber.GBSAOBC1Force: (0, 0.8, 0.0, 2.909125),
    amber.GBSAOBC2Force: (0, 1.0, 0.8, 4.85),
    amber.GBSAGBnForce: (0, 1.09511284, 1.907992938, 2.50798245),
    amber.GBSAGBn2Force: None,
}


def read_custom_gb_force(force: openmm.CustomGBForce) -> Tables | None:
    """The tables of `force`, or None unless its expressions equal those of an OpenMM model."""
    if force.getNonbondedMethod() != force.NoCutoff or force.getNumGlobalParameters():
        return None
    definition = _read_definition(force)
    constants = {
        name: float(value)
        for name, value in re.findall(r"(\w+)=(\d[\d.]*(?:e-?\d+)?) *(?=;|')", repr(definition))
    }
    settings = {
        name: constants.get(name) for name in ("solventDielectric", "soluteDielectric", "kappa")
    }
    if None in settings.values():
        return None
    for model_type, coefficients in _RESCALING_COEFFICIENTS.items():
        for surface_model, surface_tension in (("ACE", _ACE_SURFACE_TENSION), (None, 0)):
            reference_force = model_type(SA=surface_model, **settings)
            reference_force.addParticle([0, 0.15, 1] + ([] if coefficients else [1, 1, 1]))
            reference_force.finalize()
            if _read_definition(reference_force) == definition:
                return _read_model_tables(force, coefficients, constants, surface_tension)
    return None


def read_obc_force(force: openmm.GBSAOBCForce) -> Tables | None:
    """The tables of `force`, or None if the fused kernels do not support it."""
    if force.getNonbondedMethod() != force.NoCutoff:
        return None
    surface_tension = 4 * np.pi * force.getSurfaceAreaEnergy()._value
    coefficients = _RESCALING_COEFFICIENTS[amber.GBSAOBC2Force] or ()
    rows = []
    for charge, radius, scale in read_rows(force.getParticleParameters, force.getNumParticles()):
        offset_radius = radius - _OBC_DIELECTRIC_OFFSET
        radii = radius, offset_radius, scale * offset_radius
        surface_coefficient = _compute_surface_coefficient(radius, surface_tension)
        rows.append((0, charge, *radii, *coefficients, surface_coefficient))
    if not rows:
        return None
    atoms = create_table(rows, "neckType", _ATOM_REAL_FIELDS)
    if atoms["scaledRadius"].max() - atoms["offsetRadius"].min() > _MAX_ENCLOSURE_DISTANCE:
        return None
    solvent = _create_solvent_table(
        atoms,
        solute_coefficient=COULOMB_CONSTANT / force.getSoluteDielectric(),
        solvent_coefficient=COULOMB_CONSTANT / force.getSolventDielectric(),
    )
    return {"born_atoms": atoms, "solvent": solvent}


def _read_definition(force: openmm.CustomGBForce) -> list[Any]:
    """The parameter names, function names and expressions, which identify the model."""
    return [
        [getter(i) for i in range(count)]
        for getter, count in (
            (force.getPerParticleParameterName, force.getNumPerParticleParameters()),
            (force.getTabulatedFunctionName, force.getNumTabulatedFunctions()),
            (force.getComputedValueParameters, force.getNumComputedValues()),
            (force.getEnergyTermParameters, force.getNumEnergyTerms()),
        )
    ]


def _read_model_tables(
    force: openmm.CustomGBForce,
    coefficients: _RescalingCoefficients,
    constants: dict[str, float],
    surface_tension: float,
) -> Tables | None:
    """`constants` has the numeric definitions in the expressions of `force`, by name."""
    has_necks = force.getNumTabulatedFunctions() > 0
    rows = []
    for i in range(force.getNumParticles()):
        charge, offset_radius, scaled_radius, *model_parameters = force.getParticleParameters(i)
        neck_type = round(model_parameters[-1]) if has_necks else 0
        radius = offset_radius + constants["offset"]
        radii = radius, offset_radius, scaled_radius
        atom_coefficients = coefficients or (0, *model_parameters[:3])
        surface_coefficient = _compute_surface_coefficient(radius, surface_tension)
        rows.append((neck_type, charge, *radii, *atom_coefficients, surface_coefficient))
    atoms = create_table(rows, "neckType", _ATOM_REAL_FIELDS)
    necks = _read_neck_table(force, atoms, constants) if has_necks else None
    if has_necks and necks is None:
        return None
    solvent = _create_solvent_table(
        atoms,
        solute_coefficient=_ROUNDED_COULOMB_CONSTANT / constants["soluteDielectric"],
        solvent_coefficient=_ROUNDED_COULOMB_CONSTANT / constants["solventDielectric"],
        kappa=constants["kappa"],
        necks=necks,
    )
    tables = {"born_atoms": atoms, "solvent": solvent}
    return tables if necks is None else tables | {"necks": necks}


def _read_neck_table(
    force: openmm.CustomGBForce, atoms: Array, constants: dict[str, float]
) -> Array | None:
    """The GBn neck corrections, with shape (types, types).

    Returns None if a neck type is out of range, or if atoms of one type have different radii.
    """
    type_count, _, peak_distances = force.getTabulatedFunction(0).getFunctionParameters()
    unscaled_values = force.getTabulatedFunction(1).getFunctionParameters()[2]
    peak_values = constants["neckScale"] * np.array(unscaled_values)
    neck_types = atoms["neckType"]
    if neck_types.min() < 0 or neck_types.max() >= type_count:
        return None
    type_radii = np.zeros(type_count)
    type_radii[neck_types] = atoms["radius"]
    if not np.array_equal(type_radii[neck_types], atoms["radius"]):
        return None
    cutoffs = (type_radii[:, None] + type_radii + constants["neckCut"]).ravel()
    rows = zip(peak_distances, peak_values, cutoffs, strict=True)
    return create_table(rows, "", "peakDistance peakValue cutoff").reshape(type_count, type_count)


def _compute_surface_coefficient(radius: float, surface_tension: float) -> float:
    """The ACE surface energy of an atom, multiplied by the sixth power of its Born radius."""
    return surface_tension * (radius + _SOLVENT_PROBE_RADIUS) ** 2 * radius**6


def _create_solvent_table(
    atoms: Array,
    solute_coefficient: float,
    solvent_coefficient: float,
    kappa: float = 0,
    necks: Array | None = None,
) -> Array:
    max_scaled_radius = np.abs(atoms["scaledRadius"]).max(initial=0)
    max_offset_radius = np.abs(atoms["offsetRadius"]).max(initial=0)
    far_field_distance = max(3 * max_scaled_radius, max_scaled_radius + max_offset_radius)
    neck_type_count = 0 if necks is None else len(necks)
    max_neck_cutoff = 0 if necks is None else necks["cutoff"].max()
    coefficients = solute_coefficient, solvent_coefficient, kappa
    row = neck_type_count, *coefficients, far_field_distance, max_neck_cutoff
    return create_table([row], "neckTypeCount", _SOLVENT_REAL_FIELDS)
