"""Times `doob.simulate_batch` on the CPU against the fastest equivalent in OpenMM.

Each time is end to end, from a System and start positions to the final state of every replica, so
it includes creating the engine or the Contexts. There are two OpenMM baselines, each on its fastest
platform: a loop over the replicas in one Context, and one single-threaded Context per core, each in
a Python thread. The speedup is relative to the faster baseline.

A baseline's stepping time is linear in the replica count. It is measured for one replica per
Context and extrapolated from there; the setup time is counted once. Extrapolated times have a "*".
"""

import argparse
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import openmm
import openmmdoob as doob
from inputs import create_context, load_villin, solvate_structure
from openmmdoob.core.units import Array
from openmmdoob.peptide import C5, alanine_peptide, build_peptide
from openmmdoob.structures.systems import build_system
from timing import measure_min_times, time_call

TEMPERATURE = 300  # K
FRICTION = 1  # 1/ps
STEP_SIZE = 0.002  # ps
GBN2_FILES = ["amber14-all.xml", "implicit/gbn2.xml"]
PEPTIDE_SEQUENCE = "YYDPETGTWY"


@dataclass(frozen=True)
class Case:
    description: str
    build: Callable[[], tuple[openmm.System, Array]]
    step_count: int
    replica_counts: tuple[int, ...]


@dataclass(frozen=True)
class Baseline:
    """`context_count` concurrent Contexts. On the CPU platform each has `thread_count` threads."""

    platform_name: str
    thread_count: int = 1
    context_count: int = 1

    def create_context(self, system: openmm.System) -> openmm.Context:
        integrator = openmm.LangevinMiddleIntegrator(TEMPERATURE, FRICTION, STEP_SIZE)
        return create_context(system, integrator, self.platform_name, self.thread_count)

    def __str__(self) -> str:
        threads = f" with Threads={self.thread_count}" if self.platform_name == "CPU" else ""
        return f"{self.context_count} × {self.platform_name}{threads}"


def minimize_positions(system: openmm.System, positions: Array) -> Array:
    """Removes the steric clashes of a built structure."""
    context = Baseline("CPU").create_context(system)
    context.setPositions(positions)
    openmm.LocalEnergyMinimizer.minimize(context, tolerance=100, maxIterations=50)
    return context.getState(getPositions=True).getPositions(asNumpy=True)._value


def build_dipeptide() -> tuple[openmm.System, Array]:
    topology, positions = alanine_peptide([C5])
    system = build_system(topology, ["amber14-all.xml"], "HBonds")
    return system, minimize_positions(system, positions)


def build_decapeptide() -> tuple[openmm.System, Array]:
    angles = [(-70 if letter == "P" else -120, 140) for letter in PEPTIDE_SEQUENCE]
    topology, positions = build_peptide(PEPTIDE_SEQUENCE, angles)
    system = build_system(topology, GBN2_FILES, "HBonds")
    return system, minimize_positions(system, positions)


def build_villin() -> tuple[openmm.System, Array]:
    topology, positions = load_villin()  # already equilibrated
    return build_system(topology, GBN2_FILES, "HBonds"), positions


def build_solvated_dipeptide() -> tuple[openmm.System, Array]:
    system, _, positions = solvate_structure(*alanine_peptide([C5]), padding=1.2)
    return system, minimize_positions(system, positions)


# The step counts limit one OpenMM replica to a few seconds.
CASES = {
    "dipeptide": Case("alanine dipeptide in vacuum", build_dipeptide, 5000, (1, 16, 256)),
    "decapeptide": Case(f"{PEPTIDE_SEQUENCE} in GBn2", build_decapeptide, 200, (1, 16, 256)),
    "villin": Case("villin in GBn2", build_villin, 60, (1, 16, 64)),
    "water": Case("alanine dipeptide in water", build_solvated_dipeptide, 200, (1, 16, 32)),
}


