"""Hessians, Hessian-vector products and torch gradients of BatchedForces."""

import tracemalloc

import numpy as np
import openmmdoob as doob
import pytest
import torch
from cases import create_all_terms_case, perturb_positions
from force_checks import compute_reference_hessian_vector, create_peptide_with_pooled_force
from oracles import assert_close

CASE_FACTORIES = [create_peptide_with_pooled_force, create_all_terms_case]


@pytest.mark.parametrize("create_case", CASE_FACTORIES)
def test_hessian_vector_products_match_finite_differences(create_case):
    system, _, start, _ = create_case()
    x = perturb_positions(start, 5)
    vectors = np.random.default_rng(1).normal(size=x.shape)
    expected = compute_reference_hessian_vector(system, x, vectors, step=1e-7)
    assert_close(doob.BatchedForces(system).hessian_vector(x, vectors), expected, 1e-6)


@pytest.mark.parametrize("create_case", CASE_FACTORIES)
def test_hessians_match_finite_differences(create_case):
    system, _, start, _ = create_case()
    x = perturb_positions(start, 2)
    basis = np.eye(start.size).reshape(-1, *start.shape)
    expected = compute_reference_hessian_vector(system, x[1], basis, step=1e-6)
    batched = doob.BatchedForces(system)
    hessians = batched.hessian(x)
    assert_close(hessians[1], expected.reshape(start.size, start.size), 1e-6)
    assert_close(batched.hessian(torch.tensor(x)).numpy(), hessians, 1e-12)


def test_hessian_vector_scratch_memory_is_independent_of_batch_size():
    system, _, start, _ = create_peptide_with_pooled_force()
    batched = doob.BatchedForces(system)
    scratch_bytes = []
    for batch_size in (8000, 32_000):
        x = perturb_positions(start, batch_size)
        tracemalloc.start()
        batched.hessian_vector(x, x)
        scratch_bytes.append(tracemalloc.get_traced_memory()[1] - x.nbytes)
        tracemalloc.stop()
    assert scratch_bytes[1] < 1.1 * scratch_bytes[0]


def test_torch_differentiates_energies_and_forces():
    system, _, start, _ = create_peptide_with_pooled_force()
    x = torch.tensor(perturb_positions(start, 2), requires_grad=True)
    assert torch.autograd.gradcheck(
        doob.BatchedForces(system), x, eps=1e-7, atol=0.05, rtol=1e-5, check_forward_ad=True
    )
