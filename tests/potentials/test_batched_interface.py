"""Input types, input validation and threading of BatchedForces."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openmm
import openmmdoob as doob
import pytest
import torch
from cases import create_peptide, perturb_positions
from force_checks import create_peptide_with_pooled_force
from openmm import unit
from oracles import assert_close, compute_reference_forces


def test_thread_count_defaults_to_the_cpu_platform_property(monkeypatch):
    monkeypatch.delenv("OPENMM_CPU_THREADS", raising=False)
    platform = openmm.Platform.getPlatformByName("CPU")
    original_value = platform.getPropertyDefaultValue("Threads")
    platform.setPropertyDefaultValue("Threads", "1")
    try:
        assert doob.BatchedForces(create_peptide().system).threads == 1
    finally:
        platform.setPropertyDefaultValue("Threads", original_value)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_results_have_the_dtype_of_the_input_tensor(dtype):
    system, _, start, _ = create_peptide()
    positions = torch.tensor(perturb_positions(start, 3), dtype=dtype)
    energies, forces = doob.BatchedForces(system)(positions)
    assert (energies.dtype, forces.dtype) == (dtype, dtype)


def test_results_are_independent_of_memory_layout_units_and_thread_count():
    system, _, start, _ = create_peptide()
    x = perturb_positions(start, 600)
    expected = doob.BatchedForces(system, threads=1)(x)[1]
    batched = doob.BatchedForces(system, threads=3)
    np.testing.assert_array_equal(batched(np.asfortranarray(x))[1], expected)
    np.testing.assert_array_equal(batched(x[::-7])[1], expected[::-7])
    np.testing.assert_array_equal(batched(x.reshape(20, 30, -1, 3))[1][1], expected[30:60])
    np.testing.assert_array_equal(batched(x[5])[1], expected[5])
    assert_close(batched(10 * x * unit.angstrom)[1], expected, 1e-12)
    assert batched(x[:0])[0].shape == (0,)


def test_concurrent_calls_are_thread_safe():
    system, _, start, _ = create_peptide_with_pooled_force()
    batched = doob.BatchedForces(system)
    batches = [perturb_positions(start, 200, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as executor:
        for x, (_, forces) in zip(batches, executor.map(batched, batches), strict=True):
            assert_close(forces, compute_reference_forces(system, x)[1], 1e-9)


@pytest.mark.parametrize("create_case", [create_peptide, create_peptide_with_pooled_force])
def test_nan_does_not_propagate_to_other_configurations(create_case):
    system, _, start, _ = create_case()
    x = perturb_positions(start, 6)
    x[2, 3] = np.nan
    energies = doob.BatchedForces(system)(x)[0]
    assert np.isnan(energies).tolist() == [i == 2 for i in range(6)]


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (np.zeros((2, 21, 3)), r"shape \(batch, 22, 3\)"),
        (np.zeros((22, 3), complex), "real numbers"),
        (np.zeros((22, 3)) * unit.kelvin, "needs units like nanometer"),
        (torch.zeros(22, 3, dtype=torch.float16), "float32 or float64"),
    ],
)
def test_rejects_invalid_positions(positions, message):
    with pytest.raises(doob.InputError, match=message):
        doob.BatchedForces(create_peptide().system)(positions)
