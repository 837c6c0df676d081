"""Selects the sampler for a kind of path."""

from ..model.model import CONTROLLED_KINDS, PathModel, check_is_model
from .controlled import ControlledSampler
from .sampler import Sampler, SamplingRequest


def create_sampler(model: PathModel, request: SamplingRequest) -> Sampler:
    """Raises an InputError if `request` is invalid for `model`."""
    check_is_model(model, "sample")
    model.check_kind(request.kind, request.deterministic, (*CONTROLLED_KINDS, "exact"))
    if request.kind != "exact":
        return ControlledSampler(model, request)
    from .exact import ExactSampler  # slow to import, and only exact paths need it

    return ExactSampler(model, request)
