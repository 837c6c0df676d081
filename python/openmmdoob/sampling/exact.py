"""Exact paths, in shards that each sample until most of their paths are independent.

The first shard prepares the estimator and samples until its replicas have mixed. The other shards
are clones of that run, and can execute on any worker.
"""

import math
from collections.abc import Generator
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.executors import map_ordered, map_unordered
from ..core.random_streams import RandomStream
from ..model.model import PathModel
from ..rare_events.estimation_run import EstimationRun
from ..rare_events.estimator_selection import select_estimator
from ..rare_events.runner import BudgetExhaustedError, Runner, check_budget
from ..rare_events.statistics.resampling import StreamingResampler
from ..rare_events.statistics.weighted_paths import PathArrays
from .sampler import TARGET_SHARD_BYTES, TOTAL_KEYS, Sampler, SamplingRequest, Shard, has_paths
from .totals import MIN_INDEPENDENT_FRACTION

MIN_SHARD_SIZE = 32
MAX_SHARD_SIZE = 512


@dataclass(frozen=True)
class ExactSamplingOptions:
    """The stopping criteria of a shard. The ESS fraction is effective sample size / path count.

    Attributes:
        target_ess_fraction: the value at which sampling stops.
        fallback_ess_fraction, fallback_cost_factor: this lower value is accepted after this many
            times the force evaluations that first reached it.
        max_relative_error: of the transition probability. With a larger error, a channel's share
            could be inaccurate.
        check_growth: the factor by which the evaluation count grows between convergence checks.
        paths_per_default_budget: the default budget grows in proportion above this path count.
    """

    target_ess_fraction: float = 0.8
    fallback_ess_fraction: float = 0.55
    fallback_cost_factor: int = 3
    max_relative_error: float = 0.25
    check_growth: float = 1.05
    paths_per_default_budget: int = 10_000


_DEFAULT_OPTIONS = ExactSamplingOptions()


