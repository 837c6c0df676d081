"""Loads a torch module as a control, and determines how to call it."""

import copy
import inspect
import itertools
import os
import zipfile
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import openmm
import torch

from ..core.errors import InputError
from ..model.torchscript import require_torchscript, use_torchscript
from ..potentials.system_properties import read_box

_INPUT_NAMES = ("box", "time", "channel")
_SCALAR_TYPES = {"int": int, "float": float}
_DTYPES = (torch.float32, torch.float64)

ResultKind = Literal["energy", "forces", "pair"]


@dataclass(frozen=True)
class TorchControl:
    """A module with its calling convention.

    Attributes:
        inputs: the parameters of `forward` after the positions. Each maps to "int" or "float" if
            it is annotated as such, and otherwise to None, for a tensor.
        dtype: the dtype of the input tensors, or None if the module accepts either precision.
        device: the device of the input tensors.
        result_kind: whether `forward` returns an energy, forces, or the pair (energy, forces).
    """

    module: torch.nn.Module
    inputs: dict[str, str | None]
    dtype: torch.dtype | None
    device: torch.device
    result_kind: ResultKind = "energy"

    def call_module(self, positions: torch.Tensor, values: dict[str, Any]) -> Any:
        """Calls the module. `values` holds each of `inputs` as a number or an array."""
        arguments = {
            name: _SCALAR_TYPES[scalar_type](values[name])
            if scalar_type
            else positions.new_tensor(values[name])
            for name, scalar_type in self.inputs.items()
        }
        return self.module(positions, **arguments)


@torch.inference_mode(False)  # tensors that are created in inference mode cannot be differentiated
def load_module(control: Any) -> torch.nn.Module:
    """Returns a copy of a module, or the module in a TorchScript file, in evaluation mode."""
    if isinstance(control, str | os.PathLike):
        return _read_script_file(os.fspath(control)).eval()
    if not isinstance(control, torch.nn.Module):
        raise InputError(f"control must be a torch module or a path, not {type(control).__name__}")
    control = copy.deepcopy(control)
    for module in control.modules():  # only buffers and parameters move to a platform's device
        for name in [name for name, value in vars(module).items() if torch.is_tensor(value)]:
            module.register_buffer(name, vars(module).pop(name))
    return control.eval()


def _read_script_file(path: str) -> torch.nn.Module:
    try:
        with zipfile.ZipFile(path) as archive:
            is_model = any(name.endswith("/doob.json") for name in archive.namelist())
        if is_model:
            raise InputError(
                f"{path} is a trained model. Pass it to DoobIntegrator, and call add_torch_force "
                "without a control"
            )
        require_torchscript(f"reading the control {path}", "pass the torch.nn.Module itself")
        with use_torchscript() as jit:
            return jit.load(path)
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"{path} is not a TorchScript file: {error}") from error


def inspect_control(module: torch.nn.Module, system: openmm.System) -> TorchControl:
    """Calls the module on random positions, so that an invalid one fails before the simulation.

    A module with floating-point tensors gets the dtype and device of the first of them.
    """
    inputs = _read_inputs(module, system.usesPeriodicBoundaryConditions())
    tensors = itertools.chain(module.parameters(), module.buffers())
    first_tensor = next((tensor for tensor in tensors if tensor.is_floating_point()), None)
    device = torch.device("cpu") if first_tensor is None else first_tensor.device
    positions = np.random.default_rng(0).random((system.getNumParticles(), 3))
    values = {"box": read_box(system), "time": 0.0, "channel": 0}
    probe = TorchControl(module, inputs, dtype=None, device=device)
    results = {}
    for dtype in _DTYPES if first_tensor is None else [first_tensor.dtype]:
        try:
            with torch.inference_mode(False), torch.enable_grad():
                x = torch.tensor(positions, dtype=dtype, device=device, requires_grad=True)
                results[dtype] = probe.call_module(x, values)
        except Exception as error:  # the module is arbitrary user code
            failure = error
    if not results:
        reason = (str(failure).strip() or type(failure).__name__).splitlines()[-1]
        raise InputError(
            f"the control fails on positions of shape {positions.shape}: {reason}"
        ) from failure
    dtype, result = results.popitem()
    result_kind = _classify_result(result, positions.shape)
    return TorchControl(module, inputs, None if results else dtype, device, result_kind)


def _read_inputs(module: torch.nn.Module, is_periodic: bool) -> dict[str, str | None]:
    inputs = {}
    for name, type_name, is_optional in _list_parameters(module)[1:]:
        if name in _INPUT_NAMES and (name != "box" or is_periodic):
            inputs[name] = type_name if type_name in _SCALAR_TYPES else None
        elif name == "box" and not is_optional:
            raise InputError("the control's forward takes a box, but the System is not periodic")
        elif not is_optional:
            raise InputError(
                f"the control's forward takes {name!r}, but after the positions it can take "
                "only box, time and channel"
            )
    return inputs


def _list_parameters(module: torch.nn.Module) -> list[tuple[str, str, bool]]:
    """Returns (name, type name, is_optional) for each parameter of `forward`."""
    if schema := getattr(module.forward, "schema", None):  # TorchScript, which lists `self` first
        return [(a.name, str(a.type), a.has_default_value()) for a in schema.arguments[1:]]
    return [
        (
            parameter.name,
            getattr(parameter.annotation, "__name__", str(parameter.annotation)),
            parameter.default is not parameter.empty
            or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD),
        )
        for parameter in inspect.signature(module.forward).parameters.values()
    ]


def _classify_result(result: Any, shape: tuple[int, ...]) -> ResultKind:
    if torch.is_tensor(result) and result.numel() == 1:
        return "energy"
    is_pair = isinstance(result, tuple) and len(result) == 2
    forces = result[1] if is_pair else result
    if not torch.is_tensor(forces) or forces.shape != shape:
        raise InputError(
            f"the control must return an energy, forces of shape {shape}, or the pair (energy, "
            f"forces), not {_describe_result(result)}"
        )
    return "pair" if is_pair else "forces"


def _describe_result(result: Any) -> str:
    if isinstance(result, tuple):
        return f"({', '.join(map(_describe_result, result))})"
    if torch.is_tensor(result):
        return f"a tensor of shape {tuple(result.shape)}"
    return type(result).__name__
