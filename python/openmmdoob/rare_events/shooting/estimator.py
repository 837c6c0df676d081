"""Exact paths of a molecule, by two-way shooting from equilibrium configurations on the barrier.

Let σ(x) > 0 be the density of shooting points relative to the Boltzmann density π. Each frame of a
path is a possible shooting point, so the path is sampled in proportion to Σ_frames σ. Hence

    P(B at t | A at 0) = ⟨ σ Σ_windows 1_A(first) 1_B(last) / Σ_frames σ ⟩_π / π(A)

over the windows of length t that contain the shooting point, which is S-shooting. Here
σ = exp(-bias) × the selection probability, and the identity holds for any choice of either. The
backward segment relaxes from the barrier, so it generates the rare velocities of the ascent.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from ...core.units import Array
from ...problem.base import TransitionProblem
from ..channels import ChannelClassifier
from ..reference_paths import ReferencePaths
from ..runner import Runner
from ..statistics.replicas import ReplicaStatistics, choose_observation_steps
from ..statistics.resampling import resample_systematically
from ..statistics.weighted_paths import WeightedPaths
from .bias_construction import create_bias
from .biased_walkers import BiasedWalkers
from .selector import ShootingPointSelector
from .two_way import MAX_CPU_COORDINATE_COUNT, Segments, TwoWayShooter, Windows

# In nm. A frame with a larger coordinate has diverged.
_MAX_COORDINATE = 1e5


@dataclass(frozen=True)
class ShootingOptions:
    """Sizes and convergence criteria of shooting.

    Attributes:
        evaluations_per_walker: the budget divided by this is the walker count, within its limits.
        min_walker_count: enough to fill two SIMD vectors, and so two cores.
        min_mean_crossing_count: the mean number of barrier crossings after which the walkers have
            decorrelated from their initial configurations.
        max_trapped_fraction: the limit on the fraction of walkers without a round trip.
        trials_per_walker, max_trial_count: the shots in one training round of the selector.
        windows_per_shot: the number of windows that are resampled to represent a shot.
        max_block_frame_count: the limit on walker frames between updates of the statistics.
        solvent_equilibration_frame_count: the walker frames discarded in explicit solvent.
        min_solvated_block_count: in explicit solvent, blocks are shortened to fit this many into
            the budget, of which one full block would be a large part.
    """

    evaluations_per_walker: int = 10**6
    min_walker_count: int = 16
    max_cpu_walker_count: int = 64
    max_gpu_walker_count: int = 1024
    min_mean_crossing_count: int = 6
    max_trapped_fraction: float = 0.25
    trials_per_walker: int = 5
    max_trial_count: int = 1024
    windows_per_shot: int = 4
    max_block_frame_count: int = 100
    solvent_equilibration_frame_count: int = 15
    min_solvated_block_count: int = 20


DEFAULT_SHOOTING_OPTIONS = ShootingOptions()


class ShootingEstimator:
    """An Estimator in which each walker is one replica.

    Args:
        stride: the steps between the frames of sampled paths, or None for statistics alone.
    """

    def __init__(
        self,
        problem: TransitionProblem,
        reference: ReferencePaths,
        runner: Runner,
        stride: int | None,
        options: ShootingOptions = DEFAULT_SHOOTING_OPTIONS,
    ) -> None:
        self._problem = problem
        self._runner = runner
        self._options = options
        self._classifier = ChannelClassifier(problem, reference.mean_paths)
        self._shooter = TwoWayShooter(problem, runner, stores_every_step=stride is not None)
        self._frame_steps = problem.get_frame_steps(stride or 1)
        self._walker_count = self._choose_walker_count(runner)
        self.statistics = ReplicaStatistics.create_zeros(
            choose_observation_steps(problem.steps, self._shooter.check_stride),
            self._walker_count,
            self._classifier.channel_count,
        )
        self._walkers, self._selector = self._train_on_solute(reference)
        self._walkers.crossing_counts[:] = 0

    def sample_paths(self) -> Iterator[WeightedPaths | None]:
        frame_count = self._choose_block_frame_count()
        while True:
            # An incomplete block must not reach `statistics`, so its sums are kept separately.
            block = self.statistics.create_zeros_like(self._walker_count)
            yield from self._sample_block(frame_count, block)
            self.statistics = self.statistics.add_weights(block)
            # Only between blocks: a shot is weighted by the scores that selected it.
            self._selector.update_scores(self._runner.rng)
            yield None

    def clone(self, runner: Runner) -> Self:
        clone = copy.copy(self)
        clone.statistics = self.statistics.create_zeros_like(self._walker_count)
        clone._runner = runner
        clone._shooter = TwoWayShooter(self._problem, runner, self._shooter.stores_every_step)
        clone._walkers = self._walkers.clone(runner)
        clone._selector = copy.copy(self._selector)
        return clone

    def merge_statistics(self, other: Self) -> None:
        """A walker and its clones are one replica, because they share their history."""
        self.statistics = self.statistics.add_weights(other.statistics)
        self._walkers = other._walkers.clone(self._runner)
        self._selector = copy.copy(other._selector)

    def diagnose_replicas(self) -> str | None:
        crossing_counts, options = self._walkers.crossing_counts, self._options
        if (mean_count := crossing_counts.mean()) < options.min_mean_crossing_count:
            return (
                f"the replicas crossed the barrier {mean_count:.1f} times on average, and "
                f"{options.min_mean_crossing_count} crossings are required"
            )
        trapped_count = (crossing_counts < 2).sum()
        if trapped_count > options.max_trapped_fraction * len(crossing_counts):
            return (
                f"{trapped_count} of {len(crossing_counts)} replicas are trapped by a slow degree "
                "of freedom that is not biased"
            )
        return None

    def compute_min_relative_error(self) -> float:
        """0, because each walker that has mixed averages over many shots."""
        return 0.0

    def _create_training_runner(self) -> Runner:
        """The runner for the dynamics of `solute_problem`."""
        return self._runner

    def _choose_walker_count(self, runner: Runner) -> int:
        """A power of two."""
        options = self._options
        is_on_gpu = runner.dynamics.runs_on_gpu
        max_count = options.max_gpu_walker_count if is_on_gpu else options.max_cpu_walker_count
        count = runner.budget // options.evaluations_per_walker
        return 2 ** int(math.log2(min(max(count, options.min_walker_count), max_count)))

    def _choose_block_frame_count(self) -> int:
        coordinates_per_frame = self._walker_count * self._problem.positions.size
        frame_count = MAX_CPU_COORDINATE_COUNT // coordinates_per_frame
        return min(max(frame_count, 1), self._options.max_block_frame_count)

    def _train_on_solute(
        self, reference: ReferencePaths
    ) -> tuple[BiasedWalkers, ShootingPointSelector]:
        """Adapts the bias, and then trains the selector on shots from the biased equilibrium."""
        problem, options = self._problem.solute_problem, self._options
        runner, descriptors = self._create_training_runner(), self._classifier.descriptors
        bias = create_bias(problem, reference.mean_paths, descriptors)
        runner.progress.set_stage("adapting the bias")
        walkers = BiasedWalkers(problem, bias, runner, self._choose_walker_count(runner))
        x = walkers.adapt_bias()

        runner.progress.set_stage("fitting the separatrix")
        trial_step_count = min(problem.steps, reference.step_count)
        trial_problem = problem.with_dynamics(problem.dynamics, steps=trial_step_count)
        barrier_biases = [bias.evaluate(path)[0].min() for path in reference.mean_paths]
        selector = ShootingPointSelector(
            TwoWayShooter(trial_problem, runner, stores_every_step=False),
            x,
            descriptor_values=descriptors.compute_values(x),
            bias_energies=bias.evaluate(x)[0],
            barrier_biases=np.array(barrier_biases),
            trial_count=min(options.trials_per_walker * len(walkers), options.max_trial_count),
            rng=runner.rng,
        )
        return walkers, selector

    def _sample_block(self, frame_count: int, block: ReplicaStatistics) -> Iterator[WeightedPaths]:
        """Advances the walkers, shoots from selected frames, and accumulates into `block`."""
        problem = self._problem
        x, v, in_start_state = self._walkers.advance_frames(frame_count)
        x, v = (values.swapaxes(0, 1).reshape(-1, *values.shape[2:]) for values in (x, v))
        solute_positions = problem.endpoints.molecule.select_solute(x)
        bias_energies, bias_forces = self._walkers.bias.evaluate(solute_positions)
        descriptor_values = self._classifier.descriptors.compute_values(solute_positions)
        probabilities = self._compute_selection_probabilities(descriptor_values, bias_energies)
        shot_indices = np.flatnonzero(self._runner.rng.random(len(x)) < probabilities)
        # Velocities lag positions by half a kick, which for a shot must exclude the bias forces.
        v[:, problem.solute] += problem.solute_problem.dynamics.compute_half_kick(bias_forces)
        for chunk in self._shooter.split_into_chunks(shot_indices):
            segments = self._shooter.launch_shots(x[chunk], v[chunk])
            self._selector.record_shots(descriptor_values[:, chunk], bias_energies[chunk], segments)
            if paths := self._accumulate_shots(segments, chunk // frame_count, block):
                yield paths
        unbiasing_weights = np.exp(bias_energies).reshape(-1, frame_count)
        block.start_weights += (in_start_state.T * unbiasing_weights).sum(axis=1)

    def _compute_selection_probabilities(self, descriptor_values: Array, biases: Array) -> Array:
        # With this scale, shots and walkers use equal numbers of force evaluations.
        selector = self._selector
        scale = self._walkers.frame_stride / (2 * self._problem.steps * selector.mean_score)
        return np.minimum(1, scale * selector.compute_scores(descriptor_values, biases))

    def _accumulate_shots(
        self, segments: Segments, walker_indices: Array, block: ReplicaStatistics
    ) -> WeightedPaths | None:
        """Adds the shots' weights to their walkers' sums, and returns their transition paths."""
        reaches_start = segments.in_start_state.any(axis=-1)
        reaches_end = segments.in_end_state.any(axis=-1)
        shots = np.flatnonzero((reaches_start & reaches_end[::-1]).any(axis=0))
        if not len(shots):
            return None
        walker_indices = walker_indices[shots]
        in_start, in_end = segments.in_start_state[:, shots], segments.in_end_state[:, shots]
        descriptor_values, biases, sigma = self._evaluate_frames(
            segments.checked_positions[:, shots]
        )

        cumulative_sigma, check_stride = sigma.cumsum(axis=-1), self._shooter.check_stride
        for column, interval_count in enumerate(block.observation_steps // check_stride):
            window_weights = _weigh_windows(cumulative_sigma, in_start, in_end, interval_count)
            shot_weights = window_weights.sum(axis=(0, 2))
            np.add.at(block.arrival_weights[:, column], walker_indices, shot_weights)
        # The last observation step is the duration, so its windows are the transition paths.
        is_reactive = shot_weights > 0
        if not is_reactive.any():
            return None
        self._selector.record_paths(biases.min(axis=(0, 2))[is_reactive], shot_weights[is_reactive])

        windows = self._resample_windows(window_weights, np.flatnonzero(is_reactive))
        frames = windows.compute_frame_indices(interval_count)
        path_values = descriptor_values[:, *frames]
        transit = _clamp_to_last_transit(in_start[frames], in_end[frames])
        transit_values = np.take_along_axis(path_values, transit[None], axis=-1)
        channels = self._classifier.assign_channels(transit_values)
        weights = shot_weights[windows.shot_indices] / self._options.windows_per_shot
        lineages = walker_indices[windows.shot_indices]
        np.add.at(block.channel_weights, (lineages, channels), weights)
        stepwise_windows = replace(
            windows,
            shot_indices=shots[windows.shot_indices],
            offsets=windows.offsets * check_stride,
        )
        return WeightedPaths(
            weights,
            lineages,
            channels,
            features=self._classifier.compute_path_features(path_values),
            fetch_arrays=partial(segments.extract_paths, stepwise_windows, self._frame_steps),
        )

    def _evaluate_frames(self, x: Array) -> tuple[Array, Array, Array]:
        """Descriptor values, bias energies and σ at positions (2, shots, frames, atoms, 3)."""
        # No window contains a diverged frame, but the cumulative sums must stay finite.
        is_valid = (np.abs(x) < _MAX_COORDINATE).all(axis=(-1, -2), keepdims=True)
        frames = np.where(is_valid, x, x[:, :, :1]).reshape(-1, *x.shape[3:])
        descriptor_values = self._classifier.descriptors.compute_values(frames)
        biases = self._walkers.bias.evaluate(frames)[0]
        sigma = self._compute_selection_probabilities(descriptor_values, biases) * np.exp(-biases)
        shape = x.shape[:3]
        return descriptor_values.reshape(-1, *shape), biases.reshape(shape), sigma.reshape(shape)

    def _resample_windows(self, window_weights: Array, shot_indices: Array) -> Windows:
        """Draws `windows_per_shot` windows from each of those shots."""
        count, rng = self._options.windows_per_shot, self._runner.rng
        flat_indices = [
            resample_systematically(window_weights[:, shot].ravel(), count, rng.random())
            for shot in shot_indices
        ]
        past_directions, offsets = np.divmod(np.concatenate(flat_indices), window_weights.shape[-1])
        return Windows(past_directions, np.repeat(shot_indices, count), offsets)


def _weigh_windows(
    cumulative_sigma: Array, in_start_state: Array, in_end_state: Array, interval_count: int
) -> Array:
    """1_A(first) 1_B(last) / (2 Σ σ), indexed by (past direction, shot, offset).

    The arrays have shape (2, shots, frames). Either segment can be the past, hence the factor 2.
    """
    past = np.s_[..., : interval_count + 1]
    future = np.s_[::-1, :, interval_count::-1]
    sigma_sums = cumulative_sigma[past] + cumulative_sigma[future] - cumulative_sigma[..., :1]
    return (in_start_state[past] & in_end_state[future]) / (2 * sigma_sums)


def _clamp_to_last_transit(in_start_state: Array, in_end_state: Array) -> Array:
    """Frame indices (paths, frames), clamped to the last passage from start state to end state."""
    frames = np.arange(in_start_state.shape[1])
    departures = np.where(in_start_state, frames, 0).max(axis=1, keepdims=True)
    arrivals = (in_end_state & (frames > departures)).argmax(axis=1)[:, None]
    return np.clip(frames, departures, arrivals)