class ExactSampler(Sampler):
    """Samples equally weighted transition paths of unbiased dynamics."""

    def __init__(
        self,
        model: PathModel,
        request: SamplingRequest,
        options: ExactSamplingOptions = _DEFAULT_OPTIONS,
    ) -> None:
        super().__init__(model, model.transition.with_duration(request.duration), request)
        check_budget(request.max_evaluations)
        self._options = options
        self._create_estimator = select_estimator(model, self.problem)
        max_size = np.clip(
            4 * TARGET_SHARD_BYTES // self.path_bytes, MIN_SHARD_SIZE, MAX_SHARD_SIZE
        )
        self.shard_size = math.ceil(self.path_count / math.ceil(self.path_count / max_size))

    def generate_shards(
        self, shard_indices: list[int], executor: Executor | None
    ) -> Generator[tuple[int, Shard], None, None]:
        if not shard_indices:
            return
        reports_progress = executor is None
        ((run, first_shard),) = map_ordered(
            executor, ExactSampler._sample_first_shard, self, [reports_progress]
        )
        if 0 in shard_indices:
            yield 0, first_shard
        later_indices = [index for index in shard_indices if index > 0]
        for index, shard in map_unordered(
            executor, _sample_later_shard, (self, run), later_indices, self.max_pending_shards
        ):
            yield index, shard if has_paths(shard) else _create_empty_rows(first_shard) | shard

    def _sample_first_shard(self, reports_progress: bool) -> tuple[EstimationRun, Shard]:
        runner = Runner(
            self.problem,
            self.seed,
            RandomStream.EXACT,
            budget=self.request.max_evaluations,
            budget_scale=max(1, self.path_count / self._options.paths_per_default_budget),
            device=self.request.device,
            progress=self.progress if reports_progress else None,
        )
        shard_budget = runner.budget / self.shard_count
        with threadpool_limits(1):
            run = EstimationRun(self._create_estimator, runner, self.stride)
            shard = self._sample_shard(
                run, 0, shard_budget, unconverged_budget=max(shard_budget, runner.budget / 2)
            )
        if not has_paths(shard):
            raise run.create_sampling_error(self.channel)
        return run, shard

    def _sample_shard(
        self, run: EstimationRun, shard_index: int, budget: float, unconverged_budget: float
    ) -> Shard:
        """The shard's totals and, if it found any paths, their arrays."""
        path_count = len(self.get_path_indices(shard_index))
        resampler = StreamingResampler(path_count, run.runner.rng)
        with suppress(BudgetExhaustedError):  # which fetching the paths' arrays can raise too
            self._fill_resampler(resampler, run, path_count, budget, unconverged_budget)
        is_empty = len(resampler) == 0
        if shard_index > 0 and not is_empty:
            path_count = _choose_later_shard_size(resampler, path_count)
        effective_size = 0.0 if is_empty else resampler.compute_effective_size(path_count)
        totals = {
            "force_evaluations": np.array(run.runner.total_evaluation_count),
            "effective_paths": np.array(effective_size),
            "doubt": np.array(run.diagnose_convergence(self._options.max_relative_error) or ""),
            "is_redrawn": np.array(is_empty),
        }
        if is_empty:
            return totals
        return totals | self._create_rows(run.runner, resampler.draw_paths(path_count))

    def _fill_resampler(
        self,
        resampler: StreamingResampler,
        run: EstimationRun,
        path_count: int,
        budget: float,
        unconverged_budget: float,
    ) -> None:
        """Samples until the ESS fraction is sufficient or the evaluation count reaches `budget`.

        While the probability has not converged, the limit is `unconverged_budget` instead.
        """
        runner, options = run.runner, self._options
        initial_evaluation_count = runner.evaluation_count
        checked_cost, fallback_cost = 0, math.inf
        for paths in run.sample_paths():
            if paths is not None:
                is_selected = True if self.channel is None else paths.channels == self.channel
                resampler.add_paths(paths, paths.weights * is_selected)
                continue
            cost = runner.evaluation_count - initial_evaluation_count
            if len(resampler) == 0 or cost <= options.check_growth * checked_cost:
                continue
            checked_cost = cost
            if run.diagnose_convergence(options.max_relative_error):
                if runner.evaluation_count >= unconverged_budget:
                    return
                continue
            ess_fraction = resampler.compute_effective_size(path_count) / path_count
            if ess_fraction >= options.fallback_ess_fraction:
                fallback_cost = min(fallback_cost, options.fallback_cost_factor * cost)
                if cost >= fallback_cost:
                    return
            if ess_fraction >= options.target_ess_fraction or runner.evaluation_count >= budget:
                return

    def _create_rows(self, runner: Runner, arrays: PathArrays) -> Shard:
        """The arrays of a shard, shuffled so that consecutive paths are not of one lineage."""
        dynamics, path_count = runner.dynamics, len(arrays["channels"])
        rows = {
            "positions": self.problem.to_user_shape(arrays["positions"]),
            "temperatures": dynamics.compute_temperatures(arrays["kinetic_energies"]),
            "log_likelihoods": arrays["log_densities"] - arrays["energies"][:, 0] / dynamics.kt,
            "reached": self.problem.endpoints.is_in_end_state(arrays["positions"][:, -1]),
            "faulty": np.zeros(path_count, bool),
            "blew_up": np.zeros(path_count, bool),
            "log_weights": np.zeros(path_count),
            "costs": np.zeros(path_count),
            **{name: arrays[name] for name in ("channels", "energies", "max_energy")},
        }
        order = runner.rng.permutation(path_count)
        return {name: values[order] for name, values in rows.items()}


def _sample_later_shard(shared: tuple[ExactSampler, EstimationRun], shard_index: int) -> Shard:
    sampler, parent = shared
    budget = (parent.runner.budget - parent.runner.evaluation_count) // (sampler.shard_count - 1)
    run = parent.clone((shard_index,), budget)
    run.estimator.merge_statistics(parent.estimator)
    with threadpool_limits(1):
        return sampler._sample_shard(run, shard_index, budget, unconverged_budget=budget)


def _choose_later_shard_size(resampler: StreamingResampler, path_count: int) -> int:
    """`path_count`, or fewer if the effective sample size is low and paths would be duplicated.

    Duplicated to the full size, a later shard's few paths would outweigh those of the first shard.
    """
    if resampler.compute_effective_size(path_count) < MIN_INDEPENDENT_FRACTION * path_count:
        features = resampler.draw_paths(path_count, "features")["features"]
        if len(np.unique(features, axis=0)) < path_count:
            return resampler.count_distinct_draws()
    return path_count


def _create_empty_rows(template: Shard) -> Shard:
    """The arrays of `template` with no rows, for a shard that found no paths."""
    return {name: values[:0] for name, values in template.items() if name not in TOTAL_KEYS}
