"""Selects the estimator for a problem, and extracts its reference paths from a model."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.units import Array
from ..model.model import PathModel
from ..problem.analytic import AnalyticProblem
from ..problem.base import TransitionProblem
from ..problem.molecular import SolvatedProblem
from .estimator import EstimatorFactory
from .reference_paths import AnalyticReferencePaths, ReferencePaths, SolvatedReferencePaths
from .shooting.estimator import ShootingEstimator
from .shooting.reversibility import check_is_reversible
from .shooting.solvated import SolvatedShootingEstimator
from .splitting.estimator import SplittingEstimator

# The resolution in time of the mean paths, and of the search for their largest width.
_POINT_COUNT = 129
_WIDTH_INTERVAL_COUNT = 50


def select_estimator(model: PathModel, problem: TransitionProblem) -> EstimatorFactory:
    """A picklable factory for the estimator that suits `problem`.

    Args:
        problem: the model's transition problem, with any duration.

    Raises:
        InputError: if the estimator is not valid for the problem's dynamics.
    """
    with threadpool_limits(1):  # so that rounding is independent of the thread count
        mean_paths = model.mixture.evaluate_mean_paths(np.linspace(0, 1, _POINT_COUNT))
        if isinstance(problem, AnalyticProblem):
            return partial(SplittingEstimator, problem, _extract_analytic_paths(model, mean_paths))
        check_is_reversible(problem)
        if isinstance(problem, SolvatedProblem):
            reference = _extract_solvated_paths(model, mean_paths)
            return partial(SolvatedShootingEstimator, problem, reference)
    return partial(ShootingEstimator, problem, ReferencePaths(mean_paths, model.transition.steps))


def _extract_analytic_paths(model: PathModel, mean_paths: Array) -> AnalyticReferencePaths:
    step_count = model.transition.steps
    covariances = model.covariances(max(1, step_count // _WIDTH_INTERVAL_COUNT))
    return AnalyticReferencePaths(
        mean_paths,
        step_count,
        stepwise_paths=model.mean_paths(),
        action=model.action,
        width=covariances.max() ** 0.5,
    )


def _extract_solvated_paths(model: PathModel, mean_paths: Array) -> SolvatedReferencePaths:
    control = None
    if model.guide is not None:
        control = model.transition.map_control_to_system(model.create_control(0))
    return SolvatedReferencePaths(mean_paths, model.transition.steps, seeding_control=control)
