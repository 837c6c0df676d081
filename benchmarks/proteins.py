"""Trains on proteins, cyclic peptides and explicit water, and validates the paths with mdtraj.

Training uses default settings. Each case runs in a separate process. The cases "fold", "starts"
and "variants" require --endpoints.
"""

import argparse
import resource
import runpy
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import mdtraj
import numpy as np
import openmm
import openmmdoob as doob
from inputs import load_villin, solvate_structure
from openmm import app
from openmmdoob.core.random_streams import RandomStream
from openmmdoob.core.units import Array
from openmmdoob.engine.dynamics import Dynamics
from openmmdoob.peptide import C5, C7AX, alanine_peptide, build_peptide, cyclic_peptide
from openmmdoob.potentials.terms import read_terms
from openmmdoob.structures.systems import build_system, choose_default_force_field
from timing import time_call

VILLIN_SEQUENCE = "LSDEDFKAVFGMTRSAFANLPLWKQQHLKKEKGLF"
# (φ, ψ) in degrees by sequence: type II β-turns at the start, and type I β-turns at the end.
CYCLIC_PEPTIDE_ANGLES = {
    "GAGGAG": ([(-150, 170), (-60, 120), (80, 0)] * 2, [(-150, 170), (-60, -30), (-90, 0)] * 2),
    "VPGLFAGS": (
        [(-120, 130), (-60, 120), (80, 0), (-120, 130)] * 2,
        [(-80, 160), (-60, -30), (-90, 0), (-120, -60)] * 2,
    ),
}
# The number of paths in the expensive cases, which ignore --paths.
REDUCED_PATH_COUNT = 32


def create_transition(topology: app.Topology, start: Array, end: Array) -> doob.Transition:
    system = build_system(topology, choose_default_force_field(topology), "HBonds")
    return doob.Transition(system, topology, start, end)


def has_same_stereochemistry(frames: mdtraj.Trajectory, reference: mdtraj.Trajectory) -> Array:
    """Whether each frame matches `reference` in peptide bond isomers and in CA and CB chirality."""
    topology, graph = frames.topology, frames.topology.to_bondgraph()
    centers = map(topology.atom, topology.select("name CA or (name CB and resname THR ILE)"))
    substituents = [
        sorted(neighbor.index for neighbor in graph[center])
        for center in centers
        if len(graph[center]) == 4 and center.residue.name != "GLY"
    ]

    def compute_signs(trajectory: mdtraj.Trajectory) -> Array:
        improper_torsions = mdtraj.compute_dihedrals(trajectory, substituents, periodic=False)
        _, omega = mdtraj.compute_omega(trajectory, periodic=False)
        return np.sign(np.hstack([np.sin(improper_torsions), np.cos(omega)]))

    return (compute_signs(frames) == compute_signs(reference)).all(axis=1)


def compute_min_bond_distance(frames: mdtraj.Trajectory) -> float:
    """Returns the minimum distance in Å between heavy-atom bonds of non-adjacent residues.

    Each bond is represented by four equally spaced points.
    """
    bonds = [
        bond for bond in frames.topology.bonds if all(atom.element.symbol != "H" for atom in bond)
    ]
    i, j = np.array([[atom.index for atom in bond] for bond in bonds]).T
    bond_residues = np.array([[atom.residue.index for atom in bond] for bond in bonds]).T
    adjacency = np.eye(frames.n_residues, dtype=bool)
    adjacency[bond_residues[0], bond_residues[1]] = True
    adjacency |= adjacency.T
    is_adjacent = np.any(
        [adjacency[np.ix_(rows, columns)] for rows in bond_residues for columns in bond_residues],
        axis=0,
    )
    pair_mask = np.tile(~is_adjacent, (4, 4))
    min_distance = 9.0  # nm; the result for a molecule without non-adjacent residues
    for x in frames.xyz:
        points = np.concatenate([x[i] + u * (x[j] - x[i]) for u in np.linspace(0, 1, 4)])
        distances = np.linalg.norm(points[:, None] - points, axis=-1)
        min_distance = distances[pair_mask].min(initial=min_distance)
    return 10 * min_distance


