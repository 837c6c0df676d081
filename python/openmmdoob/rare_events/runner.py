"""Runs dynamics with independent noise, within a budget of force evaluations."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.progress import ProgressSink
from ..core.random_streams import RandomStream
from ..core.units import Array
from ..core.validation import is_finite_number, validate_seed
from ..engine.dynamics import Dynamics, TrajectoryBatch
from ..engine.propagator import Propagator
from ..engine.segment import Segment
from ..engine.walkers import WalkerState
from ..problem.base import TransitionProblem
from ..problem.device_selection import move_to_device


@dataclass(frozen=True)
class BudgetOptions:
    """The default budget.

    Attributes:
        core_seconds: its estimated CPU time, which is ten minutes of two cores.
        max_evaluation_count: its limit on a CPU before scaling, for Systems with cheap forces.
        gpu_speedup: the number of cores to which a GPU is taken to be equivalent.
    """

    core_seconds: float = 1200
    max_evaluation_count: float = 4e9
    gpu_speedup: float = 32


_DEFAULT_OPTIONS = BudgetOptions()


class BudgetExhaustedError(Exception):
    """The next force evaluations would exceed the budget."""


def check_budget(budget: Any) -> None:
    if budget is not None and not (is_finite_number(budget) and budget >= 1):
        raise InputError(f"max_evaluations must be a number of at least 1, not {budget!r}")


class Runner:
    """Owns an estimator's device, random generator and count of force evaluations.

    Args:
        budget: in force evaluations. None selects `budget_scale` times the default budget.
        device: the user's choice, which each clone resolves again in its process.
        progress: advanced by each force evaluation. Clones and pickled copies do not keep it.

    Attributes:
        problem, dynamics: on the selected device.
    """

    def __init__(
        self,
        problem: TransitionProblem,
        seed: int,
        stream: RandomStream,
        *,
        budget: Any = None,
        budget_scale: float = 1,
        device: Any = None,
        progress: ProgressSink | None = None,
        options: BudgetOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._seed = validate_seed(seed)
        check_budget(budget)
        self._stream = stream
        self._options = options
        self._host_problem = problem
        self._requested_device = device
        self._select_device()
        self.rng = np.random.default_rng([self._seed, stream])
        self.progress = progress or ProgressSink()
        self.budget = int(self._compute_default_budget(budget_scale) if budget is None else budget)
        self.evaluation_count = 0
        self._auxiliary_runners: list[Runner] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"progress": ProgressSink()}

    @property
    def total_evaluation_count(self) -> int:
        """`evaluation_count`, plus that of each auxiliary runner."""
        runners = [self, *self._auxiliary_runners]
        return sum(runner.evaluation_count for runner in runners)

    def clone(self, stream_key: tuple[int, ...], budget: int) -> "Runner":
        """A copy with a separate `budget`, whose noise depends on the seed and `stream_key`."""
        clone = self._copy_with_budget(budget)
        clone._select_device()
        clone.rng = np.random.default_rng([self._seed, self._stream, *stream_key])
        return clone

    def create_auxiliary_runner(self, dynamics: Dynamics) -> "Runner":
        """A runner for other `dynamics`, with a separate budget of about the same CPU time.

        It shares `rng` and `progress`.
        """
        cost_ratio = self.dynamics.forces.cost_microseconds / dynamics.forces.cost_microseconds
        budget = int(min(self.budget * cost_ratio, self._options.max_evaluation_count))
        auxiliary = self._copy_with_budget(budget)
        auxiliary.dynamics = dynamics
        auxiliary.progress = self.progress
        self._auxiliary_runners.append(auxiliary)
        return auxiliary

    def draw_seed(self) -> int:
        return int(self.rng.integers(2**63))

    def run_dynamics(
        self,
        x: Array,
        v: Array | None,
        step_count: int,
        seed: int | None = None,
        **run_options: Any,
    ) -> TrajectoryBatch:
        """Calls `Dynamics.run`, by default with a new seed. A `v` of None is drawn thermally."""
        self.charge_evaluations(len(x) * (step_count + 1))
        seed = self.draw_seed() if seed is None else seed
        return self.dynamics.run(x, step_count, seed, self._stream, velocities=v, **run_options)

    def create_walkers(
        self,
        x: Array,
        v: Array | None = None,
        seed: int | None = None,
        noise_indices: Array | None = None,
    ) -> WalkerState:
        """Walkers, by default with a new seed. A `v` of None is drawn thermally."""
        seed = self.draw_seed() if seed is None else seed
        return WalkerState.create(x, seed, self._stream, v, noise_indices)

    def advance_walkers(
        self, propagator: Propagator, walkers: WalkerState, step_count: int, **options: Any
    ) -> Segment:
        """Calls `propagator.advance`. Walkers that stop early are charged for every step."""
        self.charge_evaluations(len(walkers) * (step_count + 1))
        return propagator.advance(walkers, step_count, **options)

    def reverse_velocities(self, x: Array, v: Array) -> Array:
        """The velocities with which LangevinMiddle retraces its steps, given reversed noise."""
        self.charge_evaluations(len(x))
        return -v - 2 * self.dynamics.compute_half_kick(self.dynamics.forces(x)[1])

    def charge_evaluations(self, count: int) -> None:
        """Adds `count` to `evaluation_count`, or raises BudgetExhaustedError."""
        if self.evaluation_count + count > self.budget:
            raise BudgetExhaustedError
        self.evaluation_count += int(count)
        self.progress.advance(count)

    def _select_device(self) -> None:
        self.problem = move_to_device(self._host_problem, self._requested_device)
        self.dynamics = self.problem.dynamics

    def _compute_default_budget(self, scale: float) -> float:
        """Rounded to one significant digit."""
        forces, options = self.dynamics.forces, self._options
        cpu_budget = min(
            1e6 * options.core_seconds / forces.cost_microseconds, options.max_evaluation_count
        )
        speedup = options.gpu_speedup if forces.is_on_gpu else 1
        return float(f"{cpu_budget * scale * speedup:.1g}")

    def _copy_with_budget(self, budget: int) -> "Runner":
        runner = copy.copy(self)
        runner.budget = budget
        runner.evaluation_count = 0
        runner._auxiliary_runners = []
        return runner
