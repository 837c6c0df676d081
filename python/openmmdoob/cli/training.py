"""Converts the arguments of `doob train` to a transition problem and training options."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from ..api.transition import Transition, count_mobile_atoms
from ..core.errors import InputError
from ..engine.states import RMSDBall, State, TorsionRanges
from ..problem.base import TransitionProblem
from ..training.options import Network, check_full_covariance
from .molecules import read_molecular_input

_MOLECULAR_OPTIONS = (
    "forcefield",
    "system",
    "constraints",
    "temperature",
    "start_state",
    "end_state",
    "topology",
    "solute",
    "parameters",
    "box",
    "implicit_solvent",
)
_ANALYTIC_OPTIONS = ("start", "end", "noise", "radius", "mass")
_COMMON_OPTIONS = ("friction", "duration", "step_size", "order", "sigma_min")
_NETWORK_OPTIONS = ("layers", "steps", "batch", "learning_rate", "coordinates")


def create_transition(arguments: Namespace) -> TransitionProblem:
    if arguments.expression is not None:
        return _create_analytic_transition(arguments)
    return _create_molecular_transition(arguments)


def parse_training_options(arguments: Namespace) -> dict[str, Any]:
    """Returns keyword arguments for `train`."""
    options = _get_given_options(arguments, ["covariance", "components", "device", "checkpoint"])
    if not arguments.network:
        names = [*_NETWORK_OPTIONS, "cold_start", "checkpoint"]
        _reject_options(arguments, names, "needs --network")
        return options
    network_options = _get_given_options(arguments, _NETWORK_OPTIONS)
    return options | {"network": Network(**network_options, warm_start=not arguments.cold_start)}


def _create_molecular_transition(arguments: Namespace) -> TransitionProblem:
    _reject_options(arguments, _ANALYTIC_OPTIONS, "needs --expression")
    if arguments.end_file is None:
        raise InputError("give the files START and END, or an --expression")
    # Parsed before the files are read, so that a syntax error is reported immediately.
    start_state, end_state = _parse_state(arguments.start_state), _parse_state(arguments.end_state)
    if arguments.system is not None:
        names = ["constraints", "implicit_solvent", "parameters"]
        _reject_options(arguments, names, "is incompatible with --system, which determines it")
    if arguments.forcefield is not None:
        _reject_options(arguments, ["parameters"], "is incompatible with --forcefield")
    molecule = read_molecular_input(arguments)
    if molecule.new_indices is not None:
        start_state = _parse_state(arguments.start_state, molecule.new_indices)
        end_state = _parse_state(arguments.end_state, molecule.new_indices)
    if arguments.covariance == "full":
        atom_count = count_mobile_atoms(molecule.system, molecule.topology, molecule.solute)
        check_full_covariance(atom_count)
    transition = Transition(
        molecule.system,
        molecule.topology,
        molecule.start,
        molecule.end,
        start_state=start_state,
        end_state=end_state,
        solute=molecule.solute,
        **_get_given_options(arguments, ["temperature", *_COMMON_OPTIONS]),
    )
    print(f"System: {molecule.description}")
    return transition


def _create_analytic_transition(arguments: Namespace) -> TransitionProblem:
    if arguments.start_file is not None:
        raise InputError("with --expression, give the endpoints as --start X,Y and --end X,Y")
    _reject_options(arguments, _MOLECULAR_OPTIONS, "is incompatible with --expression")
    options = _get_given_options(arguments, [*_ANALYTIC_OPTIONS, *_COMMON_OPTIONS])
    missing = [f"--{name}" for name in ("start", "end", "noise", "duration") if name not in options]
    if missing:
        raise InputError(f"--expression needs {' and '.join(missing)}")
    for name in ("start", "end"):
        options[name] = _parse_point(options[name], name)
    return Transition.from_expression(arguments.expression, **options)


def _get_given_options(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The values of those options in `names` that are on the command line."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _reject_options(arguments: Namespace, names: Iterable[str], reason: str) -> None:
    """Raises an InputError for the first option in `names` that is on the command line."""
    for name in _get_given_options(arguments, names):
        raise InputError(f"--{name.replace('_', '-')} {reason}")


def _parse_point(text: str, option_name: str) -> list[float]:
    try:
        return [float(token) for token in text.strip("()[] ").split(",")]
    except ValueError:
        raise InputError(
            f"--{option_name} must be coordinates such as -1,0.5, not {text!r}"
        ) from None


def _parse_state(tokens: list[str] | None, new_indices: Sequence[int] = ()) -> State | None:
    """`new_indices` maps the atom indices in `tokens`, if the atoms were reordered."""
    if tokens is None:
        return None
    try:
        if len(tokens) == 1 and ":" not in tokens[0]:
            return RMSDBall(float(tokens[0]))
        index_map, ranges = dict(enumerate(new_indices)), {}
        for token in tokens:
            indices, lower, upper = token.split(":")
            torsion = tuple(index_map.get(i, i) for i in map(int, indices.split(",")))
            ranges[torsion] = float(lower), float(upper)
        return TorsionRanges(ranges)
    except InputError:  # a subclass of ValueError, with a more specific message
        raise
    except ValueError:
        raise InputError(
            f"cannot parse the state {' '.join(tokens)!r}. Give a radius in nm, such as 0.05, "
            "or torsion ranges, such as 4,6,8,14:40:90"
        ) from None