def train_and_report(
    name: str, transition_factory: Callable[[], doob.Transition], path_count: int, seed: int
) -> doob.Model:
    """Prints the cost of training, including `transition_factory`, and the quality of the paths."""
    model, seconds = time_call(lambda: doob.train(transition_factory(), seed, progress=False))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    transition = model.transition
    paths = doob.sample(model, path_count, seed=seed, stride=transition.steps // 100)
    topology = mdtraj.Topology.from_openmm(transition.topology).subset(transition.solute)
    last_frames = mdtraj.Trajectory(paths.positions[:, -1, transition.solute].copy(), topology)
    end = mdtraj.Trajectory(transition.end.copy(), topology)
    mean_path = mdtraj.Trajectory(
        model.mean_paths()[0, :: transition.steps // 250].copy(), topology
    )
    is_valid = has_same_stereochemistry(last_frames, end)
    rmsd = 10 * mdtraj.rmsd(last_frames, end, atom_indices=topology.select("not element H"))
    temperatures = [block.mean() for block in np.array_split(paths.temperatures[:, 1:], 10, axis=1)]
    print(
        f"{name}: {transition.system.getNumParticles():,} atoms, {transition.duration:g} ps. "
        f"{model.force_evaluations:,} evaluations, {seconds:.0f} s, {megabytes:.0f} MB. "
        f"Action {model.action:.0f}, "
        f"minimum bond distance {compute_min_bond_distance(mean_path):.1f} Å. "
        f"Of {path_count} paths, {paths.reached.mean():.1%} reach the end state; with correct "
        f"stereochemistry, {(is_valid & (rmsd < 1)).mean():.1%} end within 1 Å and "
        f"{(is_valid & (rmsd < 2)).mean():.1%} within 2 Å. "
        f"{min(temperatures):.0f} to {max(temperatures):.0f} K, "
        f"control cost {-paths.log_weights.mean():.0f} nats",
        flush=True,
    )
    return model


def benchmark_folding(arguments: argparse.Namespace) -> None:
    factory = partial(create_transition, *doob.read_ends(*arguments.endpoints))
    train_and_report("fold", factory, arguments.paths, arguments.seed)


def benchmark_start_structures(arguments: argparse.Namespace) -> None:
    """Trains from 12 start structures, from 30 ps at 600 K with restrained stereochemistry."""
    topology, start, end = doob.read_ends(*arguments.endpoints)
    transition = create_transition(topology, start, end)
    restraint_force = transition.endpoints.stereochemistry.create_restraint_force(
        topology, transition.start, transition.end
    )
    restraints = read_terms(restraint_force) or {}
    heating = Dynamics(transition.system, 600, 1, transition.step_size).with_terms(restraints)
    cooling = transition.dynamics.with_friction(5)
    structures = transition.start[None].repeat(12, axis=0)
    for dynamics, duration in ((heating, 30), (cooling, 3)):
        step_count = dynamics.count_steps(duration)
        batch = dynamics.run(structures, step_count, 1, RandomStream.INITIAL_CONFIGURATIONS)
        structures = batch.positions[:, -1]
    for index, structure in enumerate(structures):
        factory = partial(create_transition, topology, structure, end)
        train_and_report(f"start {index}", factory, REDUCED_PATH_COUNT, arguments.seed)


def benchmark_model_variants(arguments: argparse.Namespace) -> None:
    """Compares Gaussian and guided paths of the splines and of a network after 500 steps."""
    transition = create_transition(*doob.read_ends(*arguments.endpoints))
    for network in (None, doob.Network(steps=500, batch=128)):
        model, seconds = time_call(
            doob.train, transition, arguments.seed, progress=False, network=network
        )
        print(f"{network or 'Splines'}: {seconds:.0f} s, total action {model.gaussian_action:.4g}")
        for kind in ("gaussian", "guided"):
            paths = doob.sample(model, REDUCED_PATH_COUNT, kind, stride=transition.steps)
            print(
                f"  {kind}: {paths.reached.mean():.1%} reach the end state, "
                f"max energy {paths.max_energy.mean():.0f} kJ/mol"
            )


def benchmark_hairpin(arguments: argparse.Namespace) -> None:
    """Folds the hairpin of examples/chignolin.py, and measures its stability in unbiased MD."""
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "chignolin.py"))
    topology, start = build_peptide(example["SEQUENCE"], example["EXTENDED_ANGLES"])
    _, end = build_peptide(example["SEQUENCE"], example["HAIRPIN_ANGLES"])
    factory = partial(create_transition, topology, start, end)
    transition = train_and_report("hairpin", factory, arguments.paths, arguments.seed).transition

    starts = transition.end[None].repeat(16, axis=0)
    step_count = transition.dynamics.count_steps(250)
    batch = transition.dynamics.run(
        starts, step_count, 0, RandomStream.PATHS, stride=step_count // 50
    )
    reference = mdtraj.Trajectory(transition.end, mdtraj.Topology.from_openmm(topology))
    frames = mdtraj.Trajectory(batch.positions.reshape(-1, *end.shape), reference.topology)
    rmsd = 10 * mdtraj.rmsd(frames, reference, atom_indices=reference.topology.select("name CA"))
    print(
        f"  16 unbiased runs of 250 ps: CA RMSD {rmsd.mean():.2f} Å, "
        f"under 2 Å in {(rmsd < 2).mean():.1%} of frames"
    )


