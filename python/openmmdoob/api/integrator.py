"""DoobIntegrator, which also accepts the path of a model file."""

import os
from collections.abc import Iterable
from typing import Any

from ..integrator.wrapper import ControlledIntegrator
from ..model.model import PathModel
from ..storage.model_file import read_model_file


class DoobIntegrator(ControlledIntegrator):
    """LangevinMiddle or Brownian dynamics, which a trained model steers from its start to its end.

    The control is active from `startPath()` until the model's duration has elapsed. The
    temperature, friction and step size are initialized to the training values.

    Args:
        model: a model, or the path of a model file.
        atoms: the System's particle for each of the model's atoms, as an index or a Topology atom.
            The default is the first contiguous range of particles that has the model's elements
            and bonds. If the solute was not first in the training System, it is the indices there.
        kind: "guided" or "gaussian". A Gaussian path ignores the System's forces and constraints,
            and `startPath()` draws its positions from the model's initial distribution.
        deterministic: whether Gaussian paths follow the probability flow, which has no noise.
    """

    def __init__(
        self,
        model: PathModel | str | os.PathLike[str],
        atoms: Iterable[Any] | None = None,
        kind: str = "guided",
        deterministic: bool = False,
    ) -> None:
        if not isinstance(model, PathModel):
            model = read_model_file(model)[0]
        super().__init__(model, atoms, kind, deterministic)
