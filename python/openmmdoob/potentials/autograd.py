"""Torch autograd functions for the energies and forces of a BatchedForces."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

if TYPE_CHECKING:
    from .batched import BatchedForces


def compute_differentiable_forces(
    batched: "BatchedForces", positions: Tensor
) -> tuple[Tensor, Tensor]:
    """Energies (...) and forces (..., atoms, 3), for reverse-mode or forward-mode derivatives."""
    if positions.requires_grad or forward_ad.unpack_dual(positions).tangent is not None:
        return _ForceFunction.apply(positions, batched)
    return batched.evaluate(positions)


class _ForceFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, positions: Tensor, batched: "BatchedForces") -> tuple[Tensor, Tensor]:
        energies, forces = batched.evaluate(positions)
        ctx.batched = batched
        ctx.save_for_backward(positions, forces)
        ctx.save_for_forward(positions, forces)
        ctx.set_materialize_grads(False)  # skips the Hessian-vector product if forces are unused
        return energies, forces

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor | None) -> tuple[Tensor, None]:
        energy_gradient, force_gradient = output_gradients
        positions, forces = ctx.saved_tensors
        gradient = torch.zeros_like(positions)
        if energy_gradient is not None:
            gradient = gradient - energy_gradient[..., None, None] * forces
        if force_gradient is not None:
            products = _HessianVectorFunction.apply(positions, force_gradient, ctx.batched)
            gradient = gradient - products
        return gradient, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> tuple[Tensor, Tensor]:
        positions, forces = ctx.saved_tensors
        products = _HessianVectorFunction.apply(positions, tangents[0], ctx.batched)
        return -(forces * tangents[0]).sum((-2, -1)), -products


class _HessianVectorFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, positions: Tensor, vectors: Tensor, batched: "BatchedForces") -> Tensor:
        return batched.hessian_vector(positions, vectors)

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> None:
        raise NotImplementedError("BatchedForces has no third derivative of the energy")
