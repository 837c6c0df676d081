"""Optimizes a molecule's candidate mean paths, and selects the distinct channels among them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from ...core.units import Array
from ...model.spline import create_spline
from ...problem.base import TransitionProblem
from ..monitor import StepCallback
from .conjugate_gradient import MeanPathSolver


@dataclass(frozen=True)
class MeanPathOptimizer(ABC):
    """The settings that every optimization schedule has.

    Attributes:
        quadrature_order: the number of quadrature points in each spline interval.
        tolerance: a path has converged when its action decreases by less than this fraction in
            `convergence_window` steps.
        channel_tolerance: paths whose distance stays within this fraction of the distance between
            the endpoints are one channel.
    """

    quadrature_order: int
    tolerance: float
    convergence_window: int = 5
    channel_tolerance: float = 0.2

    @abstractmethod
    def optimize_paths(
        self,
        problem: TransitionProblem,
        solvers: list[MeanPathSolver],
        max_channel_count: int,
        report_step: StepCallback,
    ) -> list[MeanPathSolver]:
        """Advances `solvers`, and returns those of the selected channels."""

    def _minimize_action(
        self, solver: MeanPathSolver, max_step_count: int, report_step: StepCallback
    ) -> None:
        window = self.convergence_window
        for actions in solver.iterate_steps(max_step_count):
            report_step(solver.action)
            if len(actions) > window and actions[-1] > (1 - self.tolerance) * actions[-1 - window]:
                break

    def _remove_duplicates(
        self, problem: TransitionProblem, solvers: list[MeanPathSolver]
    ) -> list[MeanPathSolver]:
        """Sorts by action, and drops each path that repeats a better one up to its timing."""
        compute_rmsd = problem.endpoints.molecule.compute_rmsd
        min_distance = self.channel_tolerance * problem.endpoints.distance
        distinct_paths: dict[MeanPathSolver, Array] = {}
        for solver in sorted(solvers, key=attrgetter("action")):
            path = create_spline(solver.parameters)(np.linspace(0, 1, 65))
            distances = (
                max(compute_rmsd(path, frame).min() for frame in other_path[8:-1:8])
                for other_path in distinct_paths.values()
            )
            if all(distance > min_distance for distance in distances):
                distinct_paths[solver] = path
        return list(distinct_paths)


@dataclass(frozen=True)
class SuccessiveHalving(MeanPathOptimizer):
    """Discards the candidates of higher action in rounds, and converges only the best ones.

    Attributes:
        rounds: for each, the number of candidates that continue, and their total step count.
        max_finalist_count: the number of paths that may continue to `final_step_count` steps.
        finalist_action_ratio: a path is a finalist below this multiple of the least action.
        max_action_ratio: a path is returned below this multiple of the least action.
    """

    quadrature_order: int = 4
    tolerance: float = 0.01
    rounds: tuple[tuple[int, int], ...] = ((6, 5), (4, 16))
    max_finalist_count: int = 2
    final_step_count: int = 80
    finalist_action_ratio: float = 1.25
    max_action_ratio: float = 2.5

    def optimize_paths(
        self,
        problem: TransitionProblem,
        solvers: list[MeanPathSolver],
        max_channel_count: int,
        report_step: StepCallback,
    ) -> list[MeanPathSolver]:
        for candidate_count, step_count in self.rounds:
            solvers = self._remove_duplicates(problem, solvers)
            solvers = solvers[: max(candidate_count, max_channel_count)]
            for solver in solvers:
                self._minimize_action(solver, step_count, report_step)
        solvers = self._remove_duplicates(problem, solvers)[:max_channel_count]
        max_finalist_action = self.finalist_action_ratio * solvers[0].action
        for solver in solvers[: self.max_finalist_count]:
            if solver.action < max_finalist_action:
                self._minimize_action(solver, self.final_step_count, report_step)
        solvers = self._remove_duplicates(problem, solvers)
        max_action = self.max_action_ratio * solvers[0].action
        return [solver for solver in solvers if solver.action < max_action]


@dataclass(frozen=True)
class SingleRound(MeanPathOptimizer):
    """Optimizes every distinct candidate briefly, for candidates that are already ranked.

    On a large molecule, further steps lower the reported action but do not improve the guide.
    """

    quadrature_order: int = 3
    tolerance: float = 0.15
    max_step_count: int = 30

    def optimize_paths(
        self,
        problem: TransitionProblem,
        solvers: list[MeanPathSolver],
        max_channel_count: int,
        report_step: StepCallback,
    ) -> list[MeanPathSolver]:
        solvers = self._remove_duplicates(problem, solvers)[:max_channel_count]
        for solver in solvers:
            self._minimize_action(solver, self.max_step_count, report_step)
        return solvers
