"""Compares exact paths and rates with brute-force MD, on alanine dipeptide at high temperature."""

import argparse
from dataclasses import dataclass

import mdtraj
import numpy as np
import openmmdoob as doob
from inputs import read_inputs
from openmmdoob.core.geometry import compute_torsions
from openmmdoob.core.random_streams import RandomStream
from openmmdoob.core.units import Array
from openmmdoob.rare_events.statistics.replicas import estimate_ratio
from timing import time_call

PHI_PSI_ATOMS = [(4, 6, 8, 14), (6, 8, 14, 16)]
PATH_DURATIONS = 1, 5  # ps
FRAME_INTERVAL = 0.05  # ps
SEGMENT_DURATION = 10  # ps
EQUILIBRATION_SEGMENT_COUNT = 5
TRAJECTORY_COUNT = 256
MAX_LAG_FRAMES = round(max(PATH_DURATIONS) / FRAME_INTERVAL)


@dataclass(frozen=True)
class UnbiasedTrajectories:
    """Observables with the leading shape (trajectories, frames). `angles` are φ and ψ in rad."""

    in_start_state: Array
    in_end_state: Array
    angles: Array

    @property
    def origin_mask(self) -> Array:
        """The time origins: frames in the start state with `MAX_LAG_FRAMES` frames after them."""
        return self.in_start_state[:, :-MAX_LAG_FRAMES]

    def find_transitions(self, duration: float) -> Array:
        """Returns the mask of time origins that are in the end state `duration` ps later."""
        lag, origin_mask = round(duration / FRAME_INTERVAL), self.origin_mask
        return origin_mask & self.in_end_state[:, lag : lag + origin_mask.shape[1]]


def run_unbiased_dynamics(transition: doob.Transition, step_count: float) -> UnbiasedTrajectories:
    """Runs `step_count` steps in total over all trajectories, after equilibration."""
    dynamics, heavy_mask = transition.dynamics, transition.endpoints.molecule.heavy_mask
    endpoints = mdtraj.Trajectory(np.array([transition.start, transition.end])[:, heavy_mask], None)
    radii = transition.start_state.radius, transition.end_state.radius
    segment_step_count = dynamics.count_steps(SEGMENT_DURATION)
    segment_count = round(step_count / segment_step_count / TRAJECTORY_COUNT)
    x = np.repeat(transition.initial_configurations[:1], TRAJECTORY_COUNT, axis=0)
    v, segments = None, []
    for seed in range(EQUILIBRATION_SEGMENT_COUNT + segment_count):
        batch = dynamics.run(
            x,
            segment_step_count,
            seed,
            RandomStream.PATHS,
            stride=dynamics.count_steps(FRAME_INTERVAL),
            velocities=v,
        )
        x, v = batch.positions[:, -1], batch.velocities
        frames = batch.positions[:, 1:]
        trajectory = mdtraj.Trajectory(
            frames[:, :, heavy_mask].reshape(-1, heavy_mask.sum(), 3), None
        )
        state_masks = [
            mdtraj.rmsd(trajectory, endpoints, index, parallel=False).reshape(len(x), -1) <= radius
            for index, radius in enumerate(radii)
        ]
        segments.append([*state_masks, compute_torsions(frames, PHI_PSI_ATOMS)])
    production_segments = segments[EQUILIBRATION_SEGMENT_COUNT:]
    return UnbiasedTrajectories(*map(np.hstack, zip(*production_segments, strict=True)))


def measure_crossings(angles: Array) -> Array:
    """Measures each path's last barrier crossing, from φ and ψ (paths, frames, 2) in rad.

    Returns (paths, 3): an indicator of a crossing through φ = 0°, and its products with ψ at the
    crossing in degrees and with an indicator of ψ > 20°.
    """
    phi, psi = np.degrees(angles).transpose(2, 0, 1)
    is_outside_end_basin = (phi < 0) | (phi > 125)
    frame_indices = phi.shape[1] - 1 - np.argmax(is_outside_end_basin[:, ::-1], axis=1)
    crossing = np.arange(len(angles)), frame_indices
    is_through_zero = np.abs(phi[crossing]) < 90
    return np.column_stack(
        [is_through_zero, is_through_zero * psi[crossing], is_through_zero * (psi[crossing] > 20)]
    )


