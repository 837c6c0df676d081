"""Independent trajectories that cross the barrier repeatedly under an adaptive bias."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from ...core.units import Array
from ...engine.biases import BiasPotential
from ...problem.base import TransitionProblem
from ...problem.endpoints import END_LABEL, START_LABEL
from ..runner import Runner

_MAX_STORED_COORDINATE_COUNT = 2**23


@dataclass(frozen=True)
class WalkerOptions:
    """The walkers' dynamics, and the schedule on which the bias adapts.

    Attributes:
        friction: in 1/ps. The equilibrium is independent of it, and mixing is fastest near this.
        frame_interval: in ps.
        initial_frame_count, frame_growth: the length of the first adaptation round, and the factor
            from each round to the next.
        burn_in_fraction: the initial part of each round that is discarded.
        mixed_round_count: adaptation ends after this many consecutive rounds with a mean of at
            least one crossing per walker.
        gain: the fraction of the log histogram that an update adds to the bias.
        max_total_increment: in kT, the limit on one update, divided among the variables.
        max_variable_increment: in kT, the limit for each variable.
        depth_margin: in kT, how far the bias away from the mean paths may fall below its minimum on
            them, so that channels that the model lacks are sampled too.
    """

    friction: float = 4.0
    frame_interval: float = 0.1
    initial_frame_count: float = 10.0
    frame_growth: float = 1.25
    burn_in_fraction: float = 0.25
    mixed_round_count: int = 2
    gain: float = 0.7
    max_total_increment: float = 8.0
    max_variable_increment: float = 4.0
    depth_margin: float = 2.0


_DEFAULT_OPTIONS = WalkerOptions()


class BiasedWalkers:
    """Langevin walkers under `bias`.

    Args:
        x: (walker_count, atoms, 3). By default the walkers begin in the start state.

    Attributes:
        frame_stride: the steps between frames.
        crossing_counts: (walker_count,), the transitions between the states in either direction.
    """

    def __init__(
        self,
        problem: TransitionProblem,
        bias: BiasPotential,
        runner: Runner,
        walker_count: int,
        x: Array | None = None,
        options: WalkerOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self.bias = bias
        self._options = options
        self._runner = runner
        self._solute_indices = problem.solute
        self._state_observables = problem.state_observables
        self._unbiased_dynamics = runner.dynamics.to_langevin().with_friction(options.friction)
        self.frame_stride = self._unbiased_dynamics.count_steps(options.frame_interval)
        if x is None:
            configurations = problem.initial_configurations
            x = configurations[runner.rng.integers(len(configurations), size=walker_count)]
        self._state = runner.create_walkers(x)
        self._coordinate_count = x.size
        self._update_propagator()
        self.crossing_counts = np.zeros(walker_count, int)
        self._was_last_in_end_state = np.zeros(walker_count, bool)

    def __len__(self) -> int:
        return len(self._state)

    def clone(self, runner: Runner) -> "BiasedWalkers":
        """An independent copy on the device of `runner`."""
        device = runner.dynamics.forces.device
        clone = copy.copy(self)
        clone._runner = runner
        clone._unbiased_dynamics = self._unbiased_dynamics.to_device(device)
        clone._biased_dynamics = self._biased_dynamics.to_device(device)
        clone._propagator = clone._biased_dynamics.create_propagator(self._state_observables)
        clone._state = replace(self._state.fetch(), seed=runner.draw_seed())
        clone.crossing_counts = self.crossing_counts.copy()
        clone._was_last_in_end_state = self._was_last_in_end_state.copy()
        return clone

    def advance_frames(self, frame_count: int) -> tuple[Array, Array, Array]:
        """Returns positions, velocities and the start state's mask, each (frames, walkers, ...).

        A walker that diverges keeps its previous frame.
        """
        blocks = [self._advance_until_divergence(frame_count)]
        remaining_count = frame_count - len(blocks[0][0])
        blocks += [self._advance_until_divergence(1) for _ in range(remaining_count)]
        x, v, labels = (
            blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
        )
        self._count_crossings(labels == START_LABEL, labels == END_LABEL)
        return x, v, labels == START_LABEL

    def adapt_bias(self) -> Array:
        """Flattens the barrier in rounds of growing length. Returns the last round's positions."""
        options = self._options
        max_increment = min(
            options.max_total_increment / len(self.bias.adaptive_terms),
            options.max_variable_increment,
        )
        frame_count, mixed_round_count = options.initial_frame_count, 0
        while mixed_round_count < options.mixed_round_count:
            previous_crossing_count = self.crossing_counts.sum()
            x = self._sample_configurations(round(frame_count))
            self.bias.flatten_histograms(
                x, gain=options.gain, max_increment=max_increment, depth_margin=options.depth_margin
            )
            self._update_propagator()
            is_mixed = self.crossing_counts.sum() - previous_crossing_count >= len(self)
            mixed_round_count = mixed_round_count + 1 if is_mixed else 0
            frame_count *= options.frame_growth
        return x

    def _advance_until_divergence(self, frame_count: int) -> tuple[Array, Array, Array]:
        """Positions, velocities and labels, up to the first frame in which a walker diverges."""
        segment = self._runner.advance_walkers(
            self._propagator,
            self._state,
            frame_count * self.frame_stride,
            stride=self.frame_stride,
            record=["positions", "velocities"],
        )
        self._state = segment.state
        x, v = (segment.fetch_frames(name).swapaxes(0, 1) for name in ("positions", "velocities"))
        labels = segment.observations.labels.T
        if not np.isfinite(x[-1] + v[-1]).all():  # a walker that diverges stays NaN
            has_diverged = ~np.isfinite(x[1:] + v[1:]).all(axis=(2, 3))
            frame_count = 1 + int(has_diverged.any(axis=1).argmax())
            rejected = has_diverged[frame_count - 1]
            for frames in (x, v, labels):
                frames[frame_count, rejected] = frames[frame_count - 1, rejected]
            self._state = self._runner.create_walkers(x[frame_count].copy(), v[frame_count].copy())
        return x[1 : frame_count + 1], v[1 : frame_count + 1], labels[1 : frame_count + 1]

    def _count_crossings(self, in_start_state: Array, in_end_state: Array) -> None:
        for is_in_start, is_in_end in zip(in_start_state, in_end_state, strict=True):
            has_crossed = np.where(self._was_last_in_end_state, is_in_start, is_in_end)
            self.crossing_counts += has_crossed
            self._was_last_in_end_state ^= has_crossed

    def _update_propagator(self) -> None:
        tables = self.bias.create_tables(self._solute_indices)
        self._biased_dynamics = self._unbiased_dynamics.with_terms(tables)
        self._propagator = self._biased_dynamics.create_propagator(self._state_observables)

    def _sample_configurations(self, frame_count: int) -> Array:
        """(configurations, atoms, 3) after the burn-in, thinned to fit the memory limit."""
        max_frame_count = max(1, _MAX_STORED_COORDINATE_COUNT // self._coordinate_count)
        thinning = -(-frame_count // max_frame_count)
        burn_in_count = int(self._options.burn_in_fraction * frame_count)
        chunks = []
        for first in range(0, frame_count, max_frame_count):
            indices = np.arange(first, min(first + max_frame_count, frame_count))
            x, _, _ = self.advance_frames(len(indices))
            chunks.append(x[(indices % thinning == 0) & (indices >= burn_in_count)])
        return np.concatenate(chunks).reshape(-1, *x.shape[2:])
