"""Runs a torch control through OpenMM's PythonForce, with any release of torch."""

from dataclasses import dataclass

import numpy as np
import openmm
import torch

from ..core.native import native
from ..core.units import Array
from .torch_control import TorchControl, inspect_control

_TIME_PARAMETER = native.integrator.TIME_PARAMETER
_CHANNEL_PARAMETER = native.integrator.CHANNEL_PARAMETER


def create_python_force(
    module: torch.nn.Module, system: openmm.System, parameters: dict[str, float]
) -> openmm.Force:
    """Wraps `module` in a PythonForce. `parameters` maps global parameters to their defaults."""
    computation = ControlComputation(inspect_control(module, system), system.getNumParticles())
    return openmm.PythonForce(computation, parameters)


@dataclass(frozen=True)
class ControlComputation:
    """The callback of the PythonForce. OpenMM pickles it into the System's XML."""

    control: TorchControl
    particle_count: int

    def __call__(self, state: openmm.State) -> tuple[float, Array]:
        """Returns a zero energy, and the control forces in kJ/mol/nm (zero unless steering)."""
        control, parameters = self.control, state.getParameters()
        if (time := parameters[_TIME_PARAMETER]) < 0:
            return 0.0, np.zeros((self.particle_count, 3))
        values = {"time": time, "channel": parameters[_CHANNEL_PARAMETER]}
        if "box" in control.inputs:
            values["box"] = state.getPeriodicBoxVectors(asNumpy=True)._value
        # The caller of `step` may have disabled gradients.
        with torch.inference_mode(False), torch.enable_grad():
            positions = torch.tensor(
                state.getPositions(asNumpy=True)._value,
                dtype=control.dtype,
                device=control.device,
                requires_grad=True,
            )
            forces = self._extract_forces(control.call_module(positions, values), positions)
        return 0.0, forces.double().numpy(force=True)

    def _extract_forces(self, result: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        if self.control.result_kind != "energy":
            return result[1] if self.control.result_kind == "pair" else result
        if not result.requires_grad:  # a constant energy
            return torch.zeros_like(positions)
        return -torch.autograd.grad(result.sum(), positions, materialize_grads=True)[0]
