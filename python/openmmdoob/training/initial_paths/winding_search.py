"""Initial paths of a small molecule: relaxed torsion interpolations with different windings."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import islice

import networkx as nx
import numpy as np

from ...chemistry.topology import build_bond_graph
from ...core.units import Array
from ...model.spline import DEFAULT_COEFFICIENT_COUNT
from .elastic_band import fit_spline_to_images
from .search import InitialPathSearch, SearchContext
from .torsion_interpolation import Winding


@dataclass(frozen=True)
class WindingSearch(InitialPathSearch):
    """Returns every valid path that it finds, for successive halving to rank.

    Attributes:
        max_rigid_ring_size: windings do not vary the torsions of a ring. A ring with more atoms
            than this has many conformational pathways, so steered MD supplies further paths.
        steered_path_count: the number of those paths.
        band_iteration_count: the minimizer's iterations on each of them.
    """

    final_progress: float = 0.05
    typical_step_count: int = 4
    image_count: int = 34
    max_winding_count: int = 12
    max_rigid_ring_size: int = 7
    steered_path_count: int = 4
    band_iteration_count: int = 600

    def _search_paths(self, context: SearchContext, channel_count: int) -> list[Array]:
        problem, paths = context.problem, self._search_windings(context)
        rings = nx.cycle_basis(build_bond_graph(problem.topology))
        if not paths or any(len(ring) > self.max_rigid_ring_size for ring in rings):
            shorten_path = partial(
                context.band.shorten_path,
                image_count=self.image_count,
                iteration_count=self.band_iteration_count,
            )
            steered_paths = context.steered_md.generate_valid_paths(shorten_path)
            paths += islice(steered_paths, self.steered_path_count)
        return [
            fit_spline_to_images(images, DEFAULT_COEFFICIENT_COUNT, problem.order)
            for images in paths
        ]

    def _search_windings(self, context: SearchContext) -> list[Array]:
        """A best-first search by peak energy over the 2ⁿ windings, changing one bond at a time."""
        band, interpolator = context.band, context.interpolator
        fractions = np.linspace(0, 1, self.image_count)
        peak_energies: dict[Winding, float] = {}
        valid_paths = []
        winding: Winding | None = frozenset()
        while winding is not None and len(peak_energies) < self.max_winding_count:
            images = band.relax_path(interpolator.interpolate_path(winding, fractions))
            peak_energies[winding] = np.nan_to_num(context.forces(images)[0].max(), nan=math.inf)
            if band.is_valid_path(images):
                valid_paths.append(images)
            neighbors = (
                visited ^ {bond}
                for visited in sorted(peak_energies, key=peak_energies.__getitem__)
                for bond in interpolator.reversible_bonds
            )
            winding = next((other for other in neighbors if other not in peak_energies), None)
            context.report_step()
        return valid_paths
