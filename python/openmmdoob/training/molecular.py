"""Training on a molecule."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..chemistry.topology import build_bond_graph
from ..core.errors import TrainingError
from ..core.units import Array
from ..model.guide import Guide
from ..model.mixture import Mixture
from ..model.spline import DEFAULT_COEFFICIENT_COUNT
from . import presets
from .action.onsager_machlup import OnsagerMachlupAction
from .gain_tuning.guide_fitting import fit_molecular_guide
from .solvers.conjugate_gradient import create_mean_path_solver
from .solvers.stiffness import StiffnessModel
from .solvers.widths import create_width_candidates
from .trainer import Substream, Trainer


class MolecularTrainer(Trainer):
    """Fits mean paths of zero width, and then their widths. Channels are ranked at zero width."""

    default_covariance = "diagonal"
    supports_internal_coordinates = True
    sampling_precision = np.float32

    @cached_property
    def options(self) -> presets.MolecularOptions:
        return presets.select_molecular_options(self.problem)

    def choose_spline_size(self) -> int:
        return DEFAULT_COEFFICIENT_COUNT

    def fit_splines(self) -> tuple[Mixture, float]:
        initial_paths = self._find_initial_paths()
        mixture = self._fit_mean_paths(initial_paths)
        initial_action = self._compute_path_action(initial_paths[0])
        self.monitor.begin_stage("widths", 0.75)
        rng = self.create_rng(Substream.FITTING)
        candidates = create_width_candidates(
            mixture, self.matrices, self.endpoint_variances, self.sampling_drift, rng
        )
        return candidates.optimized, initial_action

    def refine_covariance(self, mixture: Mixture) -> Mixture:
        """A full covariance has too many parameters for Gauss-Newton, so a network fits it."""
        if self.request.covariance == "diagonal":
            return mixture
        from .network.fitting import fit_full_covariance  # imports torch

        return fit_full_covariance(self, mixture, self.options.covariance_network)

    def compute_channel_actions(self, mixture: Mixture) -> Array:
        paths = (mixture.get_path_coefficients(index) for index in range(len(mixture)))
        return np.array([self._compute_path_action(path) for path in paths])

    def fit_guide(self, mixture: Mixture) -> tuple[Guide, list[int]]:
        options = self.options
        report_step = self.monitor.begin_stage("guide", 1, typical_step_count=14)
        action = self._create_action(len(mixture.means), options.feedforward_quadrature_order)
        return fit_molecular_guide(
            self.problem, mixture, action, self.request.seed, report_step, options.gain_tuning
        )

    def _find_initial_paths(self) -> list[Array]:
        search = self.options.path_search
        report_step = self.monitor.begin_stage(
            "first guesses", search.final_progress, search.typical_step_count
        )
        channel_count = self.request.component_count or 1
        return search.find_paths(
            self.problem.solute_problem, self.force_drift.forces, channel_count, report_step
        )

    def _fit_mean_paths(self, initial_paths: list[Array]) -> Mixture:
        """The channels at zero width."""
        solute, optimizer = self.problem.solute_problem, self.options.path_optimizer
        action = self._create_action(len(initial_paths[0]), optimizer.quadrature_order)
        bond_graph = build_bond_graph(solute.topology)
        stiffness = StiffnessModel(solute.system, bond_graph, self.process.masses)
        solvers = [create_mean_path_solver(action, stiffness, path) for path in initial_paths]
        solvers = [solver for solver in solvers if math.isfinite(solver.action)]
        if not solvers:
            raise TrainingError(
                "the action of every initial path is not finite: the System's forces are NaN or "
                "infinite somewhere between the endpoints"
            )
        report_step = self.monitor.begin_stage("mean paths", 0.7, typical_step_count=90)
        max_channel_count = self.request.component_count or self.options.default_channel_count
        solvers = optimizer.optimize_paths(solute, solvers, max_channel_count, report_step)
        means = self.process.to_scaled(np.array([solver.parameters for solver in solvers]))
        mixture = Mixture.from_means(self.process, means.swapaxes(0, 1))
        actions = self.compute_channel_actions(mixture)
        if not np.isfinite(actions).any():
            raise TrainingError(
                "the action is not finite: the System's forces are NaN along every mean path"
            )
        # The channels do not overlap, so the weights of least action are proportional to exp(-S).
        return replace(mixture, log_weights=-actions).select_components(np.isfinite(actions))

    def _create_action(self, spline_size: int, quadrature_order: int) -> OnsagerMachlupAction:
        forces = self.force_drift.forces
        return OnsagerMachlupAction(self.process, forces, spline_size, quadrature_order)

    def _compute_path_action(self, path: Array) -> float:
        action = self._create_action(len(path), self.options.reporting_quadrature_order)
        return action.compute_action(path)
