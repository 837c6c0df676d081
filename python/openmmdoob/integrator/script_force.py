"""Runs a torch control through openmm-torch's TorchForce, which needs TorchScript."""

import io
from importlib import import_module

import openmm
import torch

from ..core.errors import InputError
from ..model.torchscript import use_torchscript
from .torch_control import inspect_control

# Platforms pass tensors of different dtypes and shapes, so this converts them to scalars and to the
# control's dtype. No user text is interpolated: `inputs` holds only box, time and channel.
_FORWARD_TEMPLATE = """
def forward(self, positions, {box}time, channel):
    zero = 0 * positions.sum()
    if bool(time.sum() < 0):
        return {inactive}
    prototype = self.prototype if self.has_dtype else positions
    time, channel = time.reshape(()), channel.reshape(())
    result = self.control(positions.to(prototype), {arguments})
    return {active}
"""
_ZERO_FORCES = "zero, torch.zeros_like(positions)"
# For each kind of result, the return value outside and inside a steered step.
_RETURN_VALUES = {
    "energy": ("zero", "zero + result.sum()"),  # `zero` makes a constant energy differentiable
    "forces": (_ZERO_FORCES, "zero, result.to(positions).contiguous()"),
    "pair": (_ZERO_FORCES, "zero, result[1].to(positions).contiguous()"),
}


class _Adapter(torch.nn.Module):
    """Holds a control. Its `forward` is compiled from _FORWARD_TEMPLATE."""

    def __init__(self, control: torch.nn.Module, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.control = control
        self.has_dtype = dtype is not None
        self.prototype = torch.nn.Buffer(torch.zeros((), dtype=dtype))


def create_script_force(
    module: torch.nn.Module, system: openmm.System, parameters: dict[str, float]
) -> openmm.Force:
    """Wraps `module` in a TorchForce.

    `parameters` maps the global parameters, time and then channel, to their defaults.
    """
    with use_torchscript() as jit:
        control = inspect_control(jit.script(module), system)
        arguments = (
            f"{name}={scalar_type}({name})" if scalar_type else f"{name}={name}.to(prototype)"
            for name, scalar_type in control.inputs.items()
        )
        inactive, active = _RETURN_VALUES[control.result_kind]
        source = _FORWARD_TEMPLATE.format(
            box="box, " if system.usesPeriodicBoundaryConditions() else "",
            arguments=", ".join(arguments),
            inactive=inactive,
            active=active,
        )
        # A new class, since TorchScript gives all instances of one class the same methods.
        adapter = jit.script(type("Adapter", (_Adapter,), {})(control.module, control.dtype))
        try:
            adapter.define(source)
            # TorchForce does this round trip too, but aborts the process if it fails.
            jit.load(io.BytesIO(adapter.save_to_buffer()))
        except RuntimeError as error:
            raise InputError(f"the control cannot be saved as TorchScript: {error}") from error
    force = import_module("openmmtorch").TorchForce(adapter)
    force.setOutputsForces(control.result_kind != "energy")
    for name, default in parameters.items():
        force.addGlobalParameter(name, default)
    return force
