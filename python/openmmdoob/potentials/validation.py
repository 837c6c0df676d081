"""OpenMM's validation of a complete System, which evaluating its forces separately would skip."""

import openmm

from ..core.errors import InputError
from ..core.hardware import CPU, get_platforms
from .contexts import create_contexts, preserve_random_state


class InvalidSystemError(InputError, openmm.OpenMMException):
    """OpenMM cannot create a Context for the System."""


def validate_system(system: openmm.System, device: str = CPU) -> dict[str, float]:
    """Raises InvalidSystemError unless OpenMM accepts the System.

    Returns:
        the default value of every global parameter.
    """
    try:
        with preserve_random_state():
            context = _create_context(system, device)
    except openmm.OpenMMException as error:
        raise InvalidSystemError(f"OpenMM rejects this System: {error}") from error
    return dict(context.getParameters())


def _create_context(system: openmm.System, device: str) -> openmm.Context:
    try:
        return openmm.Context(system, openmm.VerletIntegrator(0.0), get_platforms()["Reference"])
    except openmm.OpenMMException as error:
        if device == CPU or "required kernels" not in str(error):
            raise
    # The System has a plugin force that has only GPU kernels.
    return create_contexts(system, 1, single_precision=True, device=device)[0]
