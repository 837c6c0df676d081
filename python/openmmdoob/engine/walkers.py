"""The state of a batch of walkers, which stays on its device between calls."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import to_numpy
from ..core.random_streams import RandomStream
from ..core.units import Array


@dataclass(frozen=True, eq=False)
class WalkerState:
    """All that determines the walkers' future trajectories.

    A state is immutable, so it is also a checkpoint: advancing it again replays the same segment.
    A walker's noise is a function of `seed`, `stream`, its noise index and its step count.

    Attributes:
        positions: (walkers, atoms, 3) in nm, as a NumPy array or a tensor on a GPU.
        velocities: likewise in nm/ps, half a step behind the positions. None means that the first
            advance draws them from the Maxwell-Boltzmann distribution.
        noise_indices: (walkers,) uint32, on the host.
        step_counts: (walkers,) uint64, on the host.
        next_noise_index: the lowest index that no ancestor of this state has used.
    """

    positions: Any
    velocities: Any
    seed: int
    stream: RandomStream
    noise_indices: Array
    step_counts: Array
    next_noise_index: int

    @classmethod
    def create(
        cls,
        positions: Array,
        seed: int,
        stream: RandomStream,
        velocities: Array | None = None,
        noise_indices: Array | None = None,
    ) -> "WalkerState":
        """Walkers at step 0. By default each walker's noise index is its index in the batch."""
        walker_count = len(positions)
        indices = np.arange(walker_count) if noise_indices is None else noise_indices
        indices = np.full(walker_count, indices, np.uint32)
        if velocities is not None and velocities.shape != positions.shape:
            velocities = np.broadcast_to(velocities, positions.shape)
        step_counts = np.zeros(walker_count, np.uint64)
        next_index = int(indices.max(initial=0)) + 1
        return cls(positions, velocities, seed, stream, indices, step_counts, next_index)

    def __len__(self) -> int:
        return len(self.noise_indices)

    def select_walkers(self, indices: Array) -> "WalkerState":
        """The walkers at these integer indices, each with the noise that it had."""
        return replace(
            self,
            positions=self.positions[indices],
            velocities=None if self.velocities is None else self.velocities[indices],
            noise_indices=self.noise_indices[indices],
            step_counts=self.step_counts[indices],
        )

    def clone_walkers(self, indices: Array) -> "WalkerState":
        """Resamples by index. A walker's first copy keeps its noise; the others get new noise."""
        state = self.select_walkers(indices)
        is_clone = np.ones(len(state), bool)
        is_clone[np.unique(state.noise_indices, return_index=True)[1]] = False
        next_index = self.next_noise_index + int(is_clone.sum())
        noise_indices = state.noise_indices.copy()
        noise_indices[is_clone] = np.arange(self.next_noise_index, next_index) % 2**32
        return replace(state, noise_indices=noise_indices, next_noise_index=next_index)

    def fetch(self) -> "WalkerState":
        """The same state on the host."""
        velocities = None if self.velocities is None else to_numpy(self.velocities)
        return replace(self, positions=to_numpy(self.positions), velocities=velocities)

    def __getstate__(self) -> dict[str, Any]:
        """Pickles host arrays, so that a machine without the device can unpickle them."""
        return vars(self.fetch())
