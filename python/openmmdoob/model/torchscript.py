"""TorchScript, which openmm-torch's TorchForce runs. Only older torch releases have it."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from ..core.errors import InputError


def has_torchscript() -> bool:
    return all(hasattr(torch.jit, name) for name in ("script", "save", "load"))


def require_torchscript(feature: str, alternative: str) -> None:
    """Raises an InputError that names `feature` and its `alternative` if TorchScript is missing."""
    if not has_torchscript():
        raise InputError(
            f"{feature} needs TorchScript, which torch 2.15 and earlier have, but torch "
            f"{torch.__version__} is installed. Install 'torch<2.16', or {alternative}"
        )


@contextmanager
def use_torchscript() -> Iterator[Any]:
    """Yields `torch.jit`, with its deprecation warnings suppressed."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit")
        yield torch.jit


def create_script_archive(module: torch.nn.Module, extra_files: dict[str, bytes]) -> bytes:
    """Compiles `module`, and returns its TorchScript archive with `extra_files` added."""
    archive = io.BytesIO()
    with use_torchscript() as jit:
        jit.save(jit.script(module), archive, _extra_files=extra_files)
    return archive.getvalue()
