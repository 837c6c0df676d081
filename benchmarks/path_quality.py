"""Trains with default settings for several seeds, and measures the cost and the path quality.

Each run has a separate process, so its time and memory include imports. OpenMM computes the
energies, and mdtraj the torsions and the RMSD, without symmetry correction.
"""

import resource
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor

import mdtraj
import numpy as np
import openmm
import openmmdoob as doob
from inputs import create_context, create_parser, read_inputs
from openmmdoob.core.units import Array
from timing import time_call

COLUMNS = (
    "constraints seed evaluations seconds MB action peak φ-at-peak reached in-0.75-rad RMSD-Å "
    "min-K max-K cost"
)


def compute_backbone_torsions(frames: mdtraj.Trajectory) -> Array:
    """Returns (frames, torsions) in rad: every φ, followed by every ψ."""
    return np.hstack([mdtraj.compute_phi(frames)[1], mdtraj.compute_psi(frames)[1]])


def compute_reference_energies(system: openmm.System, frames: Array) -> list[float]:
    context, energies = create_context(system, openmm.VerletIntegrator(0), "Reference"), []
    for positions in frames:
        context.setPositions(positions)
        energies.append(context.getState(getEnergy=True).getPotentialEnergy()._value)
    return energies


def measure_run(arguments: Namespace, constraints: str, seed: int) -> list[str]:
    """Trains and samples once, and returns one cell for each of `COLUMNS`."""
    system, topology, start, end = read_inputs(arguments, constraints)
    model, seconds = time_call(
        lambda: doob.train(doob.Transition(system, topology, start, end), seed, progress=False)
    )
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    mean_path = model.mean_paths()[0]
    energies = compute_reference_energies(system, mean_path)
    paths = doob.sample(model, arguments.paths, seed=seed, stride=model.transition.steps // 100)
    mdtraj_topology = mdtraj.Topology.from_openmm(topology)
    last_frames = mdtraj.Trajectory(paths.positions[:, -1].copy(), mdtraj_topology)
    target = mdtraj.Trajectory(mean_path[-1].copy(), mdtraj_topology)
    peak_frame = mdtraj.Trajectory(mean_path[np.argmax(energies)].copy(), mdtraj_topology)
    differences = compute_backbone_torsions(last_frames) - compute_backbone_torsions(target)
    torsion_distances = np.linalg.norm(np.angle(np.exp(1j * differences)), axis=1)
    rmsd = mdtraj.rmsd(last_frames, target, atom_indices=mdtraj_topology.select("not element H"))
    temperatures = [block.mean() for block in np.array_split(paths.temperatures[:, 1:], 10, axis=1)]
    return [
        constraints,
        f"{seed}",
        f"{model.force_evaluations:,}",
        f"{seconds:.1f}",
        f"{megabytes:.0f}",
        f"{model.action:.1f}",
        f"{max(energies):.1f}",
        f"{np.degrees(compute_backbone_torsions(peak_frame)[0, 0]):.0f}",
        f"{paths.reached.mean():.1%}",
        f"{(torsion_distances < 0.75).mean():.1%}",
        f"{10 * rmsd.mean():.2f}",
        f"{min(temperatures):.0f}",
        f"{max(temperatures):.0f}",
        f"{-paths.log_weights.mean():.0f}",
    ]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--constraints", nargs="+", default=["None", "HBonds"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--paths", type=int, default=1000)
    arguments = parser.parse_args()
    widths = [len(name) + 1 for name in COLUMNS.split()]
    print(*map(str.rjust, COLUMNS.split(), widths))
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        for constraints in arguments.constraints:
            for seed in range(arguments.seeds):
                row = executor.submit(measure_run, arguments, constraints, seed).result()
                print(*map(str.rjust, row, widths), flush=True)


if __name__ == "__main__":
    main()
