"""Serializes a System as XML that can be deserialized without running any code."""

from xml.etree import ElementTree

import openmm

from ..potentials.serialization import deserialize_system, serialize_system
from ..potentials.verification import is_copyable


def encode_system(system: openmm.System) -> bytes | None:
    """Returns None if a force in `system` runs code, or is changed by serialization."""
    if not is_copyable(system):
        return None
    xml = serialize_system(system).encode()
    return None if _find_unsafe_types(ElementTree.fromstring(xml)) else xml


def decode_system(xml: bytes) -> openmm.System:
    """Raises a ValueError if deserializing `xml` could run code."""
    root = ElementTree.fromstring(xml)
    if unsafe_types := _find_unsafe_types(root):
        raise ValueError(f"the System has a {unsafe_types[0]}, which could run code")
    # OpenMM receives the validated tree, because its parser might interpret `xml` differently.
    return deserialize_system(ElementTree.tostring(root, encoding="unicode"))


def _find_unsafe_types(root: ElementTree.Element) -> list[str]:
    """The serialized classes that come from a plugin, such as TorchForce, or contain a pickle."""
    # A `type` attribute can also be an integer, or the displacement type of an ATMForce particle.
    displacements = {
        particle
        for particle in root.iterfind(".//*[@type='ATMForce']/Particles/Particle")
        if particle.get("type") in ("fixed", "offset")
    }
    names = {element.get("type", "0") for element in root.iter() if element not in displacements}
    return sorted(
        name
        for name in names
        if not name.removeprefix("-").isdigit()
        and (name == "PythonForce" or not hasattr(openmm, name))
    )