def select_baselines(system: openmm.System, positions: Array, core_count: int) -> list[Baseline]:
    """Returns the loop baseline and the threaded baseline, each on its fastest platform."""
    single_threaded = [Baseline("Reference"), Baseline("CPU")]
    contexts, jobs = [], {}
    for baseline in {*single_threaded, Baseline("CPU", thread_count=core_count)}:
        context = baseline.create_context(system)
        context.setPositions(positions)
        context.getIntegrator().step(1)  # excludes one-time initialization from the comparison
        contexts.append(context)  # an Integrator does not keep its Context alive
        jobs[baseline] = partial(context.getIntegrator().step, 2)
    times = measure_min_times(jobs, round_count=1)
    threaded = replace(min(single_threaded, key=times.get), context_count=core_count)
    return [min(times, key=times.get), threaded]


def run_replica(context: openmm.Context, positions: Array, step_count: int) -> openmm.State:
    context.setPositions(positions)
    context.setVelocitiesToTemperature(TEMPERATURE)
    context.getIntegrator().step(step_count)  # releases the GIL
    return context.getState(getPositions=True, getVelocities=True, getEnergy=True)


def time_baseline(
    baseline: Baseline, system: openmm.System, positions: Array, step_count: int
) -> tuple[float, float]:
    """Returns the seconds to create the Contexts, and to run one replica in each concurrently."""
    contexts, setup_seconds = time_call(
        lambda: [baseline.create_context(system) for _ in range(baseline.context_count)]
    )
    # The first evaluation has one-time costs. They are not counted, which favors the baseline.
    for context in contexts:
        run_replica(context, positions, step_count=0)
    job = partial(run_replica, positions=positions, step_count=step_count)
    with ThreadPoolExecutor(baseline.context_count) as executor:
        _, stepping_seconds = time_call(lambda: list(executor.map(job, contexts)))
    return setup_seconds, stepping_seconds


def time_batch(
    system: openmm.System, positions: Array, step_count: int, replica_count: int
) -> float:
    batch, seconds = time_call(
        doob.simulate_batch,
        system,
        np.broadcast_to(positions, (replica_count, *positions.shape)),
        step_count,
        temperature=TEMPERATURE,
        friction=FRICTION,
        step_size=STEP_SIZE,
        device="cpu",
    )
    if diverged_count := batch.has_diverged.sum():
        raise RuntimeError(f"{diverged_count} of {replica_count} replicas diverged")
    return seconds


def benchmark_case(case: Case, step_count: int, round_count: int) -> None:
    """Prints one table row per replica count, with the minimum times over `round_count` rounds."""
    system, positions = case.build()
    baselines = select_baselines(system, positions, doob.BatchedForces(system).threads)
    time_batch(system, positions, step_count=1, replica_count=1)  # excludes the lazy imports
    baseline_samples, batch_samples = [], []
    for _ in range(round_count):
        baseline_samples.append(
            [time_baseline(baseline, system, positions, step_count) for baseline in baselines]
        )
        batch_samples.append(
            [time_batch(system, positions, step_count, count) for count in case.replica_counts]
        )
    baseline_times, batch_times = np.min(baseline_samples, axis=0), np.min(batch_samples, axis=0)

    print(f"\n{case.description}: {len(positions):,} atoms, {step_count:,} steps")
    print(f"loop: {baselines[0]}; threaded: {baselines[1]}")
    print(f"{'replicas':>8}{'loop, s':>13} {'threaded, s':>13} {'batch, s':>13}{'speedup':>10}")
    for replica_count, batch_seconds in zip(case.replica_counts, batch_times, strict=True):
        row, min_seconds = f"{replica_count:8}", math.inf
        for baseline, (setup, stepping) in zip(baselines, baseline_times, strict=True):
            if baseline.context_count > replica_count == 1:  # the loop baseline covers this case
                row += " " * 14
                continue
            replicas_per_context = math.ceil(replica_count / baseline.context_count)
            seconds = setup + replicas_per_context * stepping
            row += f"{seconds:13.3f}{'*' if replicas_per_context > 1 else ' '}"
            min_seconds = min(min_seconds, seconds)
        print(f"{row}{batch_seconds:13.3f}{min_seconds / batch_seconds:9.2f}×", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--steps", type=int, help="steps per replica (default: 60 to 5,000)")
    parser.add_argument("--rounds", type=int, default=2, help="repetitions of each measurement")
    arguments = parser.parse_args()
    for name in arguments.cases:
        case = CASES[name]
        benchmark_case(case, arguments.steps or case.step_count, arguments.rounds)


if __name__ == "__main__":
    main()
