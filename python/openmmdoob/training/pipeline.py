"""The sequence of training stages, from a transition problem to a model."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.errors import TrainingError
from ..core.progress import ProgressSink
from ..model.guide import Guide
from ..model.linear_guide import LinearGuide
from ..model.mixture import Mixture
from ..model.model import PathModel
from ..problem.analytic import AnalyticProblem
from ..problem.base import TransitionProblem
from .analytic import AnalyticTrainer
from .molecular import MolecularTrainer
from .monitor import StepCounterFactory
from .trainer import Trainer, TrainingRequest

_SCALE_ADVICE = (
    "Check that sigma_min, the duration, the friction and the temperature or noise suit the "
    "scale of the potential"
)


def select_trainer_class(problem: TransitionProblem) -> type[Trainer]:
    return AnalyticTrainer if isinstance(problem, AnalyticProblem) else MolecularTrainer


def train_model(
    problem: TransitionProblem,
    request: TrainingRequest,
    progress: ProgressSink,
    open_step_counter: StepCounterFactory,
) -> PathModel:
    """Fits the mixture and its guide. TrainingMonitor documents the two progress arguments.

    Raises:
        TrainingError: if a result is not finite, or no guide reaches the end state.
    """
    with (
        threadpool_limits(1, "blas"),  # idle BLAS threads would spin on the force kernels' cores
        np.errstate(all="ignore"),  # trial steps may overflow
        _use_default_torch_settings(),
        _translate_numerical_errors(),
    ):
        trainer = select_trainer_class(problem)(problem, request, progress, open_step_counter)
        mixture, initial_action = _fit_mixture(trainer)
        actions = trainer.compute_channel_actions(mixture)
        if not np.isfinite(actions).all():
            raise TrainingError("the action is not finite: the forces are NaN near the mean paths")
        mixture, actions = mixture.select_components(np.argsort(actions)), np.sort(actions)
        guide, channels = _fit_guide(trainer, mixture)
        mixture, actions = mixture.select_components(channels), actions[channels]
        total_action = trainer.compute_total_action(mixture, actions)
        trainer.monitor.report_completion()
    problem = problem.with_dynamics(problem.dynamics, sigma_min=request.sigma_min)
    model = PathModel(
        transition=trainer.adapt_problem(problem, mixture, guide),
        mixture=mixture,
        guide=guide,
        channel_actions=actions,
        gaussian_action=total_action,
        first_action=initial_action,
        force_evaluations=trainer.get_evaluation_count(),
        seed=request.seed,
        history=trainer.monitor.history,
    )
    _check_is_finite(model)
    return model


def _fit_mixture(trainer: Trainer) -> tuple[Mixture, float]:
    """The mixture, and the action of the first initial path."""
    if trainer.request.network is None:
        mixture, initial_action = trainer.fit_splines()
        return trainer.refine_covariance(mixture), initial_action
    from .network.fitting import fit_network  # imports torch

    return fit_network(trainer, trainer.request.network)


def _fit_guide(trainer: Trainer, mixture: Mixture) -> tuple[Guide | LinearGuide | None, list[int]]:
    """The guide and the channels to keep. Only a network's model may have no guide."""
    guide, channels = trainer.fit_guide(mixture)
    if channels:
        return guide, channels
    reason = (
        f"no guide steers paths into end_state ({trainer.problem.end_state}): "
        "the rollouts miss it or diverge."
    )
    if trainer.request.network is None:
        raise TrainingError(f"{reason} Widen end_state, increase duration or decrease step_size")
    warnings.warn(
        f"{reason} The model gives Gaussian paths only. Use warm_start=True or more network steps",
        stacklevel=4,  # the caller of `train`
    )
    return None, list(range(len(mixture)))


def _check_is_finite(model: PathModel) -> None:
    """A model file with a non-finite value could not be loaded."""
    values = {"gaussian_action": model.gaussian_action, **model.history}
    for part in (model.mixture, model.guide):
        if part is not None:
            values |= {field.name: getattr(part, field.name) for field in fields(part)}
    for name, value in values.items():
        if isinstance(value, float | np.ndarray) and not np.isfinite(value).all():
            raise TrainingError(f"the model's {name!r} is not finite. {_SCALE_ADVICE}")


@contextmanager
def _translate_numerical_errors() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise TrainingError(f"training failed numerically ({error}). {_SCALE_ADVICE}") from error


@contextmanager
def _use_default_torch_settings() -> Iterator[None]:
    """Overrides the caller's `no_grad` and default device, if torch is already imported."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.enable_grad())
            if torch.get_default_device().type != "cpu":
                stack.enter_context(torch.device("cpu"))
        yield
