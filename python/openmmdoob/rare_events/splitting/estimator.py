"""Exact paths on an analytic potential, by splitting with an importance function.

Walkers follow unbiased dynamics. Between stages they are resampled in proportion to
weight × importance, and their weights are corrected accordingly. The weight in the end state is
then an unbiased estimate of its probability, for any importance function.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ...core.errors import SamplingError
from ...core.units import Array
from ...engine.dynamics import TrajectoryBatch
from ...problem.base import TransitionProblem
from ..channels import ChannelClassifier
from ..reference_paths import AnalyticReferencePaths
from ..runner import Runner
from ..statistics.replicas import ReplicaStatistics, choose_observation_steps
from ..statistics.resampling import resample_systematically
from ..statistics.weighted_paths import PathArrays, WeightedPaths
from .importance import ImportanceFunction
from .phase_space import pack_phase_points, unpack_phase_points

_MAX_PHASE_POINT_COUNT = 2**24
_MAX_REPLAY_FRAME_COUNT = 2**22
_MIN_PROBABILITY = 1e-300


@dataclass(frozen=True)
class SplittingOptions:
    """The size and number of replicas.

    Attributes:
        initial_walker_count: the walkers in a replica, before any doubling.
        min_lineage_count: the walker count doubles until the effective number of lineages that
            arrive exceeds this. With fewer, rare replicas of large weight dominate the mean.
        min_replica_count: the number needed for a reliable standard error.
    """

    initial_walker_count: int = 1000
    min_lineage_count: int = 3
    min_replica_count: int = 20


_DEFAULT_OPTIONS = SplittingOptions()


@dataclass(frozen=True)
class _Replica:
    """The genealogy of one independent splitting run.

    Attributes:
        phase_points: the walkers before each stage's resampling, and after the last stage.
        parent_indices: for each stage, the index into `phase_points` of each walker's parent.
        seed: that of the noise, in which each stage of each walker has one path index.
        log_arrival_weights: of the total weight in the end state at each observation step.
        arrived_indices, log_weights: the final walkers in the end state, and their weights.
    """

    phase_points: list[Array]
    parent_indices: list[Array]
    seed: int
    log_arrival_weights: Array
    arrived_indices: Array
    log_weights: Array

    def trace_ancestors(self) -> Array:
        """(stages + 1, arrived walkers): the indices of their ancestors in `phase_points`."""
        ancestors = [self.arrived_indices]
        for parent_indices in self.parent_indices[::-1]:
            ancestors.append(parent_indices[ancestors[-1]])
        return np.array(ancestors[::-1])


class SplittingEstimator:
    """An Estimator in which each splitting run is one replica.

    Args:
        stride: the steps between the frames of sampled paths, or None for statistics alone.
    """

    def __init__(
        self,
        problem: TransitionProblem,
        reference: AnalyticReferencePaths,
        runner: Runner,
        stride: int | None,
        options: SplittingOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._problem = problem
        self._runner = runner
        self._stride = stride
        self._options = options
        self._classifier = ChannelClassifier(problem, reference.mean_paths)
        self._importance = ImportanceFunction(problem, reference, runner)
        self.statistics = ReplicaStatistics.create_zeros(
            choose_observation_steps(problem.steps, self._importance.stage_step_count),
            replica_count=0,
            channel_count=self._classifier.channel_count,
        )
        self._squared_lineage_weight_sum = 0.0
        self._walker_count, self._log_scale = self._calibrate_replicas()
        self.statistics.scale = math.exp(self._log_scale)
        if self.statistics.scale < _MIN_PROBABILITY:
            raise SamplingError(
                f"the probability is about exp({self._log_scale:.0f}), which underflows a float. "
                "Raise the noise, or lengthen the duration"
            )

    def sample_paths(self) -> Iterator[WeightedPaths | None]:
        while True:
            replica = self._run_replica(self._walker_count)
            sums = self.statistics.create_zeros_like(replica_count=1)
            if len(replica.arrived_indices):
                paths = self._collect_paths(replica)
                yield paths
                np.add.at(sums.channel_weights[0], paths.channels, paths.weights)
            sums.arrival_weights[0] = np.exp(replica.log_arrival_weights - self._log_scale)
            sums.start_weights[0] = 1
            self.statistics = self.statistics.concatenate_replicas(sums)
            yield None

    def clone(self, runner: Runner) -> Self:
        clone = copy.copy(self)
        clone.statistics = self.statistics.create_zeros_like(replica_count=0)
        clone._runner = runner
        clone._squared_lineage_weight_sum = 0.0
        return clone

    def merge_statistics(self, other: Self) -> None:
        self.statistics = self.statistics.concatenate_replicas(other.statistics)
        self._squared_lineage_weight_sum += other._squared_lineage_weight_sum

    def diagnose_replicas(self) -> str | None:
        count, min_count = self.statistics.replica_count, self._options.min_replica_count
        if count >= min_count:
            return None
        return f"there were {count} replicas, and a standard error requires {min_count}"

    def compute_min_relative_error(self) -> float:
        """From the variance between lineages, which are nearly independent and more numerous."""
        total_weight = self.statistics.arrival_weights[:, -1].sum()
        return math.sqrt(self._squared_lineage_weight_sum) / total_weight

    def _calibrate_replicas(self) -> tuple[int, float]:
        """Returns the walker count, and the log probability from one discarded replica."""
        walker_count = self._options.initial_walker_count
        while True:
            replica = self._run_replica(walker_count)
            can_double = 2 * walker_count * len(replica.phase_points) <= _MAX_PHASE_POINT_COUNT
            if len(replica.arrived_indices):
                log_probability = replica.log_arrival_weights[-1]
                weights = np.exp(replica.log_weights - log_probability)
                shares = np.bincount(replica.trace_ancestors()[0], weights)
                if not can_double or shares @ shares < 1 / self._options.min_lineage_count:
                    return walker_count, log_probability
            if can_double:
                walker_count *= 2

    def _run_replica(self, walker_count: int) -> _Replica:
        problem, runner, importance = self._problem, self._runner, self._importance
        x = np.repeat(problem.initial_configurations, walker_count, axis=0)
        propagator = runner.dynamics.create_propagator()
        walkers = runner.advance_walkers(propagator, runner.create_walkers(x), 0).state
        phase_points = [pack_phase_points(problem, walkers)]
        log_weights = np.full(walker_count, -math.log(walker_count))
        parent_indices, log_arrival_weights, seed = [], [], runner.draw_seed()
        for stage, step_count in enumerate(np.diff(importance.stage_boundaries).tolist()):
            log_importances = importance.compute_log_importance(stage, phase_points[-1])
            parents, log_weights = _resample_walkers(log_weights, log_importances, runner.rng)
            parent_indices.append(parents)
            x, v = unpack_phase_points(problem, phase_points[-1][parents])
            noise_indices = stage * walker_count + np.arange(walker_count)
            walkers = runner.create_walkers(x, v, seed, noise_indices)
            walkers = runner.advance_walkers(propagator, walkers, step_count).state.fetch()
            phase_points.append(pack_phase_points(problem, walkers))
            if importance.stage_boundaries[stage + 1] in self.statistics.observation_steps:
                arrived = np.flatnonzero(problem.endpoints.is_in_end_state(walkers.positions))
                log_arrival_weights.append(np.logaddexp.reduce(log_weights[arrived]))
        return _Replica(
            phase_points,
            parent_indices,
            seed,
            np.array(log_arrival_weights),
            arrived_indices=arrived,
            log_weights=log_weights[arrived],
        )

    def _collect_paths(self, replica: _Replica) -> WeightedPaths:
        """The paths that arrived, sorted by ancestry. It also accumulates the lineages' weights."""
        ancestors = replica.trace_ancestors()
        order = np.lexsort(ancestors[::-1])
        ancestors = ancestors[:, order]
        weights = np.exp(replica.log_weights[order] - self._log_scale)
        self._squared_lineage_weight_sum += (np.bincount(ancestors[0], weights) ** 2).sum()
        stages = zip(replica.phase_points, ancestors, strict=True)
        points = np.stack([stage_points[indices] for stage_points, indices in stages], axis=1)
        x, _ = unpack_phase_points(self._problem, points)
        descriptor_values = self._classifier.descriptors.compute_values(x.reshape(-1, 1, 3))
        descriptor_values = descriptor_values.reshape(-1, *points.shape[:2])
        noise_indices = ancestors[1:].T + self._walker_count * np.arange(len(ancestors) - 1)
        return WeightedPaths(
            weights,
            lineages=ancestors[0] + self._walker_count * self.statistics.replica_count,
            channels=self._classifier.assign_channels(descriptor_values),
            features=self._classifier.compute_path_features(descriptor_values),
            fetch_arrays=partial(self._fetch_arrays, replica.seed, points, noise_indices),
        )

    def _fetch_arrays(
        self, seed: int, points: Array, noise_indices: Array, indices: Array
    ) -> PathArrays:
        chunk_count = 1 + len(indices) * self._problem.steps // _MAX_REPLAY_FRAME_COUNT
        chunks = [
            self._replay_paths(seed, points[chunk], noise_indices[chunk])
            for chunk in np.array_split(indices, min(len(indices), chunk_count))
        ]
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def _replay_paths(self, seed: int, points: Array, noise_indices: Array) -> PathArrays:
        """Reruns each stage from `points` (paths, stages + 1, axes) with its original noise."""
        assert self._stride is not None
        problem, importance, path_count = self._problem, self._importance, len(points)

        def replay_stages(stages: slice, step_count: int) -> TrajectoryBatch:
            start_points = points[:, :-1][:, stages].reshape(-1, points.shape[-1])
            x, v = unpack_phase_points(problem, start_points)
            path_indices = noise_indices[:, stages].ravel()
            return self._runner.run_dynamics(
                x, v, step_count, seed=seed, path_indices=path_indices, stride=1
            )

        full_stages = replay_stages(np.s_[:-1], importance.stage_step_count)
        last_stage = replay_stages(np.s_[-1:], problem.steps - importance.stage_boundaries[-2])
        stepwise = {}
        for name in ("positions", "energies", "kinetic_energies"):
            prefix, suffix = getattr(full_stages, name)[:, :-1], getattr(last_stage, name)
            stepwise[name] = np.hstack([prefix.reshape(path_count, -1, *suffix.shape[2:]), suffix])
        log_densities = full_stages.log_densities.reshape(path_count, -1).sum(axis=1)
        frame_steps = problem.get_frame_steps(self._stride)
        return {name: values[:, frame_steps] for name, values in stepwise.items()} | {
            "max_energy": stepwise["energies"].max(axis=1),
            "log_densities": log_densities + last_stage.log_densities,
        }


def _resample_walkers(
    log_weights: Array, log_importances: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Returns each new walker's parent index and log weight."""
    order = np.argsort(log_importances)
    log_products = log_weights + log_importances
    log_maximum = log_products.max()
    products = np.exp(log_products - log_maximum)[order]
    parents = order[resample_systematically(products, len(order), rng.random())]
    return parents, log_maximum + math.log(products.sum() / len(order)) - log_importances[parents]
