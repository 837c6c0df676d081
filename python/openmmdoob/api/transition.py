"""The public constructors of a transition problem."""

import warnings
from abc import ABC
from typing import Any

import numpy as np
import openmm
from openmm import app, unit
from threadpoolctl import threadpool_limits

from ..chemistry.periodic_images import get_box
from ..chemistry.selections import find_solute, resolve_selection
from ..core.validation import validate_range
from ..engine.states import State
from ..potentials.serialization import copy_system
from ..potentials.system_properties import read_masses
from ..potentials.verification import is_copyable
from ..problem import defaults, ranges, validation
from ..problem.analytic_preparation import prepare_analytic_problem
from ..problem.base import TransitionProblem
from ..problem.identity import add_system_bonds
from ..problem.molecular_preparation import prepare_molecular_problem
from ..problem.options import PreparationOptions, TransitionOptions
from ..problem.solvated_preparation import prepare_solvated_problem
from ..problem.state_validation import check_state_argument


class Transition(ABC):  # noqa: B024
    """The transition between two structures of a System. Instances are immutable.

    The endpoints are minimized and aligned, and the end's equivalent atoms are permuted to match
    the start's. Arguments are OpenMM quantities, or numbers in nm, ps and K. Print the result to
    see the defaults that were chosen.

    Args:
        system: any System, in vacuum, in implicit solvent or in a periodic box. It is copied.
        topology: the System's atoms and bonds.
        start, end: positions (atoms, 3), in the topology's order. In a periodic box, `end` may
            contain only the solute, or the solute with different solvent.
        temperature, friction: of the Langevin thermostat.
        duration: the length of a path, rounded up to an integer number of steps. By default it is
            derived from the atoms' displacements between the endpoints.
        step_size: by default 2 fs if every hydrogen is constrained, and otherwise 1 fs. In first
            order the default is friction × that² / 2, which is equally stable.
        start_state, end_state: by default the RMSDBall that contains the endpoint's thermal
            fluctuations, with a radius of at most a third of the RMSD between the endpoints. If
            the fluctuations exceed that, they are TorsionRanges on the torsions that change.
        order: 2 for Langevin dynamics, or 1 for Brownian dynamics.
        sigma_min: the standard deviation of the model's Gaussians at the endpoints. By default it
            is slightly less than a stiff bond allows between the endpoints.
        solute: the atoms in the guide and the RMSD, as an mdtraj selection or as indices, atoms,
            residues or chains. In a periodic box, the model covers the molecules that contain
            them: by default all except the solvent and its ions.
    """

    def __new__(  # type: ignore[misc]
        cls,
        system: openmm.System,
        topology: app.Topology,
        start: Any,
        end: Any,
        temperature: Any = 300,
        friction: Any = 1,
        duration: Any = None,
        step_size: Any = None,
        start_state: State | None = None,
        end_state: State | None = None,
        *,
        order: int = 2,
        sigma_min: Any = None,
        solute: Any = None,
    ) -> TransitionProblem:
        order = validation.validate_order(order)
        if sigma_min is None:
            sigma_min = defaults.SIGMA_MIN_BY_ORDER[order]
        sigma_min = ranges.validate_sigma_min(sigma_min)
        temperature = validate_range(
            temperature, unit.kelvin, "temperature", ranges.TEMPERATURE_RANGE
        )
        friction = validate_range(friction, unit.picosecond**-1, "friction", ranges.FRICTION_RANGE)
        validation.check_system(system, topology)
        check_state_argument(start_state, "start_state", system.getNumParticles())
        check_state_argument(end_state, "end_state", system.getNumParticles())
        if step_size is None:
            step_size = defaults.choose_step_size(system, read_masses(system), order, friction)
        step_size = ranges.validate_step_size(step_size, order, friction)
        step_count = None if duration is None else validation.count_steps(duration, step_size)
        topology = add_system_bonds(topology, system)
        options = TransitionOptions(
            temperature=temperature,
            friction=friction,
            step_size=step_size,
            order=order,
            sigma_min=sigma_min,
            step_count=step_count,
            start_state=start_state,
            end_state=end_state,
            selected_atoms=resolve_selection(solute, topology),
            preparation=PreparationOptions(),
        )
        problem: TransitionProblem
        with threadpool_limits(1):  # the arrays are too small to benefit from BLAS threads
            if system.usesPeriodicBoundaryConditions():
                problem = prepare_solvated_problem(system, topology, start, end, options)
            else:
                structures = [
                    validation.validate_structure(x, name, system, topology, get_box(topology))
                    for name, x in (("start", start), ("end", end))
                ]
                system = copy_system(system) if is_copyable(system) else system
                problem = prepare_molecular_problem(system, topology, np.array(structures), options)
        if isomers := problem.endpoints.isomers:
            warnings.warn(
                f"start and end are different isomers: {', and '.join(isomers)}. Paths will "
                "include this slow cis-trans isomerization. If that is unintended, correct the "
                "structure",
                stacklevel=2,
            )
        return problem

    @classmethod
    def from_expression(
        cls,
        expression: str,
        start: Any,
        end: Any,
        noise: Any,
        duration: Any,
        step_size: Any = None,
        radius: Any = None,
        *,
        order: int = 1,
        sigma_min: Any = None,
        friction: Any = 1,
        mass: Any = 1,
    ) -> TransitionProblem:
        """A transition on an analytic potential U, from exactly `start` into a ball around `end`.

        In first order dx = -∇U / (friction mass) dt + noise dW. In second order the velocity obeys
        dw = -(∇U / mass + friction w) dt + noise dW, starting from the Maxwell distribution.

        Args:
            expression: U as an OpenMM expression of x, y and z, one per coordinate of `start`.
            step_size: by default `duration` / 500, or less if the curvature at the endpoints or
                `radius` requires it.
            radius: of both states; by default a twentieth of the distance between the endpoints.
            sigma_min: the standard deviation of the model's Gaussians at the endpoints; by default
                `radius` / 4.
        """
        return prepare_analytic_problem(
            expression,
            start,
            end,
            noise=noise,
            duration=duration,
            step_size=step_size,
            radius=radius,
            sigma_min=sigma_min,
            order=order,
            friction=friction,
            mass=mass,
        )


# The constructors return the subclass of TransitionProblem that suits their arguments.
Transition.register(TransitionProblem)  # type: ignore[type-abstract]


def count_mobile_atoms(system: openmm.System, topology: app.Topology, solute: Any) -> int:
    """Counts the model's atoms with mass for these arguments, without preparing a Transition."""
    validation.check_system(system, topology)
    masses = read_masses(system)
    if system.usesPeriodicBoundaryConditions():
        topology = add_system_bonds(topology, system)
        masses = masses[find_solute(topology, resolve_selection(solute, topology))]
    return int(np.count_nonzero(masses))
