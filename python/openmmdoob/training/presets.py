"""The settings of molecular training, by the size of the molecule and by its solvent."""

from dataclasses import dataclass, replace

from ..problem.base import TransitionProblem
from ..problem.molecular import SolvatedProblem
from .gain_tuning.options import GainTuningOptions, PenaltyOptions, SearchDirection
from .gain_tuning.parameterization import KNOT_COUNT, GainParameter, GainParameterization
from .gain_tuning.rollouts import RolloutOptions
from .initial_paths.candidate_ranking import CandidateRanking
from .initial_paths.search import InitialPathSearch
from .initial_paths.winding_search import WindingSearch
from .options import Network
from .solvers.mean_path_selection import MeanPathOptimizer, SingleRound, SuccessiveHalving

MAX_SMALL_MOLECULE_HEAVY_ATOMS = 30

_COVARIANCE_NETWORK = Network(layers=(64, 64), steps=300, batch=64, learning_rate=0.02)


@dataclass(frozen=True)
class MolecularOptions:
    """The strategy and settings of each stage.

    Attributes:
        default_channel_count: the largest number of channels, unless the user sets `components`.
        feedforward_quadrature_order: the points per spline interval for the feedforward term.
        reporting_quadrature_order: the same for the reported action. None of those points is used
            in the fit.
        covariance_network: fits a full covariance around the spline mean paths.
    """

    path_search: InitialPathSearch
    path_optimizer: MeanPathOptimizer
    gain_tuning: GainTuningOptions
    default_channel_count: int = 3
    feedforward_quadrature_order: int = 4
    reporting_quadrature_order: int = 7
    covariance_network: Network = _COVARIANCE_NETWORK


SMALL_MOLECULE = MolecularOptions(WindingSearch(), SuccessiveHalving(), GainTuningOptions())

_LARGE_MOLECULE_GAINS = GainParameterization(
    # The gains that drive torsions over their barriers do not decrease with the duration.
    langevin_rates=(
        (0.6, 2, 3.3, 3.7, 3.6, 4.6),
        (1, 1, 1, 1, 1, 1),
        (1.5, 1.5, 1.8, 1.8, 1.5, 1.2),
        (4, 4, 4, 4, 4, 4),
        (2, 2, 2, 2, 2, 2),
    ),
    # Thermal paths deviate too far from the mean path for its control force to apply to them.
    has_feedforward=False,
)
LARGE_MOLECULE = MolecularOptions(
    path_search=CandidateRanking(parameterization=_LARGE_MOLECULE_GAINS),
    path_optimizer=SingleRound(),
    gain_tuning=GainTuningOptions(
        parameterization=_LARGE_MOLECULE_GAINS,
        max_round_count=5,
        pair_count=16,
        # So few rollouts resolve only a few directions.
        directions=(
            SearchDirection(GainParameter.POSITION, (0, 1, 2), scale=0.5),
            SearchDirection(GainParameter.POSITION, (3, 4), scale=0.5),
            SearchDirection(GainParameter.POSITION, (5,), scale=0.75),
            SearchDirection(GainParameter.GROUP_VELOCITY, range(KNOT_COUNT), scale=0.75),
            SearchDirection(GainParameter.TANGENT_VELOCITY, range(KNOT_COUNT)),
        ),
        penalties=PenaltyOptions(
            # The motion along the mean path itself raises the kinetic temperature.
            temperature_tolerance=0.115,
            excess_degrees_of_freedom=0,
            # The end state is much wider than `target_rmsd`, so misses do not constrain the RMSD.
            rmsd_weight=10,
        ),
        # For the same reason misses are rare, and need no larger test.
        tuned_validation_rollout_count=48,
    ),
)


def add_solvent_options(options: MolecularOptions) -> MolecularOptions:
    """Adapts `options` to rollouts in explicit solvent."""
    gain_tuning = replace(
        options.gain_tuning,
        compensates_solvent_friction=True,
        tuning_seconds=180.0,
        # The kinetic temperature of so many atoms fluctuates little.
        rollouts=RolloutOptions(frames_per_window=1),
    )
    return replace(options, gain_tuning=gain_tuning)


def select_molecular_options(problem: TransitionProblem) -> MolecularOptions:
    is_small = problem.heavy_atom_count <= MAX_SMALL_MOLECULE_HEAVY_ATOMS
    options = SMALL_MOLECULE if is_small else LARGE_MOLECULE
    return add_solvent_options(options) if isinstance(problem, SolvatedProblem) else options
