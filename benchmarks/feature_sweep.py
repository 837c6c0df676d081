"""Times every feature through Python and the command line, at a typical size and at ten times that.

No default was tuned on these inputs. A command's time includes interpreter startup, and its memory
is the peak resident set size of its process.
"""

import argparse
import contextlib
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import openmmdoob as doob
from inputs import create_context
from openmmdoob.peptide import build_peptide
from openmmdoob.structures.pdb_writer import format_pdb
from openmmdoob.structures.systems import build_system, choose_default_force_field
from timing import time_call

POTENTIAL = "(x^2 - 1)^2*3 + 2*(y - sin(2*x))^2"
POTENTIAL_OPTIONS = {"start": (-1, -0.91), "end": (1, 0.91), "noise": 0.8, "duration": 3}
# A child's peak memory includes its parent's at the fork, so a minimal process is the parent.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
seconds = time.perf_counter() - start_time
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class PeptideCase:
    """The angles are (φ, ψ, χ...) in degrees, and apply to every residue."""

    sequence: str
    start_angles: tuple[float, ...]
    end_angles: tuple[float, ...]
    path_count: int


THREONINE = PeptideCase("T", (-150, 160, 60), (-150, 160, -60), path_count=1000)
HELIX = PeptideCase("SQLAMKEFGNAIRDSV", (-120, 140), (-60, -45), path_count=16)


def measure_command(command_line: str) -> tuple[float, float]:
    """Runs `doob` with `command_line`, and returns its seconds and its peak memory in MB."""
    command = [Path(sys.executable).with_name("doob"), *shlex.split(command_line)]
    output = subprocess.check_output([sys.executable, "-c", LAUNCHER_SCRIPT, *command])
    seconds, megabytes = map(float, output.split())
    return seconds, megabytes


def benchmark_feature(
    name: str,
    job: Callable[[int], object] | None = None,
    command_line: str = "",
    sizes: tuple[int, ...] = (1,),
) -> None:
    """Prints one table row. Each of `sizes` is passed to `job`, and replaces {n} in the command."""
    times = [time_call(job, size)[1] for size in sizes] if job else []
    costs = [measure_command(command_line.format(n=size)) for size in sizes] if command_line else []
    cells = [
        " and ".join(f"{size:,}" for size in sizes) if len(sizes) > 1 else "",
        " and ".join(f"{seconds:.2f}" for seconds in times),
        " and ".join(f"{seconds:.2f}" for seconds, _ in costs),
        " and ".join(f"{megabytes:.0f}" for _, megabytes in costs),
    ]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def benchmark_sampling(name: str, path_count: int) -> None:
    model, sizes = doob.load("model.pt"), (path_count, 10 * path_count)
    stride = model.transition.steps // 100
    benchmark_feature(f"{name}: load", lambda _: doob.load("model.pt"))
    benchmark_feature(
        f"{name}: guided paths, in memory",
        lambda n: doob.sample(model, n, stride=stride),
        sizes=sizes,
    )
    for kind in ("guided", "gaussian"):
        benchmark_feature(
            f"{name}: {kind} paths, to disk",
            lambda n, kind=kind: doob.sample(model, n, kind, stride=stride, out=f"{kind}{n}"),
            f"sample model.pt --paths {{n}} --kind {kind} --out command-{kind}{{n}}",
            sizes,
        )
    benchmark_feature(
        f"{name}: read last frames",
        lambda n: doob.load_paths(f"guided{n}").positions[:, -1],
        sizes=sizes,
    )
    benchmark_feature(
        f"{name}: report",
        lambda n: doob.report(doob.load_paths(f"guided{n}"), f"{n}.html"),
        "report guided{n}",
        sizes,
    )
    if model.to_json()["expression"] is None:  # only molecules have trajectory formats
        benchmark_feature(
            f"{name}: export",
            lambda n: doob.load_paths(f"guided{n}").export(f"xtc{n}"),
            "export guided{n} --out command-xtc{n}",
            sizes,
        )


def benchmark_rare_events(name: str) -> None:
    model = doob.load("model.pt")
    stride = model.transition.steps // 100
    benchmark_feature(
        f"{name}: exact paths",
        lambda n: doob.sample(model, n, "exact", stride=stride),
        "sample model.pt --kind exact --paths {n} --out exact{n}",
        sizes=(100, 1000),
    )
    benchmark_feature(f"{name}: rate", lambda _: doob.rate(model), "rate model.pt")
    midpoint = model.mean_paths()[0, model.transition.steps // 2]
    benchmark_feature(
        f"{name}: committor shots", lambda n: doob.committor(model, midpoint, n), sizes=(100, 1000)
    )


def benchmark_peptide(case: PeptideCase) -> None:
    for filename, angles in (("start.pdb", case.start_angles), ("end.pdb", case.end_angles)):
        structure = build_peptide(case.sequence, [angles] * len(case.sequence), capped=True)
        Path(filename).write_text(format_pdb(*structure))
    topology, start, end = doob.read_ends("start.pdb", "end.pdb")
    name = f"{len(start)} atoms"
    benchmark_feature(f"{name}: read endpoints", lambda _: doob.read_ends("start.pdb", "end.pdb"))
    system = build_system(topology, choose_default_force_field(topology), "HBonds")
    benchmark_feature(
        f"{name}: train",
        lambda _: doob.train(doob.Transition(system, topology, start, end)),
        "train start.pdb end.pdb --out model.pt",
    )
    benchmark_sampling(name, case.path_count)
    integrator = doob.DoobIntegrator("model.pt")
    context = create_context(system, integrator, "CPU")
    context.setPositions(doob.load("model.pt").transition.positions)
    integrator.startPath()
    benchmark_feature(f"{name}: integrator steps", integrator.step, sizes=(20, 200))
    if len(case.sequence) == 1:
        benchmark_rare_events(name)


def benchmark_potential() -> None:
    options = " ".join(f"--{key} '{value}'" for key, value in POTENTIAL_OPTIONS.items())
    benchmark_feature(
        "potential: train",
        lambda _: doob.train(doob.Transition.from_expression(POTENTIAL, **POTENTIAL_OPTIONS)),
        f"train --expression '{POTENTIAL}' {options} --out model.pt",
    )
    benchmark_sampling("potential", path_count=10_000)
    benchmark_rare_events("potential")


CASES = {
    "potential": benchmark_potential,
    "threonine": partial(benchmark_peptide, THREONINE),
    "helix": partial(benchmark_peptide, HELIX),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    print("| | sizes | Python, s | command, s | command, MB |\n| --- | --- | --- | --- | --- |")
    benchmark_feature("--help", command_line="--help")
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            CASES[name]()


if __name__ == "__main__":
    main()
