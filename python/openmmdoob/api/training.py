"""The public `train`."""

import os
from functools import partial
from typing import Any

from ..core.errors import InputError
from ..core.validation import validate_seed
from ..model.matrices import COVARIANCE_TYPES
from ..model.reference_process import ReferenceProcess
from ..problem.base import TransitionProblem
from ..training.options import Network, check_full_covariance, validate_components
from ..training.pipeline import select_trainer_class, train_model
from ..training.trainer import TrainingRequest
from .model import Model
from .progress import ProgressBar

_BAR_FORMAT = "{desc:14} {percentage:3.0f}%|{bar}| {elapsed}"


def train(
    transition: TransitionProblem,
    seed: int = 0,
    progress: bool | None = None,
    *,
    covariance: str | None = None,
    components: int | None = None,
    sigma_min: Any = None,
    network: Network | None = None,
    device: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Model:
    """Finds the channels of `transition`, and fits a Gaussian and a guide to each.

    Args:
        seed: determines the quadrature points, the network's initialization and the rollouts. A
            molecule's spline mean paths do not depend on it.
        progress: whether to show a progress bar. By default it is shown on a terminal only.
        covariance: "diagonal", the default for molecules, or "full", that for analytic potentials.
        components: the number of mixture components; by default one per distinct channel. On a
            molecule, splines give no more components than the channels that they find.
        sigma_min: the Gaussians' standard deviation at the endpoints, in nm for a molecule. It
            overrides that of `transition`.
        network: trains the paper's network with Adam, instead of splines with Gauss-Newton.
        device: "cpu" or a CUDA device, for the forces, the rollouts and the network. By default,
            molecules use a GPU if one is available.
        checkpoint: a file that the network's training periodically saves to, and resumes from.

    Raises:
        TrainingError: if the action is not finite, or no guide reaches the end state.
    """
    if not isinstance(transition, TransitionProblem):
        raise InputError(f"transition must be a Transition, not {type(transition).__name__}")
    request = TrainingRequest(
        seed=validate_seed(seed),
        covariance=_validate_covariance(covariance, transition),
        component_count=validate_components(components),
        sigma_min=(
            transition.sigma_min if sigma_min is None else transition.validate_sigma_min(sigma_min)
        ),
        network=_validate_network(network, transition, checkpoint),
        device=device,
        checkpoint_path=checkpoint,
    )
    with ProgressBar(progress, total=1, bar_format=_BAR_FORMAT, delay=0, leave=True) as bar:
        model = train_model(transition, request, bar, partial(_open_step_bar, progress))
    return Model.from_path_model(model)


def _open_step_bar(
    enabled: bool | None, stage: str, completed_step_count: int, step_count: int
) -> ProgressBar:
    return ProgressBar(enabled, desc=stage, initial=completed_step_count, total=step_count, delay=0)


def _validate_covariance(covariance: Any, problem: TransitionProblem) -> str:
    if covariance is None:
        covariance = select_trainer_class(problem).default_covariance
    if not isinstance(covariance, str) or covariance not in COVARIANCE_TYPES:
        raise InputError(f"covariance must be 'diagonal' or 'full', not {covariance!r}")
    if covariance == "full":
        check_full_covariance(len(ReferenceProcess.from_problem(problem).mobile_atoms))
    return covariance


def _validate_network(network: Any, problem: TransitionProblem, checkpoint: Any) -> Network | None:
    if network is None:
        if checkpoint is not None:
            raise InputError("checkpoint requires a network: also pass network=doob.Network()")
        return None
    if not isinstance(network, Network):
        raise InputError(f"network must be a doob.Network, not {type(network).__name__}")
    trainer_class = select_trainer_class(problem)
    if network.coordinates == "internal" and not trainer_class.supports_internal_coordinates:
        raise InputError(
            "coordinates must be 'cartesian': an analytic potential has no internal coordinates"
        )
    return network
