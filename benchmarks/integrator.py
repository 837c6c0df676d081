"""Times DoobIntegrator's guided steps against LangevinMiddleIntegrator on the same System.

By default it trains and times alanine dipeptide, a peptide of 13 alanines, and the dipeptide in
water. It also times `add_torch_force`, whose column is named after the force that it creates.
"""

import argparse
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import openmm
import openmmdoob as doob
from inputs import solvate_structure
from openmmdoob.core.units import Array
from openmmdoob.peptide import C5, C7AX, alanine_peptide
from openmmdoob.structures.systems import build_system
from timing import measure_min_times, time_call

# A timed run is one path, truncated to the steps that the baseline takes in this time.
MAX_RUN_SECONDS = 0.4
CALIBRATION_STEP_COUNT = 10


@dataclass(frozen=True)
class Case:
    model: doob.Model
    system: openmm.System
    positions: Array


def train_peptide_model(residue_count: int) -> doob.Model:
    """Trains on polyalanine whose last residue changes from C5 to C7ax."""
    topology, start = alanine_peptide([C5] * residue_count)
    _, end = alanine_peptide([C5] * (residue_count - 1) + [C7AX])
    phi_atoms = tuple(10 * (residue_count - 1) + atom for atom in (4, 6, 8, 14))
    transition = doob.Transition(
        build_system(topology, ["amber14-all.xml"], "HBonds"),
        topology,
        start,
        end,
        duration=1,
        start_state=doob.TorsionRanges({phi_atoms: (150, -40)}),
        end_state=doob.TorsionRanges({phi_atoms: (20, 110)}),
    )
    return doob.train(transition)


def generate_cases(model_files: list[str], padding: float) -> Iterator[Case]:
    """Yields each model in its training System, and then the first model in water."""
    models = [*map(doob.load, model_files)] or [train_peptide_model(1), train_peptide_model(13)]
    for model in models:
        yield Case(model, model.transition.system, model.transition.initial_configurations[0])
    transition = models[0].transition
    system, _, positions = solvate_structure(transition.topology, transition.start, padding)
    yield Case(models[0], system, positions)


def run_path(context: openmm.Context, positions: Array, step_count: int) -> None:
    integrator = context.getIntegrator()
    context.setPositions(positions)
    context.setVelocities(np.zeros_like(positions))
    if isinstance(integrator, doob.DoobIntegrator):
        integrator.startPath(0)
    integrator.step(step_count)
    context.getState(getPositions=True)  # synchronizes with the device


def compare_integrators(case: Case, platform_name: str, precision: str) -> str:
    """Returns a table row with each integrator's time per step and its ratio to the baseline."""
    transition, positions = case.model.transition, case.positions.astype(float)
    platform = openmm.Platform.getPlatformByName(platform_name)
    properties = {} if platform_name in ("Reference", "CPU") else {"Precision": precision}
    baseline_integrator = openmm.LangevinMiddleIntegrator(300, 1, transition.step_size)
    torch_system, torch_integrator = copy.deepcopy(case.system), doob.DoobIntegrator(case.model)
    torch_force = doob.add_torch_force(torch_system, torch_integrator)
    contexts = {
        name: openmm.Context(system, integrator, platform, properties)
        for name, system, integrator in (
            ("LangevinMiddle", case.system, baseline_integrator),
            ("DoobIntegrator", case.system, doob.DoobIntegrator(case.model)),
            (type(torch_force).__name__, torch_system, torch_integrator),
        )
    }
    for context in contexts.values():
        run_path(context, positions, step_count=3)  # compiles the kernels
    _, seconds = time_call(run_path, contexts["LangevinMiddle"], positions, CALIBRATION_STEP_COUNT)
    max_step_count = CALIBRATION_STEP_COUNT * MAX_RUN_SECONDS / seconds
    step_count = int(np.clip(max_step_count, CALIBRATION_STEP_COUNT, transition.steps))
    times = measure_min_times(
        {
            name: partial(run_path, context, positions, step_count)
            for name, context in contexts.items()
        }
    )
    columns = [
        f"{name} {1e6 * seconds / step_count:8.1f} µs {seconds / times['LangevinMiddle']:5.2f}×"
        for name, seconds in times.items()
    ]
    return "   ".join([f"{len(positions):6} atoms  {platform_name:9}", *columns])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="model files; the first is also timed in water")
    parser.add_argument("--platforms", nargs="+", default=["Reference", "CPU"])
    parser.add_argument("--precision", default="mixed", help="precision on CUDA, OpenCL and HIP")
    parser.add_argument("--padding", type=float, default=1.2, help="solvent padding in nm")
    arguments = parser.parse_args()
    for case in generate_cases(arguments.models, arguments.padding):
        for platform_name in arguments.platforms:
            print(compare_integrators(case, platform_name, arguments.precision), flush=True)


if __name__ == "__main__":
    main()
