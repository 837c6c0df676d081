"""Represents an analytic potential as a System of one particle in a CustomExternalForce."""

from typing import Any

import openmm
from openmm import app

from ..core.errors import InputError
from ..core.native import native

MAX_EXPRESSION_LENGTH = 10_000  # characters


def create_expression_system(
    expression: Any, dimensions: int, mass: float
) -> tuple[openmm.System, app.Topology]:
    """`expression` is the energy as a function of the first `dimensions` of x, y and z."""
    force = openmm.CustomExternalForce(_validate_expression(expression, dimensions))
    system = openmm.System()
    force.addParticle(system.addParticle(mass))
    system.addForce(force)
    topology = app.Topology()
    topology.addAtom("X", None, topology.addResidue("X", topology.addChain()))
    return system, topology


def _validate_expression(expression: Any, dimensions: int) -> str:
    """Returns `expression` with normalized whitespace and no trailing semicolon."""
    if not isinstance(expression, str):
        raise InputError(f"expression must be a string, not {type(expression).__name__}")
    if len(expression) > MAX_EXPRESSION_LENGTH:
        raise InputError(
            f"expression has {len(expression):,} characters, which exceeds the limit of "
            f"{MAX_EXPRESSION_LENGTH:,}"
        )
    expression = " ".join(expression.split()).rstrip("; ")
    variables = list("xyz"[:dimensions])
    if syntax_error := _find_syntax_error(expression, variables):
        raise InputError(
            f"cannot parse expression as a function of {', '.join(variables)}: {syntax_error}"
        )
    return expression


def _find_syntax_error(expression: str, variables: list[str]) -> str | None:
    for character in expression:
        if not character.isascii() or not character.isprintable():
            return f"invalid character {character!a}"
    if "**" in expression:
        return "a power is written x^2, not x**2"
    try:
        native.compile_expression(expression, variables, [], {})
    except openmm.OpenMMException as error:
        return str(error)
    return None
