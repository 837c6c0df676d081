"""Times the steps of `sample` on one core against LangevinMiddleIntegrator on the same System."""

import os
from functools import partial

import openmm
import openmmdoob as doob
from inputs import create_context, create_parser, read_inputs
from openmmdoob.core.units import Array
from timing import measure_min_times


def run_path(context: openmm.Context, start: Array, step_count: int) -> None:
    context.setPositions(start)
    context.setVelocitiesToTemperature(300, 1)
    context.getIntegrator().step(step_count)


def compare_step_times(model: doob.Model, path_count: int) -> None:
    transition = model.transition
    system, step_count = transition.system, transition.steps
    start = transition.initial_configurations[0]
    baseline_jobs = {}
    for platform_name in ["Reference", "CPU"] if transition.box is None else ["CPU"]:
        integrator = openmm.LangevinMiddleIntegrator(300, 1, transition.step_size)
        context = create_context(system, integrator, platform_name)
        job = partial(run_path, context, start, step_count)
        baseline_jobs[f"LangevinMiddle, {platform_name}"] = job
    batch_jobs = {
        f"{kind}, stride {stride}": partial(
            doob.sample, model, path_count, kind, stride=stride, device="cpu"
        )
        for kind in ("guided", "gaussian")
        for stride in (1, step_count // 100)
    }
    times = measure_min_times(baseline_jobs | batch_jobs, round_count=5 if len(start) < 100 else 1)
    times |= {name: times[name] / path_count for name in batch_jobs}
    baseline_seconds = min(times[name] for name in baseline_jobs)
    print(
        f"{len(start)} atoms, {step_count} steps per path, {system.getNumConstraints()} constraints"
    )
    for name, seconds in times.items():
        speedup = baseline_seconds / seconds
        print(f"{name:28}{1e6 * seconds / step_count:10.3f} µs per step{speedup:8.2f}×")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--constraints", default="HBonds")
    parser.add_argument("--model", help="a model file (default: train a model)")
    parser.add_argument("--paths", type=int, default=256)
    arguments = parser.parse_args()
    os.environ["OPENMM_CPU_THREADS"] = "1"
    if arguments.model:
        model = doob.load(arguments.model)
    else:
        transition = doob.Transition(*read_inputs(arguments, arguments.constraints))
        model = doob.train(transition, device="cpu")
    compare_step_times(model, arguments.paths)


if __name__ == "__main__":
    main()