def print_comparison(name: str, actual: tuple[float, float], expected: tuple[float, float]) -> None:
    """Prints two (value, standard error) pairs and the z-score of their difference."""
    z_score = (actual[0] - expected[0]) / (np.hypot(actual[1], expected[1]) or 1)
    cells = (f"{value:.3g} ± {error:.2g}" for value, error in (actual, expected))
    print(
        f"  {name:34}" + "".join(f"{cell:>22}" for cell in cells) + f"{z_score:+8.1f}", flush=True
    )


def compare_rates(model: doob.Model, trajectories: UnbiasedTrajectories, duration: float) -> None:
    estimate = doob.rate(model, relative_error=0.03, duration=duration)
    origin_counts = trajectories.origin_mask.sum(axis=1)
    transition_counts = trajectories.find_transitions(duration).sum(axis=1)
    print_comparison(
        f"probability at {duration} ps",
        (estimate.probability, estimate.standard_error),
        estimate_ratio(transition_counts, origin_counts),
    )
    # As in `doob.rate`, the slope is over the last quarter of the duration.
    increments = transition_counts - trajectories.find_transitions(0.75 * duration).sum(axis=1)
    print_comparison(
        f"slope at {duration} ps, 1/ps",
        (estimate.rate, estimate.rate_error),
        estimate_ratio(increments * 4 / duration, origin_counts),
    )


def compare_crossings(model: doob.Model, trajectories: UnbiasedTrajectories) -> None:
    duration, stride = max(PATH_DURATIONS), model.transition.dynamics.count_steps(FRAME_INTERVAL)
    paths = doob.sample(model, 1000, "exact", stride=stride, duration=duration)
    crossings = measure_crossings(compute_torsions(paths.positions, PHI_PSI_ATOMS))

    # Paths from one trajectory are correlated, so the standard errors come from trajectory sums.
    trajectory_indices, origins = np.nonzero(trajectories.find_transitions(duration))
    frame_indices = origins[:, None] + np.arange(MAX_LAG_FRAMES + 1)
    angles = trajectories.angles[trajectory_indices[:, None], frame_indices]
    sums = np.zeros((TRAJECTORY_COUNT, 3))
    np.add.at(sums, trajectory_indices, measure_crossings(angles))
    path_counts = np.bincount(trajectory_indices, minlength=TRAJECTORY_COUNT)

    rows = [
        ("fraction crossing at φ = 0°", np.ones(len(paths)), path_counts),
        ("mean ψ at φ = 0°", crossings[:, 0], sums[:, 0]),
        ("fraction with ψ > 20° at φ = 0°", crossings[:, 0], sums[:, 0]),
    ]
    for column, (name, exact_denominators, unbiased_denominators) in enumerate(rows):
        value, error = estimate_ratio(crossings[:, column], exact_denominators)
        error *= (len(paths) / paths.effective_paths) ** 0.5
        print_comparison(
            name, (value, error), estimate_ratio(sums[:, column], unbiased_denominators)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(endpoints=[], forcefield=["amber14-all.xml"])
    parser.add_argument("--temperature", type=float, default=500, help="temperature in K")
    parser.add_argument("--steps", type=float, default=1e9, help="total steps of brute-force MD")
    arguments = parser.parse_args()
    for constraints in ("HBonds", "None"):
        transition = doob.Transition(*read_inputs(arguments, constraints), arguments.temperature)
        model = doob.train(transition, progress=False)
        trajectories, seconds = time_call(run_unbiased_dynamics, transition, arguments.steps)
        print(f"constraints: {constraints}; brute-force MD took {seconds:.0f} s")
        print(f"  {'':34}{'exact':>22}{'brute force':>22}{'z-score':>8}")
        for duration in PATH_DURATIONS:
            compare_rates(model, trajectories, duration)
        compare_crossings(model, trajectories)


if __name__ == "__main__":
    main()
