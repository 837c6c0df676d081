"""Transition probabilities and rate constants of unbiased dynamics."""

import math
import warnings
from functools import partial
from typing import Any

from ..core.errors import InputError
from ..core.executors import prepare_executor
from ..core.random_streams import RandomStream
from ..core.validation import is_finite_number
from ..model.model import PathModel, check_is_model
from ..rare_events.estimator_selection import select_estimator
from ..rare_events.kinetics.estimate import Estimate, create_estimate
from ..rare_events.kinetics.refinement import run_until_converged
from ..rare_events.runner import Runner
from .progress import ProgressBar


def rate(
    model: PathModel,
    seed: int = 0,
    relative_error: float = 0.1,
    max_evaluations: float | None = None,
    duration: Any = None,
    *,
    device: Any = None,
    progress: bool | None = None,
    executor: Any = None,
) -> Estimate:
    """Estimates the probability and the rate of the model's transition under unbiased dynamics.

    Args:
        relative_error: the target for the probability's relative standard error.
        max_evaluations: the budget in force evaluations. The default is about ten minutes of two
            cores. A run that exhausts it warns, and returns an Estimate that is not `converged`.
        duration: in ps; by default the model's. A rate constant often needs several times that.
        device: "cpu" or a CUDA device; by default a GPU if one is available.
        progress: whether to show a progress bar; by default on a terminal.
        executor: a `concurrent.futures` executor or a Dask client. It parallelizes the refinement
            below a relative error of 0.2, and does not change the result.

    Raises:
        SamplingError: if there are too few transitions for an estimate.
    """
    check_is_model(model, "rate")
    if not is_finite_number(relative_error) or not 0 < relative_error < 1:
        raise InputError(f"relative_error must lie between 0 and 1, not {relative_error!r}")
    problem = model.transition.with_duration(duration)
    create_estimator = select_estimator(model, problem)
    executor = prepare_executor(executor, problem.dynamics.forces.may_use_openmm_pme)
    create_runner = partial(
        Runner, problem, seed, RandomStream.EXACT, budget=max_evaluations, device=device
    )
    with ProgressBar(progress, unit=" evaluations", unit_scale=True) as bar:
        run = run_until_converged(create_estimator, create_runner, relative_error, executor, bar)
    statistics = run.estimator.statistics
    if statistics.relative_error == math.inf:
        raise run.create_sampling_error()
    if diagnosis := run.diagnose_convergence(relative_error):
        warnings.warn(
            f"The estimate has not converged: {diagnosis}. Raise max_evaluations", stacklevel=2
        )
    return create_estimate(problem, statistics, diagnosis, run.runner.total_evaluation_count)
