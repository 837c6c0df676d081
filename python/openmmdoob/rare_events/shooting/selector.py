"""Scores shooting points. A poor score increases the variance, and does not bias the estimate."""

from dataclasses import dataclass

import numpy as np

from ...core.units import Array
from ..statistics.resampling import resample_systematically
from .separatrix import SeparatrixModel
from .two_way import Segments, TwoWayShooter

_MAX_RECORD_COUNT = 2**14
_MAX_EQUILIBRIUM_SAMPLE_COUNT = 2**13


@dataclass(frozen=True)
class SelectorOptions:
    """Training schedule and defensive sampling of the selector.

    A path's barrier bias is the minimum of the bias along it. The bias approximates the negative
    free energy, so a larger barrier bias means a lower barrier.

    Attributes:
        training_round_count: the rounds of trial shots before sampling.
        defensive_fraction: the fraction of shooting points that are selected independently of the
            separatrix model. It bounds the importance weights where that model is wrong.
        min_barrier_score: the lower bound on the score where the bias equals the separatrix's.
        max_barrier_score: the value up to which that bound rises for lower barriers. A channel over
            those connects the states rarely, but with large weights.
        min_channel_weight: the fraction of the path weight from which a lower barrier raises the
            bound. The barriers of the mean paths always do.
        min_path_count: the number of paths needed to estimate that fraction.
        saturation_quantile: the quantile of the predicted connection probability that scores 1.
    """

    training_round_count: int = 4
    defensive_fraction: float = 0.15
    min_barrier_score: float = 0.1
    max_barrier_score: float = 0.5
    min_channel_weight: float = 0.1
    min_path_count: int = 50
    saturation_quantile: float = 0.99


_DEFAULT_OPTIONS = SelectorOptions()


class ShootingPointSelector:
    """Trained on trial shots by its constructor, and later on the recorded production shots.

    No array is modified in place, so a shallow copy learns independently of its original.

    Args:
        x: (configurations, atoms, 3), sampled from the biased equilibrium.
        descriptor_values: (descriptors, configurations).
        bias_energies: (configurations,), in kT.
        barrier_biases: the minimum of the bias along each mean path, in kT.
        trial_count: the shots in each training round.

    Attributes:
        mean_score: the mean of `compute_scores` over the biased equilibrium.
    """

    def __init__(
        self,
        shooter: TwoWayShooter,
        x: Array,
        *,
        descriptor_values: Array,
        bias_energies: Array,
        barrier_biases: Array,
        trial_count: int,
        rng: np.random.Generator,
        options: SelectorOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._options = options
        subset = rng.permutation(len(x))[:_MAX_EQUILIBRIUM_SAMPLE_COUNT]
        self._equilibrium_descriptors = descriptor_values[:, subset]
        self._equilibrium_biases = bias_energies[subset]
        self._shot_descriptors = descriptor_values[:, :0]
        self._shot_biases = bias_energies[:0]
        self._shot_outcomes = np.empty((2, 2, 0), bool)  # (state, direction, shot)
        self._path_records = np.empty((2, 0))  # barrier biases and weights
        self._max_barrier_bias = barrier_biases.max()
        scores = np.ones(len(x))
        for _ in range(options.training_round_count):
            shot_indices = resample_systematically(scores, trial_count, rng.random())
            for chunk in shooter.split_into_chunks(shot_indices):
                segments = shooter.launch_shots(x[chunk])
                self.record_shots(descriptor_values[:, chunk], bias_energies[chunk], segments)
            self._fit_separatrix(rng)
            self._normalize_scores()
            scores = self.compute_scores(descriptor_values, bias_energies)

    def compute_scores(self, descriptor_values: Array, bias_energies: Array) -> Array:
        """Unnormalized selection probabilities, largest on the separatrix at low free energy."""
        boltzmann_factors, scores = self._compute_factors(descriptor_values, bias_energies)
        return boltzmann_factors * (self._defensive_score + scores)

    def record_shots(
        self, descriptor_values: Array, bias_energies: Array, segments: Segments
    ) -> None:
        if len(self._shot_biases) < _MAX_RECORD_COUNT:
            outcomes = np.any([segments.in_start_state, segments.in_end_state], axis=-1)
            self._shot_descriptors = np.hstack([self._shot_descriptors, descriptor_values])
            self._shot_biases = np.append(self._shot_biases, bias_energies)
            self._shot_outcomes = np.dstack([self._shot_outcomes, outcomes])

    def record_paths(self, barrier_biases: Array, weights: Array) -> None:
        """Records the minimum of the bias along transition paths, with their weights."""
        records = np.hstack([self._path_records, [barrier_biases, weights]])
        self._path_records = records[:, -_MAX_RECORD_COUNT:]

    def update_scores(self, rng: np.random.Generator) -> None:
        """Applies the records. The separatrix is refitted whenever the shot count has doubled."""
        barrier_biases, weights = self._path_records
        if len(barrier_biases) >= self._options.min_path_count:
            quantile = 1 - self._options.min_channel_weight
            bias = np.quantile(barrier_biases, quantile, weights=weights, method="inverted_cdf")
            self._max_barrier_bias = max(self._max_barrier_bias, bias)
        if len(self._shot_biases) >= 2 * self._fit_shot_count:
            self._fit_separatrix(rng)
        self._normalize_scores()

    def _fit_separatrix(self, rng: np.random.Generator) -> None:
        outcomes = self._shot_outcomes
        self._fit_shot_count = len(self._shot_biases)
        self._separatrix = SeparatrixModel(self._shot_descriptors, outcomes.mean(axis=1), rng)
        is_connecting = (outcomes[0] & outcomes[1, ::-1]).any(axis=0)
        if is_connecting.any():
            self._separatrix_bias = np.median(self._shot_biases[is_connecting])
        else:
            self._separatrix_bias = self._equilibrium_biases.min()
        probabilities = self._separatrix.predict_connection(self._equilibrium_descriptors)
        self._saturation_probability = np.quantile(probabilities, self._options.saturation_quantile)

    def _normalize_scores(self) -> None:
        fraction = self._options.defensive_fraction
        boltzmann_factors, scores = self._compute_factors(
            self._equilibrium_descriptors, self._equilibrium_biases
        )
        self.mean_score = float((boltzmann_factors * scores).mean() / (1 - fraction))
        self._defensive_score = fraction * self.mean_score / boltzmann_factors.mean()

    def _compute_factors(self, descriptor_values: Array, biases: Array) -> tuple[Array, Array]:
        """Boltzmann factors relative to the separatrix, at most 1, and non-defensive scores."""
        options, separatrix_bias = self._options, self._separatrix_bias
        max_bias = max(self._max_barrier_bias, separatrix_bias)
        excess_biases = np.clip(biases, separatrix_bias, max_bias) - separatrix_bias
        barrier_scores = np.minimum(
            options.min_barrier_score * np.exp(excess_biases), options.max_barrier_score
        )
        basin_factors = np.exp(np.minimum(max_bias - biases, 0))
        probabilities = self._separatrix.predict_connection(descriptor_values)
        separatrix_scores = np.minimum(probabilities / self._saturation_probability, 1)
        boltzmann_factors = np.exp(np.minimum(biases - separatrix_bias, 0))
        return boltzmann_factors, barrier_scores * basin_factors + separatrix_scores
