"""Checks the detailed balance that backward shooting requires."""

import warnings

from ...core.errors import InputError
from ...potentials.system_properties import find_motion_removers
from ...problem.base import TransitionProblem
from ...problem.defaults import choose_step_size


def check_is_reversible(problem: TransitionProblem) -> None:
    """Raises an InputError without a Boltzmann equilibrium, and warns of a large Brownian step."""
    if find_motion_removers(problem.system) and not problem.endpoints.molecule.is_floating:
        raise InputError(
            "a CMMotionRemover combined with a fixed atom or an external field does not preserve "
            "the Boltzmann distribution. For exact paths and rates, train on the System without it "
            "(removeCMMotion=False)"
        )
    default_step_size = choose_step_size(
        problem.system, problem.dynamics.masses, problem.order, problem.friction
    )
    if problem.order == 1 and problem.step_size > 1.001 * default_step_size:
        warnings.warn(
            "Exact paths rely on reversing time, which loses accuracy for Brownian steps above "
            f"{default_step_size:g} ps, and step_size is {problem.step_size:g} ps. Check the "
            "result with half the step_size",
            stacklevel=2,
        )
