"""Finds the CompoundIntegrator that owns an integrator. OpenMM's wrappers do not record it."""

import gc
import weakref
from functools import lru_cache

import openmm

from ..core.native import native


def find_owner(integrator: openmm.Integrator) -> openmm.CompoundIntegrator | None:
    """Returns the wrapper whose destruction deletes `integrator`, or None if it owns itself."""
    if integrator.thisown:
        return None
    address = int(integrator.this)
    instance_id = native.integrator.find_instance_id(address)
    reference = _search_owner(address, instance_id)
    if reference is not None and not getattr(reference(), "thisown", False):
        _search_owner.cache_clear()  # that compound has become a member of another
        reference = _search_owner(address, instance_id)
    return None if reference is None else reference()


@lru_cache(maxsize=256)
def _search_owner(
    address: int, instance_id: int
) -> weakref.ReferenceType[openmm.CompoundIntegrator] | None:
    """Scans the heap. `instance_id` is a cache key only, because addresses are reused."""
    for candidate in gc.get_objects():
        if (
            issubclass(type(candidate), openmm.CompoundIntegrator)
            and getattr(candidate, "thisown", False)  # otherwise its pointer can dangle
            and native.integrator.contains_integrator(candidate, address)
        ):
            return weakref.ref(candidate)
    return None
