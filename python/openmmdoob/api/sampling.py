"""`sample`, with its progress bars and its convergence warning."""

import os
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.executors import prepare_executor
from ..model.model import PathModel
from ..sampling.factory import create_sampler
from ..sampling.in_memory import collect_paths
from ..sampling.sampler import SamplingRequest
from .paths import Paths
from .progress import ProgressBar


def sample(
    model: PathModel,
    n: int,
    kind: str = "guided",
    seed: int = 0,
    stride: int = 1,
    channel: int | None = None,
    deterministic: bool = False,
    device: Any = None,
    *,
    duration: Any = None,
    max_evaluations: float | None = None,
    progress: bool | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    executor: Any = None,
) -> Paths:
    """Samples `n` paths. They depend on `model` and `seed`, not on the threads or workers.

    A guided or Gaussian path does not depend on `n` either.

    Args:
        kind: "guided" paths are the System's dynamics from the start state, steered by the model.
            "gaussian" paths are the paper's Algorithm 2, which evaluates no force. "exact" paths
            are transitions of the unbiased dynamics, sampled until the effective sample size is
            80% of `n`. If they exhaust `max_evaluations`, there may be fewer than `n`.
        stride: the number of steps between stored frames. The first and last are always stored.
        channel: the index of the channel to follow. By default exact paths take each channel with
            its physical probability, and the other kinds draw it from `model.channel_weights`.
        deterministic: whether Gaussian paths follow the probability flow ODE, which has the same
            marginals without noise. Only their initial conditions are then random.
        device: "cpu" or a CUDA device; by default a GPU if one is available. Paths from different
            devices differ by rounding errors, which grow with time.
        duration, max_evaluations: for exact paths, as in `rate`.
        progress: whether to show a progress bar; by default only on a terminal.
        out: a run directory to stream the paths to, which the result reads lazily. Repeating the
            call resumes from the shards that are stored there.
        overwrite: whether to replace a different run in `out`.
        executor: a `concurrent.futures` executor or a Dask client that generates the shards.

    Raises:
        SamplingError: if no exact path is found within `max_evaluations`.
    """
    request = SamplingRequest(
        n=n,
        kind=kind,
        seed=seed,
        stride=stride,
        channel=channel,
        deterministic=deterministic,
        device=device,
        duration=duration,
        max_evaluations=max_evaluations,
        progress=progress,
    )
    return run_sampling(model, request, out, overwrite, executor)


def run_sampling(
    model: PathModel, request: SamplingRequest, out: Any, overwrite: bool, executor: Any
) -> Paths:
    """`sample` for a SamplingRequest, in which the command line also sets `measured`."""
    sampler = create_sampler(model, request)
    executor = prepare_executor(executor, sampler.problem.dynamics.forces.may_use_openmm_pme)
    if not isinstance(out, str | os.PathLike | None):
        raise InputError(f"out must be the path of a directory, not {type(out).__name__}")
    with ExitStack() as bars:
        path_bar = ProgressBar(request.progress, total=sampler.path_count, unit=" paths")
        bars.enter_context(path_bar)
        if request.kind == "exact" and executor is None:
            evaluation_bar = ProgressBar(request.progress, unit=" evaluations", unit_scale=True)
            sampler.progress = bars.enter_context(evaluation_bar)
        if out is None:
            paths = collect_paths(sampler, executor, path_bar)
        else:
            from ..storage.runs.writing import write_run

            paths = write_run(sampler, Path(out), overwrite, executor, path_bar)
    if paths.doubt:
        warnings.warn(
            f"The exact paths have not converged: {paths.doubt}. Raise max_evaluations",
            stacklevel=3,
        )
    return Paths.from_ensemble(paths)
