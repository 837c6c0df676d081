"""Initial paths of a large molecule: stiff elastic bands, ranked by rollouts.

Gauss-Newton is too slow to rank the candidates at this size, and a band's energy does not predict
whether thermal dynamics can follow it.
"""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product

import numpy as np

from ...core.units import Array
from ...model.guide import create_guide_tables
from ...model.spline import DEFAULT_COEFFICIENT_COUNT, DEGREE, fit_coefficients
from ..gain_tuning.atom_groups import find_atom_groups
from ..gain_tuning.parameterization import GainParameterization
from ..gain_tuning.rollouts import RolloutOptions, RolloutRunner, estimate_evaluation_budget
from .search import InitialPathSearch, SearchContext
from .torsion_interpolation import Winding


@dataclass(frozen=True)
class CandidateRanking(InitialPathSearch):
    """Returns the candidates of lowest score, best first.

    Attributes:
        parameterization: gives the gains of the rollouts, which are not tuned.
        image_spacing: in nm, the approximate distance between a band's images.
        band_iteration_count: more iterations would sharpen the torsional transitions, which thermal
            dynamics then follows less accurately.
        spline_interval: in ps, the approximate duration of a spline interval.
        ramp_fraction: the fraction of the duration over which a path accelerates, or decelerates.
        ranking_seconds: the budget, in estimated seconds of one CPU core.
        rollout_count: the number of rollouts per candidate.
        prior_effect: the assumed change in the log score from reversing an untested bond.
        invalid_log_score: caps the log score of the first winding, which may be invalid.
    """

    final_progress: float = 0.3
    typical_step_count: int = 20
    parameterization: GainParameterization = field(default_factory=GainParameterization)
    image_spacing: float = 0.045
    min_image_count: int = 34
    max_image_count: int = 98
    band_iteration_count: int = 400
    spline_interval: float = 0.12
    max_spline_size: int = 80
    ramp_fraction: float = 0.15
    ranking_seconds: float = 90.0
    rollout_count: int = 8
    max_candidate_count: int = 32
    prior_effect: float = -0.05
    invalid_log_score: float = 30.0

    def _search_paths(self, context: SearchContext, channel_count: int) -> list[Array]:
        problem = context.problem
        band_evaluations = self.min_image_count * self.band_iteration_count
        candidate_evaluations = self.rollout_count * problem.steps + band_evaluations
        budget = estimate_evaluation_budget(problem, self.ranking_seconds)
        candidate_count = min(self.max_candidate_count, int(budget / candidate_evaluations))

        shorten_path = partial(self._shorten_path, context)
        paths = list(islice(context.steered_md.generate_valid_paths(shorten_path), 1))
        if candidate_count > 1:
            groups = find_atom_groups(problem)
            scores = [self._compute_score(context, groups, images) for images in paths]
            windings = self._generate_scored_windings(context, groups)
            for images, score in islice(windings, candidate_count - 1):
                if math.isfinite(score):
                    paths.append(images)
                    scores.append(score)
            paths = [paths[index] for index in np.argsort(scores)[:channel_count]]
        return [self._fit_constant_speed_spline(context, images) for images in paths]

    def _generate_scored_windings(
        self, context: SearchContext, groups: list[list[int]]
    ) -> Iterator[tuple[Array, float]]:
        """Yields paths and their scores, in a best-first search that changes one bond at a time.

        The predicted effect of reversing a bond is the mean of its observed effects.
        """
        interpolator, fractions = context.interpolator, np.linspace(0, 1, 2 * self.min_image_count)
        log_scores: dict[Winding, float] = {}
        effects: dict[int, list[float]] = {bond: [] for bond in interpolator.reversible_bonds}
        predictions: dict[Winding, float] = {frozenset(): 0.0}
        while predictions:
            winding = min(predictions, key=predictions.__getitem__)
            images = self._shorten_path(context, interpolator.interpolate_path(winding, fractions))
            is_valid = context.band.is_valid_path(images)
            score = self._compute_score(context, groups, images) if is_valid else math.inf
            yield images, score
            max_log_score = min(log_scores.values(), default=self.invalid_log_score) + 1
            log_scores[winding] = min(math.log(score), max_log_score)
            for bond, observations in effects.items():
                if winding ^ {bond} in log_scores:
                    observations.append(log_scores[winding | {bond}] - log_scores[winding - {bond}])
            predictions = self._predict_log_scores(log_scores, effects)

    def _predict_log_scores(
        self, log_scores: dict[Winding, float], effects: dict[int, list[float]]
    ) -> dict[Winding, float]:
        """The lowest prediction for each unvisited neighbor of the windings in `log_scores`."""
        predictions: dict[Winding, float] = {}
        for winding, bond in product(log_scores, effects):
            if (neighbor := winding ^ {bond}) not in log_scores:
                effect = statistics.fmean(effects[bond] or [self.prior_effect])
                prediction = log_scores[winding] + (effect if bond in neighbor else -effect)
                predictions[neighbor] = min(prediction, predictions.get(neighbor, math.inf))
        return predictions

    def _shorten_path(self, context: SearchContext, images: Array) -> Array:
        length = context.band.compute_segment_lengths(images).sum()
        # The number of interior images is a multiple of 16.
        image_count = round(length / self.image_spacing / 16) * 16 + 2
        image_count = np.clip(image_count, self.min_image_count, self.max_image_count)
        return context.band.shorten_path(images, image_count, self.band_iteration_count)

    def _fit_constant_speed_spline(self, context: SearchContext, images: Array) -> Array:
        """The speed is constant between two ramps, since it adds to the kinetic temperature."""
        problem = context.problem
        duration = problem.steps * problem.dynamics.to_langevin().step_size
        interval_count = duration / self.spline_interval
        spline_size = int(
            np.clip(interval_count + DEGREE, DEFAULT_COEFFICIENT_COUNT, self.max_spline_size)
        )
        s = np.linspace(0, 1, 4 * spline_size)
        ramp = np.minimum(1, np.minimum(s, 1 - s) / self.ramp_fraction)
        speeds = ramp**2 * (3 - 2 * ramp)
        arc_lengths = np.concatenate([[0], np.cumsum(speeds[1:] + speeds[:-1])])
        frames = context.band.resample_path(images, arc_lengths / arc_lengths[-1])
        return fit_coefficients(s, frames, spline_size, fixed_count=problem.order)

    def _compute_score(
        self, context: SearchContext, groups: list[list[int]], images: Array
    ) -> float:
        """The mean control cost, times the mean final RMSD over `target_rmsd` if that exceeds 1."""
        problem, parameterization = context.problem, self.parameterization
        path = self._fit_constant_speed_spline(context, images)
        control = create_guide_tables(groups, problem.endpoints.molecule.is_floating, path)
        runner = RolloutRunner(problem, control, 0, context.report_step, RolloutOptions())
        parameters = parameterization.create_initial_parameters(problem)
        gains = parameterization.compute_gains(problem, parameters)
        results = runner.run_rollouts(gains[:, None], self.rollout_count)
        score = results.costs.mean() * max(1.0, results.relative_rmsds.mean())
        return float(np.nan_to_num(score, nan=np.finfo(float).max))
