"""Minimizes the control cost, subject to reaching the end state at the bath temperature.

Antithetic pairs of rollouts with common random numbers estimate the gradient of every metric. Each
round then steps to the penalized minimum of that linear model.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from ...core.units import Array
from ...model.guide import MAX_STEP_RATE
from .options import GainTuningOptions
from .parameterization import KNOT_COUNT, GainParameter
from .rollouts import RolloutResults, RolloutRunner, estimate_evaluation_budget

_RATE_MASK = np.array([parameter != GainParameter.FEEDFORWARD for parameter in GainParameter])


@dataclass(frozen=True, eq=False)
class GainTuner:
    """Fits the gains of the channel that `runner` simulates."""

    runner: RolloutRunner
    options: GainTuningOptions

    def fit_gains(self, solvent_gain: float, should_tune: bool) -> Array | None:
        """(knots, gains) with which nearly all new rollouts arrive, or None if no stable ones do.

        Args:
            solvent_gain: in 1/ps², an increase of the initial position gain.
            should_tune: whether to also minimize the control cost, as far as the budget allows.
        """
        problem, options = self.runner.problem, self.options
        variants = options.parameterization.create_initial_parameters(problem, solvent_gain)
        rollout_budget = estimate_evaluation_budget(problem, options.tuning_seconds) / problem.steps
        round_count = min(options.max_round_count, int(rollout_budget / (2 * options.pair_count)))
        if round_count < options.min_round_count:
            parameters = self._increase_rates(
                variants,
                options.initial_rollout_count,
                min_arrival_fraction=1,
                max_relative_rmsd=options.untuned_max_relative_rmsd,
            )
        else:
            parameters = self._tune_and_validate(variants, round_count, should_tune)
        if parameters is None:
            return None
        return options.parameterization.compute_gains(problem, parameters)

    def _tune_and_validate(
        self, variants: Array, round_count: int, should_tune: bool
    ) -> Array | None:
        options = self.options
        parameters = self._increase_rates(
            variants, options.initial_rollout_count, options.min_initial_arrival_fraction
        )
        if parameters is None:
            return None
        rollout_count = options.validation_rollout_count
        if should_tune:
            parameters = self._tune_parameters(parameters, round_count)
            rollout_count = options.tuned_validation_rollout_count
        # Half a rollout keeps the comparison of fractions independent of rounding.
        min_arrival_fraction = 1 - (options.max_validation_miss_count + 0.5) / rollout_count
        return self._increase_rates(parameters[None], rollout_count, min_arrival_fraction)

    def _increase_rates(
        self,
        variants: Array,
        rollout_count: int,
        min_arrival_fraction: float,
        max_relative_rmsd: float = math.inf,
    ) -> Array | None:
        """Increases the rates until a variant passes, and returns the passing one of least cost.

        Returns None once every position rate exceeds the stability limit.
        """
        increment = self.options.initial_rate_increment
        max_rate = MAX_STEP_RATE / self.runner.problem.step_size
        while True:
            results = self._run_rollouts(variants[:, None], rollout_count)
            has_passed = results.has_arrived.mean(axis=1) >= min_arrival_fraction
            has_passed &= ~(results.relative_rmsds.mean(axis=1) > max_relative_rmsd)
            if has_passed.any():
                return variants[has_passed][np.nanmean(results.costs[has_passed], axis=1).argmin()]
            if np.exp(variants[..., GainParameter.POSITION].min()) > max_rate:
                return None
            variants = variants + increment * _RATE_MASK
            increment *= self.options.rate_increment_growth

    def _tune_parameters(self, parameters: Array, round_count: int) -> Array:
        options, directions = self.options, self._create_directions()
        pair_count, decay = options.pair_count, options.forgetting_factor
        ridge = pair_count * options.ridge_per_pair * np.eye(len(directions))
        normal_matrix, moments, predicted_metrics = np.zeros_like(ridge), 0.0, None
        for round_index in range(round_count):
            signs = self.runner.rng.choice([-1.0, 1.0], (pair_count, len(directions)))
            perturbed = parameters + np.tensordot([signs, -signs], directions, 1)
            metrics = self._compute_metrics(self._run_rollouts(perturbed, pair_count))
            is_finite = np.isfinite(metrics).all(axis=(0, 2))
            if not is_finite.any():
                break
            signs, metrics = signs[is_finite], metrics[:, is_finite]
            normal_matrix = decay * normal_matrix + signs.T @ signs
            moments = decay * moments + signs.T @ (metrics[0] - metrics[1]) / 2
            gradients = np.linalg.solve(normal_matrix + ridge, moments)
            mean_metrics = metrics.mean(axis=(0, 1))
            if predicted_metrics is not None:
                mean_metrics = (mean_metrics + predicted_metrics) / 2
            step_penalty = options.step_penalty / (1 - round_index / (round_count + 1))
            step = self._minimize_linear_model(mean_metrics, gradients, step_penalty)
            parameters = parameters + np.tensordot(step, directions, 1)
            predicted_metrics = mean_metrics + step @ gradients
        return parameters

    def _run_rollouts(self, parameters: Array, rollout_count: int) -> RolloutResults:
        gains = self.options.parameterization.compute_gains(self.runner.problem, parameters)
        return self.runner.run_rollouts(gains, rollout_count)

    def _create_directions(self) -> Array:
        """(directions, knots, parameters)"""
        options = self.options
        directions = np.zeros((len(options.directions), KNOT_COUNT, len(GainParameter)))
        for index, (parameter, knots, scale) in enumerate(options.directions):
            directions[index, knots, parameter] = scale * options.perturbation_sizes[parameter]
        return directions

    def _compute_metrics(self, results: RolloutResults) -> Array:
        """Each rollout's log cost, miss indicator, squared RMSD and window temperatures."""
        penalties = self.options.penalties
        rmsds = np.minimum(results.relative_rmsds, penalties.max_relative_rmsd)
        temperatures = np.minimum(results.relative_temperatures, penalties.max_relative_temperature)
        scalars = np.stack([np.log(results.costs), ~results.has_arrived, rmsds**2], axis=-1)
        return np.concatenate([scalars, temperatures], axis=-1)

    def _minimize_linear_model(
        self, metrics: Array, gradients: Array, step_penalty: float
    ) -> Array:
        """The step that minimizes the log cost plus the penalties on the metrics and the step."""
        penalties, window_count = self.options.penalties, self.options.rollouts.window_count
        degrees_of_freedom = self.runner.problem.dynamics.degrees_of_freedom
        tolerance = max(
            penalties.temperature_tolerance,
            penalties.excess_degrees_of_freedom / degrees_of_freedom,
        )
        lower_bounds = np.array([-np.inf, -np.inf] + [1 - tolerance] * window_count)
        upper_bounds = np.array([penalties.max_miss_fraction, 1] + [1 + tolerance] * window_count)
        temperature_weights = [penalties.temperature_weight] * window_count
        weights = np.array([penalties.miss_weight, penalties.rmsd_weight, *temperature_weights])

        def compute_value_and_gradient(step: Array) -> tuple[float, Array]:
            predicted = metrics + step @ gradients
            log_cost, constrained = predicted[0], predicted[1:]
            violations = constrained - np.clip(constrained, lower_bounds, upper_bounds)
            value = log_cost + weights @ violations**2 + step_penalty * step @ step
            gradient = gradients @ np.append(1, 2 * weights * violations) + 2 * step_penalty * step
            return value, gradient

        initial_step = np.zeros(len(gradients))
        bounds = [(-self.options.max_step, self.options.max_step)] * len(gradients)
        return minimize(compute_value_and_gradient, initial_step, jac=True, bounds=bounds).x
