"""Prepares a transition on an analytic potential."""

import math
import numbers
from dataclasses import replace
from typing import Any

import numpy as np
from openmm import unit

from ..chemistry.molecule import Molecule
from ..chemistry.stereochemistry import Stereochemistry
from ..core.errors import InputError, TrainingError
from ..core.units import BOLTZMANN, Array, to_nanometers
from ..core.validation import validate_positive, validate_range
from ..engine.states import RMSDBall
from ..potentials.batched import BatchedForces
from .analytic import AnalyticProblem
from .endpoints import Endpoints
from .expression_system import create_expression_system
from .identity import create_identity
from .options import AnalyticDefaultOptions
from .ranges import ANALYTIC_RANGE, validate_sigma_min
from .validation import MAX_STEP_COUNT, count_steps, validate_order

_DEFAULT_OPTIONS = AnalyticDefaultOptions()


def prepare_analytic_problem(
    expression: Any,
    start: Any,
    end: Any,
    *,
    noise: Any,
    duration: Any,
    step_size: Any,
    radius: Any,
    sigma_min: Any,
    order: Any,
    friction: Any,
    mass: Any,
    options: AnalyticDefaultOptions = _DEFAULT_OPTIONS,
) -> AnalyticProblem:
    """Validates the arguments of `Transition.from_expression`, and chooses those that are None."""
    order = validate_order(order)
    start, end = _validate_point(start, "start"), _validate_point(end, "end")
    if len(start) != len(end):
        raise InputError(f"start has {len(start)} coordinates, but end has {len(end)}")
    dimensions = len(start)
    distance = float(np.linalg.norm(end - start))
    noise_unit = unit.nanometer / unit.picosecond ** (order - 0.5)
    noise = validate_range(noise, noise_unit, "noise", ANALYTIC_RANGE)
    friction = validate_range(friction, unit.picosecond**-1, "friction", ANALYTIC_RANGE)
    mass = validate_range(mass, unit.dalton, "mass", ANALYTIC_RANGE)
    duration = validate_range(duration, unit.picosecond, "duration", ANALYTIC_RANGE)
    if distance == 0:
        raise InputError(f"start and end are the same point, {start.tolist()}")
    structures = np.pad([[start], [end]], [(0, 0), (0, 0), (0, 3 - dimensions)])
    if radius is None:
        radius = float(f"{options.radius_fraction * distance:.2g}")
    radius = _validate_radius(radius, structures, distance)
    if sigma_min is None:
        sigma_min = options.sigma_min_fraction * radius
    sigma_min = validate_sigma_min(sigma_min, distance)

    system, topology = create_expression_system(expression, dimensions, mass)
    forces = BatchedForces(system)
    curvature = compute_endpoint_curvature(forces, structures, dimensions)
    stability_limit = _compute_stability_limit(curvature / mass, order, friction)
    is_step_size_default = step_size is None
    if is_step_size_default:
        noise_limit = (options.noise_fraction * radius / noise) ** 2 if order == 1 else np.inf
        max_step_size = min(options.stability_fraction * stability_limit, noise_limit)
        required_step_count = np.ceil(duration / max_step_size)
        step_size = duration / np.clip(required_step_count, options.min_step_count, MAX_STEP_COUNT)
    step_size = validate_positive(step_size, unit.picosecond, "step_size")
    if step_size >= stability_limit:
        raise InputError(_describe_instability(step_size, stability_limit, "at the endpoints"))
    step_count = count_steps(duration, step_size)
    _check_thermal_displacement(noise, friction, step_size, order, distance)

    endpoints = Endpoints(
        molecule=Molecule(
            np.ones(1, bool), is_floating=False, symmetries=[], dimensions=dimensions
        ),
        stereochemistry=Stereochemistry([], [], []),
        start=structures[0],
        end=structures[1],
        start_state=RMSDBall(radius),
        end_state=RMSDBall(radius),
        max_start_rmsd=distance,
    )
    kt = noise**2 * mass / 2 * (friction if order == 1 else 1 / friction)
    return AnalyticProblem(
        system=system,
        topology=topology,
        identity=create_identity(system, topology),
        endpoints=endpoints,
        initial_configurations=structures[:1].astype(np.float32),
        temperature=kt / BOLTZMANN,
        friction=friction,
        step_size=step_size,
        steps=step_count,
        end_fluctuation=radius,
        force_evaluations=forces.evaluations,
        order=order,
        sigma_min=sigma_min,
        expression=expression,
        is_step_size_default=is_step_size_default,
    )


