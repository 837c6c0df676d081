"""The OpenMM platforms that are functional on this machine, and helpers that run Simulations."""

from functools import cache
from typing import NamedTuple

import numpy as np
import openmm
import openmmdoob as doob
from openmm import app

DEVICES = ("CUDA", "HIP", "OpenCL")


class Platform(NamedTuple):
    """The name of an OpenMM platform, and its precision if it is one of DEVICES."""

    name: str
    precision: str = ""

    def __str__(self):
        return "-".join(filter(None, self))

    def get_context_arguments(self):
        properties = {"Threads": "1", "DeterministicForces": "true"} if self.name == "CPU" else {}
        if self.precision:
            properties["Precision"] = self.precision
        return openmm.Platform.getPlatformByName(self.name), properties

    def create_context(self, system, integrator):
        return openmm.Context(system, integrator, *self.get_context_arguments())


REFERENCE = Platform("Reference")

# Keyword arguments of DoobIntegrator that select the kind of path.
GAUSSIAN = {"kind": "gaussian"}
DETERMINISTIC = {"kind": "gaussian", "deterministic": True}
# (model fixture, integrator options) for the cases whose control is a linear feedback law.
LINEAR_FEEDBACK_CASES = [
    *((name, {}) for name in ("mixture_model", "valley_model", "inertial_valley_model")),
    *(
        (name, GAUSSIAN)
        for name in ("mixture_model", "inertial_valley_model", "full_covariance_model")
    ),
    ("model", GAUSSIAN),
    ("model", DETERMINISTIC),
    ("brownian_model", GAUSSIAN),
    ("valley_model", DETERMINISTIC),
]


@cache
def is_functional(platform):
    system = openmm.System()
    system.addParticle(1)
    try:
        platform.create_context(system, openmm.VerletIntegrator(1))
    except openmm.OpenMMException:
        return False
    return True


def list_available_platforms(names, precisions):
    hosts = [Platform(name) for name in names if name not in DEVICES]
    devices = [
        Platform(name, precision) for name in names if name in DEVICES for precision in precisions
    ]
    return [platform for platform in hosts + devices if is_functional(platform)]


def create_seeded_integrator(model, seed=1, **options):
    integrator = doob.DoobIntegrator(model, **options)
    integrator.setRandomNumberSeed(seed)
    return integrator


def create_simulation(model, platform=REFERENCE, seed=1, integrator=None, system=None):
    """Returns a Simulation of the model's molecule, at its first initial configuration."""
    problem = model.transition
    simulation = app.Simulation(
        problem.topology,
        system or problem.system,
        integrator or create_seeded_integrator(model, seed),
        *platform.get_context_arguments(),
    )
    reset_simulation(simulation, model, 0)
    return simulation


def reset_simulation(simulation, model, path_index):
    """Sets the initial configuration and the thermal velocities that `path_index` selects."""
    configurations = model.transition.initial_configurations
    simulation.context.setPositions(configurations[path_index % len(configurations)].astype(float))
    simulation.context.setVelocitiesToTemperature(300, path_index + 1)


def run_steered_path(
    system, integrator, positions, platform=REFERENCE, step_count=None, velocities=None
):
    """Runs a path along channel 0, or its first `step_count` steps, and returns the Context."""
    context = platform.create_context(system, integrator)
    context.setPositions(np.array(positions, float))
    if velocities is not None:
        context.setVelocities(velocities)
    integrator.startPath(0)
    integrator.step(step_count or integrator.getPathSteps())
    return context
