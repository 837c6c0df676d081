"""The result of advancing a batch of walkers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import to_numpy
from ..core.units import Array
from .observables import Observations
from .walkers import WalkerState


@dataclass(frozen=True, eq=False)
class Segment:
    """Its frames stay on the device until they are fetched.

    Attributes:
        state: the walkers at the end of the segment, or where they stopped.
        frame_steps: (frames,), the step of each frame from the segment's start.
        last_frames: (walkers,), the frame at which each walker stopped or finished.
        buffers: the kernel's outputs, by their names in `PathBuffers`.
    """

    state: WalkerState
    frame_steps: Array
    last_frames: Array
    buffers: dict[str, Any]

    @cached_property
    def observations(self) -> Observations:
        """(walkers, frames, ...): the collective variables and the state labels."""
        return Observations.from_rows(self.fetch_frames("observations"))

    @property
    def last_labels(self) -> Array:
        """(walkers,): the state label of each walker's last frame."""
        return self.observations.labels[np.arange(len(self.state)), self.last_frames]

    def fetch_frames(self, name: str) -> Array:
        """(walkers, frames, ...) on the host. Frames after a walker has stopped are NaN.

        Args:
            name: "energies" or "kinetic_energies" in kJ/mol, or an array that `advance` recorded.
        """
        frames, last_frames = to_numpy(self.buffers[name]), self.last_frames
        if (last_frames < len(self.frame_steps) - 1).any():
            frames[np.arange(len(self.frame_steps)) > last_frames[:, None]] = np.nan
        return frames