def stabilize_step_size(
    problem: AnalyticProblem, curvature: float, options: AnalyticDefaultOptions = _DEFAULT_OPTIONS
) -> AnalyticProblem:
    """Reduces a default `step_size` that is too long for the potential between the endpoints.

    Args:
        curvature: the largest Hessian eigenvalue along the paths, divided by the mass, in 1/ps².

    Raises:
        TrainingError: if `step_size` is unstable and cannot be reduced, as when the user chose it.
    """
    stability_limit = _compute_stability_limit(curvature, problem.order, problem.friction)
    step_count = math.ceil(problem.duration / (options.path_stability_fraction * stability_limit))
    if problem.is_step_size_default and problem.steps < step_count <= MAX_STEP_COUNT:
        return replace(problem, steps=step_count, step_size=problem.duration / step_count)
    if problem.step_size >= stability_limit:
        raise TrainingError(
            _describe_instability(problem.step_size, stability_limit, "along the paths")
        )
    return problem


def compute_endpoint_curvature(forces: BatchedForces, structures: Array, dimensions: int) -> float:
    """The largest Hessian eigenvalue, in kJ/mol/nm², at the endpoints `structures` (2, 1, 3)."""
    directions = np.eye(3)[:dimensions, None]
    hessians = forces.hessian_vector(*np.broadcast_arrays(structures[:, None], directions))
    for name, *derivatives in zip(("start", "end"), *forces(structures), hessians, strict=True):
        if not all(np.isfinite(derivative).all() for derivative in derivatives):
            raise InputError(f"the potential, its gradient or its Hessian is not finite at {name}")
    return np.linalg.eigvalsh(hessians[:, :, 0, :dimensions]).max()


def _compute_stability_limit(curvature: float, order: int, friction: float) -> float:
    """The step size at which integration diverges, for `curvature` divided by the mass."""
    curvature = max(curvature, 1e-300)
    return 2 * friction / curvature if order == 1 else 2 / curvature**0.5


def _describe_instability(step_size: float, stability_limit: float, location: str) -> str:
    return (
        f"a step_size of {step_size:g} is unstable: the potential's curvature {location} "
        f"requires a step_size well below {stability_limit:.2g}"
    )


def _validate_point(point: Any, name: str) -> Array:
    x = np.atleast_1d(to_nanometers([point] if isinstance(point, numbers.Real) else point, name))
    if x.ndim != 1 or not 1 <= len(x) <= 3 or not np.isfinite(x).all():
        raise InputError(f"{name} must be one, two or three finite coordinates, not {point!r}")
    if np.abs(x).max() > ANALYTIC_RANGE[1]:
        raise InputError(
            f"{name} must have coordinates within ±{ANALYTIC_RANGE[1]:g}, not {point!r}"
        )
    return x.astype(float)


def _validate_radius(radius: Any, structures: Array, distance: float) -> float:
    radius = validate_range(radius, unit.nanometer, "radius", ANALYTIC_RANGE)
    resolution = np.spacing(np.abs(structures).max().astype(np.float32))
    if radius < resolution:
        raise InputError(
            f"a radius of {radius:g} is below {resolution:.2g}, the resolution of single-precision "
            "positions at start and end. Increase radius, or shift the potential to the origin"
        )
    if 2 * radius >= distance:
        raise InputError(
            f"states of radius {radius:g} overlap, because start and end are {distance:g} apart"
        )
    return radius


def _check_thermal_displacement(
    noise: float, friction: float, step_size: float, order: int, distance: float
) -> None:
    """Raises an InputError if the thermal displacement of one step exceeds `distance`."""
    thermal_speed = noise / math.sqrt(2 * friction)  # in second order
    displacement = noise * math.sqrt(step_size) if order == 1 else thermal_speed * step_size
    if displacement > distance:
        raise InputError(
            f"a noise of {noise:g} at a friction of {friction:g} moves the particle by "
            f"{displacement:.3g} in one step of {step_size:g}, but start and end are only "
            f"{distance:g} apart. Decrease noise or step_size"
        )
