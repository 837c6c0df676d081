"""Assigns transition paths to channels, and computes the features by which paths are compared."""

from dataclasses import dataclass

import numpy as np

from ..core.units import Array
from ..problem.base import TransitionProblem
from .descriptors import select_descriptors


@dataclass(frozen=True)
class ClassifierOptions:
    """The resolution at which paths are compared.

    Attributes:
        selection_stride: descriptors are selected on the mean paths' points at this stride.
        image_count: the number of images on each mean path, equally spaced in arc length.
        feature_frame_count: the number of interior frames in a path's feature vector.
    """

    selection_stride: int = 4
    image_count: int = 16
    feature_frame_count: int = 7


_DEFAULT_OPTIONS = ClassifierOptions()


class ChannelClassifier:
    """Compares paths with `mean_paths` (channels, points, atoms, 3) in descriptor space."""

    def __init__(
        self,
        problem: TransitionProblem,
        mean_paths: Array,
        options: ClassifierOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._options = options
        self.channel_count = len(mean_paths)
        self.descriptors = select_descriptors(problem, mean_paths[:, :: options.selection_stride])
        images, rotations = [], []
        for values in map(self.descriptors.compute_values, mean_paths):
            arc_lengths = np.cumsum(np.linalg.norm(np.diff(values), axis=0))
            image_arc_lengths = np.linspace(0, arc_lengths[-1], options.image_count + 2)[1:-1]
            images.append(values[:, np.searchsorted(arc_lengths, image_arc_lengths)].T)
            rotations.append(self.descriptors.compute_net_rotations(values))
        self._images = np.concatenate(images)
        self._rotations = np.array(rotations)

    def assign_channels(self, values: Array) -> Array:
        """Each path's channel index, from descriptor values (descriptors, paths, frames).

        The first criterion is the difference in the torsions' winding numbers. The second is the
        sum, over a channel's images, of the squared distance to the path's nearest frame, which is
        independent of the path's timing.
        """
        descriptor_count, path_count, frame_count = values.shape
        frames = values.reshape(descriptor_count, -1)
        partial_squares = (frames * frames).sum(axis=0) - 2 * self._images @ frames
        min_squares = partial_squares.reshape(-1, path_count, frame_count).min(axis=-1)
        min_squares += (self._images**2).sum(axis=1)[:, None]
        distances = min_squares.reshape(self.channel_count, -1, path_count).sum(axis=1)
        rotations = self.descriptors.compute_net_rotations(values)
        winding_differences = np.round((rotations - self._rotations[..., None]) / (2 * np.pi))
        return np.lexsort([distances, np.abs(winding_differences).sum(axis=1)], axis=0)[0]

    def compute_path_features(self, values: Array) -> Array:
        """(paths, features): `values` (descriptors, paths, frames) at equally spaced times."""
        _, path_count, frame_count = values.shape
        times = np.linspace(0, frame_count - 1, self._options.feature_frame_count + 2)[1:-1]
        return values[..., times.round().astype(int)].swapaxes(0, 1).reshape(path_count, -1)
