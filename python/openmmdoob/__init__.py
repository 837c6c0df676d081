"""Transition paths between two structures of an OpenMM System, by Doob's Lagrangian."""

import lazy_loader

from .core import native as _native_loader  # noqa: F401  (registers DoobIntegrator's XML proxy)

# The names in __init__.pyi are imported on first use, so a command loads only what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
