"""Computes the energies of Gaussian paths on demand, since sampling them evaluates no force."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.units import Array
from ..model.model import PathModel
from .factory import create_sampler
from .paths import ENERGY_COLUMNS
from .sampler import SamplingRequest, Shard, scatter_rows


@dataclass(frozen=True, eq=False)
class EnergyLoader:
    """A ColumnLoader that samples the paths `path_indices` of `request` again, with forces."""

    model: PathModel
    request: SamplingRequest
    path_indices: Array

    def __call__(self, name: str) -> Shard:
        """Returns all of ENERGY_COLUMNS, which one pass computes, whichever of them `name` is."""
        sampler = create_sampler(self.model, replace(self.request, measured=True))
        shard_indices = np.unique(self.path_indices // sampler.shard_size).tolist()
        columns = Shard()
        for shard_index, shard in sampler.generate_shards(shard_indices, None):
            energies = {column: shard[column] for column in ENERGY_COLUMNS}
            scatter_rows(
                energies, columns, sampler.get_path_indices(shard_index), sampler.path_count
            )
        return {column: values[self.path_indices] for column, values in columns.items()}
