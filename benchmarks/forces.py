"""Times BatchedForces on one core against a Python loop over an OpenMM Context."""

import argparse
from functools import partial

import numpy as np
import openmm
import openmmdoob as doob
import torch
from inputs import create_context, create_parser, load_villin, read_inputs
from openmmdoob.core.native import native
from openmmdoob.core.units import Array
from openmmdoob.structures.systems import build_system
from threadpoolctl import threadpool_limits
from timing import measure_min_times

BATCH_SIZES = 1, 16, 256, 65_536
# The loop's time per configuration is independent of the batch size, so a small batch suffices.
MAX_LOOP_BATCH_SIZE = 16
# Floating-point operations per table row in cuda/. A square root or an arctangent counts as one.
FLOPS_PER_ROW = {
    "bonds": 25,
    "angles": 79,
    "torsions": 109,
    "fourier_coefficients": 15,
    "exceptions": 35,
}
FLOPS_PER_PAIR = 35


def build_unconstrained_system(arguments: argparse.Namespace) -> tuple[openmm.System, Array]:
    """Returns the System and the positions of one structure, in nm."""
    if arguments.villin:
        topology, positions = load_villin()
        return build_system(topology, arguments.forcefield, "None"), positions
    system, _, start, _ = read_inputs(arguments, "None")
    return system, start


def evaluate_in_context(context: openmm.Context, batch: Array) -> tuple[Array, Array]:
    energies, forces = np.empty(len(batch)), np.empty(batch.shape)
    for index, positions in enumerate(batch):
        context.setPositions(positions)
        state = context.getState(getEnergy=True, getForces=True)
        energies[index] = state.getPotentialEnergy()._value
        forces[index] = state.getForces(asNumpy=True)._value
    return energies, forces


def compare_batch_sizes(
    system: openmm.System, positions: Array, contexts: dict[str, openmm.Context]
) -> float:
    """Prints one row per batch size, and returns the minimum seconds per configuration."""
    serial_forces = doob.BatchedForces(system, threads=1)
    parallel_forces = doob.BatchedForces(system, threads=2)
    print(f"{'batch':>7}{'loop, µs':>12}{'batch, µs':>12}", end="")
    print("".join(f"{name:>10}" for name in ("NumPy", "torch", "double", "2 threads")))
    min_seconds = np.inf
    for batch_size in BATCH_SIZES:
        double_batch = positions[:batch_size]
        single_batch = double_batch.astype(np.float32)
        loop_batch = double_batch[:MAX_LOOP_BATCH_SIZE]
        jobs = {
            "NumPy": partial(serial_forces, single_batch),
            "torch": partial(serial_forces, torch.from_numpy(single_batch)),
            "double": partial(serial_forces, double_batch),
            "parallel": partial(parallel_forces, single_batch),
        }
        for name, context in contexts.items():
            jobs[name] = partial(evaluate_in_context, context, loop_batch)
        times = measure_min_times(jobs, round_count=1 if double_batch.size > 10**7 else 7)
        loop_seconds = min(times[name] for name in contexts) / len(loop_batch)
        batch_seconds = times["NumPy"] / batch_size
        speedups = [loop_seconds * batch_size / times[key] for key in ("NumPy", "torch", "double")]
        speedups.append(times["NumPy"] / times["parallel"])
        print(f"{batch_size:7}{1e6 * loop_seconds:12.1f}{1e6 * batch_seconds:12.2f}", end="")
        print("".join(f"{speedup:9.2f}×" for speedup in speedups), flush=True)
        min_seconds = min(min_seconds, batch_seconds)
    return min_seconds


def print_flop_rate(batched: doob.BatchedForces, seconds_per_configuration: float) -> None:
    """Prints the FLOP rate, relative to one core's peak rate in a large matrix product."""
    tables = batched._tables
    if batched.pooled or "solvent" in tables:  # their operation counts depend on the positions
        return
    flop_count = sum(flops * len(tables.get(name, ())) for name, flops in FLOPS_PER_ROW.items())
    flop_count += FLOPS_PER_PAIR * int(
        (tables["pair_ranges"]["end"] - tables["pair_ranges"]["begin"]).sum()
    )
    matrix = np.ones((2048, 2048), np.float32)
    with threadpool_limits(1):
        matmul_seconds = measure_min_times({"matmul": lambda: matrix @ matrix})["matmul"]
    peak_rate = 2 * len(matrix) ** 3 / matmul_seconds
    flop_rate = flop_count / seconds_per_configuration
    print(
        f"{flop_rate / 1e9:.0f} GFLOP/s, {flop_rate / peak_rate:.0%} of a matrix product's "
        f"{peak_rate / 1e9:.0f}"
    )


def print_errors(batched: doob.BatchedForces, context: openmm.Context, batch: Array) -> None:
    expected_results = evaluate_in_context(context, batch)
    for dtype in (np.float32, np.float64):
        energy_error, force_error = (
            abs(actual - expected).max() / abs(expected).max()
            for actual, expected in zip(batched(batch.astype(dtype)), expected_results, strict=True)
        )
        print(
            f"relative error, {dtype.__name__}: energy {energy_error:.1e}, forces {force_error:.1e}"
        )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--villin", action="store_true", help="use OpenMM's villin headpiece")
    system, start = build_unconstrained_system(parser.parse_args())
    positions = start + np.random.default_rng(0).normal(0, 0.003, (max(BATCH_SIZES), *start.shape))
    batched = doob.BatchedForces(system)
    contexts = {
        name: create_context(system, openmm.VerletIntegrator(0), name)
        for name in ("Reference", "CPU")
    }
    print(batched)
    print(f"Single precision and one thread unless stated, with {native.get_instruction_set()}")
    print_flop_rate(batched, compare_batch_sizes(system, positions, contexts))
    print_errors(batched, contexts["Reference"], positions[:MAX_LOOP_BATCH_SIZE])


if __name__ == "__main__":
    main()
