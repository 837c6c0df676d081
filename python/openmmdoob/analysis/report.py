"""Writes a self-contained HTML report on a path ensemble."""

import base64
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from ..core.errors import InputError
from ..core.files import check_is_writable, write_atomic
from ..model.model import PathModel
from ..rare_events.kinetics.estimate import Estimate
from ..sampling.paths import PathEnsemble
from ..storage.model_file import compute_model_hash
from .curves import plot_channels, plot_rate, plot_training
from .density import plot_density
from .diagnostics import diagnose_paths
from .figures import render_png
from .subset import get_subset
from .time_series import plot_energy, plot_structure
from .views import create_view


def report(
    paths: PathEnsemble,
    out: str | os.PathLike[str] = "report.html",
    estimate: Estimate | None = None,
    *,
    title: str = "Transition paths",
    overwrite: bool = False,
) -> Path:
    """Writes an HTML page with diagnostics, plots and a 3D animation. It works offline.

    Args:
        paths: the result of `sample` or `load_paths`.
        out: the output file, which is also returned.
        estimate: the result of `rate` for the same model, to include in the page.
        title: the heading of the page.
        overwrite: whether to replace an existing file.
    """
    if not isinstance(paths, PathEnsemble):
        raise InputError(f"paths must come from sample or load_paths, not {type(paths).__name__}")
    if not isinstance(estimate, Estimate | None):
        raise InputError(f"estimate must come from rate, not {type(estimate).__name__}")
    if estimate is not None and not _is_estimate_for_model(estimate, paths.model):
        raise InputError("estimate and paths come from different models")
    output_path = Path(out)
    check_is_writable(output_path)
    if output_path.exists() and not overwrite:
        raise InputError(f"{output_path} exists. Choose another out, or pass overwrite=True")
    page = _load_template().render(title=title, **_create_template_context(paths, estimate))
    write_atomic(output_path, page.encode(errors="replace"))
    return output_path


def _is_estimate_for_model(estimate: Estimate, model: PathModel) -> bool:
    """The durations may differ."""
    return len(estimate.channel_shares) == len(model.mixture) and all(
        np.array_equal(getattr(estimate.transition, name), getattr(model.transition, name))
        for name in ("initial_configurations", "end", "temperature", "friction")
    )


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html")


def _create_template_context(paths: PathEnsemble, estimate: Estimate | None) -> dict[str, Any]:
    model, view = paths.model, create_view(paths.transition)
    figures = {"channels": plot_channels(paths), "training": plot_training(model)}
    if estimate is not None:
        figures["rate"] = plot_rate(estimate)
    subset = animation = None
    if not paths.blew_up.all():
        subset, animation = get_subset(paths), view.create_animation(paths)
        figures["energy"] = plot_energy(paths)
        figures["density"] = plot_density(paths)
        figures["structure"] = plot_structure(paths)
    return {
        "paths": paths.to_json(),
        "model": model.to_json() | {"hash": compute_model_hash(model)},
        "problem": paths.transition,
        "view": view,
        "diagnosis": diagnose_paths(paths),
        "estimate": estimate,
        "subset": subset,
        "animation": animation,
        "image_urls": {name: _encode_data_url(figure) for name, figure in figures.items()},
        "version": version("openmm-doob"),
    }


def _encode_data_url(figure: Figure) -> str:
    return f"data:image/png;base64,{base64.b64encode(render_png(figure)).decode()}"
