"""Converges a transition probability in tasks that can run on any worker, in any order.

An initial run prepares the estimator and samples until its replicas have mixed. Refinement rounds
of its clones supply the remaining samples. The number and size of those depend only on earlier
results, so the estimate is independent of the workers.
"""

import itertools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from ...core.executors import map_ordered
from ...core.progress import ProgressSink
from ..estimation_run import EstimationRun
from ..estimator import Estimator, EstimatorFactory
from ..runner import Runner


@dataclass(frozen=True)
class RefinementOptions:
    """The sizes of refinement rounds.

    Attributes:
        initial_error: the relative error of the initial run, from which the remaining cost can be
            extrapolated.
        max_clone_count: the limit on tasks in a round.
        safety_factor: the fraction of the extrapolated cost that a round uses, because an early
            error estimate can be far too large.
        min_growth, max_growth: limits on a round's cost, relative to all sampling before it.
        max_error_ratio: a limit on current error / target error that keeps its square finite. It
            is large enough to reach `max_growth`.
    """

    initial_error: float = 0.2
    max_clone_count: int = 64
    safety_factor: float = 0.6
    min_growth: float = 0.1
    max_growth: float = 1.5
    max_error_ratio: float = 10


_DEFAULT_OPTIONS = RefinementOptions()


class _CloneTask(NamedTuple):
    stream_key: tuple[int, int]
    target_evaluation_count: float
    budget: int


def run_until_converged(
    create_estimator: EstimatorFactory,
    create_runner: Callable[..., Runner],
    target_error: float,
    executor: Executor | None,
    progress: ProgressSink,
    options: RefinementOptions = _DEFAULT_OPTIONS,
) -> EstimationRun:
    """Samples until the relative error reaches `target_error` or the budget is exhausted.

    Args:
        create_runner: a picklable factory that accepts Runner's keyword argument `progress`.
        progress: counts force evaluations. It is never sent to `executor`.
    """
    if executor is None:
        create_runner = partial(create_runner, progress=progress)
    initial_error = max(target_error, options.initial_error)
    (run,) = map_ordered(
        executor, _sample_initial_run, (create_estimator, create_runner), [initial_error]
    )
    if executor is not None:
        progress.advance(run.runner.total_evaluation_count)
    progress.set_stage("refining")
    _refine_run(run, target_error, executor, progress, options)
    return run


def _refine_run(
    run: EstimationRun,
    target_error: float,
    executor: Executor | None,
    progress: ProgressSink,
    options: RefinementOptions,
) -> None:
    runner, estimator = run.runner, run.estimator
    min_task_cost = (runner.evaluation_count - run.preparation_evaluation_count) / 2
    for round_index in itertools.count(1):
        error = run.compute_relative_error()
        if estimator.diagnose_replicas() or not target_error < error < math.inf:
            return
        sampling_cost = runner.evaluation_count - run.preparation_evaluation_count
        remaining_budget = runner.budget - runner.evaluation_count
        growth = _compute_growth(error, target_error, options)
        round_cost = min(growth * sampling_cost, remaining_budget)
        clone_count = int(min(max(round_cost / min_task_cost, 1), options.max_clone_count))
        tasks = [
            _CloneTask((round_index, i), round_cost / clone_count, remaining_budget // clone_count)
            for i in range(clone_count)
        ]
        previous_start_weight = estimator.statistics.start_weights.sum()
        results = map_ordered(
            executor, _sample_clone, run, tasks, lambda result: progress.advance(result[1])
        )
        for clone, evaluation_count in results:
            estimator.merge_statistics(clone)
            runner.evaluation_count += evaluation_count
        has_stalled = estimator.statistics.start_weights.sum() == previous_start_weight
        if round_cost == remaining_budget or has_stalled:
            return


def _compute_growth(error: float, target_error: float, options: RefinementOptions) -> float:
    """The cost of the next round, relative to all sampling before it."""
    error_ratio = error / max(target_error, error / options.max_error_ratio)
    growth = options.safety_factor * (error_ratio**2 - 1)
    return min(max(growth, options.min_growth), options.max_growth)


def _sample_initial_run(
    factories: tuple[EstimatorFactory, Callable[[], Runner]], target_error: float
) -> EstimationRun:
    create_estimator, create_runner = factories
    runner = create_runner()
    with threadpool_limits(1):
        run = EstimationRun(create_estimator, runner, stride=None)
        for paths in run.sample_paths():
            if paths is None and run.diagnose_convergence(target_error) is None:
                break
    return run


def _sample_clone(parent: EstimationRun, task: _CloneTask) -> tuple[Estimator, int]:
    """Returns the clone's estimator and its number of force evaluations."""
    run = parent.clone(task.stream_key, task.budget)
    with threadpool_limits(1):
        for paths in run.sample_paths():
            if paths is None and run.runner.evaluation_count >= task.target_evaluation_count:
                break
    return run.estimator, run.runner.evaluation_count
