"""The subcommands of `doob`. Each prints its summary, and returns it in JSON-compatible types.

Modules that only one subcommand needs are imported inside it, to keep the others' startup short.
"""

import warnings
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..api.model import Model, load
from ..api.paths import Paths, load_paths
from ..api.sampling import run_sampling
from ..core.errors import InputError, SaveError
from ..core.files import check_is_writable, write_atomic
from ..core.hardware import validate_device
from ..core.validation import validate_seed
from ..model.model import PathModel
from ..problem.base import TransitionProblem
from ..problem.molecular import MolecularProblem
from ..sampling.paths import PathEnsemble
from ..sampling.sampler import SamplingRequest
from ..storage.model_file import check_torchscript
from ..structures.systems import build_system, read_system
from ..training.options import validate_components
from .cluster import connect_cluster

Summary = dict[str, Any]

_DEFAULT_FRAME_COUNT = 100
_DEMO_PATH_COUNT = 100
_DEMO_RATE_DURATION = 20  # ps, which exceeds the relaxation time of the start basin
_DEMO_PHI_PSI: list[tuple[int, ...]] = [(4, 6, 8, 14), (6, 8, 14, 16)]


def run_train(arguments: Namespace) -> Summary:
    from .training import create_transition, parse_training_options

    model_path, seed = arguments.out, validate_seed(arguments.seed)
    _check_output_file(model_path, arguments.overwrite)
    _check_output_is_not_input(arguments)
    options = parse_training_options(arguments)
    # `train` repeats these checks, but only after the transition's costly preparation.
    validate_components(arguments.components)
    if arguments.device is not None:
        validate_device(arguments.device)
    if arguments.checkpoint is not None:
        check_is_writable(arguments.checkpoint)
    if arguments.torchscript:
        check_torchscript()
    model = _train_model(create_transition(arguments), seed, **options)
    model.save(model_path, torchscript=arguments.torchscript)
    print(f"Wrote {model_path}")
    return model.to_json()


def run_sample(arguments: Namespace) -> Summary:
    model, stride = _load_model(arguments), arguments.stride
    if stride is None:
        stride = _choose_stride(model, arguments.duration)
    request = SamplingRequest(
        arguments.paths,
        kind=arguments.kind,
        seed=arguments.seed,
        stride=stride,
        channel=arguments.channel,
        deterministic=arguments.deterministic,
        device=arguments.device,
        duration=arguments.duration,
        max_evaluations=arguments.max_evaluations,
        measured=arguments.metrics,
    )
    with connect_cluster(arguments.scheduler) as client:
        paths = run_sampling(model, request, arguments.out, arguments.overwrite, client)
    print(paths)
    summary = paths.to_json()
    if arguments.metrics:
        print(paths.metrics)
        summary |= {"metrics": vars(paths.metrics)}
    hint = "'doob report' plots them"
    if isinstance(model.transition, MolecularProblem):
        hint += ", and 'doob export' writes XTC or DCD files"
    print(f"The paths are in {arguments.out}: {hint}")
    return summary


def run_rate(arguments: Namespace) -> Summary:
    from ..api.rates import rate
    from ..storage.runs.rates import check_rate_destination, save_rate

    model, run_directory = _load_model(arguments), arguments.out
    if run_directory is not None:
        check_rate_destination(run_directory, model, arguments.overwrite)
    with connect_cluster(arguments.scheduler) as client:
        estimate = rate(
            model,
            seed=arguments.seed,
            relative_error=arguments.relative_error,
            max_evaluations=arguments.max_evaluations,
            duration=arguments.duration,
            device=arguments.device,
            executor=client,
        )
    try:
        print(estimate, flush=True)
    finally:  # printing and saving must each happen even if the other fails
        if run_directory is not None:
            try:
                check_rate_destination(run_directory, model, arguments.overwrite)
                saved_path = save_rate(run_directory, model, estimate)
            except (InputError, OSError) as error:
                raise SaveError(estimate.to_json()) from error
    if run_directory is not None:
        print(f"Wrote {saved_path}")
    return estimate.to_json()


def run_export(arguments: Namespace) -> Summary:
    paths = _load_paths(arguments)
    indices = np.flatnonzero(paths.reached) if arguments.reached else np.arange(len(paths))
    if arguments.paths is not None:
        path_numbers = _parse_path_numbers(arguments.paths, paths)
        indices = indices[np.isin(paths.numbers[indices], path_numbers)]
    if paths.is_interrupted:
        warnings.warn(
            f"The run is unfinished: it has {len(paths):,} of {paths.settings['paths']:,} paths",
            stacklevel=1,
        )
    paths.export(arguments.out, arguments.format, indices, arguments.overwrite)
    print(
        f"Wrote {len(indices):,} {paths.kind} paths to {arguments.out}: open any "
        f"{paths.kind}_*.{arguments.format} with topology.pdb. paths.csv has their weights"
    )
    return {
        "kind": paths.kind,
        "paths": len(indices),
        "format": arguments.format,
        "folder": str(arguments.out),
    }


def run_report(arguments: Namespace) -> Summary:
    from ..analysis.report import report
    from ..storage.runs.layout import REPORT_FILE, is_report
    from ..storage.runs.rates import load_rate

    paths, report_path = _load_paths(arguments), arguments.out or arguments.run / REPORT_FILE
    # The default report is derived from the run alone, so replacing it loses no data.
    overwrite = arguments.overwrite or (arguments.out is None and is_report(report_path))
    _check_output_file(report_path, overwrite)
    estimate = load_rate(arguments.run, paths.model)
    report(paths, report_path, estimate, title=arguments.run.resolve().name, overwrite=True)
    print(f"{paths}\nWrote {report_path}")
    return paths.to_json() | {"rate": estimate and estimate.to_json(), "report": str(report_path)}


