"""Times batches on a GPU against one Context on OpenMM's CUDA platform, and against all CPU cores.

For each model it times steps and forces, and then `train` and `sample` on both devices.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import openmm
import openmmdoob as doob
import torch
from inputs import create_context, load_villin, read_inputs
from openmmdoob.core.random_streams import RandomStream
from openmmdoob.core.units import Array
from openmmdoob.engine.dynamics import Dynamics
from openmmdoob.structures.systems import build_system
from timing import measure_min_times

SMALL_BATCH_SIZE, CPU_PATHS_PER_THREAD = 16, 16
# A large batch has this many atoms for each multiprocessor.
ATOMS_PER_MULTIPROCESSOR = 3000
CONTEXT_STEP_COUNT = 1000
# Exact paths and rates are timed for molecules up to this size, which have one barrier.
MAX_EXACT_ATOM_COUNT = 50


def time_steps(system: openmm.System, dynamics: Dynamics, x: Array, control: dict | None) -> None:
    """Prints the time of one replica's step, and of one configuration's forces."""
    gpu_dynamics, step_count = dynamics.to_device("cuda:0"), 20_000 // len(x) + 50
    multiprocessor_count = torch.cuda.get_device_properties().multi_processor_count
    large_batch_size = multiprocessor_count * (ATOMS_PER_MULTIPROCESSOR // len(x))
    integrator = openmm.LangevinMiddleIntegrator(300, 1, dynamics.step_size)
    context = create_context(system, integrator, "CUDA")
    context.setPositions(x.astype(float))
    positions = torch.tensor(x, dtype=torch.float32, device="cuda").repeat(
        4 * large_batch_size, 1, 1
    )

    def create_job(target: Dynamics, count: int, **options: object) -> tuple[Callable, int]:
        starts = np.broadcast_to(x, (count, *x.shape))
        job = partial(target.run, starts, step_count, 0, RandomStream.PATHS, **options)
        return job, count * step_count

    jobs = {
        "Context": (
            lambda: (integrator.step(CONTEXT_STEP_COUNT), context.getState(getPositions=True)),
            CONTEXT_STEP_COUNT,
        ),
        "CPU batch": create_job(dynamics, CPU_PATHS_PER_THREAD * dynamics.forces.threads),
        f"{SMALL_BATCH_SIZE} paths": create_job(gpu_dynamics, SMALL_BATCH_SIZE),
        f"{large_batch_size} paths": create_job(gpu_dynamics, large_batch_size),
        "forces": (
            lambda: (gpu_dynamics.forces(positions), torch.cuda.synchronize()),
            len(positions),
        ),
    }
    if control:
        jobs["guided"] = create_job(gpu_dynamics, large_batch_size, control=control)
    times = measure_min_times({name: job for name, (job, _) in jobs.items()}, round_count=3)
    costs = {name: 1e6 * times[name] / count for name, (_, count) in jobs.items()}
    columns = (
        f"{name} {cost:.3g} µs ({costs['Context'] / cost:.0f}×)" for name, cost in costs.items()
    )
    print(f"{len(x):4} atoms:", ", ".join(columns), flush=True)


def time_jobs(model: doob.Model, devices: list[str]) -> None:
    """Prints each job's seconds on each of `devices`, including first-use kernel compilation."""
    is_small = len(model.transition.start) <= MAX_EXACT_ATOM_COUNT
    path_count = 100_000 if is_small else 1000
    jobs = {
        "train": partial(doob.train, model.transition),
        f"{path_count} guided paths": partial(
            doob.sample, model, path_count, stride=model.transition.steps // 10
        ),
    }
    if is_small:
        jobs["250 exact paths"] = partial(doob.sample, model, 250, "exact", stride=5)
        jobs["rate"] = partial(doob.rate, model)
    for name, job in jobs.items():
        columns = []
        for device in devices:
            start_time = time.perf_counter()
            job(device=device)
            columns.append(f"{device} {time.perf_counter() - start_time:.1f} s")
        print(f"{len(model.transition.start):4} atoms, {name}:", ", ".join(columns), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="model files (default: alanine dipeptide)")
    parser.add_argument("--devices", nargs="*", default=["cpu", "cuda"], help="for whole jobs")
    arguments = parser.parse_args()
    dipeptide_arguments = argparse.Namespace(endpoints=None, forcefield=["amber14-all.xml"])
    models = list(map(doob.load, arguments.models)) or [
        doob.train(doob.Transition(*read_inputs(dipeptide_arguments, "HBonds")), device="cpu")
    ]
    print(torch.cuda.get_device_name())
    for model in models:
        transition = model.transition
        time_steps(
            transition.system,
            transition.dynamics,
            transition.initial_configurations[0],
            model.create_control(0),
        )
    topology, x = load_villin()
    system = build_system(topology, ["amber14-all.xml", "implicit/gbn2.xml"], "HBonds")
    time_steps(system, Dynamics(system, 300, 1, 0.002), x, None)
    for model in models:
        time_jobs(model, arguments.devices)


if __name__ == "__main__":
    main()
