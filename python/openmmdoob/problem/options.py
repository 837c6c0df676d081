"""The user's validated arguments, and the tuned constants of preparation."""

import math
from dataclasses import dataclass, field

from ..core.units import Array
from ..engine.states import State


@dataclass(frozen=True)
class MinimizationOptions:
    """Energy minimization of the endpoints.

    Attributes:
        flat_bottom_rmsd: the heavy-atom RMSD from the input, in nm, at which the restraint begins.
            Without a restraint, a protein would drift much further.
        force_constant: of that restraint, in kJ/mol/nm² per heavy atom.
        max_iteration_count: of L-BFGS.
        energy_tolerance: the relative decrease in energy at which L-BFGS stops.
        force_tolerance: the largest force component, in kJ/mol/nm, at which it stops.
        min_endpoint_rmsd: in nm. Minimized endpoints that are closer are the same structure.
    """

    flat_bottom_rmsd: float = 0.05
    force_constant: float = 2000.0
    max_iteration_count: int = 2000
    energy_tolerance: float = 1e-13
    force_tolerance: float = 0.01
    min_endpoint_rmsd: float = 0.005


@dataclass(frozen=True)
class ThermalizationOptions:
    """Short unbiased dynamics at the endpoints. Times are in ps.

    Attributes:
        friction: in 1/ps; high, so that a minimized structure reaches the temperature quickly.
        heating_time: the time at that friction before fluctuations are measured.
        fluctuation_time: the length of that measurement, at the user's friction.
        fluctuation_walker_count: its number of walkers per endpoint.
        fluctuation_frame_count: its approximate number of frames per walker.
        move_time: the length of the dynamics that proposes one Metropolis move.
        walker_count: the number of Markov chains that sample the initial configurations.
        move_count: the number of moves per chain.
        burn_in_move_count: the accepted moves after which a chain from a minimum is thermal.
        min_configuration_count: with fewer samples, the start state is too small to sample.
    """

    friction: float = 20.0
    heating_time: float = 0.3
    fluctuation_time: float = 1.2
    fluctuation_walker_count: int = 16
    fluctuation_frame_count: int = 40
    move_time: float = 0.08
    walker_count: int = 32
    move_count: int = 12
    burn_in_move_count: int = 5
    min_configuration_count: int = 16


@dataclass(frozen=True)
class DefaultStateOptions:
    """The states of a molecule whose user gives none. Angles are in degrees.

    Attributes:
        rmsd_quantile, radius_scale: an RMSDBall's radius is this quantile of the thermal RMSDs
            times this factor, so that it contains nearly all thermal fluctuations.
        max_radius_fraction: the radius's upper bound, as a fraction of the RMSD between the
            endpoints. It leaves a transition region between the states.
        min_torsion_change: a torsion that changes more is in another rotamer, and gets a range.
        half_width_fraction: a range's half-width, as a fraction of that change. Below 0.5, the
            ranges of the two states are disjoint.
        max_half_width: the half-width's upper bound.
    """

    rmsd_quantile: float = 0.995
    radius_scale: float = 1.15
    max_radius_fraction: float = 1 / 3
    min_torsion_change: float = 75
    half_width_fraction: float = 0.4
    max_half_width: float = 50


@dataclass(frozen=True)
class DefaultDurationOptions:
    """Corrections to the default duration of Langevin dynamics without explicit solvent.

    Attributes:
        solvent_factor: explicit solvent slows a conformational change by about this factor.
        brownian_time: in ps. In Brownian dynamics, whose friction only sets the unit of time, the
            duration is multiplied by friction × this. A path then has about 20 times the steps.
    """

    solvent_factor: float = 2
    brownian_time: float = 0.02


@dataclass(frozen=True)
class SolventEquilibrationOptions:
    """Equilibration of a periodic box around the restrained solute. Times are in ps.

    Attributes:
        force_constant: of the position restraint on each heavy solute atom, in kJ/mol/nm².
        minimization_iteration_count: enough to remove clashes, so that dynamics is stable.
        minimization_tolerance: the RMS force, in kJ/mol/nm, that suffices before the barostat runs.
        barostat_time: for the density to converge, if the System has a barostat.
        barostat_friction: in 1/ps, during that time.
        max_barostat_interval: the maximum steps between volume moves, so that this time suffices.
        heating_time: for the solvent to reach the temperature.
        decorrelation_time: for the walkers, which are copies of one configuration, to diverge.
        walker_count: the number of Markov chains that sample the initial configurations.
        configuration_count: the number of their last samples to keep. Each stores the whole box.
    """

    force_constant: float = 1000.0
    minimization_iteration_count: int = 100
    minimization_tolerance: float = 100
    barostat_time: float = 10.0
    barostat_friction: float = 5
    max_barostat_interval: int = 10
    heating_time: float = 2.0
    decorrelation_time: float = 0.6
    walker_count: int = 16
    configuration_count: int = 32


@dataclass(frozen=True)
class PreparationOptions:
    """The tuned constants of each stage that prepares a molecular problem."""

    minimization: MinimizationOptions = field(default_factory=MinimizationOptions)
    thermalization: ThermalizationOptions = field(default_factory=ThermalizationOptions)
    default_states: DefaultStateOptions = field(default_factory=DefaultStateOptions)
    default_duration: DefaultDurationOptions = field(default_factory=DefaultDurationOptions)
    solvent: SolventEquilibrationOptions = field(default_factory=SolventEquilibrationOptions)


@dataclass(frozen=True)
class AnalyticDefaultOptions:
    """The defaults of a transition on an analytic potential.

    Attributes:
        radius_fraction: the states' radius, as a fraction of the distance between the endpoints.
        sigma_min_fraction: `sigma_min` as a fraction of the radius, so that the model's Gaussians
            lie inside the states.
        min_step_count: the time resolution of a path on a potential that allows longer steps.
        stability_fraction: the longest step, as a fraction of the stability limit at the endpoints.
        path_stability_fraction: the same for the limit along the paths. It needs a smaller margin,
            because it comes from the highest curvature that the paths encounter.
        noise_fraction: the largest noise displacement of a Brownian step, as a fraction of the
            radius, so that one step does not cross a state.
    """

    radius_fraction: float = 0.05
    sigma_min_fraction: float = 0.25
    min_step_count: int = 500
    stability_fraction: float = 0.2
    path_stability_fraction: float = 0.4
    noise_fraction: float = 0.25


@dataclass(frozen=True)
class TargetRMSDOptions:
    """Upper bounds on the RMSD from the end structure at which guided paths should finish.

    Attributes:
        fluctuation_scale: as a multiple of the thermal RMSD, which a guide need not suppress.
        radius_fraction: as a fraction of an RMSDBall's radius, so that most paths end inside it.
        max_rmsd: in nm.
    """

    fluctuation_scale: float = 1.1
    radius_fraction: float = 0.6
    max_rmsd: float = math.inf


@dataclass(frozen=True, kw_only=True)
class TransitionOptions:
    """The validated arguments of `Transition`, in nm, ps and K. None selects the default.

    Atom indices refer to the user's System.

    Attributes:
        step_count: the number of integration steps in a path.
        selected_atoms: the indices that the `solute` argument selects.
    """

    temperature: float
    friction: float
    step_size: float
    order: int
    sigma_min: float
    step_count: int | None
    start_state: State | None
    end_state: State | None
    selected_atoms: Array | None
    preparation: PreparationOptions

    @property
    def state_atoms(self) -> set[int]:
        """The atoms that either state refers to by index."""
        states = self.start_state, self.end_state
        return {atom for state in states if state for atom in state.atoms}
