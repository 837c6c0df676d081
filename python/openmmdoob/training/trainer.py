"""The state of one training run, and the stages that depend on the type of problem."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from ..core.progress import ProgressSink
from ..core.random_streams import RandomStream
from ..core.units import Array
from ..model.guide import Guide
from ..model.linear_guide import LinearGuide
from ..model.matrices import COVARIANCE_TYPES
from ..model.mixture import Mixture
from ..model.reference_process import ReferenceProcess
from ..potentials.flexible import create_flexible_forces
from ..problem.base import TransitionProblem
from ..problem.device_selection import move_to_device
from .action.drift import ForceDrift
from .action.quadrature import create_reporting_rule
from .initial_paths.parabolic_arcs import create_line
from .monitor import StepCounterFactory, TrainingMonitor
from .options import Network
from .solvers.widths import add_constant_widths, compute_endpoint_variances


@dataclass(frozen=True)
class TrainingRequest:
    """The arguments of `train`, which documents them."""

    seed: int
    covariance: str
    component_count: int | None
    sigma_min: float
    network: Network | None
    device: object
    checkpoint_path: str | os.PathLike[str] | None


class Substream(IntEnum):
    """The independent random streams of a run."""

    FITTING = 0
    REPORTING = 1
    NETWORK = 2
    GUIDE = 3


class Trainer(ABC):
    """The strategy that `pipeline.train_model` runs. Actions are in nats.

    Attributes:
        problem: the transition problem on the requested device.
        force_drift: the solute's drift in double precision, with constraints as stiff bonds.
        sampling_drift: the same in `sampling_precision`, for estimates with sampling noise.
        endpoints: (2, coordinates), in scaled coordinates.
        endpoint_variances: (order, coordinates), in scaled coordinates.
    """

    default_covariance: ClassVar[str]
    supports_internal_coordinates: ClassVar[bool]
    sampling_precision: ClassVar[type]

    def __init__(
        self,
        problem: TransitionProblem,
        request: TrainingRequest,
        progress: ProgressSink,
        open_step_counter: StepCounterFactory,
    ) -> None:
        self.request = request
        self.problem = move_to_device(problem, request.device)
        self.process = process = ReferenceProcess.from_problem(problem)
        self.matrices = COVARIANCE_TYPES[request.covariance](len(process.coordinate_indices))
        self.endpoints = process.to_scaled(
            np.array([problem.endpoints.start, problem.endpoints.end])
        )
        self.endpoint_variances = compute_endpoint_variances(
            process, request.sigma_min, problem.step_size
        )
        solute = self.problem.solute_problem
        forces = create_flexible_forces(solute.system, solute.dynamics.forces)
        self.force_drift = ForceDrift(process, forces)
        self.sampling_drift = ForceDrift(process, forces, self.sampling_precision)
        # A set, since these can be one object.
        self._evaluators = {forces, solute.dynamics.forces, self.problem.dynamics.forces}
        self._evaluation_offset = 0
        self.set_evaluation_count(problem.force_evaluations)
        self.monitor = TrainingMonitor(progress, open_step_counter, self.get_evaluation_count)

    def get_evaluation_count(self) -> int:
        """The cumulative force evaluations, including those of the problem's preparation."""
        return sum(forces.evaluations for forces in self._evaluators) + self._evaluation_offset

    def set_evaluation_count(self, count: int) -> None:
        self._evaluation_offset += count - self.get_evaluation_count()

    def create_rng(self, substream: Substream) -> np.random.Generator:
        return np.random.default_rng([self.request.seed, RandomStream.QUADRATURE, substream])

    def create_line_mixture(self, component_count: int) -> Mixture:
        """Components on the line between the endpoints, with the endpoints' widths throughout."""
        line = create_line(self.endpoints, self.choose_spline_size(), self.process.order)
        mixture = Mixture.from_means(self.process, line.repeat(component_count, axis=1))
        return add_constant_widths(mixture, self.matrices, self.endpoint_variances)

    def compute_gaussian_action(self, mixture: Mixture) -> float:
        """The action of `mixture` with its widths, on points that were not used in the fit."""
        rule = create_reporting_rule(mixture, self.create_rng(Substream.REPORTING))
        return rule.compute_action(mixture, self.sampling_drift)

    def compute_total_action(self, mixture: Mixture, channel_actions: Array) -> float:
        """The model's `gaussian_action`."""
        return self.compute_gaussian_action(mixture)

    def refine_covariance(self, mixture: Mixture) -> Mixture:
        """Fits the covariance parameters that `fit_splines` does not."""
        return mixture

    def adapt_problem(
        self, problem: TransitionProblem, mixture: Mixture, guide: Guide | LinearGuide | None
    ) -> TransitionProblem:
        """The problem that the model stores, given the result of training."""
        return problem

    @abstractmethod
    def choose_spline_size(self) -> int:
        """The number of spline coefficients of the line between the endpoints."""

    @abstractmethod
    def fit_splines(self) -> tuple[Mixture, float]:
        """The mixture that Gauss-Newton finds, and the action of the first initial path."""

    @abstractmethod
    def compute_channel_actions(self, mixture: Mixture) -> Array:
        """(components,): the actions by which the channels are ranked."""

    @abstractmethod
    def fit_guide(self, mixture: Mixture) -> tuple[Guide | LinearGuide, list[int]]:
        """A guide, and the indices of the channels along which it reaches the end state."""
