"""A trained model: a transition problem with its mixture, guide and training results."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..chemistry.spanning_tree import build_spanning_tree
from ..core.errors import InputError
from ..core.units import Array
from ..core.validation import validate_integer
from ..potentials.contexts import compute_virtual_sites
from ..problem.analytic import AnalyticProblem
from ..problem.base import TransitionProblem
from ..problem.molecular import MolecularProblem
from .gaussian_control import create_gaussian_control
from .guide import Guide
from .linear_guide import LinearGuide
from .mixture import Mixture

# The kinds of path that the model's control generates.
CONTROLLED_KINDS = ("guided", "gaussian")
# The approximate number of spline coefficients per mean path that the spanning tree is built from.
_SPANNING_TREE_FRAME_COUNT = 8


@dataclass(frozen=True, eq=False, repr=False)
class PathModel:
    """The result of training. Actions are in nats, on quadrature points not used in the fit.

    Attributes:
        transition: the prepared transition problem.
        guide: None if no guide could steer the dynamics along the mean paths into the end state.
        channel_actions: (channels,), in ascending order. For a molecule these are the actions of
            the mean paths, since the widths add a far larger term that is insensitive to the
            channel.
        gaussian_action: the action of the whole mixture, including its widths.
        first_action: the action of the initial guess, comparable to `channel_actions`.
        force_evaluations: the total for preparation and training.
        history: for each training stage, rows of (cumulative force evaluations, objective in nats).
    """

    transition: TransitionProblem
    mixture: Mixture
    guide: Guide | LinearGuide | None
    channel_actions: Array
    gaussian_action: float
    first_action: float
    force_evaluations: int
    seed: int
    history: dict[str, Array] = field(default_factory=dict)

    @property
    def action(self) -> float:
        """The action of the best mean path for a molecule, and otherwise that of the mixture."""
        if isinstance(self.transition, MolecularProblem):
            return float(self.channel_actions[0])
        return self.gaussian_action

    @property
    def channel_weights(self) -> Array:
        """The probabilities of drawing each channel. They are not physical channel fractions."""
        return self.mixture.weights

    @property
    def covariance(self) -> str:
        """The covariance type: "diagonal" or "full"."""
        return self.mixture.matrices.name

    def mean_paths(self) -> Array:
        """Returns the mean paths in nm, in ascending order of action.

        The shape is (channels, steps + 1, atoms, 3), or (channels, steps + 1, dimensions) on an
        analytic potential. In a periodic box, the atoms are those of `transition.solute`.
        """
        problem = self.transition
        paths = self.mixture.evaluate_mean_paths(np.linspace(0, 1, problem.steps + 1))
        return problem.to_user_shape(compute_virtual_sites(problem.solute_problem.system, paths))

    def covariances(self, stride: int = 1) -> Array:
        """Returns the position covariances in nm², at the frames that `sample` stores at `stride`.

        The shape is (channels, frames, coordinates) for a diagonal covariance, and (channels,
        frames, coordinates, coordinates) for a full one. Only mobile coordinates are included.
        """
        m, problem = self.mixture.matrices, self.transition
        s = problem.get_frame_steps(validate_integer(stride, "stride", 1)) / problem.steps
        scale = m.from_diagonal(self.mixture.process.noise_scales)
        sigma = self.mixture.evaluate_marginals(s).covariances[0][0]
        return m.multiply(scale, m.multiply(sigma, scale)).swapaxes(0, 1)

    def create_control(
        self, channel: int, kind: str = "guided", noisy: bool = True
    ) -> dict[str, Any]:
        """Returns the control of one channel's paths, in the format of the native module."""
        if kind == "gaussian":
            return create_gaussian_control(self.mixture, channel, self.transition.steps, noisy)
        assert self.guide is not None
        return self.guide.create_control(self.mixture, channel, self.transition.steps)

    @cached_property
    def spanning_tree(self) -> tuple[Array, float]:
        """The result of `build_spanning_tree` for the guided atoms, over all mean paths."""
        assert isinstance(self.guide, Guide)
        paths = [self.mixture.get_path_coefficients(k) for k in range(len(self.mixture))]
        frames = [self.transition.end[None]]
        frames += [path[:: len(path) // _SPANNING_TREE_FRAME_COUNT] for path in paths]
        return build_spanning_tree(np.concatenate(frames)[:, self.guide.atoms])

    def check_kind(
        self, kind: Any, deterministic: Any, kinds: tuple[str, ...] = CONTROLLED_KINDS
    ) -> None:
        """Raises an InputError unless `kind` is in `kinds` and this model can sample it."""
        if kind not in kinds:
            raise InputError(f"kind must be {' or '.join(map(repr, kinds))}, not {kind!r}")
        if deterministic and kind != "gaussian":
            raise InputError(
                f"only Gaussian paths can be deterministic: kind is {kind!r}, expected 'gaussian'"
            )
        if kind == "guided" and self.guide is None:
            raise InputError(
                "kind 'guided' is unavailable: this model has no guide, because steered dynamics "
                "could not follow its mean paths. Use another kind, such as 'gaussian'"
            )

    def summary(self) -> str:
        """Returns the actions and the channel weights as text."""
        channels = enumerate(zip(self.channel_actions, self.channel_weights, strict=True))
        lines = [
            f"Model from {self.force_evaluations:,} force evaluations",
            f"  initial guess  action {self.first_action:.1f} nats",
            *(
                f"  channel {index}      action {action:.1f} nats, weight {weight:.2g}"
                for index, (action, weight) in channels
            ),
            f"  mixture        action {self.gaussian_action:.1f} nats, "
            f"with {self.covariance} covariance",
            "  The weights are sampling probabilities, not physical channel fractions.",
        ]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        """Returns the values of `summary` and the transition's settings, as JSON types."""
        problem = self.transition
        settings = "temperature", "friction", "step_size", "steps", "duration", "order"
        results = "action", "first_action", "gaussian_action", "force_evaluations", "seed"
        return {
            **{name: getattr(problem, name) for name in settings},
            "expression": problem.expression if isinstance(problem, AnalyticProblem) else None,
            "atoms": len(problem.solute),
            "start_state": problem.describe_state(problem.start_state),
            "end_state": problem.describe_state(problem.end_state),
            "isomers": problem.endpoints.isomers,
            **{name: getattr(self, name) for name in (*results, "covariance")},
            "channel_actions": self.channel_actions.tolist(),
            "channel_weights": self.channel_weights.tolist(),
        }

    def __repr__(self) -> str:
        return f"{self.transition}\n{self.summary()}"


def check_is_model(model: Any, feature: str) -> None:
    """Raises an InputError that names `feature` unless `model` is a PathModel."""
    if not isinstance(model, PathModel):
        raise InputError(f"{feature} needs a model from train or load, not {type(model).__name__}")
