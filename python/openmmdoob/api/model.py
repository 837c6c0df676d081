"""The public Model class, which adds saving to PathModel, and `load`."""

import os
from dataclasses import fields
from typing import Self

import openmm

from ..model.model import PathModel
from ..storage.model_file import read_model, write_model


class Model(PathModel):
    """The result of `train` and `load`. PathModel documents its attributes."""

    @classmethod
    def from_path_model(cls, model: PathModel) -> Self:
        return cls(**{field.name: getattr(model, field.name) for field in fields(model)})

    def save(self, path: str | os.PathLike[str], *, torchscript: bool = False) -> None:
        """Writes a model file, which needs no torch. An existing file is replaced atomically.

        Args:
            torchscript: also write the module that openmm-torch's TorchForce runs. It needs torch
                2.15 or earlier.
        """
        write_model(self, path, torchscript)


def load(path: str | os.PathLike[str], system: openmm.System | None = None) -> Model:
    """Reads a model file.

    Args:
        system: the System that the model was trained on. It is needed only if the file could not
            store it, because it has a PythonForce, a TorchForce or another plugin's force.
    """
    return Model.from_path_model(read_model(path, system))
