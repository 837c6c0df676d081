"""The TorchScript form of a model file. Importing this module imports torch."""

from ..model.model import PathModel
from ..model.torch_modules import create_control_module
from ..model.torchscript import create_script_archive
from ..potentials.system_properties import read_masses


def create_torchscript_archive(model: PathModel, entries: dict[str, bytes]) -> bytes:
    """An archive of the module that computes the control force, with `entries` as extra files."""
    problem = model.transition
    kind = "gaussian" if model.guide is None else "guided"
    controls = [model.create_control(channel, kind) for channel in range(len(model.mixture))]
    is_periodic = problem.box is not None and model.guide is not None
    if is_periodic:
        controls = [
            problem.map_control_to_system(control) | {"ancestors": model.spanning_tree[0]}
            for control in controls
        ]
    masses = read_masses(problem.system if is_periodic else problem.solute_problem.system)
    module = create_control_module(controls, masses, problem.duration, is_periodic)
    return create_script_archive(module, entries)
