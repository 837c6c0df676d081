"""Reproduces the paper's experiments: Müller-Brown, two channels, and network training."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import openmmdoob as doob
from inputs import create_parser, read_inputs
from openmmdoob.sampling.metrics import Metrics
from timing import time_call
from two_way_shooting import run_two_way_shooting

POTENTIALS_EXAMPLE = Path(__file__).parents[1] / "examples" / "potentials.py"
TRANSITIONS = runpy.run_path(str(POTENTIALS_EXAMPLE))["TRANSITIONS"]
GAUSSIAN_PATH_COUNT = 10_000
UNBIASED_PATH_COUNT = 1000
COLUMNS = "evaluations", "seconds", "action", "max energy", "min-max", "log-likelihood", "maximum"
# From a backward recursion on a grid, from the paper's Table 1, and from its code at 7407d7d.
REFERENCE_ROWS = [
    ("exact ensemble", "", "", "10.29", "-18.9 ± 15.2", "", "869.6 ± 16.5", ""),
    ("paper: fixed-length shooting", "", "", "", "-17.80 ± 14.77", "", "866.56 ± 17.00", ""),
    ("paper: variable-length shooting", "3.53M", "", "", "-13.77 ± 16.43", "", "", ""),
    ("paper: Doob's Lagrangian", "1.28M", "", "", "-14.81 ± 13.73", "-40.56", "858.50 ± 17.61", ""),
    ("paper: reference code", "1.28M", "", "18.85", "-14.70 ± 12.60", "", "856.7 ± 17.3", ""),
]
TRAINING_VARIANTS = {
    "splines (the default)": {},
    "splines, diagonal": {"covariance": "diagonal"},
    "network": {"covariance": "diagonal", "network": doob.Network(warm_start=False)},
}


def print_row(name: str, *cells: str) -> None:
    print(f"{name:33}" + "".join(f"{cell:>17}" for cell in cells), flush=True)


def print_metrics(name: str, metrics: Metrics, seconds: float, action: str = "") -> None:
    print_row(
        name,
        f"{metrics.evaluations:,}",
        f"{seconds:.2f}",
        action,
        f"{metrics.max_energy:.2f} ± {metrics.max_energy_deviation:.2f}",
        f"{metrics.min_max_energy:.2f}",
        f"{metrics.log_likelihood:.2f} ± {metrics.log_likelihood_deviation:.2f}",
        f"{metrics.max_log_likelihood:.2f}",
    )


def benchmark_mueller_brown(seeds: range) -> None:
    transition = TRANSITIONS["mueller-brown"]
    print(
        f"Müller-Brown, with {GAUSSIAN_PATH_COUNT:,} Gaussian or {UNBIASED_PATH_COUNT:,} unbiased "
        "paths per row"
    )
    print_row("", *COLUMNS)
    for row in REFERENCE_ROWS:
        print_row(*row)
    for name, options in TRAINING_VARIANTS.items():
        for seed in seeds:
            model, seconds = time_call(doob.train, transition, seed, progress=False, **options)
            paths = doob.sample(model, GAUSSIAN_PATH_COUNT, "gaussian", seed, transition.steps)
            print_metrics(f"{name}, seed {seed}", paths.metrics, seconds, f"{model.action:.2f}")

    model = doob.train(transition, progress=False)

    def measure_exact_paths(seed: int) -> Metrics:
        return doob.sample(model, UNBIASED_PATH_COUNT, "exact", seed, transition.steps).metrics

    run_shooting = partial(run_two_way_shooting, model, UNBIASED_PATH_COUNT)
    samplers = {
        "fixed-length shooting": partial(run_shooting, is_fixed_length=True),
        "variable-length shooting": partial(run_shooting, is_fixed_length=False),
        "exact paths": measure_exact_paths,
    }
    for name, sampler in samplers.items():
        for seed in seeds:
            metrics, seconds = time_call(sampler, seed)
            print_metrics(f"{name}, seed {seed}", metrics, seconds)


def benchmark_two_channels(seeds: range) -> None:
    transition = TRANSITIONS["two-channels"]
    middle_step = transition.steps // 2
    print("\nTwo channels, whose weights are equal by symmetry")
    print_row("", "channels", "seconds", "action", "upper weight", "upper fraction")
    for seed in seeds:
        model, seconds = time_call(doob.train, transition, seed, progress=False)
        upper_weight = model.channel_weights[model.mean_paths()[:, middle_step, 1] > 0].sum()
        paths = doob.sample(model, GAUSSIAN_PATH_COUNT, "gaussian", seed, stride=middle_step)
        upper_fraction = (paths.positions[:, 1, 1] > 0).mean()
        print_row(
            f"seed {seed}",
            str(len(model.channel_weights)),
            f"{seconds:.2f}",
            f"{model.action:.1f}",
            f"{upper_weight:.1%}",
            f"{upper_fraction:.1%}",
        )


def benchmark_network(transition: doob.Transition, seeds: range, step_count: int) -> None:
    from openmmdoob.training.network.adam import Adam

    print(f"\nNetwork on the molecule: 5 × 256, batch 256, {step_count:,} steps from a cold start")
    print_row("", "ms per step", "non-finite steps", "total action", "mean path action", "peak")
    original_step, step_times, failure_flags = Adam.step, [], []

    def record_step(adam: Adam) -> None:
        _, seconds = time_call(original_step, adam)
        step_times.append(seconds)
        failure_flags.append(adam.failure_count > 0)

    Adam.step = record_step
    for coordinates in ("cartesian", "internal"):
        network = doob.Network(
            [256] * 5, steps=step_count, batch=256, coordinates=coordinates, warm_start=False
        )
        for seed in seeds:
            step_times.clear()
            failure_flags.clear()
            model = doob.train(transition, seed, progress=False, network=network)
            energies, _ = transition.dynamics.forces(model.mean_paths()[0])
            print_row(
                f"{coordinates}, seed {seed}",
                f"{1000 * np.mean(step_times):.1f}",
                str(sum(failure_flags)),
                f"{model.gaussian_action:,.1f}",
                f"{model.action:,.1f}",
                f"{energies.max():,.1f}",
            )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=2500, help="optimizer steps on the molecule")
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    benchmark_mueller_brown(seeds)
    benchmark_two_channels(seeds)
    benchmark_network(doob.Transition(*read_inputs(arguments, "None")), seeds, arguments.steps)


if __name__ == "__main__":
    main()
