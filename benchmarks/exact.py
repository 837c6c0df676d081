"""Measures the cost of exact paths and rates, and the coverage of their confidence intervals."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openmmdoob as doob
from inputs import create_parser, read_inputs
from openmmdoob.core.random_streams import RandomStream
from timing import time_call

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from cases import create_mueller_brown, create_unequal_channels
from grid import GridSolver

# Means over Müller-Brown's exact path ensemble, from a backward recursion on a grid.
EXPECTED_MAX_ENERGY = -18.9
EXPECTED_LOG_LIKELIHOOD = 869.6


def run_seeds(job: Callable[..., Any], seed_count: int) -> list[Any]:
    """Returns `job(seed=seed)` for each seed, and prints the cost per seed."""
    results, seconds = time_call(lambda: [job(seed=seed) for seed in range(seed_count)])
    evaluation_counts = [result.force_evaluations for result in results]
    converged_count = sum(result.converged for result in results)
    print(
        f"  {seconds / seed_count:.1f} s per seed, {min(evaluation_counts) / 1e6:.1f}M to "
        f"{max(evaluation_counts) / 1e6:.1f}M evaluations, {converged_count} converged"
    )
    return results


def print_coverage(name: str, estimates: list[tuple[float, float]], expected: float | None) -> None:
    """Prints how many (value, standard error) pairs have `expected` in their 95% interval.

    If `expected` is None, the mean of the values is the reference.
    """
    values, errors = np.transpose(estimates)
    z_scores = (values - (expected or values.mean())) / errors
    print(
        f"  {name}: mean {values.mean():.4g} ± {values.std(ddof=1) / len(values) ** 0.5:.2g}"
        + (f" (grid {expected:.4g})" if expected else "")
        + f", relative errors {min(errors / values):.1%} to {max(errors / values):.1%}; "
        f"{(abs(z_scores) < 1.96).sum()} of {len(values)} within 1.96 standard errors",
        flush=True,
    )


def estimate_probabilities(
    model: doob.Model, seed_count: int, expected: float | None, duration: float | None = None
) -> list[doob.Estimate]:
    estimates = run_seeds(partial(doob.rate, model, duration=duration), seed_count)
    print_coverage("probability", [(e.probability, e.standard_error) for e in estimates], expected)
    return estimates


def estimate_brute_force_seconds(transition: doob.Transition, probability: float) -> float:
    """Returns the time of unbiased dynamics per transition path, on the same engine."""
    starts = transition.initial_configurations[np.zeros(2048, int)]
    _, seconds = time_call(transition.dynamics.run, starts, transition.steps, 0, RandomStream.PATHS)
    return seconds / len(starts) / probability


def benchmark_mueller_brown(seed_count: int) -> None:
    print("Müller-Brown")
    model = doob.train(create_mueller_brown(), progress=False)
    grid = GridSolver(model.transition, (-1.8, -0.6), (1.4, 2.3))
    probability = grid.compute_probability()
    estimate_probabilities(model, seed_count, probability)
    seconds = estimate_brute_force_seconds(model.transition, probability)
    print(f"  brute force: {seconds:.3f} s per path")

    middle_step = model.transition.steps // 2
    weights = grid.compute_ensemble(middle_step)
    mean_position = weights @ grid.points
    variances = weights @ (grid.points - mean_position) ** 2
    expected = [EXPECTED_MAX_ENERGY, EXPECTED_LOG_LIKELIHOOD, *variances]
    for paths in run_seeds(partial(doob.sample, model, 1250, "exact"), seed_count=5):
        squared_deviations = (paths.positions[:, middle_step] - mean_position) ** 2
        samples = np.column_stack([paths.max_energy, paths.log_likelihoods, squared_deviations])
        standard_errors = samples.std(axis=0) / paths.effective_paths**0.5
        z_scores = (samples.mean(axis=0) - expected) / standard_errors
        print(
            f"  effective sample size {paths.effective_paths:,.0f}; z-scores of max energy, "
            f"log-likelihood and midpoint variances: {z_scores.round(1)}"
        )


def benchmark_unequal_channels(seed_count: int) -> None:
    print("Unequal channels")
    model = doob.train(create_unequal_channels(), progress=False)
    grid = GridSolver(model.transition, (-2, -2), (2, 2))
    estimates = estimate_probabilities(model, seed_count, grid.compute_probability())
    x, y = grid.points.T
    upper_probability = grid.compute_probability(allowed=(abs(x) > 0.2) | (y > 0))
    lower_probability = grid.compute_probability(allowed=(abs(x) > 0.2) | (y < 0))
    upper_channel = np.argmax(model.mean_paths()[..., 1].max(axis=1))
    print_coverage(
        "upper channel fraction",
        [(e.channel_shares[upper_channel], e.channel_errors[upper_channel]) for e in estimates],
        expected=upper_probability / (upper_probability + lower_probability),
    )


def benchmark_molecule(transition: doob.Transition, seed_count: int) -> None:
    print("Molecule")
    model = doob.train(transition, progress=False)
    estimates = estimate_probabilities(model, seed_count, expected=None)
    seconds = estimate_brute_force_seconds(transition, estimates[0].probability)
    print(f"  brute force: {seconds:,.0f} s per path")
    samples = run_seeds(partial(doob.sample, model, 250, "exact", stride=5), seed_count=3)
    print("  effective sample size:", [round(paths.effective_paths) for paths in samples])
    print("  mean max energy:", [round(float(paths.max_energy.mean()), 1) for paths in samples])

    print("Molecule, at 20 times the duration")
    estimates = estimate_probabilities(
        model, seed_count=3, expected=None, duration=20 * transition.duration
    )
    print_coverage("rate", [(e.rate, e.rate_error) for e in estimates], expected=None)
    print("  plateau:", [e.plateau for e in estimates])


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "--seeds", type=int, default=40, help="seeds per potential; the molecule uses a quarter"
    )
    parser.add_argument("--constraints", default="HBonds")
    arguments = parser.parse_args()
    benchmark_mueller_brown(arguments.seeds)
    benchmark_unequal_channels(arguments.seeds)
    transition = doob.Transition(*read_inputs(arguments, arguments.constraints))
    benchmark_molecule(transition, arguments.seeds // 4)


if __name__ == "__main__":
    main()