def benchmark_villin(arguments: argparse.Namespace) -> None:
    topology, folded = load_villin()
    angles = [(-65 if letter == "P" else -120, 140) for letter in VILLIN_SEQUENCE]
    built_topology, built_positions = build_peptide(VILLIN_SEQUENCE, angles)
    indices = {(atom.residue.index, atom.name): atom.index for atom in built_topology.atoms()}
    extended = built_positions[[indices[a.residue.index, a.name] for a in topology.atoms()]]
    factory = partial(create_transition, topology, extended, folded)
    train_and_report("villin", factory, REDUCED_PATH_COUNT, arguments.seed)


def benchmark_water(arguments: argparse.Namespace) -> None:
    system, topology, start = solvate_structure(*alanine_peptide([C5]), padding=1.2)
    _, end = alanine_peptide([C7AX])
    system.addForce(openmm.MonteCarloBarostat(1, 300))
    factory = partial(doob.Transition, system, topology, start, end)
    model = train_and_report("water", factory, arguments.paths, arguments.seed)
    paths, seconds = time_call(
        doob.sample, model, 50, "exact", stride=10, max_evaluations=arguments.max_evaluations
    )
    print(f"{paths}\n  in {seconds:.0f} s")


def benchmark_peptides(arguments: argparse.Namespace) -> None:
    """Trains on proline isomerizations from trans to cis, and on β-turns of cyclic peptides."""
    structures = {}
    for sequence in ("P", "APA", "AYPYD"):
        angles = [(-70, 150)] * len(sequence)
        structures[f"capped {sequence}"] = [
            build_peptide(sequence, angles, capped=True, cis=cis)
            for cis in ((), [sequence.index("P")])
        ]
    for sequence, endpoint_angles in CYCLIC_PEPTIDE_ANGLES.items():
        structures[f"cyclic {sequence}"] = [
            cyclic_peptide(sequence, angles) for angles in endpoint_angles
        ]
    for name, ((topology, start), (_, end)) in structures.items():
        factory = partial(create_transition, topology, start, end)
        train_and_report(name, factory, arguments.paths, arguments.seed)


CASES = {
    "fold": benchmark_folding,
    "starts": benchmark_start_structures,
    "variants": benchmark_model_variants,
    "hairpin": benchmark_hairpin,
    "villin": benchmark_villin,
    "water": benchmark_water,
    "peptides": benchmark_peptides,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--endpoints", nargs=2, type=Path, metavar=("START", "END"))
    parser.add_argument("--paths", type=int, default=256)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-evaluations", type=float, help="limit for exact paths in water")
    arguments = parser.parse_args()
    for name in arguments.cases:
        if name in ("fold", "starts", "variants") and not arguments.endpoints:
            parser.error(f"case {name!r} requires --endpoints START END")
    with ProcessPoolExecutor(
        1, initializer=warnings.simplefilter, initargs=("ignore",), max_tasks_per_child=1
    ) as executor:
        for name in arguments.cases:
            executor.submit(CASES[name], arguments).result()


if __name__ == "__main__":
    main()
