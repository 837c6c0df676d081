"""Loads the C++ extension, if the installed OpenMM version is the one it was built for."""

import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import openmm  # loads libOpenMM, which the extension then resolves by name

from .._build import OPENMM_VERSION

_INSTALLED_VERSION = ".".join(openmm.version.short_version.split(".")[:2])
if _INSTALLED_VERSION != OPENMM_VERSION:
    raise ImportError(
        f"openmm-doob was built for OpenMM {OPENMM_VERSION}, but OpenMM {_INSTALLED_VERSION} "
        f"is installed. Install 'openmm=={OPENMM_VERSION}.*', or rebuild openmm-doob with "
        "'pip install --no-build-isolation'."
    )

native: Any = import_module(".._native", __package__)


def _load_device_kernels() -> None:
    """Registers the integrator's kernels with each available CUDA, OpenCL or HIP platform."""
    for index in range(openmm.Platform.getNumPlatforms()):
        name = openmm.Platform.getPlatform(index).getName()
        library = Path(native.__file__).with_name(f"libOpenMMDoob{name}.so")
        if library.exists():
            try:
                openmm.Platform.loadPluginLibrary(str(library))
            except openmm.OpenMMException as error:
                warnings.warn(f"DoobIntegrator cannot run on {name}: {error}", stacklevel=2)


_load_device_kernels()
