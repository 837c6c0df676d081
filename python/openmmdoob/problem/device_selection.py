"""Moves a transition problem to the device that the user selected."""

from typing import Any, TypeVar

from ..engine.device_selection import select_device
from .base import TransitionProblem
from .validation import check_integrator

Problem = TypeVar("Problem", bound=TransitionProblem)


def move_to_device(problem: Problem, device: Any) -> Problem:
    """`device` is "cpu", a CUDA device, or None for a GPU if one works and is faster."""
    check_integrator(problem.system)  # loading a model does not check its System
    return select_device(problem.dynamics, device, problem.to_device)
