"""Copies and serializes Systems, preserving the settings that OpenMM's serializer omits.

OpenMM copies and pickles through its XML serializer, which drops, for example,
`AmoebaVdwForce.useDispersionCorrection` and the periodicity of a `DrudeForce`. The settings are
found by reflection, as pairs of a getter and a setter of one scalar, so any force is covered.
"""

import copy
import inspect
import json
from functools import cache
from typing import Any
from xml.etree import ElementTree

import openmm
from openmm import unit

# The index of a force in its System, the name of a setting, and its value in OpenMM's units.
Setting = tuple[int, str, bool | int | float | str]
# An attribute of the root element, which OpenMM ignores.
_SETTINGS_ATTRIBUTE = "doobSettings"
# The forces of the standard force fields. Tests show that OpenMM copies them exactly, so their
# copies are not verified at run time.
STANDARD_FORCE_TYPES = (
    openmm.HarmonicBondForce,
    openmm.HarmonicAngleForce,
    openmm.PeriodicTorsionForce,
    openmm.RBTorsionForce,
    openmm.CMAPTorsionForce,
    openmm.CustomExternalForce,
    openmm.CustomBondForce,
    openmm.CustomAngleForce,
    openmm.CustomTorsionForce,
    openmm.NonbondedForce,
    openmm.CustomNonbondedForce,
    openmm.GBSAOBCForce,
    openmm.CustomGBForce,
    openmm.CMMotionRemover,
    openmm.MonteCarloBarostat,
    openmm.MonteCarloAnisotropicBarostat,
    openmm.MonteCarloMembraneBarostat,
)


class LosslessSystem(openmm.System):
    """A System whose copies and pickles keep every setting of its forces."""

    def __copy__(self) -> "LosslessSystem":
        return copy_system(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return deserialize_system, (serialize_system(self),)


def copy_system(system: openmm.System) -> LosslessSystem:
    duplicate = openmm.System.__copy__(system)
    _apply_settings(duplicate, _find_lost_settings(system, duplicate))
    duplicate.__class__ = LosslessSystem
    return duplicate


def copy_force(force: openmm.Force) -> openmm.Force:
    duplicate = copy.deepcopy(force)
    _apply_settings(duplicate, _find_lost_settings(force, duplicate))
    return duplicate


def serialize_system(system: openmm.System) -> str:
    """OpenMM's XML, with an additional attribute if a setting would otherwise be lost."""
    xml = openmm.XmlSerializer.serialize(system)
    if has_only_standard_forces(system):
        return xml
    settings = _find_lost_settings(system, openmm.XmlSerializer.deserializeSystem(xml))
    if not settings:
        return xml
    root = ElementTree.fromstring(xml)
    root.set(_SETTINGS_ATTRIBUTE, json.dumps(settings))
    return ElementTree.tostring(root, encoding="unicode")


def deserialize_system(xml: str) -> LosslessSystem:
    system = openmm.XmlSerializer.deserializeSystem(xml)
    if _SETTINGS_ATTRIBUTE in xml:
        settings = ElementTree.fromstring(xml).get(_SETTINGS_ATTRIBUTE, "[]")
        _apply_settings(system, json.loads(settings))
    system.__class__ = LosslessSystem
    return system


def has_only_standard_forces(system: openmm.System) -> bool:
    return all(isinstance(force, STANDARD_FORCE_TYPES) for force in system.getForces())


def _list_forces(parent: openmm.System | openmm.Force) -> list[openmm.Force]:
    """Omits forces nested in a CustomCVForce or ATMForce, since OpenMM evaluates their copies."""
    return parent.getForces() if isinstance(parent, openmm.System) else [parent]


def _find_lost_settings(
    original: openmm.System | openmm.Force, duplicate: openmm.System | openmm.Force
) -> list[Setting]:
    settings: list[Setting] = []
    pairs = zip(_list_forces(original), _list_forces(duplicate), strict=True)
    for index, (source, target) in enumerate(pairs):
        for name, getter in _find_getters(target.__class__).items():
            value = _read_scalar(source, getter)
            if value is not None and value != _read_scalar(target, getter):
                settings.append((index, name, value))
    return settings


def _apply_settings(parent: openmm.System | openmm.Force, settings: list[Setting]) -> None:
    forces = _list_forces(parent)
    for index, name, value in settings:
        force = forces[index]
        if name not in _find_getters(force.__class__):
            raise ValueError(f"{type(force).__name__} has no setting {name!r}")
        getattr(force, f"set{name}")(value)


def _read_scalar(force: openmm.Force, getter: str) -> bool | int | float | str | None:
    value = getattr(force, getter)()
    value = value._value if isinstance(value, unit.Quantity) else value
    return value if isinstance(value, bool | int | float | str) else None


@cache
def _find_getters(force_type: type) -> dict[str, str]:
    """For each method set<name>(value), the getter without arguments that matches it."""
    getters = {}
    for setter in dir(force_type):
        name = setter.removeprefix("set")
        if name != setter and _has_argument_count(force_type, setter, 1):
            # setUsesPeriodicBoundaryConditions pairs with usesPeriodicBoundaryConditions.
            for getter in (f"get{name}", name[:1].lower() + name[1:]):
                if _has_argument_count(force_type, getter, 0):
                    getters[name] = getter
    return getters


def _has_argument_count(force_type: type, method_name: str, argument_count: int) -> bool:
    """False for an overloaded method, which SWIG declares with *args."""
    method = getattr(force_type, method_name, None)
    return (
        inspect.isfunction(method)
        and method.__code__.co_argcount == 1 + argument_count
        and not method.__code__.co_flags & inspect.CO_VARARGS
    )
