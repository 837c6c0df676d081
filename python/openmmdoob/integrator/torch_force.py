"""Adds a torch module to a System as the integrator's control."""

from importlib import import_module
from typing import Any

import openmm

from ..core.errors import InputError
from ..core.native import native
from ..core.validation import validate_system_type
from ..potentials.system_properties import read_masses
from .wrapper import ControlledIntegrator

_api = native.integrator


def add_torch_force(
    system: openmm.System, integrator: ControlledIntegrator, control: Any = None
) -> openmm.Force:
    """Adds a torch module to the System, in an unused force group, as the integrator's control.

    The force is openmm-torch's TorchForce where that is installed and torch has TorchScript, and
    otherwise OpenMM's PythonForce.

    Call it before creating the Simulation. The force is zero except inside a steered step, so it
    contributes to no reported energy.

    Args:
        control: a torch module, or the path of a TorchScript file, which replaces the model's
            guide. Its `forward` takes the positions in nm, and then any of `box`, `time` and
            `channel`. It returns an energy in kJ/mol, forces in kJ/mol/nm, or the pair (energy,
            forces). The default is the model's control, which leaves the trajectory unchanged.

    Returns:
        The force, which the System now owns.
    """
    from ..model.torch_modules import create_control_module
    from .python_force import create_python_force
    from .script_force import create_script_force
    from .torch_control import load_module

    validate_system_type(system)
    integrator = ControlledIntegrator.cast(integrator)
    if (group := integrator.getControlForceGroup()) is not None:
        raise InputError(f"integrator already takes its control from force group {group}")
    is_guide = control is None
    is_periodic = system.usesPeriodicBoundaryConditions()
    if is_guide:
        if not integrator.hasModel():
            raise InputError("control is None, but an integrator without a model requires one")
        tables = _api.get_channel_tables(integrator, system)
        duration = integrator.getDuration()._value
        control = create_control_module(tables, read_masses(system), duration, is_periodic)
    create_force = create_script_force if _has_torch_force() else create_python_force
    parameters = {_api.TIME_PARAMETER: -1.0, _api.CHANNEL_PARAMETER: 0.0}
    force = create_force(load_module(control), system, parameters)
    force.setName("DoobControl")
    force.setUsesPeriodicBoundaryConditions(is_periodic)
    force.setForceGroup(_find_unused_group(system))
    _api.set_control_source(integrator, force.getForceGroup(), is_guide)
    system.addForce(force)
    return force


def _has_torch_force() -> bool:
    from ..model.torchscript import has_torchscript

    if not has_torchscript():
        return False
    try:
        import_module("openmmtorch")
    except ImportError:  # also raised if it was built for another torch version
        return False
    return True


def _find_unused_group(system: openmm.System) -> int:
    used = {force.getForceGroup() for force in system.getForces()}
    used |= {
        force.getReciprocalSpaceForceGroup()
        for force in system.getForces()
        if isinstance(force, openmm.NonbondedForce)
    }
    if not (unused := set(range(32)) - used):
        raise InputError("the control requires an unused force group, but system uses all 32")
    return max(unused)
