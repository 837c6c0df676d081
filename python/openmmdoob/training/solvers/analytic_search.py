"""Finds the channels of an analytic potential, and fits their Gaussians and their mixture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import directed_hausdorff

from ...core.errors import TrainingError
from ...core.units import Array
from ...model.matrices import Matrices
from ...model.mixture import Mixture, concatenate_mixtures
from ...model.spline import DEGREE, create_spline
from ..action.drift import ForceDrift
from ..action.quadrature import create_fitting_rule
from ..initial_paths.parabolic_arcs import compress_in_time, create_arc, shift_in_time
from ..monitor import StepCallback
from .sparse_direct import MixtureSolver, create_mixture_solver, get_mixture
from .widths import create_width_candidates

_get_action = attrgetter("action")


@dataclass(frozen=True)
class StoppingRule:
    """Stops when the estimated remaining decrease is under either tolerance.

    Attributes:
        absolute_tolerance: in nats.
        relative_tolerance: a fraction of the action.
    """

    max_step_count: int
    absolute_tolerance: float
    relative_tolerance: float


@dataclass(frozen=True)
class AnalyticSearchOptions:
    """Settings of the channel search. Distances are fractions of that between the endpoints.

    Attributes:
        interval_lengths: the length of a spline interval at the stiffer endpoint, in e-foldings
            for first order and in radians for second order.
        min_relaxation_count: the initial friction of the continuation is limited so that the
            duration contains this many relaxation times of the endpoints.
        arc_offsets: the distances of the initial arcs from the line, to either side.
        channel_tolerance: paths within this Hausdorff distance are one channel.
        action_margin, relative_action_margin: a channel is kept if its action exceeds the least
            one by less than this many nats, or by less than this fraction.
        initial_margin_factor, search_margin_factor: widen that margin for paths of zero width,
            before their time compression and after each friction.
        max_instability: the e-foldings above which a path is compressed in time.
        min_compressed_size: the number of spline coefficients that a compressed path must span.
        max_time_shift: the largest shift between copies of one channel, as a fraction of the time.
        weight_tempering: divides the action differences in the initial log weights. Channels
            without overlap would have weights exp(-action), and overlap makes them more equal.
        min_step_count: the steps before convergence is tested.
        search_stopping, channel_stopping, mixture_stopping: for a path of zero width, for one
            Gaussian, and for the joint fit.
    """

    interval_lengths: tuple[float, float] = (5.0, 3.0)
    min_interval_count: int = 23
    max_interval_count: int = 500
    min_relaxation_count: int = 50
    arc_offsets: tuple[float, ...] = (0.25, 0.5, 1.0)
    channel_tolerance: float = 0.15
    max_channel_count: int = 4
    action_margin: float = 10.0
    relative_action_margin: float = 0.25
    initial_margin_factor: float = 4
    search_margin_factor: float = 2
    max_instability: float = 10.0
    min_compressed_size: int = 4
    max_time_shift: float = 0.1
    weight_tempering: float = 4
    min_step_count: int = 4
    search_stopping: StoppingRule = StoppingRule(12, 0.1, 1e-3)
    channel_stopping: StoppingRule = StoppingRule(40, 0.25, 1e-2)
    mixture_stopping: StoppingRule = StoppingRule(40, 0.02, 1e-4)


def choose_spline_size(
    force_drift: ForceDrift, endpoints: Array, options: AnalyticSearchOptions
) -> int:
    """The number of spline coefficients that resolves the fastest motion at the `endpoints`."""
    process, max_rate = force_drift.process, _compute_max_rate(force_drift, endpoints)
    count = max_rate * process.duration / options.interval_lengths[process.order - 1]
    return DEGREE + int(np.clip(count, options.min_interval_count, options.max_interval_count))


@dataclass(frozen=True, eq=False)
class AnalyticSearch:
    """Searches among paths of zero width, where steps are cheap, and then fits the widths too.

    Attributes:
        endpoints: (2, coordinates), in scaled coordinates.
        endpoint_variances: (order, coordinates), in scaled coordinates.
    """

    force_drift: ForceDrift
    endpoints: Array
    endpoint_variances: Array
    matrices: Matrices
    rng: np.random.Generator
    report_step: StepCallback
    options: AnalyticSearchOptions

    def fit_mixture(self, component_count: int | None) -> Mixture:
        """With a `component_count` of None, there is one component per channel."""
        options = self.options
        solvers: list[MixtureSolver] = []
        for path in self._find_paths()[: max(options.max_channel_count, component_count or 0)]:
            solver = self._create_gaussian_solver(path)
            self._minimize_action(solver, options.channel_stopping, previous_solvers=solvers)
            solvers.append(solver)
        solvers = self._remove_duplicates(solvers)
        solvers = solvers[:component_count] if component_count else self._select_near_best(solvers)
        components = [get_mixture(solver) for solver in solvers]
        copy_count = (component_count or len(components)) - len(components)
        if copy_count:
            shifts = np.linspace(-options.max_time_shift, options.max_time_shift, copy_count + 1)
            components[:1] = [shift_in_time(components[0], shift) for shift in shifts]
        if len(components) == 1:
            return components[0]
        actions = np.array([solvers[0].action] * copy_count + [solver.action for solver in solvers])
        log_weights = (actions[0] - actions) / options.weight_tempering
        log_weights = np.maximum(log_weights, -options.action_margin)
        mixture = replace(concatenate_mixtures(components), log_weights=log_weights)
        solver = self._create_solver(mixture)
        self._minimize_action(solver, options.mixture_stopping)
        return get_mixture(solver)

    def _find_paths(self) -> list[Mixture]:
        """Distinct paths of zero width, by continuation from a high friction that is halved.

        Underdamped paths oscillate as they leave a well, so their action has many local minima.
        """
        process, options = self.force_drift.process, self.options
        paths, halving_count = self._create_initial_paths(), self._count_friction_halvings()
        for exponent in range(halving_count, -1, -1):
            friction = process.friction * 2**exponent
            solvers = [self._optimize_path(_change_friction(path, friction)) for path in paths]
            solvers = self._remove_duplicates(solvers)
            if exponent == halving_count:
                solvers = self._select_near_best(solvers, options.initial_margin_factor)
                solvers = sorted(map(self._reduce_saddle_time, solvers), key=_get_action)
            solvers = self._select_near_best(solvers, options.search_margin_factor)
            paths = [get_mixture(solver) for solver in solvers]
        return paths

    def _create_initial_paths(self) -> list[Mixture]:
        process, endpoints = self.force_drift.process, self.endpoints
        spline_size = choose_spline_size(self.force_drift, endpoints, self.options)
        normals = math.dist(*endpoints) * null_space(np.diff(endpoints, axis=0)).T
        offsets = [
            sign * distance * normal
            for distance in self.options.arc_offsets
            for normal in normals
            for sign in (1, -1)
        ]
        arcs = (create_arc(endpoints, x, spline_size, process.order) for x in (0.0, *offsets))
        return [Mixture.from_means(process, arc) for arc in arcs]

    def _count_friction_halvings(self) -> int:
        process = self.force_drift.process
        rate = _compute_max_rate(self.force_drift, self.endpoints)
        initial_friction = min(rate, rate**2 * process.duration / self.options.min_relaxation_count)
        ratio = initial_friction / process.friction
        return round(math.log2(max(ratio, 1))) if process.order == 2 else 0

    def _optimize_path(self, path: Mixture) -> MixtureSolver:
        solver = self._create_solver(path)
        self._minimize_action(solver, self.options.search_stopping)
        return solver

    def _reduce_saddle_time(self, solver: MixtureSolver) -> MixtureSolver:
        """Compresses the path into successively halved durations, and returns the best result.

        A path of zero width can dwell on a saddle point at no cost, but a Gaussian's action grows
        with every e-folding there. A compressed path dwells at the endpoints instead.
        """
        options, path = self.options, get_mixture(solver)
        best_solver, best_instability = solver, self._compute_instability(path)
        duration_fraction = 0.5
        while (
            best_instability > options.max_instability
            and duration_fraction * len(path.means) > options.min_compressed_size
        ):
            candidate = self._optimize_path(compress_in_time(path, duration_fraction))
            instability = self._compute_instability(get_mixture(candidate))
            if candidate.action + instability < best_solver.action + best_instability:
                best_solver, best_instability = candidate, instability
            duration_fraction /= 2
        return best_solver

    def _compute_instability(self, path: Mixture) -> float:
        """The e-foldings by which nearby paths diverge from `path`, at the problem's friction."""
        process, s = self.force_drift.process, np.linspace(0, 1, 2 * len(path.means))
        x = create_spline(_change_friction(path, process.friction).means)(s)
        rates = np.linalg.eigvalsh(np.nan_to_num(self.force_drift.compute_jacobian(x))).clip(min=0)
        if process.order == 2:
            rates = np.sqrt(rates + process.friction**2 / 4) - process.friction / 2
        return process.duration * rates.sum(axis=-1).mean()

    def _create_gaussian_solver(self, path: Mixture) -> MixtureSolver:
        """Starts from the candidate widths of least action.

        Linearized forces give accurate widths in a well, but far too large ones on a long barrier.
        """
        candidates = create_width_candidates(
            path, self.matrices, self.endpoint_variances, self.force_drift, self.rng
        )
        return min(map(self._create_solver, candidates), key=_get_action)

    def _create_solver(self, mixture: Mixture) -> MixtureSolver:
        force_drift = replace(self.force_drift, process=mixture.process)
        return create_mixture_solver(mixture, force_drift, create_fitting_rule(mixture, self.rng))

    def _minimize_action(
        self,
        solver: MixtureSolver,
        stopping: StoppingRule,
        previous_solvers: Sequence[MixtureSolver] = (),
    ) -> None:
        """Also stops if the path enters the channel of a previous solver of lower action."""
        has_widths = get_mixture(solver).widths.size > 0
        for actions in solver.iterate_steps(stopping.max_step_count):
            self.report_step(solver.action if has_widths else math.nan)
            tolerance = max(stopping.absolute_tolerance, stopping.relative_tolerance * actions[-1])
            has_min_steps = len(actions) > self.options.min_step_count
            if has_min_steps and _estimate_remaining_decrease(actions) < tolerance:
                break
            better_solvers = (other for other in previous_solvers if other.action < solver.action)
            if any(self._is_same_channel(other, solver) for other in better_solvers):
                break

    def _remove_duplicates(self, solvers: list[MixtureSolver]) -> list[MixtureSolver]:
        """Sorts by action, and drops each path that repeats a better one up to its timing."""
        distinct: list[MixtureSolver] = []
        for solver in sorted(solvers, key=_get_action):
            if math.isfinite(solver.action) and not any(
                self._is_same_channel(solver, other) for other in distinct
            ):
                distinct.append(solver)
        if not distinct:
            raise TrainingError(
                "the action of every initial path is not finite: the potential's gradient is NaN "
                "or infinite somewhere between the endpoints"
            )
        return distinct

    def _is_same_channel(self, first: MixtureSolver, second: MixtureSolver) -> bool:
        means = (get_mixture(solver).means[:, 0] for solver in (first, second))
        a, b = (create_spline(mean)(np.linspace(0, 1, 16 * len(mean))) for mean in means)
        distance = max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
        return distance < self.options.channel_tolerance * math.dist(a[0], a[-1])

    def _select_near_best(
        self, solvers: list[MixtureSolver], margin_factor: float = 1
    ) -> list[MixtureSolver]:
        """Those of the sorted `solvers` whose action is within the margin of the first."""
        options, min_action = self.options, solvers[0].action
        margin = max(options.action_margin, options.relative_action_margin * min_action)
        return [solver for solver in solvers if solver.action < min_action + margin_factor * margin]


def _compute_max_rate(force_drift: ForceDrift, endpoints: Array) -> float:
    """The largest relaxation rate, or in second order angular frequency, at the `endpoints`."""
    eigenvalues = np.linalg.eigvalsh(force_drift.compute_jacobian(endpoints))
    return np.abs(eigenvalues).max() ** (1 / force_drift.process.order)


def _estimate_remaining_decrease(actions: list[float]) -> float:
    """Extrapolates the last two decreases as a geometric series, to at most 20 times the last."""
    previous, latest = -np.diff(actions[-3:])
    return max(previous, latest / max(1 - latest / previous, 0.05))


def _change_friction(path: Mixture, friction: float) -> Mixture:
    """The same zero-width `path`, in the scaled coordinates of another `friction`."""
    process = replace(path.process, friction=friction)
    means = path.means * path.process.noise_scales / process.noise_scales
    return Mixture.from_means(process, means)
