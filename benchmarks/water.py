"""Measures the success rate and control cost in explicit water of models trained without it."""

import argparse

import numpy as np
import openmm
import openmmdoob as doob
from inputs import solvate_structure


def measure_solvated_paths(model: doob.Model, path_count: int, platform_name: str) -> str:
    """Equilibrates the start structure in water, runs `path_count` paths and summarizes them."""
    transition = model.transition
    system, _, positions = solvate_structure(transition.topology, transition.start, padding=1.2)
    system.addForce(openmm.MonteCarloBarostat(1, transition.temperature))
    integrator = doob.DoobIntegrator(model)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform_name))
    context.setPositions(positions)
    openmm.LocalEnergyMinimizer.minimize(context, tolerance=100, maxIterations=200)
    integrator.setFriction(10)
    integrator.step(1500)
    integrator.setFriction(transition.friction)

    success_count, control_costs = 0, []
    for _ in range(path_count):
        integrator.step(250)  # decorrelates successive initial states
        initial_state = context.getState(getPositions=True, getVelocities=True)
        integrator.startPath()
        integrator.step(integrator.getPathSteps())
        success_count += integrator.isInEndState()
        control_costs.append(integrator.getControlCost())
        context.setState(initial_state)
    return (
        f"{len(positions)} atoms, {success_count} of {path_count} paths reach the end state, "
        f"control cost {np.mean(control_costs):.0f} nats"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="model files")
    parser.add_argument("--paths", type=int, default=30)
    parser.add_argument("--platform", default="CPU")
    arguments = parser.parse_args()
    for model_file in arguments.models:
        summary = measure_solvated_paths(doob.load(model_file), arguments.paths, arguments.platform)
        print(f"{model_file}: {summary}", flush=True)


if __name__ == "__main__":
    main()
