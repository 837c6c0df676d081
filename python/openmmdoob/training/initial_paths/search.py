"""The interface of the searches for a molecule's initial paths."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from ...chemistry.topology import build_bond_graph
from ...core.errors import TrainingError
from ...core.units import Array
from ...potentials.batched import BatchedForces
from ...problem.base import TransitionProblem
from ..monitor import StepCallback
from .elastic_band import ElasticBand
from .steered_md import SteeredMD, SteeredMDOptions
from .torsion_interpolation import TorsionInterpolator


@dataclass(frozen=True, eq=False)
class SearchContext:
    """The problem and the path generators that a search uses."""

    problem: TransitionProblem
    forces: BatchedForces
    band: ElasticBand
    interpolator: TorsionInterpolator
    steered_md: SteeredMD
    report_step: StepCallback


@dataclass(frozen=True)
class InitialPathSearch(ABC):
    """A search strategy with its settings.

    Attributes:
        final_progress: the fraction of training that is typically complete after the search.
        typical_step_count: the number of steps that it typically reports.
    """

    final_progress: float
    typical_step_count: int
    steered_md_options: SteeredMDOptions = field(default_factory=SteeredMDOptions)

    def find_paths(
        self,
        problem: TransitionProblem,
        forces: BatchedForces,
        channel_count: int,
        report_step: StepCallback,
    ) -> list[Array]:
        """The spline coefficients (size, atoms, 3) of valid paths, in nm.

        Raises:
            TrainingError: if there is no valid path.
        """
        band, bond_graph = ElasticBand(problem, forces), build_bond_graph(problem.topology)
        interpolator = TorsionInterpolator(
            bond_graph, problem.dynamics.masses, band.heavy_mask, problem.start, problem.end
        )
        steered_md = SteeredMD(problem, band, interpolator, self.steered_md_options)
        context = SearchContext(problem, forces, band, interpolator, steered_md, report_step)
        paths = self._search_paths(context, channel_count)
        if not paths:
            raise TrainingError(
                "every initial path between the endpoints passes a chain through itself, inverts "
                "a stereocenter or has an energy that is not finite. Check whether the endpoints "
                "are knotted or threaded differently. Otherwise, divide the transition into steps"
            )
        return paths

    @abstractmethod
    def _search_paths(self, context: SearchContext, channel_count: int) -> list[Array]:
        """The result of `find_paths`, which may be empty."""
