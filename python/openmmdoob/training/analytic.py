"""Training on an analytic potential."""

import numpy as np

from ..core.units import Array
from ..model.guide import Guide
from ..model.linear_guide import LinearGuide
from ..model.mixture import Mixture
from ..problem.analytic import AnalyticProblem
from ..problem.analytic_preparation import stabilize_step_size
from ..problem.base import TransitionProblem
from .action.quadrature import create_fitting_rule
from .gain_tuning.linear_guide import fit_linear_guide
from .solvers.analytic_search import AnalyticSearch, AnalyticSearchOptions, choose_spline_size
from .trainer import Substream, Trainer


class AnalyticTrainer(Trainer):
    """Fits the means, widths and weights jointly, and ranks channels with their widths."""

    default_covariance = "full"
    supports_internal_coordinates = False
    sampling_precision = np.float64
    options = AnalyticSearchOptions()

    def choose_spline_size(self) -> int:
        return choose_spline_size(self.force_drift, self.endpoints, self.options)

    def fit_splines(self) -> tuple[Mixture, float]:
        search = AnalyticSearch(
            force_drift=self.force_drift,
            endpoints=self.endpoints,
            endpoint_variances=self.endpoint_variances,
            matrices=self.matrices,
            rng=self.create_rng(Substream.FITTING),
            report_step=self.monitor.begin_stage("paths", 0.9, typical_step_count=60),
            options=self.options,
        )
        mixture = search.fit_mixture(self.request.component_count)
        line = self.create_line_mixture(1)
        rule = create_fitting_rule(line, self.create_rng(Substream.REPORTING))
        return mixture, rule.compute_action(line, self.force_drift)

    def compute_channel_actions(self, mixture: Mixture) -> Array:
        components = (mixture.select_components([index]) for index in range(len(mixture)))
        return np.array([self.compute_gaussian_action(component) for component in components])

    def compute_total_action(self, mixture: Mixture, channel_actions: Array) -> float:
        if len(mixture) == 1:
            return float(channel_actions[0])
        return self.compute_gaussian_action(mixture)

    def fit_guide(self, mixture: Mixture) -> tuple[LinearGuide, list[int]]:
        guide = fit_linear_guide(mixture, self.force_drift, self.create_rng(Substream.GUIDE))
        return guide, list(range(len(mixture)))

    def adapt_problem(
        self, problem: TransitionProblem, mixture: Mixture, guide: Guide | LinearGuide | None
    ) -> TransitionProblem:
        """Checks the step size against the potential's curvature along the paths."""
        assert isinstance(problem, AnalyticProblem) and isinstance(guide, LinearGuide)
        curvature = guide.compute_max_stiffness(mixture) * self.process.inertia
        return stabilize_step_size(problem, curvature)