def run_demo(arguments: Namespace) -> Summary:
    from ..analysis.figures import render_png
    from ..analysis.ramachandran import plot_ramachandran
    from ..analysis.report import report
    from ..api.rates import rate
    from ..api.transition import Transition
    from ..storage.runs.rates import save_rate
    from ..structures.pdb_writer import format_pdb
    from ..structures.peptide_builder import C5, C7AX, alanine_peptide

    directory, seed, device = arguments.out, validate_seed(arguments.seed), arguments.device
    if not arguments.overwrite and any(directory.glob("*")):
        raise InputError(f"{directory} is not empty. Choose another --out, or pass --overwrite")
    directory.mkdir(parents=True, exist_ok=True)

    title = "Alanine dipeptide in vacuum, C5 to C7ax"
    print(f"{title}\nSystem: amber14-all.xml, no cutoff, constraints: HBonds")
    topology, start = alanine_peptide([C5])
    _, end = alanine_peptide([C7AX])
    system = build_system(topology, ["amber14-all.xml"], "HBonds")
    model = _train_model(Transition(system, topology, start, end), seed, device=device)
    model.save(model_path := directory / "model.pt")
    for name, endpoint in (("start", model.transition.start), ("end", model.transition.end)):
        write_atomic(directory / f"{name}.pdb", format_pdb(topology, endpoint).encode())

    ensembles, stride = {}, _choose_stride(model)
    for kind, run_name in (("guided", "paths"), ("exact", "exact")):
        request = SamplingRequest(_DEMO_PATH_COUNT, kind, seed, stride, device=device)
        ensembles[kind] = run_sampling(model, request, directory / run_name, True, None)
        print(ensembles[kind])
    positions_by_kind = {kind: paths.positions[:] for kind, paths in ensembles.items()}
    figure = plot_ramachandran(model, positions_by_kind, _DEMO_PHI_PSI, title)
    write_atomic(image_path := directory / "ramachandran.png", render_png(figure))
    print(f"Wrote {model_path} and {image_path}", flush=True)

    estimate = rate(model, seed, duration=_DEMO_RATE_DURATION, device=device)
    print(estimate, flush=True)
    save_rate(directory / "exact", model, estimate)
    report_path = directory / "report.html"
    report(ensembles["exact"], report_path, estimate, title=title, overwrite=True)
    print(f"Wrote {report_path}")
    summaries = {kind: paths.to_json() for kind, paths in ensembles.items()}
    return {"model": model.to_json(), **summaries, "rate": estimate.to_json()}


COMMANDS: dict[str, Callable[[Namespace], Summary]] = {
    "train": run_train,
    "sample": run_sample,
    "rate": run_rate,
    "export": run_export,
    "report": run_report,
    "demo": run_demo,
}


def _check_output_file(path: Path, overwrite: bool) -> None:
    check_is_writable(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another --out, or pass --overwrite")


def _check_output_is_not_input(arguments: Namespace) -> None:
    input_paths = [
        arguments.start_file,
        arguments.end_file,
        arguments.system,
        arguments.topology,
        arguments.checkpoint,
        *(arguments.parameters or []),
    ]
    if arguments.out.resolve() in [path.resolve() for path in input_paths if path]:
        raise InputError(f"--out would replace the input file {arguments.out}")


def _load_model(arguments: Namespace) -> Model:
    return load(arguments.model, arguments.system and read_system(arguments.system))


def _load_paths(arguments: Namespace) -> Paths:
    return load_paths(arguments.run, arguments.system and read_system(arguments.system))


def _train_model(transition: TransitionProblem, seed: int, **options: Any) -> Model:
    from ..api.training import train

    print(f"{transition}\n{transition.dynamics.forces}", flush=True)
    model = train(transition, seed, **options)
    print(model.summary())
    return model


def _parse_path_numbers(tokens: list[str], paths: PathEnsemble) -> list[int]:
    """Expands the numbers and inclusive ranges of `--paths`, which must all be in `paths`."""
    max_number = paths.settings["paths"] - 1
    numbers: list[int] = []
    for token in tokens:
        bounds = token.split("-", maxsplit=1)
        if not all(bound.isdecimal() for bound in bounds):
            raise InputError(f"--paths takes numbers and ranges, such as 3 10-19, not {token!r}")
        first, last = int(bounds[0]), int(bounds[-1])
        if first > last:
            raise InputError(f"--paths takes ascending ranges, not {token!r}")
        if last > max_number:
            raise InputError(
                f"--paths has {last}, but the run's paths are numbered from 0 to {max_number}"
            )
        numbers += range(first, last + 1)
    missing_numbers = np.setdiff1d(numbers, paths.numbers)
    if len(missing_numbers):
        reason = "it spent its budget of force evaluations"
        if paths.is_interrupted:
            reason = "it is unfinished"
        raise InputError(f"the run does not have path {missing_numbers[0]}: {reason}")
    return numbers


def _choose_stride(model: PathModel, duration: float | None = None) -> int:
    """For about _DEFAULT_FRAME_COUNT frames, preferring a divisor, which spaces them evenly."""
    step_count = model.transition.with_duration(duration).steps
    target_stride = max(1, round(step_count / _DEFAULT_FRAME_COUNT))
    candidates = range(-(-2 * target_stride // 3), 2 * target_stride)
    divisors = [stride for stride in candidates if step_count % stride == 0]
    return min(divisors, key=lambda stride: abs(stride - target_stride), default=target_stride)
